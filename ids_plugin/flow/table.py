"""Packets joined into two-way flows, which are reported in slices while they last.

A flow with unreported packets waits in a queue, so slices come out in the order in which they began.
When the queue is full its oldest slice is reported early, and only reported flows lose their place
in the table. No packet is ever dropped.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ids_plugin.compiled import Array, Record, inline, kernel, prefetch
from ids_plugin.errors import UsageError
from ids_plugin.flow.attributes import keep_attributes
from ids_plugin.flow.detail import (
    DETAIL,
    DETAILED_FLOW,
    absorb,
    begin_flow,
    begin_slice,
    observe,
    plain_flows,
)
from ids_plugin.flow.matching import flow_hash, has_ended, hash_between, is_forward
from ids_plugin.flow.record import (
    FIRST,
    FLOW,
    FOREVER,
    HAS_ICMP,
    LAST,
    MAX_LATENESS,
    PACKET,
    Cuts,
)
from ids_plugin.flow.slots import (
    HEADER,
    expect,
    find,
    hash_key,
    keyed_hash,
    likely_slot,
    new_index,
    next_victim,
    occupy,
    release,
    resident,
)

DEFAULT_CAPACITY = 1 << 19
_RECORDS = 8192
_LOOKAHEAD = 16
_FLOW_ID_BITS = np.uint64((1 << 52) - 1)  # JSON readers keep 53 bits
_NO_DATA, _NO_PACKETS, _NO_PIECES = np.empty(0, np.uint8), np.empty(0, PACKET), np.empty(0, DETAIL)

_ENTRY = np.dtype(
    [*HEADER, ("queued", "u1"), ("src_seen", "u1"), ("dst_seen", "u1"), ("flow", FLOW)], align=True
)
"""`src_seen` and `dst_seen` are the TCP flags of the whole flow."""
_WAITING = np.dtype([("due", "i8"), ("slot", "i8")])
_STATE = np.dtype([(name, "i8") for name in ("clock", "hand", "head", "queued", "flows", "cut_early")])


class _Table(NamedTuple):
    entries: Array
    cells: Array
    queue: Array
    state: Array
    key: Array
    hashes: Array


class _Detailing(NamedTuple):
    """Numba compiles the table once with this and once with None, so plain flows pay nothing for it."""

    kept: Array
    reported: Array
    data: Array
    pieces: Array


class FlowTable:
    """Its methods yield arrays of FLOW records, which the caller may keep."""

    def __init__(self, cuts: Cuts, *, capacity: int = DEFAULT_CAPACITY, repeatable: bool = True) -> None:
        if capacity < 2:
            raise UsageError(f"a flow table cannot work with a capacity of {capacity}; give at least 2")
        self._cuts = cuts
        self._details = resident(capacity if cuts.detailed else 0, DETAIL)
        self._table = _Table(
            entries=resident(capacity, _ENTRY),
            cells=new_index(capacity),
            queue=resident(capacity * 3 // 4, _WAITING),
            state=np.zeros(1, _STATE),
            key=hash_key(repeatable),
            hashes=np.zeros(_LOOKAHEAD, np.uint64),
        )

    def add(
        self, packets: Array, now: int = 0, *, data: Array = _NO_DATA, pieces: Array = _NO_PIECES
    ) -> Iterator[Array]:
        """Count the packets, and report the slices that are due by the last of them, or by `now`.

        Detailed cuts need the `data` that the packets point into, or else a DETAIL for each in `pieces`.
        """
        if len(packets):
            yield from self._run(packets, 0, data, pieces)
        if now:
            yield from self._run(_NO_PACKETS, now, _NO_DATA, _NO_PIECES)

    def _run(self, packets: Array, now: int, data: Array, pieces: Array) -> Iterator[Array]:
        while True:
            records = flows = np.empty(_RECORDS, DETAILED_FLOW if self._cuts.detailed else FLOW)
            detailing = None
            if self._cuts.detailed:
                flows = plain_flows(records)
                detailing = _Detailing(self._details, records["detail"], data, pieces)
            used, count = _add(self._table, self._cuts, packets, now, flows, detailing)
            if count:
                yield records[:count]
            if count < _RECORDS:
                return
            packets, pieces = packets[used:], pieces[used:]

    def advance(self, now: int) -> Iterator[Array]:
        return self.add(_NO_PACKETS, now)

    def finish(self) -> Iterator[Array]:
        return self.advance(FOREVER * 2)

    @property
    def complete_to(self) -> int:
        """Every slice that began before this time has been reported."""
        return int(self._table.state["clock"][0]) - self._cuts.slice

    def counters(self) -> dict[str, int]:
        state = self._table.state[0]
        return {
            "flows": int(state["flows"]),
            "flows_open": int(state["queued"]),
            "flows_open_limit": len(self._table.queue),
            "flows_cut_early": int(state["cut_early"]),
        }


@kernel
def _add(
    table: _Table, cuts: Cuts, packets: Array, now: int, records: Array, detailing: _Detailing | None
) -> tuple[int, int]:
    """Returns how many packets were used and how many records written. It stops when `records` is full.

    With no packets, it lets the time pass to `now`.
    """
    state, count = table.state[0], 0
    for at in range(-_LOOKAHEAD, max(len(packets), 1)):
        if at >= 0:
            time = packets[at].time if len(packets) else max(now, state.clock)
            set_back = time < state.clock - MAX_LATENESS
            count = _report_due(table, cuts, FOREVER * 2 if set_back else time, records, count, detailing)
            if count == len(records):
                return at, count
            state.clock = time if set_back else max(time, state.clock)
            if not len(packets):
                break
            slot = _count_packet(table, cuts, packets[at], table.hashes[at % _LOOKAHEAD], detailing)
            if detailing is not None:
                _add_detail(table, detailing, slot, packets[at], at)
        # Two steps of prefetching, for the index and then the entry, hide both cache misses.
        if at + _LOOKAHEAD < len(packets):
            table.hashes[at % _LOOKAHEAD] = flow_hash(
                table.key, packets[at + _LOOKAHEAD], detailing is not None
            )
            expect(table.cells, table.hashes[at % _LOOKAHEAD])
        soon = likely_slot(table.cells, table.hashes[(at + _LOOKAHEAD // 2) % _LOOKAHEAD])
        _prefetch_entry(table, soon, detailing)
    return len(packets), count


@inline
def _prefetch_entry(table: _Table, slot: int, detailing: _Detailing | None) -> None:
    prefetch(table.entries, slot)
    prefetch(table.entries, slot, 64)
    prefetch(table.entries, slot, 128)
    if detailing is not None:
        for offset in range(0, 256, 64):
            prefetch(detailing.kept, slot, offset)


@inline
def _add_detail(table: _Table, detailing: _Detailing, slot: int, packet: Record, at: int) -> None:
    detail = detailing.kept[slot]
    if len(detailing.pieces):
        absorb(detail, detailing.pieces[at])
    else:
        observe(detail, detailing.data, packet)
    if detail.refused_protocol:  # Argus lets a flow last until the ICMP error that it provoked.
        ports = detail.refused_ports & 0xFFFF, detail.refused_ports >> 16
        hashed = hash_between(table.key, packet, ports, detail.refused_protocol)
        refused = find(table.cells, table.entries, hashed)
        if refused >= 0 and table.entries[refused].queued:
            table.entries[refused].flow.last = max(table.entries[refused].flow.last, packet.time)


@inline
def _enqueue(table: _Table, cuts: Cuts, slot: int, now: int) -> None:
    state = table.state[0]
    tail = state.head + state.queued
    waiting = table.queue[tail if tail < len(table.queue) else tail - len(table.queue)]
    waiting.due, waiting.slot = now + min(cuts.slice, cuts.idle), slot
    state.queued += 1


@inline
def _report_due(
    table: _Table, cuts: Cuts, now: int, records: Array, count: int, detailing: _Detailing | None
) -> int:
    state = table.state[0]
    while state.queued and count < len(records):
        due, slot = table.queue[state.head].due, table.queue[state.head].slot
        early = due > now
        if early and state.queued < len(table.queue):
            break
        state.head = state.head + 1 if state.head + 1 < len(table.queue) else 0
        state.queued -= 1
        _prefetch_entry(table, table.queue[min(state.head + 8, len(table.queue) - 1)].slot, detailing)
        entry = table.entries[slot]
        flow = entry.flow
        idle = now - flow.last >= cuts.idle
        if not (early or idle or cuts.slice <= cuts.idle or now - flow.first >= cuts.slice):
            _enqueue(table, cuts, slot, now)
            continue
        if idle:
            flow.marks |= LAST
            release(table.cells, table.entries, slot)
        records[count] = flow
        if detailing is not None:
            detailing.reported[count] = detailing.kept[slot]
            begin_slice(detailing.kept[slot])
        count += 1
        state.cut_early += early
        entry.queued = 0
        flow.marks &= ~FIRST
        flow.src_packets = flow.dst_packets = flow.src_bytes = flow.dst_bytes = 0
        flow.src_flags = flow.dst_flags = 0
    return count


@inline
def _count_packet(
    table: _Table, cuts: Cuts, packet: Record, hashed: np.uint64, detailing: _Detailing | None
) -> int:
    """Returns the flow's slot."""
    slot = find(table.cells, table.entries, hashed)
    if slot >= 0 and has_ended(table.entries[slot], cuts, packet, detailing is not None):
        table.entries[slot].flow.marks |= LAST
        release(table.cells, table.entries, slot)
        slot = -1
    if slot < 0:
        slot = _start_flow(table, packet, hashed, detailing)
    else:
        table.entries[slot].recent = 1
    entry = table.entries[slot]
    flow = entry.flow
    if not entry.queued:
        entry.queued = 1
        flow.first = flow.last = packet.time
        _enqueue(table, cuts, slot, table.state[0].clock)
    flow.first, flow.last = min(flow.first, packet.time), max(flow.last, packet.end)
    forward = is_forward(flow, packet)
    if forward:
        flow.src_packets += packet.packets
        flow.src_bytes += packet.bytes
        flow.src_flags |= packet.tcp_flags
        entry.src_seen |= packet.tcp_flags
    else:
        flow.dst_packets += packet.packets
        flow.dst_bytes += packet.bytes
        flow.dst_flags |= packet.tcp_flags
        entry.dst_seen |= packet.tcp_flags
    flow.application = packet.application or flow.application
    if packet.marks:
        keep_attributes(flow, packet, forward)
    return slot


@inline
def _start_flow(table: _Table, packet: Record, hashed: np.uint64, detailing: _Detailing | None) -> int:
    state = table.state[0]
    while True:
        state.hand = next_victim(table.cells, table.entries, state.hand, 0, len(table.entries))
        if not table.entries[state.hand].queued:
            break
    _prefetch_entry(table, state.hand + 16, detailing)
    if detailing is not None:
        begin_flow(detailing.kept[state.hand])
    occupy(table.cells, table.entries, state.hand, hashed)
    state.flows += 1
    entry = table.entries[state.hand]
    entry.src_seen = entry.dst_seen = 0
    flow = entry.flow
    flow.src_hi, flow.src_lo, flow.src_port = packet.src_hi, packet.src_lo, packet.src_port
    flow.dst_hi, flow.dst_lo, flow.dst_port = packet.dst_hi, packet.dst_lo, packet.dst_port
    flow.protocol, flow.session = packet.protocol, packet.session
    flow.icmp_type, flow.icmp_code = packet.icmp_type, packet.icmp_code
    flow.marks = FIRST | packet.marks & HAS_ICMP
    flow.start, flow.sampling = packet.time, 1
    flow.flow_id = (
        keyed_hash(table.key, hashed, np.uint64(packet.time), hashed) >> np.uint64(1) & _FLOW_ID_BITS
    )
    flow.qfi = flow.application = flow.src_teid = flow.dst_teid = 0
    flow.src_tunnel_hi = flow.src_tunnel_lo = flow.dst_tunnel_hi = flow.dst_tunnel_lo = 0
    return int(state.hand)
