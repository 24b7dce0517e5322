import numpy as np
import pytest
from scapy.layers.inet import ICMP, TCP, UDP, IPOption_Router_Alert
from scapy.layers.inet6 import (
    IPv6ExtHdrDestOpt,
    IPv6ExtHdrFragment,
    IPv6ExtHdrHopByHop,
    IPv6ExtHdrRouting,
    PadN,
)

from ids_plugin.capture.files import read_frames
from ids_plugin.decode.decoder import MAX_TUNNELS, Decoder
from ids_plugin.flow.record import ACK, SYN
from tests.decode.samples import CHAIN, LINKS, MIRRORS, WRAPPED, ether
from tests.packets import (
    GNB,
    SERVER,
    SERVER6,
    UE,
    UE6,
    UPF,
    gtpu,
    gtpu_message,
    ip,
    pcap,
    tcp,
    timed,
    udp,
    write,
)

SYN_ACK = tcp(SERVER, UE, 80, 40000, "SA")
TRAFFIC = [bytes(packet) for packet in (tcp(), SYN_ACK, udp(UE6, SERVER6))]
FLOWS = [(UE, 40000, SERVER, 80, 6, 2, 80), (UE6, 40000, SERVER6, 7000, 17, 1, 52)]


def summary(result):
    return [(f.src, f.src_port, f.dst, f.dst_port, f.protocol, f.packets, f.bytes) for f in result.flows]


def on_n3(message, sport=2152):
    return udp(GNB, UPF, sport, 2152, message)


@pytest.mark.parametrize("name", WRAPPED)
def test_every_link_and_wrapper_gives_the_same_flows(read, name):
    link, wrap = WRAPPED[name]
    result = read(*map(wrap, TRAFFIC), link=link)
    assert summary(result) == FLOWS
    assert (result.flows[0].src_flags, result.flows[0].dst_flags) == (SYN, SYN | ACK)


@pytest.mark.parametrize("name", WRAPPED)
@pytest.mark.parametrize("packet", [tcp(), udp(UE6, SERVER6)], ids=["ipv4", "ipv6"])
def test_any_snap_length_gives_the_inner_flow_or_is_counted(tmp_path, name, packet):
    link, wrap = WRAPPED[name]
    frame = wrap(bytes(packet))
    ports_end = frame.index(bytes(packet)) + len(packet) - len(packet.payload) + 4
    records = [pcap(timed([frame]), link, snap)[24:] for snap in range(1, len(frame) + 1)]
    decoder = Decoder()
    batches = read_frames([write(tmp_path / "cut", pcap([], link) + b"".join(records))])
    packets = np.concatenate([decoder.decode(frames).copy() for frames in batches])
    assert set(packets[["dst_port", "bytes"]].tolist()) == {(packet.dport, len(packet))}
    assert len(packets) == len(frame) - ports_end + 1
    unknown = 8 if name == "snap" else 0  # An 802.3 frame is known to hold IP only by a whole SNAP header.
    assert (decoder.ignored["truncated"], decoder.ignored["not_ip"]) == (ports_end - 1 - unknown, unknown)


@pytest.mark.parametrize("name", MIRRORS)
def test_a_mirror_of_n3_keeps_the_tunnel(read, name):
    (flow,) = read(MIRRORS[name](bytes(gtpu(tcp(), teid=7, qfi=5)))).flows
    assert (flow.src, flow.teid, flow.qfi) == (UE, 7, 5)


def test_a_vlan_tag_in_one_direction_only(read):
    assert summary(read(tcp(), LINKS["vlans"][1](bytes(SYN_ACK)))) == FLOWS[:1]


def test_one_direction_of_a_connection_that_began_earlier(read):
    (flow,) = read(*[tcp(SERVER, UE, 80, 40000, "A")] * 3).flows
    assert (flow.src, flow.src_packets, flow.dst_packets) == (SERVER, 3, 0)


def test_copies_of_a_packet_on_n3_n9_and_n6_are_one_flow(read):
    (flow,) = read(gtpu(tcp()), gtpu(tcp()), gtpu(tcp(), teid=2, gnb="192.0.2.9"), tcp()).flows
    assert (flow.src, flow.src_packets) == (UE, 4)


def test_options_and_extension_headers(read):
    chain = IPv6ExtHdrHopByHop() / IPv6ExtHdrRouting() / IPv6ExtHdrFragment()
    chain /= IPv6ExtHdrDestOpt(options=[PadN(optdata=bytes(20))])
    packets = [
        ip(options=[IPOption_Router_Alert()]) / TCP(dport=81),
        ip(UE6, SERVER6) / chain / TCP(dport=82),
    ]
    assert [(f.protocol, f.dst_port, f.bytes) for f in read(*packets).flows] == [(6, 81, 44), (6, 82, 108)]
    assert read(packets[1], snap=14 + 40 + 20).ignored == {"truncated": 1}


def test_segmentation_offload_leaves_the_length_at_zero(read):
    assert read(ip(len=0) / TCP() / bytes(3000), snap=96).flows[0].bytes == 3040


def test_an_icmp_error_is_not_taken_for_the_packet_it_quotes(read):
    (flow,) = read(ip(SERVER, UE) / ICMP(type=3, code=3) / udp()).flows
    assert (flow.protocol, flow.src_port, flow.dst_port, flow.icmp_type, flow.icmp_code) == (1, 0, 0, 3, 3)


def test_a_protocol_scan_without_payloads_gives_a_flow_for_each(read):
    result = read(*(ip(proto=protocol) for protocol in range(256)))
    assert [flow.protocol for flow in result.flows] == list(range(256))


def test_impossible_ip_headers_are_counted(read):
    assert read(ip(ihl=4) / UDP(), ip(len=19) / UDP()).ignored == {"malformed": 2}


@pytest.mark.parametrize("flags", range(0x30, 0x38))
def test_gtpu_flags(read, flags):
    (flow,) = read(on_n3(gtpu_message(tcp(), 0xFEDCBA98, flags=flags))).flows
    assert (flow.src, flow.bytes, flow.teid, flow.qfi) == (UE, 40, 0xFEDCBA98, None)


def test_the_next_extension_type_means_nothing_without_the_e_flag(read):
    message = bytearray(gtpu_message(tcp(), flags=0x32))
    message[11] = 0x85
    assert read(on_n3(message)).flows[0].src == UE


@pytest.mark.parametrize(
    ("extensions", "qfi"), [(CHAIN, 9), ([(0x85, b"\x00\xc5\x20\0\0\0")], 5), ([(0x85, b"\x20\x05")], None)]
)
def test_the_qfi_is_read_from_uplink_and_downlink_containers(read, extensions, qfi):
    assert [(f.src, f.qfi) for f in read(on_n3(gtpu_message(tcp(), 1, extensions))).flows] == [(UE, qfi)]


@pytest.mark.parametrize("length", [0, 200])
def test_an_extension_of_impossible_length_is_counted(read, length):
    message = bytearray(gtpu_message(tcp(), 1, CHAIN))
    message[12] = length
    assert read(on_n3(message)).ignored == {"malformed": 1}


def test_signalling_and_other_payloads_are_counted(read):
    messages = [gtpu_message(b"", flags=0x32, message=message) for message in (1, 2, 26, 31)]
    messages += [gtpu_message(b"", message=254), gtpu_message(b"", 1, CHAIN), gtpu_message(ether(TRAFFIC[0]))]
    assert read(*map(on_n3, messages)).ignored == {"gtpu_signalling": 6, "not_ip": 1}


def test_other_source_ports_each_way(read):
    down = udp(UPF, GNB, 50001, 2152, gtpu_message(SYN_ACK, 2))
    assert summary(read(on_n3(gtpu_message(tcp()), sport=50000), down)) == FLOWS[:1]


def test_a_handover_keeps_the_flow_and_its_newest_tunnels(read):
    before = gtpu(SYN_ACK, 20, 9, uplink=False), gtpu(tcp(flags="A"), 10, 9)
    after = gtpu(SYN_ACK, 21, 9, uplink=False, gnb="192.0.2.3"), gtpu(tcp(flags="A"), 11, 9, gnb="192.0.2.3")
    (flow,) = read(*before, *after).flows
    assert (flow.packets, flow.teid, flow.src_teid, flow.src_tunnel_lo & 0xFF) == (4, 11, 21, 3)


def test_between_two_subscribers_the_senders_tunnels_are_kept(read):
    there, back = udp(UE, "10.45.0.3"), udp("10.45.0.3", UE, 7000, 40000)
    legs = gtpu(there, 10, 1), gtpu(there, 21, 2, False), gtpu(back, 20, 2), gtpu(back, 11, 1, False)
    (flow,) = read(*legs).flows
    assert (flow.src, flow.teid, flow.dst_teid, flow.qfi) == (UE, 10, 11, 1)


@pytest.mark.parametrize("ports", [(2152, 53), (53, 2152), (53, 4789), (40000, 4789), (40000, 6081)])
@pytest.mark.parametrize("identifier", [b"\x30\xff", b"\x32\x01", b"\x12\x34"])
def test_dns_on_a_tunnels_port_is_no_tunnel(read, ports, identifier):
    query = identifier + bytes.fromhex("0100 0001 0000 0000 0000") + b"\x07example\x03org\0\0\1\0\1"
    (flow,) = read(udp(UE, SERVER, *ports, query), udp(UE, SERVER, *ports, b"")).flows
    assert (flow.src_port, flow.dst_port, flow.packets, flow.teid) == (*ports, 2, None)


@pytest.mark.parametrize("name", [*MIRRORS, "gtpu"])
def test_a_tunnel_that_a_subscriber_sends_is_not_opened(read, name):
    inner = WRAPPED[name][1](TRAFFIC[0])[14:]
    (flow,) = read(gtpu(inner, teid=77)).flows
    assert (flow.src, flow.bytes, flow.teid) == (GNB, len(inner), 77)


def test_wrappers_are_opened_to_a_fixed_depth(read):
    frame, sources = ether(TRAFFIC[0]), []
    for _ in range(MAX_TUNNELS + 1):
        frame = MIRRORS["gre"](frame[14:])
        sources.append(read(frame).flows[0].src)
    assert sources == [UE] * MAX_TUNNELS + [GNB]
