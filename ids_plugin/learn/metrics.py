"""How well verdicts match the truth. Attack is the positive class."""

import math
from typing import NamedTuple

import numpy as np
import numpy.typing as npt


class Metrics(NamedTuple):
    """A ratio with nothing under the line is 0."""

    tp: int
    fp: int
    tn: int
    fn: int
    accuracy: float
    precision: float
    recall: float
    f1: float
    mcc: float


def measure(truth: npt.ArrayLike, verdicts: npt.ArrayLike) -> Metrics:
    actual, flagged = np.asarray(truth, bool), np.asarray(verdicts, bool)
    if actual.shape != flagged.shape:
        raise ValueError("truth and verdicts differ in number")
    tn, fp, fn, tp = np.bincount(2 * actual + flagged, minlength=4).tolist()
    return from_counts(tp, fp, tn, fn)


def from_counts(tp: int, fp: int, tn: int, fn: int) -> Metrics:
    accuracy = _ratio(tp + tn, tp + fp + tn + fn)
    precision, recall, f1 = _ratio(tp, tp + fp), _ratio(tp, tp + fn), _ratio(2 * tp, 2 * tp + fp + fn)
    mcc = _ratio(tp * tn - fp * fn, math.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)))
    return Metrics(tp, fp, tn, fn, accuracy, precision, recall, f1, mcc)


def roc_auc(truth: npt.ArrayLike, scores: npt.ArrayLike) -> float | None:
    """None unless there are rows of both classes."""
    from sklearn.metrics import roc_auc_score

    return float(roc_auc_score(truth, scores)) if len(np.unique(truth)) == 2 else None


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else 0.0
