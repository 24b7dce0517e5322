"""Packets a second through an input, in a bounded number of points."""

import numpy as np

from ids_plugin.compiled import Array, kernel
from ids_plugin.flow.record import SECOND

MAX_POINTS = 600
_LAST_DATE = 10**11 * SECOND


class Traffic:
    """Its intervals double in length whenever the input outgrows them."""

    def __init__(self) -> None:
        self._width = SECOND
        self._counts: dict[int, float] = {}
        self._earliest, self._latest = 1 << 62, 0

    def add(self, times: Array, packets: Array | None = None) -> None:
        """Without `packets`, each time is one packet's."""
        earliest, latest = _span(times)
        self._earliest, self._latest = min(self._earliest, earliest), max(self._latest, latest)
        while self._latest // self._width - self._earliest // self._width >= MAX_POINTS:
            self._width, finer, self._counts = self._width * 2, self._counts, {}
            for point, count in finer.items():
                self._count(point // 2, count)
        first = earliest // self._width
        if first == latest // self._width:
            self._count(first, len(times) if packets is None else float(packets.sum()))
            return
        points = np.minimum(np.maximum(times, earliest), latest) // self._width - first
        for offset, count in enumerate(np.bincount(points, packets).tolist()):
            self._count(first + offset, count)

    def rates(self) -> list[list[float]]:
        """Each interval's start, in seconds since 1970, and its packets a second."""
        seconds = self._width // SECOND
        points = range(self._earliest // self._width, self._latest // self._width + 1)
        return [[point * seconds, round(self._counts.get(point, 0) / seconds, 6)] for point in points]

    def _count(self, point: int, packets: float) -> None:
        self._counts[point] = self._counts.get(point, 0) + packets


@kernel
def _span(times: Array) -> tuple[int, int]:
    earliest, latest = _LAST_DATE, 0
    for time in times:
        earliest, latest = min(earliest, time), max(latest, time)
    return max(earliest, 0), min(latest, _LAST_DATE)
