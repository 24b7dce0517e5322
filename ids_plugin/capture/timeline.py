"""One line of time through several captures, and through packets whose dates are wrong."""

import itertools
from collections import Counter, deque
from collections.abc import Iterable, Iterator

import numpy as np

from ids_plugin.capture.frames import BATCH, Frames
from ids_plugin.compiled import Array, kernel
from ids_plugin.flow.record import MAX_LATENESS, SECOND

_LONGEST_EDGE_GAP = 86_400 * SECOND


def redate_strays(batches: Iterable[Frames], counters: Counter[str]) -> Iterator[Frames]:
    """Give a packet that is dated far from its neighbours the time of one of them.

    Left alone, one packet dated years ahead would end every flow and incident. A lasting step is kept.
    """
    before: int | None = None
    held: Frames | None = None
    for frames in _redate_first(iter(batches), counters):
        if before is None:
            before = frames.times[0]
        if held:
            times = np.array([held.times[0], frames.times[0]])
            counters["redated"] += _redate(times, before)
            before = held.times[0] = times[0]
            yield held
        times = frames.times.copy()
        if strays := _redate(times, before):
            counters["redated"] += strays
            frames.times[:] = times
        if len(times) > 1:
            before = times[-2]
        if abs(times[-1] - before) > MAX_LATENESS:  # Only the next batch can tell a stray from a step.
            held = Frames(frames.data, frames.index[-1:])
            if len(times) > 1:
                yield Frames(frames.data, frames.index[:-1])
        else:
            held, before = None, times[-1]
            yield frames
    if held and before is not None:
        if not _may_follow(before, held.times[0]):
            held.times[0] = before
            counters["redated"] += 1
        yield held


def _redate_first(batches: Iterator[Frames], counters: Counter[str]) -> Iterator[Frames]:
    """The first packet is judged by the next two, because the second may be the stray."""
    opening: deque[Frames] = deque()
    times: list[int] = []
    while len(times) < 3 and (frames := next(batches, None)):
        opening.append(frames)
        times += frames.times[:3].tolist()
    if len(times) >= 3 and not any(_may_follow(times[0], time) for time in times[1:3]):
        opening[0].times[0] = times[1]
        counters["redated"] += 1
    return itertools.chain(opening, batches)


def _may_follow(earlier: int, later: int) -> bool:
    return -MAX_LATENESS <= later - earlier <= _LONGEST_EDGE_GAP


@kernel
def _redate(times: Array, before: int) -> int:
    strays = 0
    for at in range(len(times) - 1):
        time, after = times[at], times[at + 1]
        apart = time - max(before, after) > MAX_LATENESS or min(before, after) - time > MAX_LATENESS
        if apart and abs(after - before) < abs(time - before):  # Otherwise the next one is further out.
            times[at] = before
            strays += 1
        before = times[at]
    return strays


class _Head:
    """A capture's next frames. They are ranked by its newest time so far, which keeps its own order."""

    def __init__(self, batches: Iterator[Frames]) -> None:
        self._batches = batches
        self._newest = 0
        self.ranks: Array = np.empty(0, np.int64)

    def fill(self) -> bool:
        if not len(self.ranks) and (frames := next(self._batches, None)):
            self._frames = frames
            self.ranks = np.maximum.accumulate(frames.times).clip(min=self._newest)
            self._newest = self.ranks[-1]
        return len(self.ranks) > 0

    def take(self, before: int) -> tuple[Frames, Array]:
        count = self.ranks.searchsorted(before)
        data, index, ranks = self._frames.data, self._frames.index, self.ranks
        self._frames, self.ranks = Frames(data, index[count:]), ranks[count:]
        return Frames(data, index[:count]), ranks[:count]


def merge(captures: Iterable[tuple[int, Iterator[Frames]]]) -> Iterator[Frames]:
    """Interleave captures, each given with its first time. None is read until the others reach that time."""
    waiting = deque(sorted(captures, key=lambda capture: capture[0]))
    heads: list[_Head] = []
    while (heads := [head for head in heads if head.fill()]) or waiting:
        end, shortest = min(((head.ranks[-1], at) for at, head in enumerate(heads)), default=(0, 0))
        if waiting and (not heads or waiting[0][0] < end):
            heads.append(_Head(waiting.popleft()[1]))
            continue
        # Ties go to the earlier capture, whose next batch may hold more of the same time.
        limits = [(head, end + (at <= shortest)) for at, head in enumerate(heads)]
        yield from _interleave([head.take(limit) for head, limit in limits if head.ranks[0] < limit])


def _interleave(parts: list[tuple[Frames, Array]]) -> Iterator[Frames]:
    if len(parts) == 1:
        yield parts[0][0]
        return
    pieces, indexes, size = [], [], 0
    for part, _ in parts:
        index = part.index.copy()
        pieces.append(part.data[index["at"][0] : index["at"][-1] + index["captured"][-1]])
        index["at"] += size - index["at"][0]
        size += len(pieces[-1])
        indexes.append(index)
    data, index = np.concatenate(pieces), np.concatenate(indexes, dtype=indexes[0].dtype)
    order = np.concatenate([ranks for _, ranks in parts]).argsort(kind="stable")
    for start in range(0, len(order), BATCH):
        yield Frames(data, index[order[start : start + BATCH]])
