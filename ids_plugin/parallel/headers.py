"""Frames without the payloads that nothing will read, so that they are cheap to send to another machine."""

import numpy as np

from ids_plugin.capture.frames import Frames
from ids_plugin.compiled import Array, kernel
from ids_plugin.flow.record import FRAGMENT
from ids_plugin.subscribers.networks import PFCP_PORT

_READ = 24
"""The most that the decoder reads of the innermost transport layer, to see that it is no further tunnel."""


def cut_to_headers(frames: Frames, packets: Array) -> Frames:
    """`packets` were decoded from the frames, which lie in order. The frames of no packet are kept whole."""
    index = frames.index.copy()
    data = np.empty(index["captured"].sum(), np.uint8)
    return Frames(data[: _cut(frames.data, index, packets, data)], index)


@kernel
def _cut(source: Array, index: Array, packets: Array, target: Array) -> int:
    size = next_packet = 0
    for frame in index:
        kept = frame.captured + 0
        while next_packet < len(packets) and packets[next_packet].ip_at < frame.at + frame.captured:
            packet = packets[next_packet]
            next_packet += 1
            is_read = packet.marks & FRAGMENT or packet.src_port == PFCP_PORT or packet.dst_port == PFCP_PORT
            if packet.captured_to and not is_read:
                kept = min(kept, packet.transport_at + _READ - frame.at)
        for offset in range(np.uint64(kept)):
            target[np.uint64(size) + offset] = source[np.uint64(frame.at) + offset]
        frame.length = max(frame.length, frame.captured)
        frame.at, frame.captured = size, kept
        size += kept
    return size
