"""Rebuild nsl-kdd, and score its recipe on captures of origins left out.

    python -m training.specialists.live FOLDER LAB/manifest.csv PUBLIC/manifest.csv CACHE models/nsl-kdd

FOLDER holds KDDTrain+ and KDDTest+. Five ensembles are trained: one without each fold, and the shipped one.
"""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

from ids_plugin.detect import drift
from ids_plugin.detect.bundle import EnsembleBundle
from ids_plugin.detect.detector import Detector
from ids_plugin.detect.specialists.ensemble import ANOMALY
from ids_plugin.incidents.kinds import BENIGN
from ids_plugin.learn.captures import Capture, read_captures
from ids_plugin.learn.sources import Data, Selection, gather
from ids_plugin.learn.specialists.parts import CAPTURES
from ids_plugin.learn.specialists.recipe import EnsembleRecipe
from ids_plugin.learn.specialists.train import PROFILES, Training
from ids_plugin.learn.table import Table, joined, read_table
from training.datasets.links import Mapped, mapped, simulated, teaching_table
from training.datasets.scoring import by_origins_left_out, card_table
from training.probe import folds
from training.probe.dice import Dice
from training.specialists import crowds
from training.specialists.crowds import SCHEMA
from training.specialists.full import carded, file_in, scored, show

RECIPE = EnsembleRecipe(
    networks={"DoS": "dos", "Probe": "probe", "R2L": "r2l", "U2R": "u2r"},  # captures change their shares
    epochs=6,
    rows_per_epoch=8192,
    gate_rows=40_000,
)
_DATASET_NORMAL_ROWS = 25_000  # about as many as the captures give
_ROWS_PER_CAPTURE, _ROUNDS, _CROWDS = 200, 6, 36
_BATCH_JOBS = 200
_BATCH_JOB_COUNTS = 30, 400  # connections in 2 s: the range of the made-up ones, with their bursts
_SUMMARY = "The specialist ensemble on the NSL-KDD columns that packets give, also trained on captures."
_BLIND_SPOTS = [
    "Flows do not show failed logins, shells, root actions or files made. Of R2L it sees only the rhythm of "
    "password guessing. Of U2R it sees only a session's service, length and size, and no capture tests it.",
    "It judges whole connections, so one long flow is reported late, and has no count of packets.",
    "Web requests that are served and closed, on 15 to 200 connections a second, are taken for a batch job, "
    "even if they are a flood or password guessing.",
    "On a mirror of one direction, busy clients and long downloads can look like floods.",
]


class Lessons(NamedTuple):
    """What every fold's ensemble learns from."""

    dataset: Data
    own: Table
    jury: Table
    """Made-up crowds and look-alikes that only validate."""


def lessons_from(folder: Path, lab: Sequence[Capture]) -> Lessons:
    alone = [*(mapped(each, SCHEMA) for each in lab), *simulated(SCHEMA, _ROUNDS)]
    jobs = teaching_table(_both_ways(crowds.batch_jobs(_BATCH_JOBS, Dice(6))), SCHEMA, _ROWS_PER_CAPTURE // 4)
    own = [
        teaching_table((each for each in alone if each.capture.kind != ANOMALY), SCHEMA, _ROWS_PER_CAPTURE),
        crowds.table_of(crowds.made_up(_CROWDS, Dice(1))),
        teaching_table(crowds.attacked(_ROUNDS // 2, Dice(2)), SCHEMA, _ROWS_PER_CAPTURE // 4),
        jobs.where(jobs.features["count"].to_numpy() > _BATCH_JOB_COUNTS[1] / 4),  # fast ones are rare
    ]
    jury = [
        crowds.table_of(_both_ways(crowds.made_up(_CROWDS // 3, Dice(3)))),
        teaching_table(_both_ways(crowds.lookalikes(_ROUNDS // 3, Dice(5))), SCHEMA, _ROWS_PER_CAPTURE // 2),
    ]
    return Lessons(dataset_in(folder), _telling(joined(own)), joined(jury))


def _both_ways(scenes: Iterable[Mapped]) -> Iterator[Mapped]:
    """Without its replies a look-alike is the very image of an attack, and would set thresholds near 1."""
    return (each._replace(one_way=each.one_way.where(np.empty(0, int))) for each in scenes)


def _telling(table: Table) -> Table:
    """Requests that are served and closed, at a pace that a batch job keeps too, would teach false alarms."""
    rows, (slowest, fastest) = table.features, _BATCH_JOB_COUNTS
    served = (rows["flag"] == "SF") & (rows["count"] < fastest)
    on_the_web = rows["service"].isin(["http", "http_443"]) & (rows["count"] >= slowest)
    like_a_job = served & (on_the_web | (table.types == "http_flood"))
    return table.where(~(like_a_job.to_numpy() & table.attack))


def training_for(lessons: Lessons, public: Sequence[Mapped], cache: Path) -> Training:
    """A third of the benign public captures only validate: alone, and replayed by crowds."""
    benign = sorted(
        (each for each in public if each.capture.kind == BENIGN), key=lambda each: -len(each.examples.labels)
    )
    held = {each.capture for each in benign[2::3]}

    def tables(validating: bool) -> tuple[Table, Table]:
        part = [each for each in public if (each.capture in held) == validating]
        habits = [each.capture for each in part if each.capture.kind == BENIGN]
        replayed = crowds.replayed(habits, _CROWDS // 6, Dice(4))
        return teaching_table(part, SCHEMA, _ROWS_PER_CAPTURE), crowds.table_of(replayed)

    names = ("made up", CAPTURES, "replayed")
    juries = dict(zip(names, (lessons.jury, *tables(validating=True)), strict=True))
    dataset = lessons.dataset.table
    taught = [dataset, lessons.own, *tables(validating=False)]
    parts = [
        each.narrowed(dataset.features.columns.tolist(), "the mapper") for each in (*taught, *juries.values())
    ]
    table, sizes = joined(parts), [len(each.types) for each in parts]
    ours = np.repeat(np.arange(len(parts)), sizes) == 1
    data = lessons.dataset._replace(table=table, keepable=ours)
    return Training(data, RECIPE, cache, np.repeat([""] * len(taught) + list(juries), sizes))


def trained(lessons: Lessons, public: Sequence[Mapped], cache: Path) -> EnsembleBundle:
    bundle = training_for(lessons, public, cache).bundle("nsl-kdd")
    on_links = teaching_table(public, SCHEMA, _ROWS_PER_CAPTURE)
    usual = drift.histograms(on_links.where(~on_links.attack).encoded(bundle.manifest.columns))
    return replace(bundle, extras={**bundle.extras, drift.EXTRA: usual})


def dataset_in(folder: Path) -> Data:
    data = gather([file_in(folder, "KDDTrain+")], SCHEMA.name, Selection(mapped_only=True))
    normal = np.random.RandomState(RECIPE.seed).permutation(np.flatnonzero(~data.table.attack))
    kept = np.union1d(normal[:_DATASET_NORMAL_ROWS], np.flatnonzero(data.table.attack))
    credits = [
        {**data.credits[0], "name": f"NSL-KDD: {len(kept):,} rows of KDDTrain+"},
        {"name": "Our lab's captures and simulated scenes", "terms": "MIT."},
        {"name": "Public captures, model-labelled", "terms": "Each origin's, as listed on probe's card."},
    ]
    return Data(SCHEMA.name, data.table.where(kept), credits)


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("manifests", nargs=2, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("cache", type=click.Path(file_okay=False, path_type=Path))
@click.argument("out", type=click.Path(file_okay=False, path_type=Path))
def main(folder: Path, manifests: tuple[Path, Path], cache: Path, out: Path) -> None:
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    lab, public = map(read_captures, manifests)
    lessons = lessons_from(folder, lab)
    parts = [[mapped(each, SCHEMA) for each in fold] for fold in folds.split(filter(folds.readable, public))]

    def without(number: int) -> Iterator[Detector]:
        rest = [each for other, fold in enumerate(parts) if other != number for each in fold]
        bundle = trained(lessons, rest, cache)
        bundle.save(cache / f"without-{number}")
        return map(bundle.detector, PROFILES)

    on_links = by_origins_left_out(parts, without)
    bundle = trained(lessons, [each for fold in parts for each in fold], cache)
    test = read_table(file_in(folder, "KDDTest+"), SCHEMA.name)
    scores = bundle.detector().scores(test.encoded(bundle.manifest.columns))
    tables = {
        "public captures, by origins left out": card_table(on_links),
        "KDDTest+, which shaped nothing": [
            {"profile": "balanced", **scored(test.attack, scores > 0.5, scores)}
        ],
    }
    show(tables)
    click.echo("Missed by balanced:")
    click.echo("\n".join(each.capture.path.name for each in on_links["balanced"].attacks if not each.found))
    carded(bundle, _SUMMARY, tables, _BLIND_SPOTS).save(out)


if __name__ == "__main__":
    main()
