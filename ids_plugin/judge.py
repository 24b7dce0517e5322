"""Flows of one line of time in, alerts out: their windows, their verdicts and their incidents."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.detect.detector import Detector
from ids_plugin.detect.drift import Drift
from ids_plugin.features.encoding import phrases
from ids_plugin.features.schema import ExtractorOptions, Rows, Schema
from ids_plugin.flow.record import FOREVER, FlowBatch
from ids_plugin.incidents.alert import Alert
from ids_plugin.incidents.incident import Context
from ids_plugin.incidents.policy import Policy
from ids_plugin.incidents.tracker import Tracker
from ids_plugin.subscribers.subscriber import Subscriber

HURRIED_SECONDS = 0.01
"""What a pipeline that is behind spends on judging one batch of rows."""


@dataclass
class Bench:
    """What the judges of one pipeline share."""

    detector: Detector
    schema: Schema
    policy: Policy
    live: bool
    behind: bool = False
    drift: Drift | None = None
    counts: Counter[str] = field(default_factory=Counter)


class Judge:
    """`restore` may change flow records once their features have been taken."""

    def __init__(
        self,
        bench: Bench,
        windows: int,
        describe: Callable[[np.void], Subscriber | None],
        restore: Callable[[Array], None] = lambda _: None,
    ) -> None:
        self._bench, self._windows, self._describe, self._restore = bench, windows, describe, restore
        self._seconds_per_row = 0.0
        self.start_windows()
        self.start_incidents()

    def start_windows(self) -> None:
        self.extractor = self._bench.schema.extractor(ExtractorOptions(self._windows, not self._bench.live))

    def start_incidents(self) -> None:
        bench = self._bench
        self._encode = bench.schema.encoder(bench.detector.columns)
        context = Context(phrases(bench.detector.columns, bench.schema.columns), self._subscriber)
        self.tracker = Tracker(bench.detector, bench.policy, context, repeatable=not bench.live)
        self.tracker.counts = bench.counts

    def add(self, batch: FlowBatch) -> list[Alert]:
        self.tracker.context.applications = batch.applications
        return self._judge_rows(self.extractor.add(batch.records))

    def advance(self, complete_to: int) -> list[Alert]:
        alerts = self._judge_rows(self.extractor.advance(complete_to))
        return alerts + self.tracker.advance(complete_to - self._bench.schema.tick + 1)

    def finish(self) -> list[Alert]:
        return self._judge_rows(self.extractor.advance(FOREVER)) + self.tracker.finish()

    def _judge_rows(self, batches: Iterable[Rows]) -> list[Alert]:
        alerts = []
        for rows in batches:
            self._restore(rows.records)
            rows = rows._replace(values=self._encode(rows.values))
            if self._bench.drift:
                self._bench.drift.add(rows.values)
            alerts += self._judge_in_haste(rows) if self._bench.behind else self.tracker.add(rows)
        return alerts

    def _judge_in_haste(self, rows: Rows) -> list[Alert]:
        stride = math.ceil(len(rows.times) * self._seconds_per_row / HURRIED_SECONDS)
        sample = Rows(*(part[::stride].copy() for part in rows)) if stride > 1 else rows
        self.tracker.counts["shed"] += len(rows.times) - len(sample.times)
        began = time.perf_counter()
        alerts = self.tracker.add(sample)
        self._seconds_per_row = (time.perf_counter() - began) / len(sample.times)
        return alerts

    def _subscriber(self, flow: np.void) -> dict[str, Any] | None:
        subscriber = self._describe(flow)
        return subscriber.as_dict() if subscriber else None
