import functools

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scapy.contrib import pfcp
from scapy.layers.inet import IP, UDP, fragment

from ids_plugin.flow.record import SECOND
from ids_plugin.subscribers.pfcp import FACTS, MESSAGE, read_message
from ids_plugin.subscribers.table import DELETING, LIVE, REQUESTED
from tests.subscribers import messages as m
from tests.subscribers.messages import Session
from tests.subscribers.probe import Probe

_PFCP_AT = 28
SESSIONS = [
    Session(
        n % 3 + 1,
        f"10.45.0.{n % 2 + 1}",
        f"2001:db8:{n}::1",
        teid=n % 4 + 1,
        downlink_teid=n % 3 + 1,
        gnb=gnb,
    )
    for n, gnb in enumerate([m.GNB, m.UPF_N3] * 3)
]


@functools.cache
def exchanges():
    release = pfcp.PFCPAssociationReleaseResponse(IE_list=[pfcp.IE_Cause(cause=1)])
    found = [[m.message(m.UPF, m.SMF, release)], [m.heartbeat(m.SMF, m.UPF, 5)]]
    for session in SESSIONS:
        found += [session.set_up(), session.establish(cause=64), session.modify(cause=64), session.delete()]
    return [[bytes(packet) for packet in exchange] for exchange in found]


@functools.cache
def traffic():
    return [
        bytes(packet) for s in SESSIONS for packet in (s.uplink(), s.downlink(), s.sent(target="10.45.0.1"))
    ]


def check_table(probe):
    table = probe.subscribers._table
    core = table.core[0]
    sessions, claims = table.sessions[: core["sessions_used"] + 1], table.claims
    current = sessions["serial"] > core["ledger"]["associations"]["reset_at"][sessions["association"]]
    assert core["held"] == (current & np.isin(sessions["state"], (REQUESTED, LIVE, DELETING))).sum()
    reached = []
    for owner, slot in [(None, core["free_claim"]), *enumerate(sessions["claims"])]:
        while slot:
            assert claims[slot]["hash"] == 0 if owner is None else claims[slot]["session"] == owner
            reached.append(slot)
            slot = claims[slot]["next"]
    assert sorted(reached) == list(range(1, core["claims_used"] + 1))
    used = claims[1 : core["claims_used"] + 1]
    assert np.count_nonzero(table.cells[:-1]) == ((used["hash"] != 0) & (used["newer"] == 0)).sum()
    assert (np.bincount(sessions["root"], minlength=len(sessions)) == sessions["members"])[1:].all()


edits = st.lists(
    st.tuples(st.integers(0, 3), st.integers(0, 400), st.sampled_from([0, 1, 2, 3, 4, 65, 255])), max_size=3
)
steps = st.lists(
    st.tuples(st.integers(0, 25), edits, st.integers(0, 15), st.sampled_from([0, 31, 700])), max_size=25
)


@given(steps)
def test_any_order_loss_and_damage_leave_the_table_sound(steps):
    probe = Probe(None, max_sessions=4)
    for exchange, changes, lost, pause in steps:
        packets = [bytearray(packet) for packet in exchanges()[exchange]]
        for which, at, value in changes:
            packet = packets[which % len(packets)]
            packet[_PFCP_AT + at % (len(packet) - _PFCP_AT)] = value
        probe.now += pause * SECOND
        decoded = probe.see(*(packet for at, packet in enumerate(packets) if at != lost), *traffic())
        for packet in decoded[decoded["session"] != 0][:3]:
            assert probe.describe(packet)["role"]
    check_table(probe)


KINDS = [1, 2, 3, 4, 8, 15, 19, 20, 21, 22, 42, 44, 56, 57, 84, 93, 96, 108, 127, 131, 141, 159, 257, 40000]


def element(values):
    return st.builds(
        lambda kind, value: kind.to_bytes(2) + len(value).to_bytes(2) + value, st.sampled_from(KINDS), values
    )


bodies = st.recursive(
    st.binary(max_size=30), lambda inner: st.lists(element(inner), max_size=4).map(b"".join)
)


@settings(max_examples=300)
@given(st.sampled_from([50, 51, 52, 54, 56]), bodies, st.integers(0, 3))
def test_the_parser_reads_nothing_beyond_the_message(kind, body, cut):
    header = bytes([0x21, kind]) + (12 + len(body)).to_bytes(2) + bytes(12)
    content = (header + body)[: 16 + len(body) - cut]
    message, facts = np.zeros(1, MESSAGE).view(np.recarray)[0], np.zeros(1, FACTS)[0].view(np.recarray)
    # Run as plain Python, which checks every index as compiled code does not.
    assert read_message(np.frombuffer(content, np.uint8), 0, len(content), message, facts) in (
        0,
        16 + len(body),
    )


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 8191), st.booleans(), st.integers(0, 64))))
def test_stray_fragments_do_not_keep_a_later_request_from_being_joined(strays):
    probe, session = Probe(None, max_sessions=4), Session()
    first = IP(src=m.SMF, dst=m.UPF, flags="MF") / UDP(sport=8805, dport=8805)
    for number, offset, more, size in strays[:8]:
        first.id = 100 + number
        probe.see(
            first, IP(src=m.SMF, dst=m.UPF, id=first.id, proto=17, frag=offset, flags=int(more)) / bytes(size)
        )
    request, response = session.establish()
    assert probe.sessions(*fragment(request, 64), response, session.uplink())[-1] == 1
