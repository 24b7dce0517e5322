"""The corpus of each fold, and the pool of models for any set of folds."""

import functools
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.detect.profile import Member
from ids_plugin.incidents.kinds import BENIGN
from ids_plugin.learn.captures import Capture
from ids_plugin.learn.fit import ModelPool
from ids_plugin.learn.learners import Recipe
from training.probe.corpus import (
    Corpus,
    cached,
    common_scenes,
    public_scenes,
    sampled,
    united,
)
from training.probe.gatherings import gatherings

RECIPE = Recipe(
    {
        "HGB": {
            "max_iter": 120,
            "max_depth": 7,
            "learning_rate": 0.12,
            "l2_regularization": 2.0,
            "min_samples_leaf": 40,
            "max_features": 0.35,
            "early_stopping": False,
        },
        "RF": {"n_estimators": 12, "max_depth": 14, "min_samples_leaf": 5, "max_samples": 0.5, "n_jobs": 1},
        "DT": {"max_depth": 16, "min_samples_leaf": 10, "max_features": 0.4},
        "LR": {"tol": 0.002},
    },
    kind_learner="RF",
    kind_parameters={"n_estimators": 16, "max_depth": 14, "min_samples_leaf": 3, "n_jobs": 1},
)
ROUNDS = 40
_ROUGH_ROUNDS = 6


def _weights(rows: Corpus) -> Array:
    """A flood in a single flow gives a row or two. It must not count for less than one that gives many."""
    _, side, sizes = np.unique(
        2 * rows.scenes + (rows.labels == BENIGN), return_inverse=True, return_counts=True
    )
    return np.clip(16 / sizes[side], 1, 8)


class Corpora:
    """Rows are made once, and kept in `work`."""

    def __init__(self, lab: Sequence[Capture], folds: Sequence[Sequence[Capture]], work: Path) -> None:
        self._lab, self._folds, self._work = lab, folds, work

    @functools.cached_property
    def common(self) -> Corpus:
        gathered = cached(
            self._work / "gatherings.npz", lambda dice: sampled(gatherings(ROUNDS, dice), None, dice)
        )
        return united([self._of_no_origin("common", ROUNDS), gathered])

    @functools.cached_property
    def unseen(self) -> Corpus:
        """More scenes of no origin, which no model is fitted on."""
        return self._of_no_origin("unseen", ROUNDS // 4)

    def public(self, fold: int) -> Corpus:
        return cached(
            self._work / f"fold-{fold}.npz",
            lambda dice: sampled(public_scenes(self._folds[fold], ROUNDS // 2, dice), self._suspicion, dice),
        )

    def training(self, folds: Iterable[int]) -> Corpus:
        return united([self.common, *map(self.public, folds)])

    def pool(self, folds: Iterable[int]) -> ModelPool:
        rows = self.training(folds)
        return ModelPool(rows.values, rows.labels, _weights(rows), RECIPE)

    def _of_no_origin(self, name: str, rounds: int) -> Corpus:
        return cached(
            self._work / f"{name}.npz",
            lambda dice: sampled(common_scenes(self._lab, rounds, dice), self._suspicion, dice),
        )

    def _suspicion(self, values: Array) -> Array:
        return np.asarray(self._rough.scores(Member("G", "HGB"), values))

    @functools.cached_property
    def _rough(self) -> ModelPool:
        rows = cached(
            self._work / "rough.npz",
            lambda dice: sampled(common_scenes(self._lab, _ROUGH_ROUNDS, dice), None, dice),
        )
        return ModelPool(rows.values, rows.labels, recipe=Recipe({"HGB": {"max_iter": 40}}))
