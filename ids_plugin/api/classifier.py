"""Counter-inspection as a scikit-learn classifier."""

import warnings
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from ids_plugin.compiled import Array
from ids_plugin.detect.manifest import Manifest
from ids_plugin.detect.profile import Profile, Thresholds
from ids_plugin.errors import UsageError
from ids_plugin.incidents.kinds import BENIGN, name_for
from ids_plugin.learn.fit import ModelPool
from ids_plugin.learn.learners import Recipe

_PROFILE = "balanced"
_ROWS = {"dtype": np.float32, "ensure_all_finite": "allow-nan"}


class CounterInspectionClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A first stage whose verdict stands unless three experts, biased the other way, all dissent.

    One class is benign. If there are several others, a tree names the attack. Fitting is repeatable.

    Parameters
    ----------
    detector : str, default="DT-DT-DT"
        The learners of the first stage, the malicious-biased experts and the benign-biased experts, from
        DT, RF, ET and HGB. The first may also be LR, and may stand alone.
    thresholds : tuple of three floats, default=(0.5, 0.5, 0.5)
        In the same order, the probability above which a model says "attack".
    benign : label, default=None
        The benign class. With None, it is the one called "benign" or "normal", or else the lowest.
    learner_params : dict, default=None
        scikit-learn's parameters by learner, such as ``{"RF": {"n_estimators": 50}}``.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    benign_ : the label that was taken as benign
    """

    def __init__(
        self,
        detector: str = "DT-DT-DT",
        *,
        thresholds: tuple[float, float, float] = (0.5, 0.5, 0.5),
        benign: Any = None,
        learner_params: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> None:
        self.detector = detector
        self.thresholds = thresholds
        self.benign = benign
        self.learner_params = learner_params

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the first stage, the six experts and the tree that names attacks. NaN is allowed in X."""
        rows, labels = validate_data(self, X, y, **_ROWS)
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y has only one class; give both benign rows and attacks")
        self._benign_code = self._find_benign()
        self.benign_ = self.classes_[self._benign_code]
        columns = tuple(map(str, range(rows.shape[1])))
        try:
            profile = Profile(self.detector, Thresholds(*self.thresholds))
            names = np.where(codes == self._benign_code, BENIGN, codes.astype(str))
            pool = ModelPool(rows, names, recipe=Recipe(self.learner_params or {}))
            self._bundle = pool.bundle(Manifest("classifier", "", columns, {_PROFILE: profile}))
        except UsageError as error:
            raise ValueError(str(error)) from error
        self._compiled = self._bundle.detector(_PROFILE)
        return self

    def predict(self, X: Any) -> Array:
        """The class of each row, from the same compiled trees that judge traffic."""
        check_is_fitted(self)
        attack, _, kind = self._compiled.judge(validate_data(self, X, reset=False, **_ROWS))
        codes = np.array(self._compiled.kinds).astype(int)[kind]
        return np.asarray(self.classes_[np.where(attack, codes, self._benign_code)])

    def _find_benign(self) -> int:
        classes: list[Any] = self.classes_.tolist()
        if self.benign is not None:
            if self.benign not in classes:
                raise ValueError(f"benign={self.benign!r} is not in y; choose from {classes}")
            return classes.index(self.benign)
        named = [code for code, label in enumerate(classes) if name_for(str(label)) == BENIGN]
        if len(named) > 1:
            raise ValueError(f"{classes[named[0]]!r} and {classes[named[1]]!r} both look benign; merge them")
        if not named and isinstance(classes[0], str):
            warnings.warn(f"Taking {classes[0]!r} as the benign class; set benign= to choose.", stacklevel=3)
        return named[0] if named else 0

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Compiled code cannot be pickled, so it is made again from the bundle."""
        return {name: value for name, value in super().__getstate__().items() if name != "_compiled"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_bundle" in state:
            self._compiled = self._bundle.detector(_PROFILE)
