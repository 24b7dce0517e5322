"""The study's part for each dataset, as paragraphs of Markdown."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from sklearn.model_selection import train_test_split

from ids_plugin.learn.choose import Wishes
from ids_plugin.learn.datasets import DATASETS
from ids_plugin.learn.display import table
from ids_plugin.learn.evaluate import judge_table
from ids_plugin.learn.learners import SEED, Recipe
from ids_plugin.learn.metrics import Metrics
from ids_plugin.learn.sources import Data, Selection, gather
from ids_plugin.learn.sweep import Plan, Sweep, groups_of, held_out
from ids_plugin.learn.table import Table, relabel_floods
from training.study import paper
from training.study.runs import run
from training.study.tables import STANDARD, claims, paper_tables, side_by_side

_TEST_SHARE = 0.2
_log = logging.getLogger(__name__)


def unsw(paths: Sequence[Path], recipe: Recipe) -> Iterator[str]:
    """The files are told apart by their rows, since copies swap their names."""
    train, test = sorted(
        (_read(path, "unsw-nb15") for path in paths),
        key=lambda each: len(each.types) != paper.UNSW_TRAINING_ROWS,
    )
    if len(train.types) != paper.UNSW_TRAINING_ROWS:
        _log.warning("Neither file is the paper's training partition, so the first is trained on")
    yield "## UNSW-NB15"
    yield f"{_extent(train, test, paper.UNSW)} Each cell is ours (the paper's)."
    runs = [run("ours", train, test, recipe)]
    yield claims(runs, paper.UNSW)
    yield from paper_tables(runs, paper.UNSW)
    yield from _thresholds(_leak_free(train, "unsw-nb15"), test, recipe)


def nidd(path: Path, recipe: Recipe) -> Iterator[str]:
    whole = _read(path, "5g-nidd")
    places = train_test_split(
        np.arange(len(whole.types)), test_size=_TEST_SHARE, stratify=whole.attack, random_state=SEED
    )
    train, test = map(whole.where, places)
    yield "## 5G-NIDD"
    yield (
        f"{_extent(train, test, paper.NIDD)} Each cell is the paper's protocol / leak-free (the paper's). "
        "Leak-free drops `Seq`, `Offset` and the TCP base sequence numbers, and keeps equal rows on one side "
        "of the split."
    )
    clean = _leak_free(whole, "5g-nidd")
    runs = [run("paper's protocol", train, test, recipe), run("leak-free", *_split(clean), recipe)]
    relabelled = run("leak-free, floods relabelled", *_split(relabel_floods(clean)), recipe)
    yield claims([*runs, relabelled], paper.NIDD)
    yield from paper_tables(runs, paper.NIDD)
    yield "### Table 6 again: leak-free, with unanswered 42-byte UDP called a flood"
    yield side_by_side([relabelled], paper.NIDD.figures, paper.NIDD.representatives, STANDARD)


def _thresholds(train: Table, test: Table, recipe: Recipe) -> Iterator[str]:
    """What `sweep` chooses by default. The test rows are first touched once the bundle is made."""
    wishes = Wishes()
    bundle = Sweep(Data("unsw-nb15", train), Plan(recipe)).bundle("study", wishes)
    lines = []
    for name, profile in bundle.manifest.profiles.items():
        got = judge_table(bundle.detector(name), test).result()
        thresholds = " ".join(f"{each:g}" for each in profile.thresholds[: len(profile.detector.split("-"))])
        lines.append(
            [name, profile.detector, thresholds, *_errors(Metrics(*map(got.__getitem__, Metrics._fields)))]
        )
    best = paper.UNSW.figures.scores[paper.UNSW_BEST]
    lines.append(["the paper's best", paper.UNSW_BEST, "0.5 0.5 0.5", *_errors(best)])
    yield "### Roles with thresholds"
    yield (
        "Without the leaking columns. Fitted on 80% of the training partition and chosen on the rest; "
        f"for `recall` a miss costs {wishes.miss_cost:g} false alarms. Scores are on the test rows."
    )
    yield table(["Profile", "Detector", "Thresholds", "F1", "FN", "Missed", "FP", "Benign flagged"], lines)


def _errors(scores: Metrics) -> list[object]:
    tp, fp, tn, fn = scores[:4]
    return [scores.f1, fn, f"{fn / (tp + fn):.2%}", fp, f"{fp / (fp + tn):.2%}"]


def _read(path: Path, schema: str) -> Table:
    return gather([path], schema, Selection(leaking=True)).table


def _leak_free(rows: Table, schema: str) -> Table:
    return rows.narrowed(DATASETS[schema].features(), schema)


def _split(rows: Table) -> tuple[Table, Table]:
    tested = held_out(groups_of(rows), rows.attack, _TEST_SHARE)
    return rows.where(~tested), rows.where(tested)


def _extent(train: Table, test: Table, published: paper.Published) -> str:
    extent = f"Fitted on {len(train.types):,} rows and tested on {len(test.types):,}."
    if len(train.types) + len(test.types) == published.rows:
        return extent
    tested = sum(published.figures.scores["DT"][:4])
    return f"**This is a sample.** {extent} The paper tests on {tested:,}, so compare rates and not counts."
