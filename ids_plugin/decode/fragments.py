"""Fragments find their flow without reassembly: the first one's ports are remembered for the rest.

A tunnel's first fragment holds the inner header, which gives the inner packet's whole length, so its
later fragments add nothing. One that overtakes its first is held for a moment. If the first never
comes, it goes to a flow without ports.
"""

from typing import NamedTuple

import numpy as np

from ids_plugin.compiled import Array, Record, inline
from ids_plugin.decode.outcome import DECODED, HELD
from ids_plugin.flow.address import is_ipv4
from ids_plugin.flow.record import PACKET, SECOND
from ids_plugin.flow.slots import HEADER, find, keyed_hash, new_index, occupy, release, resident

CAPACITY = 1 << 14
HOLD = SECOND // 10
_REMEMBER = 10 * SECOND
_NEW = HELD + 1

_DATAGRAM = np.dtype([*HEADER, ("outcome", "u1"), ("packet", PACKET)], align=True)
"""`outcome` is that of the later fragments: `HELD` while the first is awaited."""
_RING = np.dtype([("added", "i8"), ("checked", "i8")])


class Fragments(NamedTuple):
    datagrams: Array
    """A ring in order of arrival. `packet` is the first fragment or, until it comes, the held ones' sum."""
    cells: Array
    ring: Array
    key: Array
    outcomes: Array


def new_fragments(key: Array, outcomes: Array) -> Fragments:
    return Fragments(resident(CAPACITY, _DATAGRAM), new_index(CAPACITY), np.zeros(1, _RING), key, outcomes)


@inline
def _datagram_hash(table: Fragments, packet: Record, identification: int) -> np.uint64:
    source = keyed_hash(table.key, packet.src_hi, packet.src_lo, np.uint64(identification))
    # IPv6 fragments of one datagram may differ in their next header, and its 32-bit number suffices.
    protocol = packet.protocol if is_ipv4(packet.src_hi, packet.src_lo) else 0
    return keyed_hash(table.key, packet.dst_hi, packet.dst_lo, source + np.uint64(protocol))


@inline
def datagram_slot(table: Fragments, packet: Record, identification: int) -> int:
    hashed = _datagram_hash(table, packet, identification)
    slot = find(table.cells, table.datagrams, hashed)
    if slot >= 0:
        if abs(packet.time - table.datagrams[slot].packet.time) < _REMEMBER:
            return slot
        release(table.cells, table.datagrams, slot)
    slot = table.ring[0].added % CAPACITY
    table.ring[0].added += 1
    occupy(table.cells, table.datagrams, slot, hashed)
    table.datagrams[slot].outcome = _NEW
    return int(slot)


@inline
def remember_first(table: Fragments, slot: int, packet: Record, outcome: int) -> None:
    """Settle the outcome of a datagram's later fragments. Those that were held join the first."""
    datagram = table.datagrams[slot]
    held = datagram.packet
    if datagram.outcome == HELD:
        table.outcomes[HELD] -= held.packets
        table.outcomes[outcome] += held.packets
        if outcome == DECODED:
            packet.packets += held.packets
            packet.bytes += held.bytes
            packet.tcp_flags |= held.tcp_flags
    datagram.outcome, datagram.packet = outcome, packet


@inline
def complete_later(table: Fragments, slot: int, packet: Record) -> int:
    """Give a later fragment the ports of its first, or hold it. Returns its outcome."""
    datagram = table.datagrams[slot]
    kept = datagram.packet
    if datagram.outcome == _NEW:
        datagram.outcome, datagram.packet = HELD, packet
    elif datagram.outcome == HELD:
        kept.packets += 1
        kept.bytes += packet.bytes
        kept.tcp_flags |= packet.tcp_flags
    else:
        packet.protocol, packet.src_port, packet.dst_port = kept.protocol, kept.src_port, kept.dst_port
    return int(datagram.outcome)


@inline
def release_orphans(table: Fragments, now: int, packets: Array, count: int) -> int:
    """Append the fragments that have waited long enough, or whose slots are needed. Returns the new count."""
    ring = table.ring[0]
    while ring.checked < ring.added:
        datagram = table.datagrams[ring.checked % CAPACITY]
        if datagram.outcome == HELD:
            if abs(now - datagram.packet.time) < HOLD and ring.added - ring.checked < CAPACITY // 2:
                break
            datagram.outcome = DECODED
            packets[count] = datagram.packet
            packets[count].ip_at = packets[count].transport_at = packets[count].captured_to = 0
            table.outcomes[HELD] -= datagram.packet.packets
            table.outcomes[DECODED] += datagram.packet.packets
            count += 1
        ring.checked += 1
    return count
