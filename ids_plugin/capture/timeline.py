"""One line of time through several captures, and through packets whose dates are wrong."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from ids_plugin.capture.frames import BATCH, Frames
from ids_plugin.compiled import Array, kernel
from ids_plugin.flow.record import MAX_LATENESS

_UNKNOWN = -1


def redate_strays(batches: Iterable[Frames], counters: Counter[str]) -> Iterator[Frames]:
    """Give a packet that is dated far from both its neighbours the time of the one before.

    Left alone, one packet dated years ahead would end every flow and incident. A lasting step is kept.
    """
    before = _UNKNOWN
    held: Frames | None = None
    for frames in batches:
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
    if held:
        yield held


@kernel
def _redate(times: Array, before: int) -> int:
    strays = 0
    for at in range(len(times) - 1):
        time, after = times[at], times[at + 1]
        if before == _UNKNOWN:
            before = time
        if time - max(before, after) > MAX_LATENESS or min(before, after) - time > MAX_LATENESS:
            times[at] = before
            strays += 1
        before = times[at]
    return strays


@dataclass
class _Head:
    frames: Frames | None
    rest: Iterator[Frames]


def merge(captures: Iterable[tuple[int, Iterator[Frames]]]) -> Iterator[Frames]:
    """Interleave captures, each given with its first time. One is read only once the others reach that time."""
    waiting = deque(sorted(captures, key=lambda capture: capture[0]))
    heads: list[_Head] = []
    while waiting or heads:
        for head in heads:
            head.frames = head.frames or next(head.rest, None)
        heads = [head for head in heads if head.frames]
        ends = [int(head.frames.times.max()) for head in heads if head.frames]
        if waiting and (not ends or waiting[0][0] <= min(ends)):
            heads.append(_Head(None, waiting.popleft()[1]))
        elif heads:
            yield from _interleave([part for head in heads if (part := _take(head, min(ends)))])


def _take(head: _Head, until: int) -> Frames | None:
    frames = head.frames
    assert frames
    later = np.flatnonzero(frames.times > until)
    count = later[0] if len(later) else len(frames.index)
    head.frames = Frames(frames.data, frames.index[count:]) if len(later) else None
    return Frames(frames.data, frames.index[:count]) if count else None


def _interleave(parts: list[Frames]) -> Iterator[Frames]:
    if len(parts) == 1:
        yield parts[0]
        return
    pieces, indexes, size = [], [], 0
    for part in parts:
        index = part.index.copy()
        pieces.append(part.data[index["at"][0] : index["at"][-1] + index["captured"][-1]])
        index["at"] += size - index["at"][0]
        size += len(pieces[-1])
        indexes.append(index)
    data, index = np.concatenate(pieces), np.concatenate(indexes)
    # Sorting by the running maximum keeps each capture's own order.
    order = np.concatenate([np.maximum.accumulate(part.times) for part in parts]).argsort(kind="stable")
    for start in range(0, len(order), BATCH):
        yield Frames(data, index[order[start : start + BATCH]])
