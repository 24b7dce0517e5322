"""Each link type and wrapper, as a function from an IP packet's bytes to a frame's."""

import struct

from tests.packets import GNB, UPF, frame_bytes, gtpu, gtpu_message, ip, session_container, udp


def kind(packet):
    return b"\x08\x00" if packet[0] >> 4 == 4 else b"\x86\xdd"


def ether(packet, tags=""):
    return bytes(12) + bytes.fromhex(tags) + kind(packet) + packet


def after(header):
    return lambda packet: bytes(12) + bytes.fromhex(header) + packet


def pppoe(packet):
    return after("8100 0001 8864 1100 0001 0000" + ("0021" if packet[0] >> 4 == 4 else "0057"))(packet)


def over_ip(protocol, header, payload):
    return frame_bytes(ip(GNB, UPF, proto=protocol) / (bytes.fromhex(header) + payload))


def over_udp(port, header, payload):
    return frame_bytes(udp(GNB, UPF, 50000, port, bytes.fromhex(header) + payload))


LINKS = {
    "ethernet": (1, ether),
    "padded": (1, lambda packet: ether(packet) + bytes(18)),
    "vlans": (1, lambda packet: ether(packet, "88a8 0001 9100 0002 8100 0003")),
    "snap": (1, lambda packet: ether(packet, "0040 aaaa03 000000")),
    "mpls": (1, after("8847 00010040 00020140")),
    "pseudowire": (1, lambda packet: after("8847 00020140 00000000")(ether(packet))),
    "pppoe": (1, pppoe),
    "null": (0, lambda packet: struct.pack("<I", 2) + packet),
    "loop": (108, lambda packet: struct.pack(">I", 2) + packet),
    "cooked": (113, lambda packet: bytes(14) + kind(packet) + packet),
    "cooked_v2": (276, lambda packet: kind(packet) + bytes(18) + packet),
    **{f"raw_{link}": (link, bytes) for link in (12, 14, 101, 228, 229)},
}
MIRRORS = {
    "vxlan": lambda packet: over_udp(4789, "08000000 00000100", ether(packet)),
    "vxlan_linux": lambda packet: over_udp(8472, "88000001 00000100", ether(packet)),
    "geneve": lambda packet: over_udp(6081, "02006558 00000100 01020301 00000000", ether(packet)),
    "geneve_ip": lambda packet: over_udp(6081, f"0000{kind(packet).hex()} 00000100", packet),
    "gre": lambda packet: over_ip(47, "0000", kind(packet) + packet),
    "gre_all_options": lambda packet: over_ip(47, "b0006558" + "00" * 12, ether(packet)),
    "erspan_1": lambda packet: over_ip(47, "000088be", ether(packet)),
    "erspan_2": lambda packet: over_ip(47, "100088be 00000001 10000001 00000000", ether(packet)),
    "erspan_3": lambda packet: over_ip(47, "100022eb 00000001 20000001 00000000 00000000", ether(packet)),
    "erspan_3_ip": lambda packet: over_ip(47, "000022eb 20000001 00000000 00000801" + "00" * 8, packet),
    "ip_in_ip": lambda packet: over_ip(4 if packet[0] >> 4 == 4 else 41, "", packet),
}
CHAIN = [(0x40, b"\x08\x68"), session_container(9), (0x81, bytes(6))]
GTPU = {
    "gtpu": lambda packet: frame_bytes(gtpu(packet)),
    "gtpu_chain": lambda packet: frame_bytes(udp("::1", "::2", 2152, 2152, gtpu_message(packet, 1, CHAIN))),
}
WRAPPED = LINKS | {name: (1, wrap) for name, wrap in (MIRRORS | GTPU).items()}
