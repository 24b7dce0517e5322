"""Frames in, alerts out. `replay` and `run` are this pipeline under different clocks."""

import math
import time
from collections import Counter
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from ids_plugin.capture.frames import Frames
from ids_plugin.detect.detector import Detector
from ids_plugin.detect.drift import Drift
from ids_plugin.errors import UsageError
from ids_plugin.features.census import CENSUS, take_census
from ids_plugin.features.encoding import lacking, phrases
from ids_plugin.features.schema import ExtractorOptions, Rows, Schema, load_schema
from ids_plugin.flow.record import FOREVER, FlowBatch
from ids_plugin.incidents.alert import Alert
from ids_plugin.incidents.incident import Context
from ids_plugin.incidents.policy import Policy
from ids_plugin.incidents.tracker import Tracker
from ids_plugin.meters.meter import MeterOptions
from ids_plugin.meters.registry import open_meter
from ids_plugin.meters.source import FlowSource
from ids_plugin.settings import Settings

HURRIED_SECONDS = 0.01
"""What a pipeline that is behind spends on judging one batch of rows."""


def schema_for(detector: Detector) -> Schema:
    """The schema that gives a detector its rows. A model is never fed a column that is made up."""
    schema = load_schema(detector.schema)
    if missing := lacking(detector.columns, schema.names, schema.categories):
        raise UsageError(
            f"model {detector.model!r} needs {', '.join(missing)}, which packets do not give; "
            "choose another model"
        )
    return schema


class Pipeline:
    """Use it from one thread, as a context manager."""

    def __init__(self, detector: Detector, settings: Settings, *, live: bool = False) -> None:
        self.behind = False
        """While this is set, a slow model judges an even sample of the rows, and the rest are shed."""
        self._settings, self._live = settings, live
        self._seconds_per_row = 0.0
        self._census = np.zeros(1, CENSUS)
        self._earlier_meters: Counter[str] = Counter()
        self.detector = detector
        self._start_windows(schema_for(detector))
        self._start_incidents(settings.alerts)
        self.source = FlowSource(settings, self._schema.cuts, live=live)
        try:
            self._schema.require(f"the {settings.meter} meter", self.source.meter.columns)
        except UsageError:
            self.source.meter.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.source.meter.close()

    def add(self, frames: Frames) -> list[Alert]:
        return self._judge_flows(self.source.add(frames))

    def advance(self, now: int) -> list[Alert]:
        """Say that every frame up to `now` has been added. A live link needs this; a replay does not."""
        alerts = self._judge_flows(self.source.advance(now))
        complete_to = self.source.meter.complete_to
        alerts += self._judge_rows(self._extractor.advance(complete_to))
        return alerts + self._tracker.advance(complete_to - self._schema.tick + 1)

    def finish(self) -> list[Alert]:
        """Judge what is still open, and close every incident."""
        return self._finish_windows(self.source.finish()) + self._tracker.finish()

    def use(self, detector: Detector, policy: Policy) -> list[Alert]:
        """Go on with another model, profile or allow-list. If it is refused, nothing has changed.

        Other columns close the open incidents, and another schema ends the flows and windows too.
        The subscribers are always kept.
        """
        schema, alerts = schema_for(detector), []
        schema.require(f"the {self._settings.meter} meter", self.source.meter.columns)
        if (detector.schema, detector.columns) == (self.detector.schema, self.detector.columns):
            self.detector = detector
            self._tracker.use(detector, policy)
            return []
        if detector.schema != self.detector.schema:
            options = MeterOptions(schema.cuts, self._live, self._settings.limits.flows)
            old, self.source.meter = self.source.meter, open_meter(self._settings.meter, options)
            alerts = self._finish_windows(old.finish())
            old.close()
            self._earlier_meters.update(
                {name: count for name, count in old.counters().items() if not name.endswith("_limit")}
            )
            self._start_windows(schema)
        alerts += self._tracker.finish()
        counts = self._tracker.counts
        self.detector = detector
        self._start_incidents(policy)
        self._tracker.counts = counts
        return alerts

    def counters(self) -> dict[str, Any]:
        """Each packet is in a flow, ignored, or dropped by the meter. A verdict is on a slice of a flow."""
        counts = self._tracker.counts
        verdicts = ("judged", "flagged", "overturned_to_attack", "overturned_to_benign", "allowed", "shed")
        meter = self.source.meter.counters()
        return {
            "packets": self.source.packets,
            "ignored": self.source.ignored,
            "meter": {name: count + self._earlier_meters[name] for name, count in meter.items()},
            "features": self._extractor.counters(),
            "verdicts": {name: counts[name] for name in verdicts},
            "incidents": {
                "opened": counts["incidents"],
                "open": self._tracker.open_count,
                "closed_early": counts["closed_early"],
            },
            "subscribers": self.source.subscribers.counters(),
            **({"drift": self._drift.distance} if self._drift else {}),
        }

    def census(self) -> dict[str, int]:
        """Taken on a live link only."""
        return dict(zip(CENSUS.names or (), self._census[0].item(), strict=True))

    def _start_windows(self, schema: Schema) -> None:
        self._schema = schema
        self._extractor = schema.extractor(ExtractorOptions(self._settings.limits.windows, not self._live))

    def _start_incidents(self, policy: Policy) -> None:
        self._encode = self._schema.encoder(self.detector.columns)
        self._drift = Drift(self.detector.usual) if self._live and self.detector.usual is not None else None
        context = Context(phrases(self.detector.columns, self._schema.columns), self._subscriber)
        self._tracker: Tracker = Tracker(self.detector, policy, context, repeatable=not self._live)

    def _finish_windows(self, last_flows: Iterable[FlowBatch]) -> list[Alert]:
        return self._judge_flows(last_flows) + self._judge_rows(self._extractor.advance(FOREVER))

    def _judge_flows(self, batches: Iterable[FlowBatch]) -> list[Alert]:
        alerts = []
        for batch in batches:
            self._tracker.context.applications = batch.applications
            if self._live:
                take_census(batch.records, self._census)
            alerts += self._judge_rows(self._extractor.add(batch.records))
        return alerts

    def _judge_rows(self, batches: Iterable[Rows]) -> list[Alert]:
        alerts = []
        for rows in batches:
            rows = rows._replace(values=self._encode(rows.values))
            if self._drift:
                self._drift.add(rows.values)
            alerts += self._judge_in_haste(rows) if self.behind else self._tracker.add(rows)
        return alerts

    def _judge_in_haste(self, rows: Rows) -> list[Alert]:
        stride = math.ceil(len(rows.times) * self._seconds_per_row / HURRIED_SECONDS)
        sample = Rows(*(part[::stride].copy() for part in rows)) if stride > 1 else rows
        self._tracker.counts["shed"] += len(rows.times) - len(sample.times)
        began = time.perf_counter()
        alerts = self._tracker.add(sample)
        self._seconds_per_row = (time.perf_counter() - began) / len(sample.times)
        return alerts

    def _subscriber(self, flow: np.void) -> dict[str, Any] | None:
        subscriber = self.source.subscribers.describe(flow)
        return subscriber.as_dict() if subscriber else None
