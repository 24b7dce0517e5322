"""Frames and exported records in, alerts out. `replay` and `run` are this pipeline under different clocks."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from ids_plugin.capture.frames import Frames
from ids_plugin.compiled import Array
from ids_plugin.detect.detector import Detector
from ids_plugin.detect.drift import Drift
from ids_plugin.errors import UsageError
from ids_plugin.exports.source import ExportSource, Step, require_exportable
from ids_plugin.features.census import CENSUS, take_census
from ids_plugin.features.encoding import lacking
from ids_plugin.features.schema import Schema, load_schema
from ids_plugin.flow.record import FlowBatch
from ids_plugin.flow.traffic import Traffic
from ids_plugin.incidents.alert import Alert
from ids_plugin.incidents.policy import Policy
from ids_plugin.judge import Bench, Judge
from ids_plugin.meters.meter import MeterOptions
from ids_plugin.meters.registry import open_meter
from ids_plugin.meters.source import FlowSource
from ids_plugin.settings import SMALLEST_LIMITS, Settings

_PACKETS, _EXPORTS, _STRAYS = "packets", "exports", "strays"
"""Exports come long after packets, and strays after them, so each has a judge on its own time."""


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
    """Use it from one thread, as a context manager. Memory is claimed for the inputs that it is told of."""

    def __init__(
        self,
        detector: Detector,
        settings: Settings,
        *,
        live: bool = False,
        packets: bool = True,
        exports: bool = False,
    ) -> None:
        idle = {"meter": "native", "limits": SMALLEST_LIMITS}
        self._metering = settings if packets else settings.model_copy(update=idle)
        self._settings, self._live = settings, live
        self._census = np.zeros(1, CENSUS)
        self._earlier_meters: Counter[str] = Counter()
        self._bench = Bench(detector, schema := schema_for(detector), settings.alerts, live)
        self._start_drift()
        if exports:
            require_exportable(schema)
        self.traffic = Traffic()
        """Kept in a replay only."""
        self.source = FlowSource(self._metering, schema.cuts, live=live)
        try:
            schema.require(f"the {settings.meter} meter", self.source.meter.columns)
        except UsageError:
            self.source.meter.close()
            raise
        subscribers = self.source.subscribers
        self.exports = (
            ExportSource(settings, schema.cuts, schema.needs, subscribers, live=live) if exports else None
        )
        self._judges: dict[str, Judge] = {}
        for lane in [_PACKETS] * packets + [_EXPORTS] * exports:
            self._judge(lane)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.source.meter.close()

    @property
    def detector(self) -> Detector:
        return self._bench.detector

    @property
    def behind(self) -> bool:
        """While this is set, a slow model judges an even sample of the rows, and the rest are shed."""
        return self._bench.behind

    @behind.setter
    def behind(self, behind: bool) -> None:
        self._bench.behind = behind

    def add(self, frames: Frames) -> list[Alert]:
        if not self._live:
            self.traffic.add(frames.times)
        return self._judge_flows(self.source.add(frames))

    def add_records(self, records: Array, now: int = 0) -> list[Alert]:
        """Take RECORD records in any order. Live, `now` is when they came."""
        assert self.exports, "this pipeline was not built for exports"
        return self._judge_steps(self.exports.add(records, now))

    def advance(self, now: int) -> list[Alert]:
        """Say that all that came up to `now` has been added. A live link needs this; a replay does not."""
        alerts = []
        if _PACKETS in self._judges:
            alerts += self._judge_flows(self.source.advance(now))
            alerts += self._judges[_PACKETS].advance(self.source.meter.complete_to)
        if self.exports:
            alerts += self._judge_steps(self.exports.advance(now))
            alerts += self._judges[_EXPORTS].advance(self.exports.meter.complete_to)
        return alerts

    def finish(self) -> list[Alert]:
        """Judge what is still open, and close every incident."""
        alerts = self._judge_flows(self.source.finish())
        if self.exports:
            alerts += self._judge_steps(self.exports.finish())
        return alerts + [alert for judge in self._judges.values() for alert in judge.finish()]

    def use(self, detector: Detector, policy: Policy) -> list[Alert]:
        """Go on with another model, profile or allow-list. If it is refused, nothing has changed.

        Other columns close the open incidents, and another schema ends the flows and windows too.
        The subscribers are always kept.
        """
        schema, bench, judges = schema_for(detector), self._bench, self._judges.values()
        schema.require(f"the {self._settings.meter} meter", self.source.meter.columns)
        if self.exports:
            require_exportable(schema)
        if (detector.schema, detector.columns) == (self.detector.schema, self.detector.columns):
            bench.detector, bench.policy = detector, policy
            for judge in judges:
                judge.tracker.use(detector, policy)
            return []
        alerts = self._change_schema(schema) if detector.schema != self.detector.schema else []
        bench.detector, bench.policy = detector, policy
        self._start_drift()
        for judge in judges:
            alerts += judge.tracker.finish()
            judge.start_incidents()
        return alerts

    def counters(self) -> dict[str, Any]:
        """Each packet is in a flow, ignored, or dropped by the meter. A verdict is on a slice of a flow."""
        counts, drift, judges = self._bench.counts, self._bench.drift, self._judges.values()
        verdicts = ("judged", "flagged", "overturned_to_attack", "overturned_to_benign", "allowed", "shed")
        meter = {name: n + self._earlier_meters[name] for name, n in self.source.meter.counters().items()}
        records = self.exports.counters() if self.exports else {}
        meter["flows"] += records.pop("flows", 0)
        features: Counter[str] = Counter()
        for judge in judges:
            features.update(judge.extractor.counters())
        return {
            "packets": self.source.packets,
            "ignored": self.source.ignored,
            **({"records": records} if records else {}),
            "meter": meter,
            "features": dict(features),
            "verdicts": {name: counts[name] for name in verdicts},
            "incidents": {
                "opened": counts["incidents"],
                "open": sum(judge.tracker.open_count for judge in judges),
                "closed_early": counts["closed_early"],
            },
            "subscribers": self.source.subscribers.counters(),
            **({"drift": drift.distance} if drift else {}),
        }

    def census(self) -> dict[str, int]:
        """Taken on a live link only."""
        return dict(zip(CENSUS.names or (), self._census[0].item(), strict=True))

    def _start_drift(self) -> None:
        usual = self.detector.usual
        self._bench.drift = Drift(usual) if self._live and usual is not None else None

    def _change_schema(self, schema: Schema) -> list[Alert]:
        options = MeterOptions(schema.cuts, self._live, self._metering.limits.flows)
        old, self.source.meter = self.source.meter, open_meter(self._metering.meter, options)
        alerts = self._judge_flows(old.finish())
        old.close()
        self._earlier_meters.update(
            {name: count for name, count in old.counters().items() if not name.endswith("_limit")}
        )
        alerts += [alert for judge in self._judges.values() for alert in judge.finish()]
        self._bench.schema = schema
        for judge in self._judges.values():
            judge.start_windows()
        return alerts

    def _judge(self, lane: str) -> Judge:
        if lane not in self._judges:
            subscribers = self.source.subscribers
            limits = SMALLEST_LIMITS if lane == _STRAYS else self._settings.limits
            self._judges[lane] = (
                Judge(self._bench, limits.windows, subscribers.describe_exported, self.exports.thin.restore)
                if self.exports and lane != _PACKETS
                else Judge(self._bench, limits.windows, subscribers.describe)
            )
        return self._judges[lane]

    def _judge_flows(self, batches: Iterable[FlowBatch], lane: str = _PACKETS) -> list[Alert]:
        alerts = []
        for batch in batches:
            if self._live:
                take_census(batch.records, self._census)
            elif lane != _PACKETS:
                flows = batch.records
                self.traffic.add(flows["first"], flows["src_packets"] + flows["dst_packets"])
            alerts += self._judge(lane).add(batch)
        return alerts

    def _judge_steps(self, steps: Iterable[Step]) -> list[Alert]:
        alerts = []
        for stray, batch in steps:
            lane = _STRAYS if stray else _EXPORTS
            alerts += self._judge_flows([batch], lane) if batch else self._judge(lane).finish()
        return alerts
