"""A ring of the slices that NFStream is metering, in the order in which they began.

An entry keeps what NFStream cannot: microseconds, session, tunnel and marks. It keeps TCP flags too,
which NFStream gives only with its costly statistics. NFStream's report supplies the packets, bytes and
name. A packet that NFStream would lose or misplace bypasses it, as an entry that needs no report.

NFStream runs on a clock of ours that never goes back and skips long silences. On a packet 10 ms or
more after its last sweep, it expires up to 1,000 idle flows, oldest first. `_sweep` follows that rule,
so the ledger knows which reports are owed, and when it must send a heartbeat to get more.
"""

from typing import NamedTuple

import numpy as np

from ids_plugin.compiled import Array, Record, inline, kernel
from ids_plugin.flow.detail import DETAIL, begin_flow, observe
from ids_plugin.flow.record import (
    ACK,
    DOWNLINK,
    FIN,
    HAS_ICMP,
    HAS_QFI,
    MAX_LATENESS,
    PACKET,
    RST,
    SECOND,
    SRC_TUNNEL,
    SYN,
    UPLINK,
)
from ids_plugin.flow.slots import HEADER, find, hash_key, keyed_hash, new_index, occupy, release
from ids_plugin.flow.transactions import is_forgotten, is_reopened, query_id
from ids_plugin.meters.nfstream.pieces import TRAILER, write_trailer
from ids_plugin.meters.nfstream.stream import is_readable, vlan_of, write_heartbeat, write_packet
from ids_plugin.meters.nfstream.worker import DISSECTIONS

OPEN_LIMIT = 1 << 15
"""With this many slices open, NFStream is made to report them all, which bounds its memory."""
CAPACITY = 2 * OPEN_LIMIT
LONGEST_SLICE = 60 * SECOND

_STREAM_BYTES = 4 << 20
_RESERVE = 1 << 19  # the largest packet, and the heartbeats before it
_SWEEP_MS, _HEARTBEAT_MS = 10, 100
_SWEEP_BUDGET = 500  # The rest of NFStream's budget is left to heartbeats.

_ENTRY = np.dtype(
    [
        *HEADER,
        ("awaited", "?"),  # NFStream has yet to report it
        ("accepting", "?"),  # the slice's next packet may join it
        ("connects", "?"),  # it began with a bare SYN
        ("rank", "u1"),
        ("application", "u2"),
        ("previous", "u2"),  # the slot whose detail it continues, or else its own
        ("flow", "u8"),  # a hash of the flow's key
        ("sent", "i8"),
        ("sent_before", "i8"),  # in the slices just before it, so that nDPI is spared a busy flow
        ("began", "i8"),  # the first packet's time
        ("until", "i8"),  # the slice's end, on the steady clock
        ("expires_ms", "i8"),  # on NFStream's clock, when its flow takes no more packets
        ("idle_ms", "i8"),  # and when a sweep will report it
    ],
    align=True,
)
_POSITIONS = ("released", "owed", "opened", "written")
_CLOCKS = ("clock", "steady", "last_packet", "skew", "swept_ms", "next_heartbeat_ms")
_COUNTS = ("sent", "bypassed", "metered", "lost", "flushes")
_STATE = np.dtype([(name, "i8") for name in (*_POSITIONS, *_CLOCKS, *_COUNTS)])


class Ledger(NamedTuple):
    entries: Array
    sides: Array
    """For each entry, a PACKET run in the first packet's direction and one in the other."""
    pieces: Array
    """For each entry its DETAIL, if the cuts are detailed."""
    cells: Array
    state: Array
    key: Array
    stream: Array
    """Its first `written` bytes are for NFStream."""
    slice: int
    timeout: int
    """NFStream's idle and active timeout, in seconds."""


def new_ledger(slice_length: int, *, repeatable: bool, detailed: bool = False) -> Ledger:
    state = np.zeros(1, _STATE)
    state["skew"] = 1_000_000 * SECOND
    return Ledger(
        entries=np.zeros(CAPACITY, _ENTRY),
        sides=np.zeros((CAPACITY, 2), PACKET),
        pieces=np.zeros(CAPACITY if detailed else 0, DETAIL),
        cells=new_index(CAPACITY),
        state=state,
        key=hash_key(repeatable),
        stream=np.empty(_STREAM_BYTES, np.uint8),
        slice=slice_length,
        timeout=-(-slice_length // SECOND),
    )


@kernel
def enter(ledger: Ledger, data: Array, packets: Array, now: int, flush: bool) -> int:
    """Enter packets until the ring or the stream is full, and return how many. Then go on to `now`."""
    state = ledger.state[0]
    for at in range(len(packets) + 1):
        if len(ledger.stream) - state.written < _RESERVE:
            return at
        more = at < len(packets)
        _move_clock(ledger, packets[at].time if more else max(now, state.clock))
        if state.opened - state.owed >= OPEN_LIMIT or (flush and not more):
            state.flushes += not flush
            state.skew += _drain_time(ledger)
        _send_heartbeats(ledger)
        if not more or state.opened - state.released == CAPACITY:
            return at
        _enter_packet(ledger, data, packets[at])
    return len(packets)


def abandon(ledger: Ledger) -> None:
    """Give up on every report that has not come, so that a new worker can start afresh."""
    entries, state = ledger.entries, ledger.state[0]
    ledger.sides["packets"][entries["awaited"]] = 0
    entries["awaited"] = entries["accepting"] = False
    entries["expires_ms"] = 0
    state["owed"], state["swept_ms"] = state["opened"], 0


@inline
def _drain_time(ledger: Ledger) -> int:
    """Long enough for every slice to end, fall idle and be swept."""
    return (ledger.timeout + 2) * SECOND


@inline
def _ms(state: Record) -> int:
    return int((state.steady + state.skew) // 1000)


@inline
def _move_clock(ledger: Ledger, time: int) -> None:
    state = ledger.state[0]
    set_back = time < state.clock - MAX_LATENESS
    step = _drain_time(ledger) if set_back else max(time - state.clock, 0)
    state.steady = min(state.steady + step, state.last_packet + _drain_time(ledger))
    state.clock = time if set_back else max(time, state.clock)


@inline
def _send_heartbeats(ledger: Ledger) -> None:
    """Their times depend on the packets alone, never on how the clock was moved."""
    state = ledger.state[0]
    while state.owed < state.opened:
        oldest = ledger.entries[state.owed % CAPACITY]
        if not oldest.sent:
            state.owed += 1
            continue
        ms = max(oldest.idle_ms, state.next_heartbeat_ms)
        if ms > _ms(state):
            break
        state.written += write_heartbeat(ledger.stream[state.written :], ms)
        _sweep(ledger, ms)


@inline
def _sweep(ledger: Ledger, ms: int) -> None:
    state = ledger.state[0]
    if ms - state.swept_ms < _SWEEP_MS:
        return
    state.swept_ms, state.next_heartbeat_ms = ms, ms + _HEARTBEAT_MS
    for _ in range(_SWEEP_BUDGET):
        if state.owed == state.opened or ledger.entries[state.owed % CAPACITY].idle_ms > ms:
            return
        state.owed += 1
    state.next_heartbeat_ms = ms + _SWEEP_MS


@inline
def _key_hash(key: Array, packet: Record, vlan: int) -> np.uint64:
    ends = keyed_hash(key, packet.src_hi, packet.src_lo, np.uint64(packet.src_port))
    ends += keyed_hash(key, packet.dst_hi, packet.dst_lo, np.uint64(packet.dst_port))
    return keyed_hash(key, ends, np.uint64(packet.protocol), np.uint64(vlan))


@inline
def _enter_packet(ledger: Ledger, data: Array, packet: Record) -> None:
    state = ledger.state[0]
    state.last_packet, ms = state.steady, _ms(state)
    hashed = _key_hash(ledger.key, packet, vlan_of(data, packet))
    slot, send = find(ledger.cells, ledger.entries, hashed), is_readable(data, packet)
    detailed = len(ledger.pieces) > 0
    send &= not (detailed and packet.marks & HAS_ICMP)  # NFStream would join every echo between two hosts.
    in_slice = slot >= 0 and state.steady < ledger.entries[slot].until
    in_nfstream = slot >= 0 and ms < ledger.entries[slot].expires_ms
    if in_slice or in_nfstream:
        send &= _may_join(ledger, slot, packet) and in_slice and in_nfstream
        if send:
            _join(ledger.sides[slot], packet)
        else:
            slot = _open(ledger, packet, hashed)
    else:
        slot = _begin_slice(ledger, packet, hashed, slot)
        ledger.entries[slot].awaited = ledger.entries[slot].accepting = send
        ledger.entries[slot].expires_ms = ms + ledger.timeout * 1000 if send else 0
    if not send:
        state.bypassed += packet.packets
        if detailed:
            begin_flow(ledger.pieces[slot])
            observe(ledger.pieces[slot], data, packet)
        return
    entry = ledger.entries[slot]
    payload = entry.sent_before + entry.sent < DISSECTIONS
    spare = TRAILER * detailed
    state.written += write_packet(ledger.stream[state.written :], data, packet, (ms, slot), payload, spare)
    if detailed:
        write_trailer(ledger.stream[state.written - TRAILER :], packet, slot, entry.previous)
    entry.sent += 1
    entry.idle_ms = ms + ledger.timeout * 1000
    state.sent += 1
    _sweep(ledger, ms)


@inline
def _begin_slice(ledger: Ledger, packet: Record, hashed: np.uint64, previous: int) -> int:
    sent_before, continues = 0, previous >= 0 and _continues(ledger, previous, packet)
    if previous >= 0:
        entry = ledger.entries[previous]
        if abs(packet.time - entry.began) < 2 * ledger.slice and entry.accepting:
            sent_before = entry.sent_before + entry.sent
        release(ledger.cells, ledger.entries, previous)
    slot = _open(ledger, packet, hashed)
    occupy(ledger.cells, ledger.entries, slot, hashed)
    ledger.entries[slot].sent_before = 0 if ledger.entries[slot].connects else sent_before
    ledger.entries[slot].previous = previous if continues else slot
    return slot


@inline
def _continues(ledger: Ledger, slot: int, packet: Record) -> bool:
    """Whether detailed cuts put the packet in the flow that NFStream metered for this entry."""
    entry, first = ledger.entries[slot], ledger.sides[slot, 0]
    if packet.tcp_flags & (SYN | ACK) == SYN and is_reopened(
        first.tcp_flags, ledger.sides[slot, 1].tcp_flags
    ):
        return False
    same = packet.session == first.session and query_id(packet) == query_id(first)
    return bool(
        same
        and entry.accepting
        and not is_forgotten(packet.protocol, packet.time - entry.began - ledger.slice)
    )


@inline
def _may_join(ledger: Ledger, slot: int, packet: Record) -> bool:
    """NFStream would merge another session, DNS query or connection that has the same ports."""
    entry, forward, reverse = ledger.entries[slot], ledger.sides[slot, 0], ledger.sides[slot, 1]
    if packet.session != forward.session or query_id(packet) != query_id(forward):
        return False
    seen = forward.tcp_flags | reverse.tcp_flags
    ended = (
        is_reopened(forward.tcp_flags, reverse.tcp_flags) if len(ledger.pieces) else seen & (FIN | RST) != 0
    )
    if packet.tcp_flags & (SYN | ACK) == SYN and (ended or not seen & SYN):
        entry.accepting, entry.until = False, ledger.state[0].steady + ledger.slice
    return bool(entry.accepting)


@inline
def _open(ledger: Ledger, packet: Record, hashed: np.uint64) -> int:
    state = ledger.state[0]
    slot = state.opened % CAPACITY
    state.opened += 1
    release(ledger.cells, ledger.entries, slot)
    entry = ledger.entries[slot]
    entry.flow = keyed_hash(ledger.key, hashed, np.uint64(packet.session), hashed)
    entry.awaited = entry.accepting = False
    entry.connects = packet.tcp_flags & (SYN | ACK) == SYN
    entry.sent = entry.expires_ms = entry.idle_ms = entry.rank = entry.application = 0
    entry.began, entry.until = packet.time, state.steady + ledger.slice
    ledger.sides[slot, 0] = packet
    ledger.sides[slot, 1].packets = ledger.sides[slot, 1].tcp_flags = 0
    return int(slot)


@inline
def _join(sides: Array, packet: Record) -> None:
    first = sides[0]
    reply = (packet.src_lo, packet.src_hi, packet.src_port) != (first.src_lo, first.src_hi, first.src_port)
    if reply and not sides[1].packets:
        sides[1] = packet
        sides[1].time = first.time  # A later time would move the flow table's clock past other slices.
    side = sides[1 if reply else 0]
    side.time, side.end = min(side.time, packet.time), max(side.end, packet.end)
    side.tcp_flags |= packet.tcp_flags
    side.marks |= packet.marks & ~(UPLINK | DOWNLINK) if side.marks & (UPLINK | DOWNLINK) else packet.marks
    if packet.marks & SRC_TUNNEL:
        side.teid, side.tunnel_hi, side.tunnel_lo = packet.teid, packet.tunnel_hi, packet.tunnel_lo
    if packet.marks & HAS_QFI:
        sides[0].qfi = sides[1].qfi = packet.qfi
