"""A detector's verdicts against the labels of dataset files and captures."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ids_plugin.capture.files import Reading
from ids_plugin.compiled import Array
from ids_plugin.detect.detector import Detector
from ids_plugin.features.encoding import source_column
from ids_plugin.incidents.alert import Alert
from ids_plugin.incidents.kinds import BENIGN
from ids_plugin.learn.captures import UNLABELLED, Capture, read_captures
from ids_plugin.learn.datasets import family_of
from ids_plugin.learn.examples import rows_of
from ids_plugin.learn.metrics import from_counts, roc_auc
from ids_plugin.learn.outcome import Outcome, outcome_of, summarise
from ids_plugin.learn.sources import dataset_rows, distinct_files, each_readable, is_manifest
from ids_plugin.learn.table import Table
from ids_plugin.pipeline import schema_for
from ids_plugin.replay import replay
from ids_plugin.settings import Settings

_BATCH_ROWS = 100_000


class Case(NamedTuple):
    """All that the counts need to know of a row."""

    type: str
    first_stage: bool
    flagged: bool
    called: str
    """The kind that the detector gave it, or `BENIGN`."""


class Scorecard:
    """What a detector said of labelled rows, batch by batch."""

    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self._cases: Counter[Case] = Counter()
        self._ranked: list[tuple[Array, Array]] = []

    def add(self, types: Array, rows: Array) -> None:
        """`rows` are in the detector's columns. Unlabelled ones are passed over."""
        if not (labelled := types != UNLABELLED).all():
            types, rows = types[labelled], rows[labelled]
        if not len(rows):
            return
        attack, first_stage, kind = self._detector.judge(rows)
        said = pd.DataFrame({"type": types, "first_stage": first_stage, "attack": attack, "kind": kind})
        for name, first, flagged, number, count in said.value_counts().reset_index().itertuples(index=False):
            self._cases[Case(name, first, flagged, self._detector.kinds[number] if flagged else BENIGN)] += (
                count
            )
        if scores := getattr(self._detector, "scores", None):
            self._ranked.append((types != BENIGN, scores(rows)))

    def merge(self, other: "Scorecard") -> None:
        self._cases += other._cases
        self._ranked += other._ranked

    def result(self) -> dict[str, Any]:
        """Ready for JSON."""
        cells: Counter[tuple[bool, bool, bool]] = Counter()
        rows: Counter[str] = Counter()
        found: Counter[str] = Counter()
        for case, count in self._cases.items():
            cells[case.type != BENIGN, case.first_stage, case.flagged] += count
            rows[case.type] += count
            found[case.type] += count * case.flagged
        order = [(True, True), (False, True), (False, False), (True, False)]  # tp, fp, tn, fn
        final = from_counts(*(cells[truth, False, said] + cells[truth, True, said] for truth, said in order))
        first = from_counts(*(cells[truth, said, False] + cells[truth, said, True] for truth, said in order))
        return {
            "model": self._detector.model,
            "profile": self._detector.profile,
            **final._asdict(),
            "false_alarm_rate": found[BENIGN] / (rows[BENIGN] or 1),
            "roc_auc": roc_auc(*map(np.concatenate, zip(*self._ranked, strict=True)))
            if self._ranked
            else None,
            "first_stage": first._asdict(),
            "overturned": {
                "to_attack": {"rightly": cells[True, False, True], "wrongly": cells[False, False, True]},
                "to_benign": {"rightly": cells[False, True, False], "wrongly": cells[True, True, False]},
            },
            "by_type": {
                name: {"rows": count, "found": found[name], "recall": found[name] / count}
                for name, count in sorted(rows.items())
                if name != BENIGN
            },
            "confusion": self._confusion(),
        }

    def _confusion(self) -> dict[str, dict[str, int]]:
        """By true family, then by the family that the detector named."""
        cells: Counter[tuple[str, str]] = Counter()
        for case, count in self._cases.items():
            truth, called = (family_of(name, self._detector.schema) for name in (case.type, case.called))
            cells[truth, called] += count
        truths = {truth for truth, _ in cells}
        names = sorted({name for pair in cells for name in pair}, key=lambda name: (name != BENIGN, name))
        return {
            truth: {called: cells[truth, called] for called in names} for truth in names if truth in truths
        }


def judge_table(detector: Detector, table: Table) -> Scorecard:
    card = Scorecard(detector)
    for start in range(0, len(table.types), _BATCH_ROWS):
        part = table.where(slice(start, start + _BATCH_ROWS))
        card.add(part.types, part.encoded(detector.columns))
    return card


def judge_capture(detector: Detector, capture: Capture) -> tuple[Scorecard, Outcome]:
    """Every labelled slice, and what a replay makes of the capture."""
    schema, settings, card = schema_for(detector), Settings(), Scorecard(detector)
    encode = schema.encoder(detector.columns)
    for rows in rows_of(capture, schema, settings):
        card.add(capture.labels(rows.records), encode(rows.values))
    alerts: list[Alert] = []
    replay([capture.path], detector, settings, alerts.extend, Reading())
    return card, outcome_of(capture, alerts)


def evaluate(detector: Detector, paths: Sequence[Path], *, relabel: bool = False) -> dict[str, Any]:
    card = Scorecard(detector)
    captures: list[Capture] = []
    for path in distinct_files(paths):
        if is_manifest(path):
            captures += read_captures(path)
        else:
            names = [*dict.fromkeys(map(source_column, detector.columns))]
            card.merge(judge_table(detector, dataset_rows(path, detector.schema, names, relabel=relabel)))
    outcomes = {}
    for capture, (slices, outcome) in each_readable(captures, lambda each: judge_capture(detector, each)):
        card.merge(slices)
        outcomes[capture] = outcome
    result = card.result()
    if captures:
        result["captures"] = summarise(list(outcomes.values())) | {
            "skipped": [str(capture.path) for capture in captures if capture not in outcomes],
            "each": [_line(outcome) for outcome in outcomes.values()],
        }
    return result


def _line(outcome: Outcome) -> dict[str, Any]:
    return {
        "file": str(outcome.capture.path),
        "kind": outcome.capture.kind,
        "found": outcome.found,
        "named": outcome.named,
        "raised_as": sorted(set(outcome.kinds)),
        "incidents": outcome.incidents,
        "false_incidents": outcome.false_incidents,
    }
