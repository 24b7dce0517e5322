"""How well attacks of unseen types are found, judged on KDDTrain+ alone by leaving whole names out.

    python -m training.specialists.unseen KDDTrain+.txt CACHE

It is the basis for the false alarms that `balanced` allows, and for the meta-classifier's part of them.
"""

import logging
from pathlib import Path

import click
import numpy as np
import pandas as pd

from ids_plugin.compiled import Array
from ids_plugin.learn.display import table as tabulated
from ids_plugin.learn.learners import fit_learner
from ids_plugin.learn.sources import Data, Selection, gather
from ids_plugin.learn.specialists.recipe import EnsembleRecipe
from ids_plugin.learn.specialists.train import Training

FOLDS = 3
SHORT = EnsembleRecipe(epochs=3, rows_per_epoch=6000, normal_rows=20_000, rows_per_type=1500)
_FULL_WEIGHT_FROM = 50  # rows of a name
_BUDGETS, _META_PARTS = (0.005, 0.01, 0.02, 0.0325, 0.05, 0.065), (1, 0.5, 0.25, 0.1, 0)


def name_folds(data: Data) -> list[list[str]]:
    """Each family's names are dealt out by size, so no fold takes a whole family away."""
    attacks = data.table.where(data.table.attack)
    sizes = pd.DataFrame({"family": attacks.families, "name": attacks.types}).value_counts()
    names = sizes.reset_index().sort_values("family", kind="stable")["name"].tolist()
    return [names[number::FOLDS] for number in range(FOLDS)]


def fold_scores(data: Data, names: list[str], cache: Path) -> pd.DataFrame:
    """For each left-out row and each model: the share of normal validation rows that score as high."""
    left_out = np.isin(data.table.types, names)
    seen, unseen = data.table.where(~left_out), data.table.where(left_out)
    training = Training(data._replace(table=seen), SHORT, cache)
    fit, validation = seen.where(training.parts.fit), seen.where(training.parts.validation)
    normal = validation.where(~validation.attack)
    unseen = unseen.where(pd.Series(unseen.types).groupby(unseen.types).cumcount().to_numpy() < 500)
    rows = np.concatenate([each.encoded(training.columns) for each in (normal, unseen)])
    sequences = training.scaling(rows)
    boosted = fit_learner("HGB", {"l2_regularization": 1.0}, fit.encoded(training.columns), fit.attack)
    scores = {
        "boosted": boosted.predict_proba(rows)[:, 1],
        "meta": training.fused(training.panel(sequences))[0],
        "novelty": training.novelty.scores(sequences),
    }
    rarities = {name: _rarity(each, len(normal.types)) for name, each in scores.items()}
    return pd.DataFrame({"name": np.r_[normal.types, unseen.types], **rarities})[len(normal.types) :]


def _rarity(scores: Array, normal_rows: int) -> Array:
    return np.asarray(1 - np.searchsorted(np.sort(scores[:normal_rows]), scores) / normal_rows)


@click.command(help=__doc__)
@click.argument("train", type=click.Path(exists=True, path_type=Path))
@click.argument("cache", type=click.Path(file_okay=False, path_type=Path))
def main(train: Path, cache: Path) -> None:
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    data = gather([train], "nsl-kdd", Selection())
    rows = pd.concat([fold_scores(data, names, cache) for names in name_folds(data)])
    sizes = rows.groupby("name")["name"].transform("size")
    weights = np.minimum(sizes, _FULL_WEIGHT_FROM) / sizes
    lines = []
    for budget in _BUDGETS:
        found = [(rows.meta < part * budget) | (rows.novelty < (1 - part) * budget) for part in _META_PARTS]
        recalls = [float(np.average(each, weights=weights)) for each in (rows.boosted < budget, *found)]
        lines.append([f"{budget:.2%}", *recalls])
    click.echo(tabulated(["False alarms", "Boosted", *(f"Meta {part:.0%}" for part in _META_PARTS)], lines))


if __name__ == "__main__":
    main()
