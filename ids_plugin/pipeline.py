"""Frames in, alerts out. `replay` and `run` are this pipeline under different clocks."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from ids_plugin.capture.frames import Frames
from ids_plugin.detect.detector import Detector
from ids_plugin.errors import UsageError
from ids_plugin.features.schema import ExtractorOptions, Rows, Schema, load_schema
from ids_plugin.flow.record import FOREVER, FlowBatch
from ids_plugin.incidents.alert import Alert
from ids_plugin.incidents.incident import Context
from ids_plugin.incidents.policy import Policy
from ids_plugin.incidents.tracker import Tracker
from ids_plugin.meters.source import FlowSource
from ids_plugin.settings import Settings


def schema_for(detector: Detector) -> Schema:
    """The schema that gives a detector its rows. A model is never fed a column that is made up."""
    schema = load_schema(detector.schema)
    if missing := [name for name in detector.columns if name not in schema.columns]:
        raise UsageError(
            f"model {detector.model!r} needs {', '.join(missing)}, which packets do not give; "
            "choose another model"
        )
    return schema


class Pipeline:
    """Use it from one thread, as a context manager."""

    def __init__(self, detector: Detector, settings: Settings, *, live: bool = False) -> None:
        self.detector = detector
        self._schema = schema_for(detector)
        self._columns = [self._schema.names.index(name) for name in detector.columns]
        self._extractor = self._schema.extractor(
            ExtractorOptions(settings.limits.windows, repeatable=not live)
        )
        context = Context(self._schema.columns, self._subscriber)
        self._tracker = Tracker(detector, settings.alerts, context, repeatable=not live)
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
        alerts = self._judge_flows(self.source.finish())
        return alerts + self._judge_rows(self._extractor.advance(FOREVER)) + self._tracker.finish()

    def use(self, detector: Detector, policy: Policy) -> None:
        """Go on with another model, profile or allow-list. Flows, windows and incidents are kept."""
        if (detector.schema, detector.columns) != (self.detector.schema, self.detector.columns):
            raise UsageError(
                f"model {detector.model!r} judges other columns than the running one; restart to use it"
            )
        self.detector = detector
        self._tracker.use(detector, policy)

    def counters(self) -> dict[str, Any]:
        """Each packet is in a flow, ignored, or dropped by the meter. A verdict is on a slice of a flow."""
        counts = self._tracker.counts
        verdicts = ("judged", "flagged", "overturned_to_attack", "overturned_to_benign", "allowed")
        return {
            "packets": self.source.packets,
            "ignored": self.source.ignored,
            "meter": self.source.meter.counters(),
            "features": self._extractor.counters(),
            "verdicts": {name: counts[name] for name in verdicts},
            "incidents": {
                "opened": counts["incidents"],
                "open": self._tracker.open_count,
                "closed_early": counts["closed_early"],
            },
            "subscribers": self.source.subscribers.counters(),
        }

    def _judge_flows(self, batches: Iterable[FlowBatch]) -> list[Alert]:
        alerts = []
        for batch in batches:
            self._tracker.context.applications = batch.applications
            alerts += self._judge_rows(self._extractor.add(batch.records))
        return alerts

    def _judge_rows(self, batches: Iterable[Rows]) -> list[Alert]:
        alerts = []
        for rows in batches:
            if self.detector.columns != self._schema.names:
                rows = rows._replace(values=rows.values.take(self._columns, axis=1))
            alerts += self._tracker.add(rows)
        return alerts

    def _subscriber(self, flow: np.void) -> dict[str, Any] | None:
        subscriber = self.source.subscribers.describe(flow)
        return subscriber.as_dict() if subscriber else None
