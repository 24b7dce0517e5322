"""An assembly line: jobs pass through stages in order, and any free worker runs any stage that is ready.

A job is a lazy iterator. What it yields are the jobs of the next stage, and the last stage's are results.
A stage runs one job at a time, in order of arrival, so the results are those that one worker would get.
"""

import threading
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

Job: TypeAlias = Iterator[Any]

SETTLE: Job = iter(())
"""A job yields this to wait until the later stages have nothing left to do."""

_DEPTH = 8  # jobs that may wait for a stage: enough to even out bursts, few enough to stay in the cache


def later(job: Job, stages: int) -> Job:
    """The same job, run so many stages further on."""
    for _ in range(stages):
        job = iter([job])
    return job


@dataclass(slots=True)
class _Place:
    job: Job | None
    """None while it is still being made."""
    settling: bool = False


class Line:
    """The caller is one of the workers. What a worker raises is raised to the caller, from then on.

    The jobs of the stage `side_by_side` may run at once. Each must yield exactly one job.
    """

    def __init__(self, stages: int, workers: int, side_by_side: int | None) -> None:
        self._stages, self._side_by_side, self._workers = stages, side_by_side, workers
        self._queues: list[deque[_Place]] = [deque() for _ in range(stages)]
        self._busy = [False] * stages
        self._results: list[Any] = []
        self._change = threading.Condition(threading.Lock())
        self._failure: BaseException | None = None
        self._closed = False
        self._threads = [
            threading.Thread(target=self._serve, name=f"worker-{number}", daemon=True)
            for number in range(1, workers)
        ]
        for thread in self._threads:
            thread.start()

    def put(self, job: Job, at_once: int = 0) -> list[Any]:
        """Returns the results that are ready. The first `at_once` stages are done here, before that."""
        if not self._threads:
            return list(self._unfold(job, self._stages))
        queue = self._queues[at_once]
        for each in self._unfold(job, at_once):
            with self._change:
                queue.append(_Place(each))
                self._change.notify()
                while len(queue) >= _DEPTH:
                    self._help()
        return self._take()

    def settle(self) -> None:
        """Finish every job. The results are kept for the next `put`."""
        with self._change:
            while any(self._queues):
                self._help()
            if self._failure:
                raise self._failure

    def flush(self) -> list[Any]:
        self.settle()
        return self._take()

    def close(self) -> None:
        with self._change:
            self._closed = True
            self._change.notify_all()
        for thread in self._threads:
            thread.join()
        for queue in self._queues:
            queue.clear()

    def _unfold(self, job: Job, stages: int) -> Iterator[Any]:
        if not stages:
            yield job
            return
        for each in job:
            if each is SETTLE:
                self.settle()
            else:
                yield from self._unfold(each, stages - 1)

    def _take(self) -> list[Any]:
        with self._change:
            if self._failure:
                raise self._failure
            results, self._results = self._results, []
        return results

    def _help(self) -> None:
        if self._failure:
            raise self._failure
        if (stage := self._ready_stage()) is None:
            self._change.wait()
        else:
            self._step(stage)

    def _serve(self) -> None:
        stage: int | None = None
        with self._change:
            while not (self._closed or self._failure):
                # Staying with a stage keeps its tables in this core's cache, and the slowest one at work.
                if stage is None or not self._is_ready(stage):
                    stage = self._ready_stage()
                if stage is None:
                    self._change.wait()
                else:
                    self._step(stage)

    def _ready_stage(self) -> int | None:
        return next(filter(self._is_ready, reversed(range(self._stages))), None)

    def _is_ready(self, stage: int) -> bool:
        queue = self._queues[stage]
        if not queue or self._busy[stage] or queue[0].job is None:
            return False
        if queue[0].settling:
            return not any(self._queues[stage + 1 :])
        room = max(_DEPTH, self._workers) if stage == self._side_by_side else _DEPTH
        return stage + 1 == self._stages or len(self._queues[stage + 1]) < room

    def _step(self, stage: int) -> None:
        """Called with the lock, which it gives up while the job runs."""
        queue = self._queues[stage]
        place = queue[0]
        if stage == self._side_by_side:
            queue.popleft()
            self._queues[stage + 1].append(reserved := _Place(None))
            reserved.job = self._run(place, whole=False)
        else:
            last = stage + 1 == self._stages
            self._busy[stage] = True
            made = self._run(place, whole=last)
            self._busy[stage], place.settling = False, made is SETTLE
            if last or made is None:
                queue.popleft()
                self._results += made or ()
            elif made is not SETTLE:
                self._queues[stage + 1].append(_Place(made))
        self._change.notify_all()

    def _run(self, place: _Place, *, whole: bool) -> Any:
        assert place.job
        self._change.release()
        try:
            return list(place.job) if whole else next(place.job, None)
        except BaseException as error:
            self._failure = self._failure or error
            return None
        finally:
            self._change.acquire()
