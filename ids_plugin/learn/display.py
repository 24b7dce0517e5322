"""The results of `evaluate` and `sweep` as Markdown tables, which read well in a terminal too."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ids_plugin.incidents.kinds import BENIGN

_SCORES = {"fp": "FP", "fn": "FN", "accuracy": "Accuracy", "precision": "Precision", "recall": "Recall"}
_SCORES |= {"f1": "F1", "mcc": "MCC"}


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    values = list(rows)
    lines = [[_cell(value) for value in row] for row in (headings, *values)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    pads = [str.ljust if isinstance(value, str) else str.rjust for value in (values or [headings])[0]]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(
        f"| {' | '.join(pad(cell, width) for pad, cell, width in zip(pads, line, widths, strict=True))} |"
        for line in lines
    )


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:.4f}"
    return "".join(mark if mark.isprintable() and mark != "|" else "?" for mark in str(value))


def evaluation_text(result: Mapping[str, Any]) -> str:
    keys = {"tp": "TP", "tn": "TN", **_SCORES}
    attacks, benign = result["tp"] + result["fn"], result["fp"] + result["tn"]
    turned, confusion = result["overturned"], result["confusion"]
    area = "" if result["roc_auc"] is None else f" ROC-AUC is {result['roc_auc']:.4f}."
    parts = [
        f"{result['model']} ({result['profile']}) on {attacks:,} attack and {benign:,} benign rows. "
        f"It flags {result['false_alarm_rate']:.2%} of the benign ones.{area}",
        table(
            ["Verdict", *keys.values()],
            [["Final", *map(result.get, keys)], ["First stage", *map(result["first_stage"].get, keys)]],
        ),
        table(
            ["Overturned", "Rightly", "Wrongly"],
            [["To attack", *turned["to_attack"].values()], ["To benign", *turned["to_benign"].values()]],
        ),
        table(
            ["Attack type", "Rows", "Found", "Recall"],
            ([name, *line.values()] for name, line in result["by_type"].items()),
        ),
        table(
            ["Family, and named as", *next(iter(confusion.values()), ())],
            ([name, *line.values()] for name, line in confusion.items()),
        ),
    ]
    return "\n\n".join(parts + (_captures_text(result["captures"]) if "captures" in result else []))


def _captures_text(captures: Mapping[str, Any]) -> list[str]:
    notable = [
        line | {"file": Path(line["file"]).name, "raised_as": ", ".join(line["raised_as"])}
        for line in captures["each"]
        if line["kind"] != BENIGN or line["incidents"]
    ]
    keys = ("file", "kind", "found", "raised_as", "incidents", "false_incidents")
    return [
        table(
            ["Capture", "Holds", "Found", "Raised as", "Incidents", "False"],
            ([line[key] for key in keys] for line in notable),
        ),
        f"Replay found {captures['found']} of {captures['attack_captures']} attack captures on the right "
        f"hosts, {captures['named']} under the right kind. {captures['benign_captures_alarmed']} of "
        f"{captures['benign_captures']} benign captures raised an incident. False incidents in all: "
        f"{captures['false_incidents']}. Captures skipped: {len(captures['skipped'])}.",
    ]


def sweep_text(report: Mapping[str, Any]) -> str:
    def cells(line: Mapping[str, Any]) -> list[object]:
        return [*map(line.get, _SCORES), f"{line['megabytes']:7.2f}", f"{line['microseconds']:6.2f}"]

    headings, rows = [*_SCORES.values(), "MB", "µs"], report["validation"]
    detectors = ([line["detector"], *cells(line)] for line in report["detectors"])
    profiles = (
        [name, line["detector"], " ".join(f"{each:g}" for each in line["thresholds"]), *cells(line)]
        for name, line in report["profiles"].items()
    )
    return "\n\n".join(
        [
            f"On {rows['attack']:,} attack and {rows['benign']:,} benign validation rows, thresholds 0.5:",
            table(["Detector", *headings], detectors),
            "Profiles, with thresholds chosen on the same rows:",
            table(["Profile", "Detector", "Thresholds", *headings], profiles),
        ]
    )
