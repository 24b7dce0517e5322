"""One pool of models for each fold left out, and the five profiles that the folds' scores choose."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ids_plugin.compiled import Array
from ids_plugin.detect.profile import Member, Profile, Thresholds
from ids_plugin.features.encoding import one_hot
from ids_plugin.features.schema import Schema
from ids_plugin.incidents.kinds import BENIGN
from ids_plugin.learn.choose import GRID, REFERENCE, Field
from ids_plugin.learn.fit import ModelPool
from ids_plugin.learn.learners import Recipe
from ids_plugin.learn.sweep import detectors_of, groups_of
from ids_plugin.learn.table import Table, joined
from training.datasets.links import Mapped, benign_values, teaching_table

LEFT_OUT = {
    *("sTtl", "dTtl", "sHops", "dHops", "sTos", "dTos", "sDSb", "dDSb", "sVid", "dVid"),
    *("sttl", "dttl", "ct_state_ttl"),
    *("RunTime", "Mean", "Sum", "Min", "Max"),
}
"""What tells of where a probe stands and not of what a host does, and copies of the duration."""
RECIPE = Recipe(
    {
        "DT": {"max_depth": 18, "min_samples_leaf": 5},
        "RF": {"n_estimators": 16, "max_leaf_nodes": 700, "min_samples_leaf": 2, "n_jobs": 1},
        "HGB": {"max_iter": 80, "max_leaf_nodes": 48, "learning_rate": 0.15, "l2_regularization": 1.0},
        "LR": {"max_iter": 300, "tol": 1e-3},
    },
    kind_parameters={"max_depth": 14, "min_samples_leaf": 5},
)
DETECTORS = detectors_of(["DT", "HGB", "LR"], ["DT", "RF"])
WISHES = {
    "balanced": ("HGB", 0.012),
    "recall": ("HGB", 0.016),
    "quiet": ("HGB", 0.002),
    "reference": (REFERENCE, 0.012),
    "weak-filter": ("LR-", 0.012),
}
"""How a profile's detector must begin, and the share of benign captures' flows that it may flag."""

_RECALL_WORTH, _ALARM_COST = 0.25, 0.3  # of the captures' shares found and flagged, against the dataset's F1
_TELLING_ROWS = 5
_FLOOR = 0.7
_PUBLIC_ROWS, _OWN_ROWS = 400, 120
_PUBLIC_BENIGN_WEIGHT = 4.0
_DATASET_WEIGHT = 40_000
_DATASET_ODDS = {"unsw-nb15": 4}
"""Links need a threshold near 0.8. Where a dataset's classes overlap, this moves its even odds there."""
_ATTACK_WEIGHT = 20.0
_COMMON, _MANY = 50, 10


class Validation(NamedTuple):
    """Rows that a fold's pool was not fitted on, and each member's scores for them."""

    attack: Array
    of_dataset: Array
    link_weights: Array
    """1 for each flow of a benign capture. An attack capture's rows share a weight. A dataset's have 0."""
    scores: Callable[[Member], Array]


class CrossValidation:
    """Fold k is a quarter of the dataset's distinct rows, and the public captures of some origins."""

    def __init__(
        self, schema: Schema, dataset: Table, own: Sequence[Mapped], folds: Sequence[Sequence[Mapped]]
    ) -> None:
        self._schema, self._folds = schema, folds
        odds = np.where(dataset.attack, _DATASET_ODDS.get(schema.name, 1), 1)
        self.dataset = replace(dataset, weights=odds * _DATASET_WEIGHT / len(odds))
        self._dataset_fold = groups_of(dataset) % len(folds)
        self.own = _weighted(own, schema, _OWN_ROWS, 1)
        self.public = [_weighted(fold, schema, _PUBLIC_ROWS, _PUBLIC_BENIGN_WEIGHT) for fold in folds]
        self.columns = _columns(pd.concat([dataset.features, self.own.features]), schema)
        self.pool = functools.cache(self._pool)
        self._validation = functools.cache(self._validate)

    def profiles(self, left_out: int | None) -> dict[str, Profile]:
        """Chosen on the other folds, each scored by the pool that was fitted without it."""
        parts = [self._validation(number) for number in range(len(self._folds)) if number != left_out]
        attack, of_dataset, weights = (
            np.concatenate(arrays) for arrays in zip(*(part[:3] for part in parts), strict=True)
        )
        scores = functools.cache(lambda member: np.concatenate([part.scores(member) for part in parts]))
        table, link = (Field(DETECTORS, scores, attack, each) for each in (of_dataset * 1.0, weights))
        f1 = 2 * table.points["tp"] / (table.points["tp"] + table.points["fp"] + table.attacks)
        merit = f1 + _RECALL_WORTH * link.points["tp"] / link.attacks
        merit -= _ALARM_COST * link.points["fp"] / link.benign
        # Some origins' traffic is easy. Without a floor it would set thresholds that fail on the next.
        alone = np.isin(link.points["detector"], [at for at, name in enumerate(DETECTORS) if "-" not in name])
        g, em, eb = (GRID[link.points[role]] for role in Thresholds._fields)
        wary = np.where(
            alone, g >= _FLOOR, (em >= 0.98) & (np.maximum(g, eb) >= _FLOOR) & (np.minimum(g, eb) >= 0.1)
        )
        chosen = {}
        for name, (beginning, budget) in WISHES.items():
            among = np.flatnonzero(np.char.startswith(DETECTORS, beginning)[link.points["detector"]] & wary)
            excess = np.maximum(link.points["fp"][among] / link.benign - budget, 0)
            chosen[name] = link.profile(link.points[among[np.lexsort((-merit[among], excess))[0]]])
        return chosen

    def _pool(self, left_out: int | None) -> ModelPool:
        public = [table for number, table in enumerate(self.public) if number != left_out]
        tables = [self.dataset.where(self._dataset_fold != left_out), self.own, *public]
        rows = np.concatenate([table.encoded(self.columns) for table in tables])
        weights = np.concatenate([np.asarray(table.weights) for table in tables])
        return ModelPool(rows, joined(tables).kinds, weights, RECIPE)

    def _validate(self, number: int) -> Validation:
        schema, fold = self._schema, self._folds[number]
        dataset, encode = self.dataset.where(self._dataset_fold == number), schema.encoder(self.columns)
        benign = benign_values(fold, schema)
        attacks = [each.examples.values[each.examples.labels != BENIGN] for each in fold]
        telling = [_most_telling(self.pool(number), encode(rows)) for rows in attacks if len(rows)]
        parts = [dataset.encoded(self.columns), encode(benign), *telling]
        sizes = [len(part) for part in parts]
        part = np.repeat(np.arange(len(parts)), sizes)
        weights = np.array([0, 1, *(_TELLING_ROWS / size for size in sizes[2:])])[part]
        attack = np.concatenate([dataset.attack, part[sizes[0] :] > 1])
        return Validation(attack, part == 0, weights, self.pool(number).scorer(np.concatenate(parts)))


def _most_telling(pool: ModelPool, rows: Array) -> Array:
    """A few flagged rows open an incident, so an attack is found if its most suspicious ones are."""
    return np.asarray(rows[np.argsort(-pool.scores(Member("G", "HGB"), rows), kind="stable")[:_TELLING_ROWS]])


def _weighted(captures: Sequence[Mapped], schema: Schema, most: int, benign_weight: float) -> Table:
    """Every attack weighs the same, however few distinct rows it has, and little beside benign traffic."""
    tables, weights = [], []
    for capture in captures:
        table = teaching_table([capture], schema, most)
        table = table.where(~table.attack | _shows_attack(table.features))
        tables.append(table)
        weights.append(np.where(table.attack, _ATTACK_WEIGHT / max(table.attack.sum(), 1), benign_weight))
    return replace(joined(tables), weights=np.concatenate(weights))


def _shows_attack(rows: pd.DataFrame) -> Array:
    """An attacker's flow that any host might have sent would only teach false alarms."""
    if "SrcPkts" in rows:
        winding_down = (
            (rows["Cause"] == "Status") & (rows["Proto"] == "tcp") & (rows["SrcBytes"] < 70 * rows["SrcPkts"])
        )
        one_ping = (rows["State"] == "ECO") & (rows["DstPkts"] == 1) & (rows["sMeanPktSz"] > 60)
        return np.asarray((rows["SrcPkts"] > 0) & ~winding_down & ~one_ping)
    among_many = rows[["ct_src_ltm", "ct_dst_ltm"]].max(axis=1) >= _MANY
    return np.asarray((rows["spkts"] > 0) & among_many | (rows["spkts"] >= 20 * _MANY))


def _columns(features: pd.DataFrame, schema: Schema) -> tuple[str, ...]:
    columns: list[str] = []
    for name in (name for name in schema.names if name not in LEFT_OUT):
        if name in schema.categories:
            counts = features[name].astype(str).value_counts()
            common = sorted(set(counts.index[counts >= _COMMON]) & set(schema.categories[name]))
            columns += one_hot(name, common)
        else:
            columns.append(name)
    return tuple(columns)
