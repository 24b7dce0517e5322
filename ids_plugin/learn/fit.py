"""A pool of models fitted on one training set, from which profiles are made."""

import functools
import logging
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import numpy.typing as npt

from ids_plugin.compiled import Array
from ids_plugin.detect.bundle import Bundle
from ids_plugin.detect.graph import Graph, GraphScorer
from ids_plugin.detect.manifest import Manifest
from ids_plugin.detect.model import MAX_COLUMNS, MAX_KINDS, Model
from ids_plugin.detect.profile import KIND_MODEL, ONNX, Member
from ids_plugin.detect.scores import as_rows, score_rows
from ids_plugin.errors import IdsError, UsageError
from ids_plugin.incidents.kinds import BENIGN as BENIGN
from ids_plugin.learn.export import export
from ids_plugin.learn.learners import SEED, Recipe, finite, fit_learner

NO_KIND_STEP = Model(np.zeros(1), np.array(False))
"""For a model that knows one kind."""
_CHECK_ROWS = 48
_TRIAL_ROWS = 2000
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Fitter:
    """Called with a member, it fits and exports its model. It can be pickled, to run elsewhere."""

    rows: Array
    attack: Array
    weights: Array | None
    recipe: Recipe
    shuffled: Sequence[Array]
    """The benign and the attack rows' indices, in the order that the curriculum takes them."""
    check_rows: Array

    def __call__(self, member: Member) -> Model:
        estimator = self.binary(member)
        model = export(estimator)
        with np.errstate(over="ignore", invalid="ignore"):
            expected = estimator.predict_proba(self.check_rows)[:, 1]
        # Rows that came from another process may be read-only, which the kernels are not compiled for.
        if not np.allclose(score_rows(model, self.check_rows.copy()), expected, rtol=0, atol=1e-9):
            raise IdsError(f"this scikit-learn's {member.learner} cannot be exported; install an older one")
        return model

    def curriculum(self, role: str, fraction: float) -> Array:
        benign, attack = self.shuffled
        own, other = (attack, benign) if role == "EM" else (benign, attack)
        return np.sort(np.concatenate([own, other[: math.ceil(round(fraction * len(other), 6))]]))

    def binary(self, member: Member) -> Any:
        chosen = self.curriculum(member.role, member.fraction)
        parameters = self.recipe.parameters.get(member.learner, {})
        return self.estimator(member.learner, parameters, chosen, self.attack[chosen])

    def estimator(self, learner: str, parameters: Mapping[str, Any], chosen: Array, classes: Array) -> Any:
        rows = self.rows if len(chosen) == len(self.rows) else self.rows[chosen]
        weights = None if self.weights is None else self.weights[chosen]
        return fit_learner(learner, parameters, rows, classes.astype(np.int64), weights)


Spread = Callable[[Fitter, Sequence[Member]], Iterable[Model]]
"""Like `map`, which is the default: the members' models, in their order."""


class ModelPool:
    """Fits each model once, when it is first needed. A label is "benign" or the name of a kind.

    Only the exported arrays are kept: they take a seventh of the memory of scikit-learn's trees.
    """

    def __init__(
        self, rows: Array, labels: npt.ArrayLike, weights: Array | None = None, recipe: Recipe | None = None
    ) -> None:
        self.recipe = recipe or Recipe()
        self._rows = as_rows(rows, rows.shape[-1])
        weights = None if weights is None else np.asarray(weights, np.float64)
        names = np.asarray(labels, dtype=str)
        if len(names) != len(rows) or (weights is not None and len(weights) != len(rows)):
            raise ValueError("rows, labels and weights differ in number")
        self._attack = names != BENIGN
        if self._attack.all() or not self._attack.any():
            raise UsageError("training needs both benign and attack rows; add data of the missing class")
        kinds, self._kind_of_attack = np.unique(names[self._attack], return_inverse=True)
        self.kinds: tuple[str, ...] = tuple(kinds.tolist())
        if len(kinds) > MAX_KINDS or rows.shape[1] > MAX_COLUMNS:
            raise UsageError(f"a model holds at most {MAX_KINDS} kinds and {MAX_COLUMNS} columns; merge some")
        random = np.random.RandomState(SEED)  # the one NumPy generator whose stream never changes
        self._shuffled = [random.permutation(np.flatnonzero(self._attack == side)) for side in (False, True)]
        self._check_rows = self._pick_check_rows(random)
        self._fitter = Fitter(
            self._rows, self._attack, weights, self.recipe, self._shuffled, self._check_rows
        )
        self._models: dict[Member, Model] = {}
        self._adopted: tuple[Graph, GraphScorer] | None = None

    def adopt(self, graph: Graph, columns: Sequence[str]) -> None:
        """Take a classifier that was fitted elsewhere as the first stage ONNX. It is never refitted."""
        sample = np.concatenate([side[:_TRIAL_ROWS] for side in self._shuffled])
        try:
            scorer = GraphScorer(graph, columns)
            scorer(self._check_rows)
            scores, attack = scorer(self._rows[sample]), self._attack[sample]
        except ValueError as error:
            raise UsageError(
                f"the ONNX file cannot be the first stage: {error}; "
                "name its inputs with --first-stage-columns, or export it again"
            ) from error
        if scores[attack].mean() < scores[~attack].mean():
            raise UsageError(
                "the ONNX first stage scores benign rows above attacks; "
                "check the order of its columns, and that benign is its first class"
            )
        self._adopted = graph, scorer

    def curriculum(self, role: str, fraction: float) -> Array:
        """The training rows of a role, as indices: all of its own class and a fraction of the other."""
        return self._fitter.curriculum(role, fraction)

    def fit(self, members: Iterable[Member], spread: Spread = map) -> None:
        """Fit those that are still missing, in one call of `spread`."""
        missing = [
            each for each in dict.fromkeys(members) if each not in self._models and each.learner != ONNX
        ]
        for number, fitted in enumerate(zip(missing, spread(self._fitter, missing), strict=True), 1):
            member, self._models[member] = fitted
            _log.info("Fitted %s (%d of %d)", member.name, number, len(missing))

    def model(self, member: Member) -> Model:
        if member not in self._models:
            self._models[member] = self._fitter(member)
        return self._models[member]

    def part(self, member: Member) -> Model | Graph:
        """What a bundle stores for a member."""
        return self._first_stage()[0] if member.learner == ONNX else self.model(member)

    def scores(self, member: Member, rows: Array) -> Array:
        rows = as_rows(rows, self._rows.shape[1])
        return (
            self._first_stage()[1](rows) if member.learner == ONNX else score_rows(self.model(member), rows)
        )

    def scorer(self, rows: Array) -> Callable[[Member], Array]:
        """Each member's probabilities on `rows`, computed once. Pass it to `Profile.decide`."""
        rows = as_rows(rows, self._rows.shape[1])
        return functools.cache(lambda member: self.scores(member, rows))

    def bundle(self, manifest: Manifest, extras: Mapping[str, Array] | None = None) -> Bundle:
        """The models that the manifest's profiles need. Its kinds and recipe are filled in."""
        if len(manifest.columns) != self._rows.shape[1]:
            raise ValueError("the manifest's columns are not those of the training rows")
        profiles = [manifest.profiles[name] for name in sorted(manifest.profiles)]
        models = {member.name: self.part(member) for profile in profiles for member in profile.members}
        models[KIND_MODEL], kinds = self._kind_step
        scores = self.scorer(self._check_rows)
        decisions = (profile.decide(scores) for profile in profiles)
        verdicts = np.array([(attack, first, kinds * attack) for attack, first in decisions], np.uint8)
        manifest = replace(
            manifest, columns=tuple(manifest.columns), kinds=self.kinds, recipe=asdict(self.recipe)
        )
        return Bundle(manifest, models, self._check_rows, verdicts, extras or {})

    def _first_stage(self) -> tuple[Graph, GraphScorer]:
        if not self._adopted:
            raise UsageError("a detector that begins with ONNX needs the file; give --first-stage")
        return self._adopted

    @functools.cached_property
    def _kind_step(self) -> tuple[Model, Array]:
        """The model, and the kinds that scikit-learn gives the self-check rows."""
        if len(self.kinds) == 1:
            return NO_KIND_STEP, np.zeros(len(self._check_rows), np.uint8)
        recipe, chosen = self.recipe, np.flatnonzero(self._attack)
        estimator = self._fitter.estimator(
            recipe.kind_learner, recipe.kind_parameters, chosen, self._kind_of_attack
        )
        with np.errstate(over="ignore", invalid="ignore"):
            return export(estimator), estimator.predict(self._check_rows)

    def _pick_check_rows(self, random: np.random.RandomState) -> Array:
        """Rows like each class, and blends of the two with gaps, on which the models are less sure.

        Each cell comes from another training row, since a bundle may go where the data must not.
        """
        columns = np.arange(self._rows.shape[1])
        benign, attack = (
            self._rows[random.choice(side, (_CHECK_ROWS, len(columns))), columns] for side in self._shuffled
        )
        draw = random.random_sample(benign.shape)
        blends = np.where(draw < 0.05, np.float32(np.nan), np.where(draw < 0.5, benign, attack))
        return finite(np.concatenate([benign, attack, blends]))
