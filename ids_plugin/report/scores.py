"""The results of `evaluate` and `sweep` as pages. Their tables are the ones that the commands print."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from markupsafe import Markup

from ids_plugin.learn.display import evaluation_text, sweep_text
from ids_plugin.learn.plane import draw_plane
from ids_plugin.report.html import write_page
from ids_plugin.report.wording import counted

_MAX_BARS = 60


class Grid(NamedTuple):
    head: list[str]
    rows: list[list[str]]
    numeric: list[bool]


class Share(NamedTuple):
    name: str
    part: int
    whole: int


def write_evaluation(result: Mapping[str, Any], out: Path, files: Sequence[Path] = ()) -> None:
    """`result` is what `evaluate --json` prints."""
    attacks, benign = result["tp"] + result["fn"], result["fp"] + result["tn"]
    shares = [Share(name, line["found"], line["rows"]) for name, line in result["by_type"].items()]
    shares = sorted(shares, key=lambda share: -share.whole)[:_MAX_BARS]
    shares.sort(key=lambda share: -share.part / share.whole)
    said = [f"{result['recall']:.1%} of attack rows found"] * bool(attacks)
    said += [f"{counted(result['fp'], 'false alarm')} in {counted(benign, 'benign row')}"] * bool(benign)
    write_page(
        "scores.html",
        out,
        subject=f"Evaluation of {result['model']} ({result['profile']})",
        headline=", ".join(said) or "No labelled rows",
        lead=[],
        shares=shares,
        benign=Share("benign", result["fp"], benign),
        plane="",
        blocks=_blocks(evaluation_text(result)),
        files=list(map(str, files)),
    )


def write_sweep(report: Mapping[str, Any], out: Path, files: Sequence[Path] = ()) -> None:
    """`report` is what `sweep --json` prints."""
    best = max(report["detectors"], key=lambda line: line["f1"])
    lead = [
        f"{name}: {line['detector']}, with {counted(line['fp'], 'false alarm')} "
        f"and {counted(line['fn'], 'missed attack')}."
        for name, line in report["profiles"].items()
    ]
    write_page(
        "scores.html",
        out,
        subject=f"Sweep of {len(report['detectors'])} detectors",
        headline=f"{best['detector']} has the best F1 before tuning: {best['f1']:.4f}",
        lead=[*lead, "These rows chose the profiles, so expect lower scores on others."],
        shares=[],
        plane=Markup(draw_plane(report)),  # ElementTree has escaped its text
        blocks=_blocks(sweep_text(report)),
        files=list(map(str, files)),
    )


def _blocks(text: str) -> list[Grid | str]:
    """Paragraphs and tables. A Markdown library would also act on the marks in a label or a file's name."""
    return [_grid(block) if re.match(r"\|.*\n\| -", block) else block for block in text.split("\n\n")]


def _grid(table: str) -> Grid:
    head, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines())
    numeric = [all(re.fullmatch(r"[-\d.,%]*", row[at]) for row in rows) for at in range(len(head))]
    return Grid(head, rows, numeric)
