"""The classic pcap format, in either byte order, with microsecond or nanosecond times."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ids_plugin.capture.frames import BATCH, FRAME, MAX_FRAME, Frames
from ids_plugin.capture.stream import Damaged, Window
from ids_plugin.compiled import Array, kernel, prefetch
from ids_plugin.flow.record import SECOND
from ids_plugin.wire import ordered32

_FILE_HEADER = 24


class _Layout(NamedTuple):
    big_endian: bool
    nanoseconds: bool
    record_header: int


MAGICS = {
    magic.to_bytes(4, "big" if big_endian else "little"): _Layout(big_endian, nanoseconds, record_header)
    for magic, nanoseconds, record_header in [
        (0xA1B2C3D4, False, 16),
        (0xA1B23C4D, True, 16),
        (0xA1B2CD34, False, 24),  # Kuznetzov's patched tcpdump
    ]
    for big_endian in (False, True)
}


def read(window: Window) -> Iterator[Frames]:
    header = window.peek(_FILE_HEADER)
    layout = MAGICS[header[:4]]
    # The field's upper half describes the frame check sequence.
    link = int.from_bytes(header[20:], "big" if layout.big_endian else "little") & 0xFFFF
    window.at += _FILE_HEADER
    needed = layout.record_header
    while window.require(needed):
        index = np.empty(BATCH, FRAME)
        count, window.at, needed = _scan(window.data, window.at, layout, link, index)
        if count:
            yield Frames(window.data, index[:count])
        if needed > layout.record_header + MAX_FRAME:
            raise Damaged(f"a record claims {needed - layout.record_header:,} bytes")


@kernel
def _scan(data: Array, at: int, layout: _Layout, link: int, index: Array) -> tuple[int, int, int]:
    """Index whole records. Returns their number, where the next begins and how many bytes it needs."""
    big_endian, header = layout.big_endian, layout.record_header
    count = 0
    while count < len(index) and at + header <= len(data):
        captured = ordered32(data, at + 8, big_endian)
        if captured > MAX_FRAME or at + header + captured > len(data):
            return count, at, header + captured
        prefetch(data, at + 2048)
        fraction = ordered32(data, at + 4, big_endian)
        frame = index[count]
        frame.time = ordered32(data, at, big_endian) * SECOND
        frame.time += fraction // 1000 if layout.nanoseconds else fraction
        frame.at = at + header
        frame.captured = captured
        frame.length = ordered32(data, at + 12, big_endian)
        frame.link = link
        at += header + captured
        count += 1
    return count, at, header
