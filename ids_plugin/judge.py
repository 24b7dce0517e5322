"""Flows of one line of time in, alerts out: their windows, their verdicts and their incidents."""

import functools
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ids_plugin.compiled import Array
from ids_plugin.detect.detector import Detector, Verdicts
from ids_plugin.detect.drift import Drift
from ids_plugin.features.encoding import phrases
from ids_plugin.features.schema import ExtractorOptions, Rows, Schema
from ids_plugin.flow.record import FOREVER, Flow, FlowBatch
from ids_plugin.incidents.alert import Alert
from ids_plugin.incidents.incident import Context
from ids_plugin.incidents.policy import Policy
from ids_plugin.incidents.tracker import Tracker
from ids_plugin.parallel.line import Job, later
from ids_plugin.parallel.pool import Pool, whole
from ids_plugin.parallel.shedding import fair_sample
from ids_plugin.subscribers.subscriber import Subscriber

STAGES = 3
"""Windows, verdicts and incidents."""
HURRIED_SECONDS = 0.01
"""What a pipeline that is behind spends on judging one batch of rows."""
_WORTH_THINNING = 256  # flows in a batch


@dataclass
class Bench:
    """What the judges of one pipeline share."""

    detector: Detector
    schema: Schema
    policy: Policy
    live: bool
    pool: Pool | None = None
    """With several workers, rows are copied here, so that the extractor can go on."""
    behind: bool = False
    share: float = 1.0
    drift: Drift | None = None
    counts: Counter[str] = field(default_factory=Counter)


class Judge:
    """`add`, `advance` and `finish` give jobs of three stages, whose results are alerts.

    `restore` may change flow records once their features have been taken.
    """

    def __init__(
        self,
        bench: Bench,
        windows: int,
        describe: Callable[[Flow], Subscriber | None],
        restore: Callable[[Array], None] = lambda _: None,
    ) -> None:
        self._bench, self._windows, self._describe, self._restore = bench, windows, describe, restore
        self._seconds_per_row = 0.0
        self._applications: Sequence[str] = ("",)
        self.start_windows()
        self.start_incidents()

    def start_windows(self) -> None:
        bench = self._bench
        empty = bench.pool.empty if bench.pool else None
        self.extractor = bench.schema.extractor(ExtractorOptions(self._windows, not bench.live, empty))

    def start_incidents(self) -> None:
        bench = self._bench
        self._encode = bench.schema.encoder(bench.detector.columns)
        subscriber = functools.partial(_subscriber, self._describe)
        context = Context(phrases(bench.detector.columns, bench.schema.columns), subscriber)
        self.tracker = Tracker(bench.detector, bench.policy, context, repeatable=not bench.live)
        self.tracker.counts = bench.counts

    def change_detector(self) -> None:
        """To the bench's, which has the same columns. Open incidents stay open."""
        self.tracker.use(self._bench.detector, self._bench.policy)

    def add(self, batch: FlowBatch) -> Job:
        self._applications, records = batch.applications, batch.records
        if (wanted := max(int(len(records) * self._bench.share), _WORTH_THINNING)) < len(records):
            records = whole(records).take(self._shed(records, wanted)).view(records.dtype)
        yield from self._judge_rows(self.extractor.add(records))

    def advance(self, complete_to: int) -> Job:
        yield from self._judge_rows(self.extractor.advance(complete_to))
        yield later(self._let_pass(complete_to - self._bench.schema.tick + 1), 1)

    def finish(self) -> Job:
        yield from self._judge_rows(self.extractor.advance(FOREVER))
        yield later(self._let_pass(None), 1)

    def _judge_rows(self, batches: Iterable[Rows]) -> Job:
        bench = self._bench
        for rows in batches:
            if bench.behind and len(rows.times) * self._seconds_per_row > HURRIED_SECONDS:
                kept = self._shed(rows.records, int(HURRIED_SECONDS / self._seconds_per_row) + 1)
                rows = Rows(*(part[kept] for part in rows))
            elif bench.pool:
                rows = Rows(*map(bench.pool.keep, rows))
            if len(rows.times):
                yield self._reach_verdicts(rows, self._applications)

    def _shed(self, records: Array, wanted: int) -> Array:
        kept = fair_sample(records, wanted)
        self._bench.counts["shed"] += len(records) - len(kept)
        return kept

    def _reach_verdicts(self, rows: Rows, applications: Sequence[str]) -> Job:
        if self._bench.pool:
            self._bench.schema.complete(rows)
        self._restore(rows.records)
        rows = rows._replace(values=self._encode(rows.values))
        began = time.perf_counter()
        verdicts = self._bench.detector.judge(rows.values)
        self._seconds_per_row = (time.perf_counter() - began) / len(rows.times)
        yield self._tally(rows, verdicts, applications)

    def _tally(self, rows: Rows, verdicts: Verdicts, applications: Sequence[str]) -> Iterator[Alert]:
        if self._bench.drift:
            self._bench.drift.add(rows.values)
        self.tracker.context.applications = applications
        yield from self.tracker.add(rows, verdicts)

    def _let_pass(self, now: int | None) -> Iterator[Alert]:
        yield from self.tracker.finish() if now is None else self.tracker.advance(now)


def _subscriber(describe: Callable[[Flow], Subscriber | None], flow: Flow) -> dict[str, Any] | None:
    subscriber = describe(flow)
    return subscriber.as_dict() if subscriber else None
