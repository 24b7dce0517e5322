"""What is fitted without labels: the scaling, and the novelty specialist on normal rows."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from ids_plugin.compiled import Array
from ids_plugin.detect.specialists.novelty import Mixture
from ids_plugin.detect.specialists.scaling import Scaling, logarithms
from ids_plugin.learn.learners import finite

_LEAST_SCALE = 0.1  # or a column that is nearly always 0 would drown the others when it is not
_ROWS, _ROWS_PER_COMPONENT, _ROUNDS = 12_000, 50, 8
_AXES, _ADDED_VARIANCE = 16, 0.01
_LIMIT = np.array(3, np.float32)  # standard deviations
_EDGE = 0.97  # of normal rows: the distance by which mixtures are put on one scale


def fit_scaling(rows: Array, columns: tuple[str, ...]) -> Scaling:
    is_hot = np.array(["=" in column for column in columns])
    numbers = np.ma.masked_invalid(logarithms(finite(rows[:, ~is_hot])))
    mean, scale = (np.ma.filled(each, 0).astype(np.float32) for each in (numbers.mean(0), numbers.std(0)))
    return Scaling(np.flatnonzero(is_hot), np.flatnonzero(~is_hot), mean, scale.clip(_LEAST_SCALE))


def fit_novelty(normal: Array, components: int, seed: int) -> Mixture:
    """Mixtures of so many components, of half as many, and so on down to two, pooled with the coarsest first.

    A row is novel only if all of them find it so. The coarse ones cover normal traffic that has shifted.
    `normal` holds scaled sequences.
    """
    sizes = [components >> halvings for halvings in range(max(components.bit_length() - 1, 1))]
    trimmed = normal.clip(-_LIMIT, _LIMIT)
    members = [fit_mixture(trimmed, size, seed + size) for size in reversed(sizes)]
    return Mixture(
        np.concatenate([each.centres for each in members]),
        np.concatenate([each.precisions / each.unit for each in members]),
        np.concatenate([each.axes / np.sqrt(each.unit) for each in members], axis=1),
        np.concatenate([each.shifts / np.sqrt(each.unit) for each in members]),
        np.concatenate([each.costs / each.unit for each in members]),
        np.ones((), np.float32),
        _LIMIT,
    )


def fit_mixture(normal: Array, components: int, seed: int) -> Mixture:
    normal = normal[np.random.RandomState(seed).permutation(len(normal))[:_ROWS]]
    components = min(components, len(normal) // _ROWS_PER_COMPONENT + 1)
    fitted = GaussianMixture(components, reg_covar=_ADDED_VARIANCE, max_iter=_ROUNDS, random_state=seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # more rounds validated no better
        fitted.fit(normal.astype(np.float64))
    variances, axes = np.linalg.eigh(fitted.covariances_)  # smallest first
    minor = max(normal.shape[1] - _AXES, 1)
    variances[:, :minor] = rest = variances[:, :minor].mean(axis=1, keepdims=True)
    axes = axes[..., minor:] * np.sqrt((1 / rest - 1 / variances[:, minor:]).clip(0))[:, np.newaxis]
    costs = np.log(variances).sum(axis=1) - 2 * np.log(fitted.weights_)
    shifts = np.einsum("kp,kpa->ka", fitted.means_, axes)
    arrays = fitted.means_, 1 / rest[:, 0], axes.transpose(1, 0, 2), shifts, costs - costs.min(), 1
    mixture = Mixture(*(np.array(each, np.float32, order="C") for each in arrays))
    edge = np.quantile(mixture.distances(normal).min(axis=1), _EDGE)
    return mixture._replace(unit=np.array(max(edge, 1), np.float32))
