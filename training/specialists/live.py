"""Rebuild nsl-kdd, and score its recipe on captures of origins left out.

    python -m training.specialists.live FOLDER LAB/manifest.csv PUBLIC/manifest.csv CACHE models/nsl-kdd

FOLDER holds KDDTrain+ and KDDTest+. Five ensembles are trained: one without each fold, and the shipped one.
"""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import click
import numpy as np

from ids_plugin.detect import drift
from ids_plugin.detect.bundle import EnsembleBundle
from ids_plugin.detect.detector import Detector
from ids_plugin.detect.specialists.ensemble import ANOMALY
from ids_plugin.features.schema import load_schema
from ids_plugin.learn.captures import read_captures
from ids_plugin.learn.sources import Data, Selection, gather
from ids_plugin.learn.specialists.recipe import EnsembleRecipe
from ids_plugin.learn.specialists.train import PROFILES, Training
from ids_plugin.learn.table import Table, joined, read_table
from training.datasets.links import Mapped, mapped, simulated, teaching_table
from training.datasets.scoring import by_origins_left_out, card_table
from training.probe import folds
from training.specialists.full import carded, file_in, scored, show

SCHEMA = load_schema("nsl-kdd")
RECIPE = EnsembleRecipe(
    networks={"DoS": "dos", "Probe": "probe", "R2L": "r2l", "U2R": "u2r"},  # captures change their shares
    epochs=5,
    rows_per_epoch=8192,
    gate_rows=20_000,
)
_DATASET_NORMAL_ROWS = 25_000  # about as many as the captures give
_ROWS_PER_CAPTURE, _ROUNDS = 200, 6
_SUMMARY = "The specialist ensemble on the NSL-KDD columns that packets give, also trained on captures."
_BLIND_SPOTS = [
    "Flows do not show failed logins, shells, root actions or files made. Of R2L it sees only the rhythm of "
    "password guessing. Of U2R it sees only a session's service, length and size, and no capture tests it.",
    "It judges whole connections, so one long flow is reported late, and has no count of packets.",
]


def trained(dataset: Data, own: Table, public: Sequence[Mapped], cache: Path) -> EnsembleBundle:
    """Each public capture counts as an origin here, so a third of them set the thresholds."""
    apart = (each._replace(capture=replace(each.capture, origin=each.capture.path.name)) for each in public)
    names = dataset.table.features.columns.tolist()
    captured = joined([own, teaching_table(apart, SCHEMA, _ROWS_PER_CAPTURE)]).narrowed(names, "the mapper")
    table = joined([dataset.table, captured])
    ours = np.isin(table.origins, np.unique(own.origins))
    bundle = Training(dataset._replace(table=table, keepable=ours), RECIPE, cache).bundle("nsl-kdd")
    on_links = table.where(~table.attack & ~ours & (table.origins != "")).encoded(bundle.manifest.columns)
    return replace(bundle, extras={**bundle.extras, drift.EXTRA: drift.histograms(on_links)})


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
    dataset, (lab, public) = dataset_in(folder), map(read_captures, manifests)
    ours = [*(mapped(each, SCHEMA) for each in lab), *simulated(SCHEMA, _ROUNDS)]
    own = teaching_table((each for each in ours if each.capture.kind != ANOMALY), SCHEMA, _ROWS_PER_CAPTURE)
    parts = [[mapped(each, SCHEMA) for each in fold] for fold in folds.split(filter(folds.readable, public))]

    def without(number: int) -> Iterator[Detector]:
        rest = [each for other, fold in enumerate(parts) if other != number for each in fold]
        bundle = trained(dataset, own, rest, cache)
        bundle.save(cache / f"without-{number}")
        return map(bundle.detector, PROFILES)

    on_links = by_origins_left_out(parts, without)
    bundle = trained(dataset, own, [each for fold in parts for each in fold], cache)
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
