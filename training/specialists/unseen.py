"""How well unseen attacks are found amid normal traffic that is unseen too, judged on KDDTrain+ alone.

    python -m training.specialists.unseen KDDTrain+.txt CACHE

Each fold leaves out a third of the attack names, and a third of the habits into which normal rows cluster.
It is the basis for the novelty specialist, and for the false alarms that `balanced` allows on tables.
"""

import logging
from pathlib import Path

import click
import numpy as np
import pandas as pd
from sklearn.cluster import KMeans

from ids_plugin.compiled import Array
from ids_plugin.incidents.kinds import BENIGN
from ids_plugin.learn.display import table as tabulated
from ids_plugin.learn.learners import fit_learner
from ids_plugin.learn.sources import Data, Selection, gather
from ids_plugin.learn.specialists.normal import fit_mixture, fit_scaling
from ids_plugin.learn.specialists.recipe import EnsembleRecipe
from ids_plugin.learn.specialists.train import Training
from ids_plugin.learn.table import Table

FOLDS, HABITS = 3, 100
SHORT = EnsembleRecipe(epochs=3, rows_per_epoch=6000, normal_rows=20_000, rows_per_type=1500)
AIM = 0.06
"""The most false alarms on normal rows of habits left out."""
_ROWS_PER_NAME, _NORMAL_ROWS = 500, 10_000
_FULL_WEIGHT_FROM = 50  # rows of a name
_BUDGETS, _META_PARTS = (0.01, 0.0125, 0.015, 0.0175, 0.02, 0.025, 0.0325), (0.1, 0.25, 0.5)


def name_folds(data: Data) -> list[list[str]]:
    """Each family's names are dealt out by size, so no fold takes a whole family away."""
    attacks = data.table.where(data.table.attack)
    sizes = pd.DataFrame({"family": attacks.families, "name": attacks.types}).value_counts()
    names = sizes.reset_index().sort_values("family", kind="stable")["name"].tolist()
    return [names[number::FOLDS] for number in range(FOLDS)]


def habit_folds(table: Table) -> Array:
    """For each normal row its habit's fold, and for an attack -1. Habits too are dealt out by size."""
    rows = table.encoded(columns := table.model_columns())
    clusters = KMeans(HABITS, n_init=1, max_iter=20, random_state=SHORT.seed)
    habits = clusters.fit_predict(fit_scaling(rows, columns)(rows[~table.attack]))
    folds = np.full(len(rows), -1)
    folds[~table.attack] = np.argsort(np.argsort(-np.bincount(habits), kind="stable"))[habits] % FOLDS
    return folds


def fold_scores(data: Data, left_out: Array, cache: Path) -> pd.DataFrame:
    """For each left-out row and each model: the share of normal validation rows that score as high."""
    seen, unseen = data.table.where(~left_out), data.table.where(left_out)
    training = Training(data._replace(table=seen), SHORT, cache)
    fit, validation = seen.where(training.parts.fit), seen.where(training.parts.validation)
    normal = validation.where(~validation.attack)
    unseen = unseen.where(np.random.RandomState(0).permutation(len(unseen.types)))
    place = pd.Series(unseen.types).groupby(unseen.types).cumcount().to_numpy()
    unseen = unseen.where(place < np.where(unseen.attack, _ROWS_PER_NAME, _NORMAL_ROWS))
    rows = np.concatenate([each.encoded(training.columns) for each in (normal, unseen)])
    sequences, taught = training.scaling(rows), fit.encoded(training.columns)
    boosted = fit_learner("HGB", {"l2_regularization": 1.0}, taught, fit.attack)
    single = fit_mixture(training.scaling(taught[~fit.attack]), SHORT.components, SHORT.seed)
    scores = {
        "boosted": boosted.predict_proba(rows)[:, 1],
        "meta": training.fused(training.panel(sequences))[0],
        "single": single.scores(sequences),
        "novelty": training.novelty.scores(sequences),
    }
    rarities = {name: _rarity(each, len(normal.types)) for name, each in scores.items()}
    return pd.DataFrame({"name": np.r_[normal.types, unseen.types], **rarities})[len(normal.types) :]


def _rarity(scores: Array, normal_rows: int) -> Array:
    return np.asarray(1 - np.searchsorted(np.sort(scores[:normal_rows]), scores) / normal_rows)


def report(rows: pd.DataFrame) -> str:
    shifted, sizes = rows["name"] == BENIGN, rows.groupby("name")["name"].transform("size")
    weights = np.minimum(sizes, _FULL_WEIGHT_FROM) / sizes * ~shifted

    def fused(novelty: str, part: float) -> pd.Series:
        """The least budget at which each row is flagged."""
        return pd.concat([rows.meta / part, rows[novelty] / (1 - part)], axis=1).min(axis=1)

    def found(needed: pd.Series, budget: float) -> float:
        return float(np.average(needed < budget, weights=weights))

    models = {
        "One boosted model": rows.boosted,
        "Meta-classifier alone": rows.meta,
        "With one mixture": fused("single", 0.25),
        "With the pooled mixtures": fused("novelty", 0.25),
    }
    compared = (
        [f"{share:.0%}", *(found(each, float(each[shifted].quantile(share))) for each in models.values())]
        for share in (0.02, 0.04, AIM)
    )
    rules = [
        (budget, part, float(np.mean(needed[shifted] < budget)), found(needed, budget))
        for budget in _BUDGETS
        for part, needed in ((part, fused("novelty", part)) for part in _META_PARTS)
    ]
    best = max((rule for rule in rules if rule[2] <= AIM), key=lambda rule: rule[3])
    return "\n\n".join(
        [
            tabulated(["False alarms on unseen habits", *models], compared),
            tabulated(["false_alarms", "meta_part", "Unseen habits flagged", "Unseen attacks found"], rules),
            f"Most is found within {AIM:.0%} by false_alarms={best[0]} and meta_part={best[1]}.",
        ]
    )


@click.command(help=__doc__)
@click.argument("train", type=click.Path(exists=True, path_type=Path))
@click.argument("cache", type=click.Path(file_okay=False, path_type=Path))
def main(train: Path, cache: Path) -> None:
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    data = gather([train], "nsl-kdd", Selection())
    habits = habit_folds(data.table)
    left_out = (np.isin(data.table.types, names) | (habits == k) for k, names in enumerate(name_folds(data)))
    click.echo(report(pd.concat([fold_scores(data, each, cache) for each in left_out], ignore_index=True)))


if __name__ == "__main__":
    main()
