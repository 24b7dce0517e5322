"""Boosted trees that imitate the ensemble's first stage, and know when they may be wrong."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ids_plugin.compiled import Array
from ids_plugin.detect.model import Model
from ids_plugin.detect.specialists.members import Trees
from ids_plugin.features.encoding import source_column
from ids_plugin.learn.export import export
from ids_plugin.learn.learners import fit_learner

_BOOSTING = {"max_iter": 150, "learning_rate": 0.15, "l2_regularization": 1.0, "early_stopping": False}
_FOREST = {"n_estimators": 16, "max_leaf_nodes": 256, "max_features": 0.3}
_MISTAKES = 0.001  # of held-out rows and their blends
_LEAST_DOUBT, _MOST_DOUBT = 1e-6, 0.02


def with_blends(rows: Array, columns: Sequence[str], random: np.random.RandomState) -> Array:
    """The rows, and each with some features of another. Traffic strays from the training rows too."""
    features, names = pd.factorize(np.array([source_column(column) for column in columns]))
    swapped = random.random_sample((len(rows), len(names))) < random.uniform(0, 0.3, (len(rows), 1))
    return np.concatenate([rows, np.where(swapped[:, features], random.permutation(rows), rows)])


def fit_gate(rows: Array, attack: Array) -> Model:
    if attack.all() or not attack.any():  # it is in doubt of everything
        return Model(np.zeros(2), np.array(False))
    return export(fit_learner("HGB", _BOOSTING, rows, attack.astype(int)))


def doubt_for(gate: Model, rows: Array, attack: Array, strange: Array) -> float:
    """From held-out rows: the most doubt at which the gate may still settle a row."""
    guess = Trees(gate, rows.shape[1])(rows)
    wrong = np.sort(np.minimum(guess, 1 - guess)[((guess > 0.5) != attack) & ~strange])
    allowed = int(_MISTAKES * len(rows))
    return float(np.clip(wrong[allowed] if allowed < len(wrong) else 1, _LEAST_DOUBT, _MOST_DOUBT))


def fit_namer(rows: Array, classes: Array, count: int) -> Model:
    """A forest of `count` classes, even if `classes` lacks some."""
    if count == 1 or not len(rows):
        return Model(np.zeros(count), np.array(False))
    return over_classes(fit_learner("RF", _FOREST, rows, classes), count)


def over_classes(forest: object, count: int) -> Model:
    model = export(forest)
    values = np.zeros((len(model.values), count))
    values[:, forest.classes_] = model.values  # type: ignore[attr-defined]
    return model._replace(bias=np.zeros(count), values=values)
