"""The scikit-learn estimators behind DT, RF, ET, HGB and LR."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from ids_plugin.compiled import Array
from ids_plugin.detect.profile import LEARNERS, TREE_LEARNERS
from ids_plugin.errors import UsageError

SEED = 42

_PAPER: dict[str, tuple[Any, dict[str, Any]]] = {  # table 2
    "DT": (DecisionTreeClassifier, {}),
    "RF": (RandomForestClassifier, {"n_estimators": 200, "n_jobs": -1}),
    "ET": (ExtraTreesClassifier, {"n_estimators": 200, "n_jobs": -1}),
    "HGB": (HistGradientBoostingClassifier, {}),
    "LR": (LogisticRegression, {"max_iter": 3000, "solver": "lbfgs"}),
}


@dataclass(frozen=True)
class Recipe:
    """Departures from the paper's settings, as scikit-learn parameters that JSON can hold."""

    parameters: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """By learner, such as {"HGB": {"max_depth": 5}}."""
    kind_learner: str = "DT"
    kind_parameters: Mapping[str, Any] = field(default_factory=dict)
    """For the kind step, which `parameters` does not affect."""

    def __post_init__(self) -> None:
        if unknown := set(self.parameters) - set(LEARNERS):
            raise UsageError(f"unknown learner {min(unknown)!r}; choose from {', '.join(LEARNERS)}")
        if self.kind_learner not in TREE_LEARNERS:
            raise UsageError(
                f"{self.kind_learner!r} cannot name kinds; choose from {', '.join(TREE_LEARNERS)}"
            )


def finite(rows: Array) -> Array:
    """Most learners refuse infinity, so it becomes the largest float32. NaN stays."""
    largest = np.finfo(np.float32).max
    return np.clip(rows, -largest, largest) if np.isinf(rows).any() else rows


def fit_learner(
    learner: str, parameters: Mapping[str, Any], rows: Array, classes: Array, weights: Array | None = None
) -> Any:
    """A fitted estimator that predicts on one thread, so that it sums its trees in one order."""
    build, settings = _PAPER[learner]
    rows = finite(rows)
    if (empty := np.isnan(rows).all(axis=0)).any():  # HGB fails on a column without any value
        rows = np.where(empty, np.float32(0), rows)
    try:
        estimator = build(**{"random_state": SEED, **settings, **parameters})
        if learner == "LR":
            # In float32 the verdict near the boundary would depend on the BLAS library and the batch's size.
            widen = FunctionTransformer(np.asarray, kw_args={"dtype": np.float64})
            pipeline = make_pipeline(widen, SimpleImputer(strategy="median"), StandardScaler(), estimator)
            return pipeline.fit(rows, classes, logisticregression__sample_weight=weights)
        with np.errstate(over="ignore", invalid="ignore"):  # scikit-learn looks for NaN by summing
            estimator.fit(rows, classes, sample_weight=weights)
    except (TypeError, ValueError) as error:
        cause = str(error).splitlines()[0].rstrip(".")
        raise UsageError(f"cannot fit {learner}: {cause}; check its parameters and the data") from error
    return estimator.set_params(n_jobs=1) if "n_jobs" in settings else estimator
