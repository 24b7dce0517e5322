"""A detector's verdicts against the labels of dataset files and captures."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ids_plugin.capture.files import Reading
from ids_plugin.compiled import Array
from ids_plugin.detect.detector import Detector, Verdicts
from ids_plugin.features.encoding import Encoder, source_column
from ids_plugin.incidents.alert import Alert
from ids_plugin.incidents.kinds import BENIGN
from ids_plugin.learn.captures import UNLABELLED, Capture, read_captures
from ids_plugin.learn.examples import rows_of
from ids_plugin.learn.metrics import from_counts
from ids_plugin.learn.outcome import Outcome, outcome_of, summarise
from ids_plugin.learn.sources import dataset_rows, each_readable, is_manifest
from ids_plugin.learn.table import Table
from ids_plugin.pipeline import schema_for
from ids_plugin.replay import replay
from ids_plugin.settings import Settings


class Case(NamedTuple):
    """All that the scores need to know of a row."""

    type: str
    first_stage: bool
    flagged: bool


def cases(types: Array, verdicts: Verdicts) -> Counter[Case]:
    codes, names = pd.factorize(types)
    counts = np.bincount(4 * codes + 2 * verdicts.first_stage + verdicts.attack)
    return Counter(
        {
            Case(str(names[code // 4]), bool(code & 2), bool(code & 1)): int(counts[code])
            for code in np.flatnonzero(counts)
            if names[code // 4] != UNLABELLED
        }
    )


def judge_table(detector: Detector, table: Table) -> Counter[Case]:
    return cases(table.types, detector.judge(table.encoded(detector.columns)))


def judge_capture(detector: Detector, capture: Capture) -> tuple[Counter[Case], Outcome]:
    """Every labelled slice, and what a replay makes of the capture."""
    schema, settings = schema_for(detector), Settings()
    encode = Encoder(detector.columns, schema.names, schema.categories)
    seen: Counter[Case] = Counter()
    for rows in rows_of(capture, schema, settings):
        seen += cases(capture.labels(rows.records), detector.judge(encode(rows.values)))
    alerts: list[Alert] = []
    replay([capture.path], detector, settings, alerts.extend, Reading())
    return seen, outcome_of(capture, alerts)


def scores_of(seen: Counter[Case]) -> dict[str, Any]:
    """Ready for JSON."""
    cells: Counter[tuple[bool, bool, bool]] = Counter()
    rows: Counter[str] = Counter()
    found: Counter[str] = Counter()
    for case, count in seen.items():
        cells[case.type != BENIGN, case.first_stage, case.flagged] += count
        rows[case.type] += count
        found[case.type] += count * case.flagged
    order = [(True, True), (False, True), (False, False), (True, False)]  # tp, fp, tn, fn
    final = from_counts(*(cells[truth, False, said] + cells[truth, True, said] for truth, said in order))
    first = from_counts(*(cells[truth, said, False] + cells[truth, said, True] for truth, said in order))
    return {
        **final._asdict(),
        "false_alarm_rate": found[BENIGN] / (rows[BENIGN] or 1),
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
    }


def evaluate(detector: Detector, paths: Sequence[Path], *, relabel: bool = False) -> dict[str, Any]:
    seen: Counter[Case] = Counter()
    captures: list[Capture] = []
    for path in dict.fromkeys(paths):
        if is_manifest(path):
            captures += read_captures(path)
        else:
            names = [*dict.fromkeys(map(source_column, detector.columns))]
            seen += judge_table(detector, dataset_rows(path, detector.schema, names, relabel=relabel))
    outcomes = {}
    for capture, (slices, outcome) in each_readable(captures, lambda each: judge_capture(detector, each)):
        seen += slices
        outcomes[capture] = outcome
    result = {"model": detector.model, "profile": detector.profile, **scores_of(seen)}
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
