"""Captures through the pipeline, as fast as they can be read."""

import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from ids_plugin.capture.files import Reading, read_frames
from ids_plugin.detect.detector import Detector
from ids_plugin.features.schema import ExtractorOptions, extract_all, load_schema
from ids_plugin.formats.flow_table import WHOLE_FLOWS, feature_lines, flow_lines
from ids_plugin.incidents.alert import Alert
from ids_plugin.meters.source import FlowSource
from ids_plugin.pipeline import Pipeline
from ids_plugin.report.summary import IncidentList
from ids_plugin.settings import Settings

Paths = Iterable[str | Path]


def replay(
    paths: Paths,
    detector: Detector,
    settings: Settings,
    emit: Callable[[list[Alert]], None],
    reading: Reading,
) -> dict[str, Any]:
    """Pass alerts to `emit` as they arise, and return the summary. What went wrong is left in `reading`."""
    began, incidents = time.monotonic(), IncidentList()

    def report(alerts: list[Alert]) -> None:
        if alerts:
            incidents.add(alerts)
            emit(alerts)

    with Pipeline(detector, settings) as pipeline:
        for frames in read_frames(paths, reading):
            report(pipeline.add(frames))
        report(pipeline.finish())
        _note_losses(pipeline.source, reading)
        counters = pipeline.counters()
    return {
        "model": detector.model,
        "profile": detector.profile,
        "seconds": round(time.monotonic() - began, 3),
        **counters,
        "flows": counters["meter"]["flows"],
        "redated": reading.counters["redated"],
        "warnings": reading.warnings,
        "errors": reading.errors,
        "incidents_by_kind": dict(incidents.by_kind),
        "incidents": incidents.in_order(),
    }


def flows_csv(paths: Paths, schema_name: str, settings: Settings, reading: Reading) -> Iterator[memoryview]:
    """Whole flows for the schema `flow`, and otherwise the rows that a model of that schema would judge."""
    schema = None if schema_name == "flow" else load_schema(schema_name)
    source = FlowSource(settings, schema.cuts if schema else WHOLE_FLOWS, live=False)
    batches = source.read(read_frames(paths, reading))
    if schema:
        extractor = schema.extractor(ExtractorOptions(settings.limits.windows))
        yield from feature_lines(schema, extract_all(extractor, (batch.records for batch in batches)))
    else:
        yield from flow_lines(batches)
    _note_losses(source, reading)


def _note_losses(source: FlowSource, reading: Reading) -> None:
    # With no flow at all, "no incidents" would be a claim about traffic that nobody looked at.
    blind = not source.meter.counters()["flows"]
    (reading.errors if blind else reading.warnings).extend(source.warnings())
    if redated := reading.counters["redated"]:
        reading.warnings.append(
            f"{redated:,} packets were dated far from their neighbours and took their time; "
            "check the capture's clock"
        )
