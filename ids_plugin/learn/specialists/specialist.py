"""One family's specialist: its networks, and the models that are blended with them."""

import logging
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import average_precision_score, precision_recall_curve

from ids_plugin.compiled import Array
from ids_plugin.detect.specialists.panel import member
from ids_plugin.detect.specialists.scaling import Scaling
from ids_plugin.errors import IdsError
from ids_plugin.learn.export import export
from ids_plugin.learn.learners import fit_learner
from ids_plugin.learn.specialists.networks import Network
from ids_plugin.learn.specialists.recipe import METHODS, Schedule
from ids_plugin.learn.specialists.teach import Course, Lesson, logits_of, oversampled, teach
from ids_plugin.learn.specialists.to_onnx import to_onnx

# Table II: each learner's share of the Probe specialist, and its parameters.
_BESIDE_PROBE: dict[str, tuple[float, dict[str, Any]]] = {
    "RF": (0.3, {"n_estimators": 200, "max_depth": 10, "class_weight": {0: 1, 1: 5}}),
    "HGB": (0.2, {"max_iter": 100, "max_depth": 6, "max_leaf_nodes": None, "l2_regularization": 1.0}),
    "LR": (0.1, {"max_iter": 1000, "class_weight": {0: 1, 1: 4}}),
}
_CLASSICAL_ROWS = 40_000
_COMPARED_ROWS = 256
_log = logging.getLogger(__name__)


class Ingredient(NamedTuple):
    name: str
    weight: float
    arrays: dict[str, Array]
    original: Any
    """The PyTorch network or scikit-learn estimator."""


def fit_specialist(
    course: Course, scaling: Scaling, schedule: Schedule, checkpoints: Path
) -> list[Ingredient]:
    """The weights add up to 1. The network that validates best counts as much as the others together."""
    method = METHODS[course.architecture]
    networks: list[Ingredient] = []
    for sampler in method.oversamplers:
        lesson = oversampled(course.fit, sampler, method.ratio, schedule.seed)
        name = "weighted" if lesson is course.fit else sampler
        if name not in (each.name for each in networks):
            network = teach(
                course._replace(title=f"{course.title}, {name}", fit=lesson), schedule, checkpoints
            )
            networks.append(Ingredient(name, 1, _exported(network, scaling, course.validation), network))
    if len(networks) > 1:
        best = max(networks, key=lambda each: _merit(each, course.validation))
        _log.info("%s: %s validates best", course.title, best.name)
        return [each._replace(weight=0.5 / (1 if each is best else len(networks) - 1)) for each in networks]
    if course.architecture != "probe":
        return networks
    _log.info("%s: fitting %s", course.title, ", ".join(_BESIDE_PROBE))
    chosen = np.random.RandomState(schedule.seed).permutation(len(lesson.attack))[:_CLASSICAL_ROWS]
    chosen = np.union1d(chosen, lesson.attack.argmax())  # however rare the family
    blend = [networks[0]._replace(weight=0.4)]
    for learner, (weight, parameters) in _BESIDE_PROBE.items():
        settings = parameters | ({"early_stopping": False} if learner == "HGB" else {})
        estimator = fit_learner(
            learner, settings, lesson.sequences[chosen], lesson.attack[chosen].astype(int)
        )
        blend.append(Ingredient(learner, weight, export(estimator)._asdict(), estimator))
    return blend


def best_f1_threshold(attack: Array, scores: Array) -> float:
    """Midway between two points of the precision-recall curve. Without attack rows, 0.5."""
    if not attack.any():
        return 0.5
    precision, recall, cuts = precision_recall_curve(attack, scores)
    best = np.argmax((precision * recall / np.maximum(precision + recall, 1e-12))[:-1])
    return float(cuts[best] + (cuts[best - 1] if best else 0)) / 2


def _merit(network: Ingredient, validation: Lesson) -> float:
    scores = member(network.arrays, validation.sequences.shape[1])(validation.sequences)
    return float(average_precision_score(validation.attack, scores)) if validation.attack.any() else 0


def _exported(network: Network, scaling: Scaling, validation: Lesson) -> dict[str, Array]:
    arrays, sequences = {"onnx": to_onnx(network, scaling)}, validation.sequences[:_COMPARED_ROWS]
    expected = logits_of(network, sequences)[:, -1].sigmoid()
    if not np.allclose(member(arrays, scaling.width)(sequences), expected.numpy(), rtol=0, atol=1e-4):
        raise IdsError("onnxruntime and PyTorch disagree on a trained network; reinstall ids-plugin[deep]")
    return arrays
