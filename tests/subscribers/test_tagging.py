import functools
from dataclasses import replace
from ipaddress import IPv6Address
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ids_plugin.flow.record import DOWNLINK, UPLINK
from tests.subscribers import messages as m
from tests.subscribers.messages import Session
from tests.subscribers.probe import Probe

ALICE = Session()
BOB = Session(seid=2, ue="10.45.0.3", imsi="001010000000002", teid=0x101, downlink_teid=0x201)


def directions(decoded):
    return (decoded["marks"] & (UPLINK | DOWNLINK)).tolist()


def test_one_session_on_n3_and_n6_before_the_modification_and_across_a_handover(probe):
    moved = replace(ALICE, gnb="10.3.0.10", downlink_teid=0x300)
    for signalling, session in [(ALICE.establish(), ALICE), (ALICE.modify(), ALICE), (moved.modify(), moved)]:
        probe.see(*signalling)
        decoded = probe.see(session.uplink(), session.downlink(), session.sent(), session.received())
        assert decoded["session"].tolist() == [1] * 4
        assert directions(decoded) == [UPLINK, DOWNLINK] * 2


def test_a_downlink_teid_is_not_taken_for_an_equal_uplink_one(probe):
    bob = replace(BOB, downlink_teid=ALICE.teid)
    probe.see(*ALICE.set_up(), *bob.establish())
    assert probe.sessions(bob.downlink(), *bob.modify(), bob.downlink()) == [2, 0, 0, 2]


def test_a_forged_source_is_named_by_its_tunnel(probe):
    probe.see(*ALICE.set_up(), *BOB.set_up())
    for forged in (BOB.ue, "8.8.8.8"):
        named = probe.who(ALICE.uplink(ALICE.sent(forged)))
        assert (named["supi"], named["ue_ip"]) == (f"imsi-{ALICE.imsi}", ALICE.ue)


@pytest.mark.parametrize("container", [True, False])
def test_an_unknown_tunnel_does_not_put_the_blame_on_the_address(probe, container):
    probe.see(*ALICE.set_up())
    stranger = replace(BOB, ue=ALICE.ue)
    packets = [stranger.uplink(container=container), stranger.downlink(container=container)]
    assert probe.sessions(*packets, ALICE.uplink(), ALICE.downlink()) == [0, 0, 1, 1]


def test_an_endpoint_with_another_address_on_the_wire(probe):
    probe.see(*ALICE.set_up(), *BOB.set_up())
    alice, bob = (replace(session, upf_n3="192.0.2.1") for session in (ALICE, BOB))
    forged = bob.uplink(bob.sent("8.8.8.8"))
    assert probe.sessions(forged, alice.uplink(), forged) == [0, 1, 2]


@pytest.mark.parametrize(
    "apart", [{"dnn": "enterprise"}, {"upf": "10.4.0.3", "upf_n3": "10.3.0.3", "teid": 0x100}]
)
def test_equal_addresses_stay_apart(probe, apart):
    twin = replace(BOB, ue=ALICE.ue, **apart)
    probe.see(*ALICE.set_up(), *twin.set_up())
    packets = [ALICE.uplink(), ALICE.downlink(), twin.uplink(), twin.downlink(), ALICE.sent()]
    assert probe.sessions(*packets) == [1, 1, 2, 2, 0]
    assert probe.sessions(*twin.delete(), ALICE.sent())[-1] == 1


@pytest.mark.parametrize(
    ("flags", "length", "inside", "outside"),
    [
        (0x01, b"", "2001:db8:1:100:ffff::1", "2001:db8:1:101::1"),
        (0x09, b"\x08", "2001:db8:1:1ff::1", "2001:db8:1:200::1"),
        (0x41, b"\x70", "2001:db8:1:100::ffff", "2001:db8:1:100::1:0"),
    ],
    ids=["default", "delegated", "explicit"],
)
def test_ipv6_prefixes(probe, flags, length, inside, outside):
    prefix = m.raw_element(93, bytes([flags]) + IPv6Address("2001:db8:1:100::1").packed + length)
    probe.see(*ALICE.establish(m.pdr(3, m.CORE, prefix)))
    assert probe.sessions(*(ALICE.sent(source, "2001:db8::7") for source in (inside, outside))) == [1, 0]
    for source, shown in [(inside, inside), (outside, "2001:db8:1:100::1")]:
        assert probe.who(ALICE.uplink(ALICE.sent(source, "2001:db8::7")))["ue_ip"] == shown


@pytest.mark.parametrize("container", [True, False])
def test_traffic_between_two_ues_is_one_flow_of_the_one_that_spoke_first(probe, container):
    probe.see(*ALICE.set_up(), *BOB.set_up())
    call, reply = BOB.sent(target=ALICE.ue), ALICE.sent(target=BOB.ue)
    legs = [BOB.uplink(call, container), call, ALICE.downlink(call, container)]
    legs += [ALICE.uplink(reply, container), reply, BOB.downlink(reply, container)]
    decoded = probe.see(*legs)
    assert decoded["session"].tolist() == [2] * 6
    assert directions(decoded) == [UPLINK] * 3 + [DOWNLINK] * 3
    assert probe.describe(decoded[2])["teid"] == BOB.teid


def test_sessions_on_two_upfs_in_a_row_are_one_subscriber(probe):
    edge = Session(imsi=None, dnn=None)
    anchor = Session(
        seid=2, upf="10.4.0.3", upf_n3="10.9.0.3", teid=0x900, gnb="10.9.0.2", downlink_teid=0x901
    )
    probe.see(*edge.establish(m.pdr(3, m.CORE, m.f_teid(0x901, "10.9.0.2"))), *anchor.set_up())
    probe.see(*edge.modify(m.forward_to(0x900, "10.9.0.3", m.UPLINK_RULE)), *edge.modify())
    legs = probe.see(
        edge.uplink(), anchor.uplink(), edge.sent(), edge.received(), anchor.downlink(), edge.downlink()
    )
    assert legs["session"].tolist() == [1] * 6
    assert directions(legs) == [UPLINK] * 3 + [DOWNLINK] * 3
    probe.see(*edge.delete())
    assert probe.sessions(anchor.uplink(), edge.uplink()) == [1, 0]
    assert probe.imsi(anchor.uplink()) == anchor.imsi


@functools.cache
def story():
    heir = replace(BOB, ue=ALICE.ue, teid=ALICE.teid)
    traffic = [ALICE.uplink(), ALICE.sent(), ALICE.downlink()]
    signalling = [*ALICE.set_up(), *ALICE.delete(), *heir.set_up()]
    return [bytes(packet) for message in signalling for packet in (message, *traffic)]


@given(st.sets(st.integers(1, 39)))
def test_where_batches_are_cut_does_not_matter(cuts):
    probe = Probe(None, max_sessions=10)
    found = [
        n for start, end in pairwise([0, *sorted(cuts), 40]) for n in probe.sessions(*story()[start:end])
    ]
    assert found == [n for session in [0, 1, 1, 1, 0, 0, 0, 2, 2, 2] for n in (0, session, session, session)]
