"""Fragments find their flow without reassembly: the first one's ports are remembered for the rest.

A tunnel's first fragment holds the inner header, which gives the inner packet's whole length, so its
later fragments add nothing. One that overtakes its first is held for a moment. If the first never
comes, it goes to a flow without ports.
"""

from typing import NamedTuple

import numpy as np

from ids_plugin.compiled import Array, Record, inline
from ids_plugin.decode.outcome import DECODED, HELD, TUNNEL_FRAGMENT
from ids_plugin.flow.record import PACKET, SECOND
from ids_plugin.flow.slots import HEADER, find, keyed_hash, new_index, occupy, release, resident

CAPACITY = 1 << 14
HOLD = SECOND // 10
_REMEMBER = 10 * SECOND

_AWAITED, _PLAIN, _TUNNEL = range(3)
_DATAGRAM = np.dtype([*HEADER, ("first", "u1"), ("packet", PACKET)], align=True)
_RING = np.dtype([("added", "i8"), ("checked", "i8")])


class Fragments(NamedTuple):
    datagrams: Array
    """A ring in order of arrival. `packet` is the first fragment or, while it is awaited, the held ones' sum."""
    cells: Array
    ring: Array
    key: Array
    outcomes: Array


def new_fragments(key: Array, outcomes: Array) -> Fragments:
    return Fragments(resident(CAPACITY, _DATAGRAM), new_index(CAPACITY), np.zeros(1, _RING), key, outcomes)


@inline
def datagram_hash(table: Fragments, packet: Record, identification: int) -> np.uint64:
    source = keyed_hash(table.key, packet.src_hi, packet.src_lo, np.uint64(identification))
    # IPv6 fragments of one datagram may differ in their next header, and its 32-bit number suffices.
    protocol = packet.protocol if packet.src_hi == 0 else 0
    return keyed_hash(table.key, packet.dst_hi, packet.dst_lo, source + np.uint64(protocol))


@inline
def _slot_for(table: Fragments, hashed: np.uint64, packet: Record) -> tuple[int, bool]:
    """The datagram's slot, and whether it was known."""
    slot = find(table.cells, table.datagrams, hashed)
    if slot >= 0:
        if abs(packet.time - table.datagrams[slot].packet.time) < _REMEMBER:
            return slot, True
        release(table.cells, table.datagrams, slot)
    slot = table.ring[0].added % CAPACITY
    table.ring[0].added += 1
    occupy(table.cells, table.datagrams, slot, hashed)
    return slot, False


@inline
def follow_fragment(table: Fragments, hashed: np.uint64, packet: Record, later: bool, tunnel: bool) -> int:
    """Remember a first fragment, or complete a later one from it. Returns a later fragment's outcome."""
    slot, known = _slot_for(table, hashed, packet)
    datagram = table.datagrams[slot]
    kept = datagram.packet
    awaited = known and datagram.first == _AWAITED
    if not later:
        if awaited:
            table.outcomes[HELD] -= kept.packets
            table.outcomes[TUNNEL_FRAGMENT if tunnel else DECODED] += kept.packets
            if not tunnel:
                packet.packets += kept.packets
                packet.bytes += kept.bytes
                packet.tcp_flags |= kept.tcp_flags
        datagram.first, datagram.packet = _TUNNEL if tunnel else _PLAIN, packet
        return DECODED
    if not known:
        datagram.first, datagram.packet = _AWAITED, packet
        return HELD
    if awaited:
        kept.packets += 1
        kept.bytes += packet.bytes
        return HELD
    if datagram.first == _TUNNEL:
        return TUNNEL_FRAGMENT
    packet.protocol, packet.src_port, packet.dst_port = kept.protocol, kept.src_port, kept.dst_port
    return DECODED


@inline
def release_orphans(table: Fragments, now: int, packets: Array, count: int) -> int:
    """Append the fragments that have waited long enough, or whose slots are needed. Returns the new count."""
    ring = table.ring[0]
    while ring.checked < ring.added:
        datagram = table.datagrams[ring.checked % CAPACITY]
        if datagram.first == _AWAITED:
            if abs(now - datagram.packet.time) < HOLD and ring.added - ring.checked < CAPACITY // 2:
                break
            datagram.first = _PLAIN
            packets[count] = datagram.packet
            packets[count].ip_at = packets[count].transport_at = packets[count].captured_to = 0
            table.outcomes[HELD] -= datagram.packet.packets
            table.outcomes[DECODED] += datagram.packet.packets
            count += 1
        ring.checked += 1
    return count
