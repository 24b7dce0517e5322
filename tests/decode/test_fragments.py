import itertools
import struct

import pytest
from scapy.layers.inet import TCP, UDP, fragment
from scapy.layers.inet6 import IPv6ExtHdrDestOpt, IPv6ExtHdrFragment, fragment6

from ids_plugin.decode.fragments import CAPACITY
from ids_plugin.flow.record import SYN
from tests.packets import SERVER6, UE, UE6, frame_bytes, gtpu, ip, meter, tcp, timed, udp, write

LARGE = udp(payload=bytes(1200))
OPTIONS_FIRST = IPv6ExtHdrFragment(id=7) / IPv6ExtHdrDestOpt() / UDP(sport=40000, dport=7000) / bytes(1200)
PIECES = {"ipv4": fragment(LARGE, 512), "ipv6": fragment6(ip(UE6, SERVER6) / OPTIONS_FIRST, 560)}
ORDERS = list(itertools.permutations(range(3)))


def summary(result):
    return [(flow.protocol, flow.dst_port, flow.packets, flow.bytes) for flow in result.flows]


@pytest.mark.parametrize("order", [*ORDERS, (0, 0, 1, 1, 2, 2), (2, 2, 1, 0, 0, 1)])
@pytest.mark.parametrize("version", PIECES)
@pytest.mark.parametrize("wrap", [frame_bytes, gtpu])
def test_fragments_in_any_order_join_their_flow(read, version, order, wrap):
    pieces = [PIECES[version][number] for number in order]
    assert summary(read(*map(wrap, pieces))) == [(17, 7000, len(order), sum(map(len, pieces)))]


@pytest.mark.parametrize("order", [*ORDERS, (2, 2, 0, 1, 1)])
def test_outer_fragments_are_one_inner_packet(read, order):
    pieces = fragment(gtpu(LARGE, teid=7), 512)
    result = read(*(pieces[number] for number in order))
    assert (summary(result), result.flows[0].teid) == ([(17, 7000, 1, len(LARGE))], 7)
    assert result.ignored == {"tunnel_fragment": len(order) - 1}


@pytest.mark.parametrize("step", [1, -1])
def test_inner_fragments_inside_outer_fragments(read, step):
    outer = [gtpu(piece) for piece in PIECES["ipv4"]]
    for number, packet in enumerate(outer):
        packet.id = number
    pieces = [piece for packet in outer for piece in fragment(packet, 128)]
    assert summary(read(*pieces[::step])) == [(17, 7000, 3, sum(map(len, PIECES["ipv4"])))]


@pytest.mark.parametrize("gap", [0.001, 1])
def test_orphans_are_a_flow_without_ports_that_keeps_the_tunnel(read, gap):
    orphans = PIECES["ipv4"][1:]
    result = read(*(gtpu(piece, teid=7) for piece in orphans), gap=gap)
    assert summary(result) == [(17, 0, 2, sum(map(len, orphans)))]
    assert (result.flows[0].src, result.flows[0].teid) == (UE, 7)


def test_an_old_first_fragment_is_forgotten(read):
    assert [flow.dst_port for flow in read(*PIECES["ipv4"][:2], gap=11).flows] == [7000, 0]


@pytest.mark.parametrize("order", ORDERS)
def test_tcp_flags_in_the_second_fragment(read, order):
    pieces = fragment(ip() / TCP(dport=22, flags="S"), 8)
    (flow,) = read(*(pieces[number] for number in order)).flows
    assert (flow.dst_port, flow.packets, flow.src_flags) == (22, 3, SYN)


def test_the_fragments_of_a_truncated_first_are_truncated_too(read):
    assert read(*fragment(gtpu(LARGE), 512), snap=46).ignored == {"truncated": 3}


def test_a_flood_of_orphans_overflows_nothing(tmp_path):
    orphan = frame_bytes(ip(proto=17, frag=100) / bytes(8))
    frames = [orphan[:18] + struct.pack(">H", number) + orphan[20:] for number in range(3 * CAPACITY)]
    result = meter(write(tmp_path / "flood", timed([*frames, tcp()], gap=0)))
    assert sorted(flow.packets for flow in result.flows) == [1, 3 * CAPACITY]
