"""Flagged flows summed by kind and host, in compiled code, so that a flood costs Python nothing."""

from typing import NamedTuple

import numpy as np

from ids_plugin.compiled import Array, Record, inline, kernel, popcount
from ids_plugin.features.schema import Rows
from ids_plugin.flow.hosts import source_id, target_id
from ids_plugin.flow.record import DOWNLINK, FIRST, FLOW, FOREVER, MAX_LATENESS, RST, SECOND, SYN
from ids_plugin.flow.slots import HEADER, find, hash_key, keyed_hash, new_index, next_victim, occupy, release

CAPACITY = 1 << 14
MAX_OPEN = CAPACITY * 3 // 4
SAMPLES = 3
FORGET = 60 * SECOND
"""Flags too few to open an incident are forgotten after this long without another."""

GATHERING, READY, OPEN = range(3)
SKETCHES = ("hosts", "ports", "connections")
SUMS = ("slices", "flows", "src_packets", "dst_packets", "src_bytes", "dst_bytes", "unanswered", "refused")

_FLOOD_SECONDS = 0.25
"""A flood must come to this many seconds of all that its target gets. At a very busy server, the handshakes
that are under way when a capture stops, or a moment's chance excess, look like one but are far less."""
_LASTING, _BREAK = 3 * SECOND, 3 * SECOND // 2
"""Or it must go on this long without a break. Few packets fill a backlog, and shedding leaves few to sum."""
_PARTIES = 8
REGISTERS = 1024
_PARTY = np.dtype(
    [("id", "u8"), ("weight", "i8"), ("packets", "i8"), ("forges", "u1"), ("flow", FLOW)], align=True
)
"""One of the busiest hosts at the far end. `weight` bounds its packets from above, `packets` from below.

A subscriber is one party, and `forges` if it has sent from several addresses.
"""

TALLY = np.dtype(
    [
        *HEADER,
        ("stage", "u1"),
        ("kind", "u1"),
        *((name, "i8") for name in ("first", "last", "judged", "unbroken_from", *SUMS)),
        ("parties", _PARTY, _PARTIES),
        ("samples", FLOW, SAMPLES),
        *((name, "u1", REGISTERS) for name in SKETCHES),  # HyperLogLog
    ],
    align=True,
)
_STATE = np.dtype([(name, "i8") for name in ("clock", "next_due", "hand", "kept")])


class Tallies(NamedTuple):
    entries: Array
    cells: Array
    due: Array
    """When each tally next needs Python's attention."""
    evidence: Array
    """The last row that each tally had before it was opened, and later one of its latest."""
    state: Array
    key: Array


class Flags(NamedTuple):
    """Which rows were flagged as what, and the rules for their model's kinds."""

    attack: Array
    kind: Array
    by_target: Array
    min_slices: int
    min_packets: int
    """Either many slices or many packets make an incident: a flood may be a single flow."""
    flood: Array
    rate_column: int
    """Where rows give the target's packets a second, or -1."""


def new_tallies(columns: int, repeatable: bool) -> Tallies:
    state = np.zeros(1, _STATE)
    state["next_due"] = FOREVER
    return Tallies(
        entries=np.zeros(CAPACITY, TALLY),
        cells=new_index(CAPACITY),
        due=np.full(CAPACITY, FOREVER),
        evidence=np.zeros((CAPACITY, columns), np.float32),
        state=state,
        key=hash_key(repeatable),
    )


@kernel
def discard(tallies: Tallies, slot: int) -> None:
    release(tallies.cells, tallies.entries, slot)
    tallies.entries[slot].stage = GATHERING
    tallies.due[slot] = FOREVER
    tallies.state[0].kept -= 1


@kernel
def add_rows(tallies: Tallies, rows: Rows, flags: Flags, start: int) -> int:
    """Returns the first row not added, because a tally is due, the clock goes back or room runs out."""
    state = tallies.state[0]
    for at in range(start, len(rows.times)):
        now = rows.times[at]
        if now > state.next_due or now < state.clock - MAX_LATENESS or state.kept > MAX_OPEN:
            return at
        state.clock = max(now, state.clock)
        if not flags.attack[at]:
            continue
        flow, kind = rows.records[at], flags.kind[at]
        anchor, other = source_id(tallies.key, flow), target_id(tallies.key, flow)
        party = other
        if flags.by_target[kind]:
            anchor, other, party = other, anchor, anchor
            if flow.session and not flow.marks & DOWNLINK:
                party = np.uint64(flow.session)
        slot = _tally_for(tallies, anchor, kind, now)
        tally = tallies.entries[slot]
        if not tally.slices or now - tally.judged > _BREAK:
            tally.unbroken_from = now
        new_moment, tally.judged = tally.judged != now, now
        _add_flow(tally, flow)
        _add_party(tally, party, flow)
        _sketch(tally.hosts, other)
        _sketch(tally.connections, _item(tallies.key, flow.flow_id))
        _sketch(tally.ports, _item(tallies.key, np.uint64(np.int64(flow.protocol) << 16 | flow.dst_port)))
        if tally.stage == GATHERING and _is_enough(tally, flags, rows.values[at]):
            tally.stage = READY
            tallies.due[slot] = state.next_due = now
            state.kept += 1
        if tally.stage == READY or (tally.stage == OPEN and new_moment):
            for column in range(rows.values.shape[1]):
                tallies.evidence[slot, column] = rows.values[at, column]
    return len(rows.times)


@inline
def _is_enough(tally: Record, flags: Flags, row: Array) -> bool:
    weighed = flags.flood[tally.kind] and flags.rate_column >= 0
    if weighed and tally.src_packets < _FLOOD_SECONDS * row[flags.rate_column]:
        return bool(tally.judged - tally.unbroken_from >= _LASTING and tally.src_packets >= flags.min_packets)
    return bool(tally.slices >= flags.min_slices or tally.src_packets >= flags.min_packets)


@inline
def _tally_for(tallies: Tallies, anchor: np.uint64, kind: int, now: int) -> int:
    hashed = keyed_hash(tallies.key, anchor, np.uint64(kind), np.uint64(0))
    slot = find(tallies.cells, tallies.entries, hashed)
    if slot >= 0:
        tally = tallies.entries[slot]
        tally.recent = 1
        if tally.stage != GATHERING or abs(now - tally.judged) < FORGET:
            return slot
    state = tallies.state[0]
    while slot < 0 or tallies.entries[slot].stage != GATHERING:
        slot = state.hand = next_victim(tallies.cells, tallies.entries, state.hand, 0, CAPACITY)
    occupy(tallies.cells, tallies.entries, slot, hashed)
    tally = tallies.entries[slot]
    tally.kind, tally.first, tally.last = kind, FOREVER, 0
    tally.slices = tally.flows = tally.unanswered = tally.refused = 0
    tally.src_packets = tally.dst_packets = tally.src_bytes = tally.dst_bytes = 0
    for at in range(_PARTIES):
        tally.parties[at].id = tally.parties[at].weight = tally.parties[at].packets = 0
    for at in range(REGISTERS):
        tally.hosts[at] = tally.ports[at] = tally.connections[at] = 0
    return slot


@inline
def _add_flow(tally: Record, flow: Record) -> None:
    if tally.slices < SAMPLES:
        tally.samples[tally.slices] = flow
    tally.first, tally.last = min(tally.first, flow.first), max(tally.last, flow.last)
    tally.slices += 1
    tally.src_packets += flow.src_packets * flow.sampling
    tally.dst_packets += flow.dst_packets * flow.sampling
    tally.src_bytes += flow.src_bytes * flow.sampling
    tally.dst_bytes += flow.dst_bytes * flow.sampling
    if flow.marks & FIRST:
        tally.flows += 1
        tally.unanswered += flow.dst_packets == 0
        tally.refused += flow.dst_flags & (SYN | RST) == RST


@inline
def _add_party(tally: Record, party: np.uint64, flow: Record) -> None:
    """The space-saving summary: a newcomer takes the lightest place, and inherits its weight."""
    place = 0
    for at in range(_PARTIES):
        if tally.parties[at].id == party:
            place = at
            break
        if tally.parties[at].weight < tally.parties[place].weight:
            place = at
    kept, packets = tally.parties[place], max(flow.src_packets * flow.sampling, 1)
    known = kept.id == party
    kept.packets = packets + (kept.packets if known else 0)
    other_address = kept.flow.src_hi != flow.src_hi if flow.src_hi else kept.flow.src_lo != flow.src_lo
    kept.forges = known and (kept.forges or other_address)
    kept.id, kept.flow = party, flow
    kept.weight += packets


@inline
def _item(key: Array, value: np.uint64) -> np.uint64:
    return keyed_hash(key, value, np.uint64(0), np.uint64(0))


@inline
def _sketch(registers: Array, item: np.uint64) -> None:
    register = item >> np.uint64(54)
    bits = item >> np.uint64(1)  # A keyed hash's lowest bit is always set.
    registers[register] = max(registers[register], popcount(bits ^ (bits - np.uint64(1))))
