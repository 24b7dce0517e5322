"""Frames to PACKET records that describe the innermost IP packet."""

from collections.abc import Callable

import numpy as np

from ids_plugin.capture.frames import BATCH, FRAME, Frames
from ids_plugin.compiled import Array, Record, inline, kernel, prefetch
from ids_plugin.decode.fragments import (
    CAPACITY,
    Fragments,
    complete_later,
    datagram_slot,
    new_fragments,
    release_orphans,
    remember_first,
)
from ids_plugin.decode.ip import read_ip, read_transport
from ids_plugin.decode.link import find_ip, link_payload, note_link
from ids_plugin.decode.outcome import DECODED, HELD, IGNORED, TUNNEL_FRAGMENT
from ids_plugin.decode.tunnels import PLAIN, unwrap
from ids_plugin.flow.record import FRAGMENT, LATER_FRAGMENT, PACKET, SRC_TUNNEL
from ids_plugin.flow.slots import hash_key

MAX_TUNNELS = 8
"""A packet that is wrapped deeper than this counts as a flow between that depth's endpoints."""

NO_DATA: Array = np.empty(0, np.uint8)


class Decoder:
    """The packets that it returns are overwritten by its next call.

    A packet whose `captured_to` is 0 has no bytes in the buffer: it is fragments that were held.
    """

    def __init__(self, *, repeatable: bool = True, tunnels: bool = True) -> None:
        self._outcomes = np.zeros(HELD + 1, np.int64)
        self._fragments = new_fragments(hash_key(repeatable), self._outcomes)
        self._packets = np.zeros(BATCH + CAPACITY, PACKET)
        self._depth = MAX_TUNNELS if tunnels else 0

    def decode(self, frames: Frames, empty: Callable[..., Array] | None = None) -> Array:
        """Given something like `np.empty`, it writes to an array from that, which the caller can keep."""
        return self._run(
            frames.data, frames.index, 0, empty(self._packets.shape, PACKET) if empty else self._packets
        )

    def expire(self, now: int) -> Array:
        """The fragments whose first has not come by now."""
        return self._run(NO_DATA, np.empty(0, FRAME), now, self._packets)

    def _run(self, data: Array, index: Array, now: int, packets: Array) -> Array:
        return packets[: _decode(data, index, now, self._depth, self._fragments, packets)]

    @property
    def received(self) -> int:
        return int(self._outcomes.sum())

    @property
    def ignored(self) -> dict[str, int]:
        """The frames that are in no flow, by reason."""
        return {reason: int(self._outcomes[outcome]) for outcome, reason in IGNORED.items()}


@kernel
def _decode(data: Array, index: Array, now: int, depth: int, fragments: Fragments, packets: Array) -> int:
    """Decode the frames or, when there are none, let the time pass to `now`."""
    count = 0
    for at in range(max(len(index), 1)):
        count = release_orphans(fragments, index[at].time if len(index) else now, packets, count)
        if not len(index):
            break
        if at + 8 < len(index):
            prefetch(data, index[at + 8].at + 64)
        outcome = _decode_frame(data, index[at], depth, fragments, packets[count])
        fragments.outcomes[outcome] += 1
        count += outcome == DECODED
    return count


@inline
def _decode_frame(data: Array, frame: Record, depth: int, fragments: Fragments, packet: Record) -> int:
    packet.time = packet.end = frame.time
    packet.packets = 1
    packet.session = packet.marks = packet.application = packet.qfi = packet.teid = 0
    packet.tunnel_hi = packet.tunnel_lo = 0
    end, wire_end = frame.at + frame.captured, frame.at + max(frame.captured, frame.length)
    outcome, at, ethertype = link_payload(data, int(np.int64(frame.at)), end, frame.link)
    tunnelled = False
    while outcome == DECODED and ethertype != PLAIN:
        outcome, at = find_ip(data, at, end, ethertype)
        if outcome != DECODED:
            break
        packet.marks &= ~FRAGMENT
        packet.src_port = packet.dst_port = packet.tcp_flags = packet.icmp_type = packet.icmp_code = 0
        outcome, identification = read_ip(data, at, end, wire_end, packet)
        if outcome != DECODED:
            break
        note_link(data, frame, packet, tunnelled)
        tunnelled = True
        later, ethertype = packet.marks & LATER_FRAGMENT != 0, PLAIN
        if not later:
            outcome = read_transport(data, packet)
            # What a subscriber sends is the subscriber's traffic, even if it looks like a tunnel.
            if outcome == DECODED and depth > 0 and not packet.marks & SRC_TUNNEL:
                outcome, at, ethertype = unwrap(data, packet)
                depth, end = depth - 1, packet.captured_to
        if packet.marks & FRAGMENT:
            slot = datagram_slot(fragments, packet, identification)
            if later:
                outcome = complete_later(fragments, slot, packet)
            else:
                remember_first(fragments, slot, packet, outcome if ethertype == PLAIN else TUNNEL_FRAGMENT)
    return outcome
