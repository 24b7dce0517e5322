"""Captures, exports and logs through the pipeline, as fast as they can be read."""

import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from ids_plugin.capture.files import Reading, read_frames
from ids_plugin.capture.frames import Frames
from ids_plugin.compiled import Array
from ids_plugin.detect.detector import Detector
from ids_plugin.exports.files import Inputs, read_records, sort_inputs
from ids_plugin.exports.source import ExportSource, require_exportable
from ids_plugin.features.schema import ExtractorOptions, Rows, Schema, extract_all, load_schema
from ids_plugin.flow.record import FlowBatch
from ids_plugin.formats.flow_table import WHOLE_FLOWS, feature_lines, flow_lines
from ids_plugin.incidents.alert import Alert
from ids_plugin.meters.source import FlowSource
from ids_plugin.pipeline import Pipeline
from ids_plugin.report.summary import IncidentList
from ids_plugin.settings import Settings
from ids_plugin.subscribers.tracker import Subscribers

Paths = Iterable[str | Path]


class Summary:
    """Passes alerts on, and keeps their incidents."""

    def __init__(self, emit: Callable[[list[Alert]], None]) -> None:
        self._emit, self._began, self._incidents = emit, time.monotonic(), IncidentList()

    def add(self, alerts: list[Alert]) -> None:
        if alerts:
            self._incidents.add(alerts)
            self._emit(alerts)

    def of(self, totals: dict[str, Any]) -> dict[str, Any]:
        return totals | {
            "seconds": round(time.monotonic() - self._began, 3),
            "incidents_by_kind": dict(self._incidents.by_kind),
            "incidents": self._incidents.in_order(),
        }


def replay(
    paths: Paths,
    detector: Detector,
    settings: Settings,
    emit: Callable[[list[Alert]], None],
    reading: Reading,
) -> dict[str, Any]:
    """Pass alerts to `emit` as they arise, and return the summary. What went wrong is left in `reading`."""
    summary, inputs = Summary(emit), sort_inputs(paths, settings, reading)
    with pipeline_for(inputs, detector, settings) as pipeline:
        frames, records = read_frames(inputs.captures, reading), read_records(inputs, settings, reading)
        for alerts in judge_all(pipeline, frames, records, reading):
            summary.add(alerts)
        return summary.of(totals(pipeline, reading))


def pipeline_for(inputs: Inputs, detector: Detector, settings: Settings) -> Pipeline:
    packets, exports = bool(inputs.captures), inputs.has_records
    return Pipeline(detector, settings, packets=packets, exports=exports, workers=settings.workers)


def judge_all(
    pipeline: Pipeline, frames: Iterable[Frames], records: Iterable[Array], reading: Reading
) -> Iterator[list[Alert]]:
    yield from map(pipeline.add, frames)
    yield from map(pipeline.add_records, records)
    if pipeline.exports:
        yield pipeline.flush()
        reading.warnings += pipeline.exports.warnings()
    yield pipeline.finish()
    _note_losses(pipeline.source, reading)


def totals(pipeline: Pipeline, reading: Reading) -> dict[str, Any]:
    counters = pipeline.counters()
    return {
        "model": pipeline.detector.model,
        "profile": pipeline.detector.profile,
        **counters,
        "flows": counters["meter"]["flows"],
        **({"exports": dict(reading.exports)} if pipeline.exports else {}),
        "traffic": pipeline.traffic.rates(),
        "redated": reading.counters["redated"],
        "warnings": reading.warnings,
        "errors": reading.errors,
    }


def flows_csv(paths: Paths, schema_name: str, settings: Settings, reading: Reading) -> Iterator[memoryview]:
    """Whole flows for the schema `flow`, and otherwise the rows that a model of that schema would judge."""
    if schema_name == "flow":
        yield from flow_lines(read_flows(paths, None, settings, reading))
    else:
        schema = load_schema(schema_name)
        yield from feature_lines(schema, read_rows(paths, schema, settings, reading))


def read_rows(paths: Paths, schema: Schema, settings: Settings, reading: Reading) -> Iterator[Rows]:
    batches = read_flows(paths, schema, settings, reading)
    extractor = schema.extractor(ExtractorOptions(settings.limits.windows))
    return extract_all(extractor, (batch.records for batch in batches))


def read_flows(
    paths: Paths, schema: Schema | None, settings: Settings, reading: Reading
) -> Iterator[FlowBatch]:
    """Cut as a schema wants them, or whole. Those of captures come before those of exports and logs."""
    inputs = sort_inputs(paths, settings, reading)
    if schema and inputs.has_records:
        require_exportable(schema)
    cuts, needs = (schema.cuts, schema.needs) if schema else (WHOLE_FLOWS, frozenset())

    def batches() -> Iterator[FlowBatch]:
        if inputs.captures:
            source = FlowSource(settings, cuts, live=False)
            yield from source.read(read_frames(inputs.captures, reading))
            _note_losses(source, reading)
        if inputs.has_records:
            subscribers = Subscribers(settings.subscribers, live=False, state_dir=settings.state_dir)
            exports = ExportSource(settings, cuts, needs, subscribers, live=False)
            yield from exports.read(read_records(inputs, settings, reading))
            reading.warnings += exports.warnings()

    return batches()


def _note_losses(source: FlowSource, reading: Reading) -> None:
    # With no flow at all, "no incidents" would be a claim about traffic that nobody looked at.
    blind = not source.meter.counters()["flows"]
    (reading.errors if blind else reading.warnings).extend(source.warnings())
    if (unread := source.ignored["not_ip"] + source.ignored["link_type"]) > source.packets / 2:
        reading.warnings.append(
            f"{unread:,} of {source.packets:,} packets hold no IP that can be read, and were not judged; "
            "unless they are ARP or the like, capture where the traffic is not wrapped or encrypted"
        )
    if redated := reading.counters["redated"]:
        reading.warnings.append(
            f"{redated:,} packets were dated far from their neighbours and took their time; "
            "check the capture's clock"
        )
