"""Frames and exported records in, alerts out. `replay` and `run` are this pipeline under different clocks."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from ids_plugin.capture.frames import Frames
from ids_plugin.compiled import Array
from ids_plugin.detect.detector import Detector, is_rationed
from ids_plugin.detect.drift import Drift
from ids_plugin.errors import UsageError
from ids_plugin.exports.source import ExportSource, Step, require_exportable
from ids_plugin.features.census import CENSUS, take_census
from ids_plugin.features.encoding import lacking
from ids_plugin.features.schema import Schema, load_schema
from ids_plugin.flow.record import FOREVER, FlowBatch
from ids_plugin.flow.traffic import Traffic
from ids_plugin.incidents.alert import Alert
from ids_plugin.incidents.policy import Policy
from ids_plugin.judge import STAGES, Bench, Judge
from ids_plugin.parallel.line import Job, Line
from ids_plugin.parallel.metering import Metering
from ids_plugin.parallel.pool import Pool
from ids_plugin.settings import SMALLEST_LIMITS, Settings

_PACKETS, _EXPORTS, _STRAYS = "packets", "exports", "strays"
"""Exports come long after packets, and strays after them, so each has a judge on its own time."""


def schema_for(detector: Detector) -> Schema:
    """The schema that gives a detector its rows. A model is never fed a column that is made up."""
    schema = load_schema(detector.schema)
    if missing := lacking(detector.columns, schema.names, schema.categories):
        raise UsageError(
            f"model {detector.model!r} needs {', '.join(missing)}, which packets do not give; "
            f"choose a model made for packets, such as {detector.schema}"
        )
    return schema


class Pipeline:
    """Use it from one thread, as a context manager. Memory is claimed for the inputs that it is told of.

    With several workers, an alert may be returned by a later call than the one that caused it.
    """

    def __init__(
        self,
        detector: Detector,
        settings: Settings,
        *,
        live: bool = False,
        packets: bool = True,
        exports: bool = False,
        workers: int = 1,
    ) -> None:
        idle = {"meter": "native", "limits": SMALLEST_LIMITS}
        metering = settings if packets else settings.model_copy(update=idle)
        self._settings, self._live = settings, live
        self._census = np.zeros(1, CENSUS)
        self._earlier_meters: Counter[str] = Counter()
        schema = schema_for(detector)
        self._bench = Bench(detector, schema, settings.alerts, live, Pool() if workers > 1 else None)
        self._start_drift()
        if exports:
            require_exportable(schema)
        self.traffic = Traffic()
        """Kept in a replay only."""
        self._metering = Metering(metering, schema.cuts, workers, live=live)
        self.source = self._metering.source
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
        stages = self._metering.stages + STAGES
        self._line = Line(stages, workers, side_by_side=None if is_rationed(detector) else stages - 2)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._line.close()
        self.source.meter.close()

    @property
    def detector(self) -> Detector:
        return self._bench.detector

    def hurry(self, behind: bool, share: float = 1.0) -> None:
        """From now on, judge about this share of the flows and, when `behind`, fewer if the model is slow."""
        self._bench.behind, self._bench.share = behind, share

    def add(self, frames: Frames) -> list[Alert]:
        if not self._live:
            self.traffic.add(frames.times)
        return self._put(self._metering.add(frames, self._judge_flows))

    def add_records(self, records: Array, now: int = 0) -> list[Alert]:
        """Take RECORD records in any order, and keep them. Live, `now` is when they came."""
        assert self.exports, "this pipeline was not built for exports"
        return self._put_metered(self._judge_steps(self.exports.add(records, now)))

    def advance(self, now: int) -> list[Alert]:
        """Say that all that came up to `now` has been added. A live link needs this; a replay does not."""
        return self._put(self._let_pass(now))

    def flush(self) -> list[Alert]:
        """Wait for the workers to do what they have been given."""
        return self._line.flush()

    def finish(self) -> list[Alert]:
        """Judge what is still open, and close every incident."""
        return self._put(self._let_pass(FOREVER)) + self.flush()

    def use(self, detector: Detector, policy: Policy) -> list[Alert]:
        """Go on with another model, profile or allow-list. If it is refused, nothing has changed.

        Other columns close the open incidents, and another schema ends the flows and windows too.
        The subscribers are always kept.
        """
        schema, bench, judges = schema_for(detector), self._bench, self._judges.values()
        schema.require(f"the {self._settings.meter} meter", self.source.meter.columns)
        if self.exports:
            require_exportable(schema)
        self._line.settle()
        if (detector.schema, detector.columns) == (self.detector.schema, self.detector.columns):
            bench.detector, bench.policy = detector, policy
            for judge in judges:
                judge.change_detector()
            return []
        alerts = self._change_schema(schema) if detector.schema != self.detector.schema else self.flush()
        bench.detector, bench.policy = detector, policy
        self._start_drift()
        for judge in judges:
            alerts += judge.tracker.finish()
            judge.start_incidents()
        return alerts

    def counters(self) -> dict[str, Any]:
        """Each packet is in a flow, ignored, or dropped by the meter. A verdict is on a slice of a flow."""
        self._line.settle()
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
        old = self._metering.replace_meter(schema.cuts)
        alerts = self._put_metered(self._judge_flows(old.finish())) + self.flush()
        old.close()
        self._earlier_meters.update(
            {name: count for name, count in old.counters().items() if not name.endswith("_limit")}
        )
        alerts += self._put_metered(self._finish_judges()) + self.flush()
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
                else Judge(self._bench, limits.windows, self._metering.describe)
            )
        return self._judges[lane]

    def _put(self, job: Job) -> list[Alert]:
        return self._line.put(job, self._metering.at_once)

    def _put_metered(self, job: Job) -> list[Alert]:
        return self._put(iter([self._metering.last_stage(job)]))

    def _let_pass(self, now: int) -> Job:
        if _PACKETS in self._judges:
            yield from self._metering.advance(now, self._judge_flows)
        yield self._metering.last_stage(self._finish_lanes() if now == FOREVER else self._advance_lanes(now))

    def _advance_lanes(self, now: int) -> Job:
        if _PACKETS in self._judges:
            yield self._judges[_PACKETS].advance(self.source.meter.complete_to)
        if self.exports:
            yield from self._judge_steps(self.exports.advance(now))
            yield self._judges[_EXPORTS].advance(self.exports.meter.complete_to)

    def _finish_lanes(self) -> Job:
        if self.exports:
            yield from self._judge_steps(self.exports.finish())
        yield from self._finish_judges()

    def _finish_judges(self) -> Job:
        return (judge.finish() for judge in self._judges.values())

    def _judge_flows(self, batches: Iterable[FlowBatch], lane: str = _PACKETS) -> Job:
        for batch in batches:
            if self._live:
                take_census(batch.records, self._census)
            elif lane != _PACKETS:
                flows = batch.records
                self.traffic.add(flows["first"], flows["src_packets"] + flows["dst_packets"])
            yield self._judge(lane).add(batch)

    def _judge_steps(self, steps: Iterable[Step]) -> Job:
        for stray, batch in steps:
            lane = _STRAYS if stray else _EXPORTS
            yield from self._judge_flows([batch], lane) if batch else [self._judge(lane).finish()]
