"""A batch of captured frames, whatever they were captured from."""

from dataclasses import dataclass

import numpy as np

from ids_plugin.compiled import Array

BATCH = 8192
"""The most frames in a batch: enough to hide Python's overhead, few enough to stay in the CPU's cache."""
MAX_FRAME = 1 << 19
"""The largest frame that Linux builds, with BIG TCP. A longer record is damage."""

FRAME = np.dtype(
    [("time", "i8"), ("at", "i4"), ("captured", "i4"), ("length", "u4"), ("link", "u4")], align=True
)
"""Where a frame lies in the buffer, its length on the wire, and its LINKTYPE_ number."""

NULL, ETHERNET, LOOP, RAW, COOKED, COOKED_V2 = 0, 1, 108, 101, 113, 276
RAW_LINKS = (RAW, 12, 14, 228, 229)
READABLE_LINKS = (NULL, ETHERNET, LOOP, COOKED, COOKED_V2, *RAW_LINKS)


@dataclass(frozen=True)
class Frames:
    """At least one and at most `BATCH` frames. Every frame of `index` lies inside `data`."""

    data: Array
    index: Array

    @property
    def times(self) -> Array:
        return self.index["time"]


def link_name(link: int) -> str:
    from dpkt import pcap  # Slow to import, and needed for messages only.

    names = {number: name[4:] for name, number in vars(pcap).items() if name.startswith("DLT_")}
    return f"{names.get(link, 'unknown')} ({link})"
