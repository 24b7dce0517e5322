"""Small builders for frames, tunnels and capture files, and the native meter from paths to flow rows.

A capture is a list of `(seconds, packet)` pairs, where a packet is scapy's or plain bytes.
"""

import struct
from types import SimpleNamespace

from scapy.layers.inet import IP, TCP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Ether
from scapy.packet import Raw

from ids_plugin.capture.files import Reading, read_frames
from ids_plugin.capture.frames import BATCH, ETHERNET, Frames
from ids_plugin.decode.decoder import Decoder
from ids_plugin.flow.address import to_address
from ids_plugin.flow.record import FLOW, FOREVER, HAS_QFI, SECOND, Cuts
from ids_plugin.flow.table import FlowTable
from ids_plugin.flow.tunnel import NO_TEID, uplink_teid

START = 1_700_000_000
UE, SERVER, GNB, UPF = "10.45.0.2", "198.51.100.7", "192.0.2.1", "192.0.2.2"
UE6, SERVER6 = "2001:db8:1::2", "2001:db8:2::7"
WHOLE_FLOWS, PROBE_CUTS = Cuts(FOREVER, 120 * SECOND), Cuts(SECOND, 120 * SECOND)


def ip(src=UE, dst=SERVER, **fields):
    return (IPv6 if ":" in src else IP)(src=src, dst=dst, **fields)


def udp(src=UE, dst=SERVER, sport=40000, dport=7000, payload=b"data"):
    return ip(src, dst) / UDP(sport=sport, dport=dport) / Raw(bytes(payload))


def tcp(src=UE, dst=SERVER, sport=40000, dport=80, flags="S"):
    return ip(src, dst) / TCP(sport=sport, dport=dport, flags=flags)


def ethernet(packet):
    """With fixed addresses, so that scapy never asks the network for one."""
    return Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02") / packet


def session_container(qfi, uplink=True):
    return 0x85, bytes([uplink << 4, qfi])


def gtpu_message(payload, teid=1, extensions=(), flags=0x30, message=255):
    """`extensions` are pairs of a type and 2, 6, 10... bytes. They set the E flag."""
    flags |= 4 * bool(extensions)
    chain = b"".join(bytes([kind, (len(body) + 2) // 4]) + body for kind, body in extensions)
    body = (bytes(3) + chain + b"\0" if flags & 7 else b"") + bytes(payload)
    return struct.pack(">BBHI", flags, message, len(body), teid) + body


def gtpu(packet, teid=1, qfi=None, uplink=True, gnb=GNB):
    """The packet as it crosses N3, from the outer IP header on."""
    extensions = [] if qfi is None else [session_container(qfi, uplink)]
    ends = (gnb, UPF) if uplink else (UPF, gnb)
    return udp(*ends, 2152, 2152, gtpu_message(packet, teid, extensions))


def timed(packets, start=START, gap=0.001):
    return [(start + number * gap, packet) for number, packet in enumerate(packets)]


def pcap(capture, link=ETHERNET, snap=None, order="<", magic=0xA1B2C3D4):
    """The bytes of a pcap file. On Ethernet, bare scapy IP packets are given a link header."""
    ticks, padding = 1000 if magic == 0xA1B23C4D else 1, bytes(8 if magic == 0xA1B2CD34 else 0)
    parts = [struct.pack(order + "IHH8xII", magic, 2, 4, snap or 262144, link)]
    for seconds, packet in capture:
        frame = frame_bytes(packet, link)
        whole, fraction = divmod(round(seconds * SECOND), SECOND)
        header = struct.pack(order + "4I", whole, fraction * ticks, len(frame[:snap]), len(frame))
        parts += [header, padding, frame[:snap]]
    return b"".join(parts)


def frame_bytes(packet, link=ETHERNET):
    return bytes(ethernet(packet) if link == ETHERNET and isinstance(packet, IP | IPv6) else packet)


def block(kind, body, order="<"):
    body += bytes(-len(body) % 4)
    length = struct.pack(order + "I", len(body) + 12)
    return struct.pack(order + "I", kind) + length + body + length


def section(order="<"):
    return block(0x0A0D0D0A, struct.pack(order + "IHHq", 0x1A2B3C4D, 1, 0, -1), order)


def interface(link=ETHERNET, options=b"", order="<", snap=0):
    return block(1, struct.pack(order + "H2xI", link, snap) + options, order)


def packet_block(ticks, frame, source=0, order="<"):
    header = struct.pack(order + "5I", source, *divmod(ticks, 1 << 32), len(frame), len(frame))
    return block(6, header + frame, order)


def pcapng(capture, link=ETHERNET, order="<"):
    blocks = [
        packet_block(round(seconds * SECOND), frame_bytes(packet, link), order=order)
        for seconds, packet in capture
    ]
    return section(order) + interface(link, order=order) + b"".join(blocks)


def write(path, capture, **options):
    """Write a capture as pcap, or the bytes of a file as they are. Returns the path."""
    path.write_bytes(capture if isinstance(capture, bytes) else pcap(capture, **options))
    return path


def rebatch(batches, size):
    for frames in batches:
        for start in range(0, len(frames.index), size):
            yield Frames(frames.data, frames.index[start : start + size])


def flow_rows(records):
    """FLOW records as objects with their fields, and `src`, `dst`, `teid`, `packets` and `bytes`."""
    rows = []
    for values, teid in zip(records.tolist(), uplink_teid(records).tolist(), strict=True):
        row = SimpleNamespace(**dict(zip(FLOW.names, values, strict=True)))
        row.src, row.dst = str(to_address(row.src_hi, row.src_lo)), str(to_address(row.dst_hi, row.dst_lo))
        row.teid, row.qfi = None if teid == NO_TEID else teid, row.qfi if row.marks & HAS_QFI else None
        row.packets, row.bytes = row.src_packets + row.dst_packets, row.src_bytes + row.dst_bytes
        rows.append(row)
    return rows


def meter(*paths, cuts=WHOLE_FLOWS, batch=BATCH, capacity=4096):
    """The `flows`, `received`, `ignored`, `errors`, `warnings` and `redated` of some files."""
    reading, decoder, table, records = Reading(), Decoder(), FlowTable(cuts, capacity=capacity), []
    for frames in rebatch(read_frames(paths, reading), batch):
        records += table.add(decoder.decode(frames))
    records += [*table.add(decoder.expire(FOREVER)), *table.finish()]
    flows = [row for part in records for row in flow_rows(part)]
    assert decoder.received == sum(flow.packets for flow in flows) + sum(decoder.ignored.values())
    return SimpleNamespace(
        flows=flows,
        received=decoder.received,
        ignored={reason: count for reason, count in decoder.ignored.items() if count},
        errors=reading.errors,
        warnings=reading.warnings,
        redated=reading.counters["redated"],
    )
