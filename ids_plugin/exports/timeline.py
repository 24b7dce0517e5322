"""Records held in a heap of fixed size, and let go as runs of packets in the order of their own time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ids_plugin.capture.frames import BATCH
from ids_plugin.compiled import Array, inline, kernel, prefetch
from ids_plugin.exports import spread
from ids_plugin.exports.record import RECORD
from ids_plugin.flow.record import PACKET, SECOND, Cuts

_ANSWER_LAG = SECOND // 500
"""Exporters round times to a millisecond, so what looks like an answer waits for its question."""
_CHILDREN = 4

_WAITING = np.dtype([("time", "i8"), ("slot", "i4"), ("step", "i4")])
_PLAN = np.dtype([("steps", "i4"), ("lag", "i4")])
_STATE = np.dtype([(name, "i8") for name in ("held", "used", "reached", "unspread")])


class _Heap(NamedTuple):
    waiting: Array
    """The heap, and after it the slots that are free again."""
    records: Array
    plans: Array
    state: Array


class Timeline:
    """Memory is claimed as it fills. Each batch of runs is overwritten by the next."""

    def __init__(self, cuts: Cuts, capacity: int) -> None:
        self._cuts = cuts
        waiting, records, plans = (np.zeros(capacity, kind) for kind in (_WAITING, RECORD, _PLAN))
        self._heap = _Heap(waiting, records, plans, np.zeros(1, _STATE))
        self._state = self._heap.state[0]
        self._runs = np.zeros(BATCH, PACKET)

    def __len__(self) -> int:
        return int(self._state["held"])

    @property
    def room(self) -> int:
        return len(self._heap.records) - len(self)

    @property
    def reached(self) -> int:
        """The time of the last run that was let go."""
        return int(self._state["reached"])

    @property
    def unspread(self) -> int:
        """Packets in the slices of long records beyond `MAX_SLICES`."""
        return int(self._state["unspread"])

    def hold(self, records: Array) -> None:
        if len(records) > self.room:
            raise OverflowError("make room first")
        _hold(self._heap, self._cuts, records)

    def release(self, until: int, room: int = 0) -> Iterator[Array]:
        """The runs from before a time, and as many more as it takes to have this much room."""
        keep = len(self._heap.records) - room
        while count := _release(self._heap, self._cuts, until, keep, self._runs):
            yield self._runs[:count]


@kernel
def _hold(heap: _Heap, cuts: Cuts, records: Array) -> None:
    state, waiting = heap.state[0], heap.waiting
    for given in records:
        at = state.held
        slot = waiting[at].slot if at < state.used else at
        state.held, state.used = at + 1, max(state.used, at + 1)
        prefetch(heap.records, waiting[min(at + 4, len(waiting) - 1)].slot)
        heap.records[slot] = given
        record, plan = heap.records[slot], heap.plans[slot]
        plan.steps, plan.lag = spread.count_steps(record, cuts), _ANSWER_LAG * spread.answers(record)
        spread.scale(record)
        time = record.first + plan.lag
        while at and waiting[(at - 1) // _CHILDREN].time > time:
            waiting[at] = waiting[(at - 1) // _CHILDREN]
            at = (at - 1) // _CHILDREN
        waiting[at].time, waiting[at].slot, waiting[at].step = time, slot, 0


@kernel
def _release(heap: _Heap, cuts: Cuts, until: int, keep: int, runs: Array) -> int:
    state, waiting, count = heap.state[0], heap.waiting, 0
    while state.held and count + spread.RUNS_PER_STEP <= len(runs):
        if waiting[0].time >= until and state.held <= keep:
            break
        slot, step = waiting[0].slot, waiting[0].step + 1
        record, plan = heap.records[slot], heap.plans[slot]
        count = spread.write_runs(record, step - 1, plan.steps, runs, count)
        state.reached = waiting[0].time - plan.lag
        if step < plan.steps and (step < spread.MAX_SLICES or cuts.slice > cuts.idle):
            _sink(heap, spread.step_time(record, step, plan.steps) + plan.lag, slot, step)
            continue
        for packets in (record.src_packets, record.dst_packets):
            state.unspread += packets - spread.sent_before(packets, step, plan.steps)
        state.held -= 1
        last = waiting[state.held]
        _sink(heap, last.time, last.slot, last.step)
        last.slot = slot
    return count


@inline
def _sink(heap: _Heap, time: int, slot: int, step: int) -> None:
    """Put an entry in place of the heap's top."""
    waiting, held, at = heap.waiting, heap.state[0].held, 0
    while at * _CHILDREN + 1 < held:
        child = at * _CHILDREN + 1
        prefetch(waiting, child * _CHILDREN + 1, 64)
        prefetch(waiting, child * _CHILDREN + 1, 192)
        least, soonest = child, waiting[np.uint64(child)].time
        for other in range(child + 1, min(child + _CHILDREN, held)):
            its = waiting[np.uint64(other)].time
            least, soonest = other if its < soonest else least, min(its, soonest)
        if soonest >= time:
            break
        if at <= _CHILDREN:  # It will be let go soon.
            prefetch(heap.records, waiting[least].slot)
            prefetch(heap.records, waiting[least].slot, 64)
            prefetch(heap.records, waiting[least].slot, 127)
            prefetch(heap.plans, waiting[least].slot)
        waiting[np.uint64(at)] = waiting[np.uint64(least)]
        at = least
    waiting[at].time, waiting[at].slot, waiting[at].step = time, slot, step
