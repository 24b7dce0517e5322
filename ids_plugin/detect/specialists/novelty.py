"""The fifth specialist: a mixture of Gaussians over normal traffic, and how far a row lies from it."""

from typing import NamedTuple

import numpy as np

from ids_plugin.compiled import Array

_BATCH = 256  # rows whose projections stay in the processor's cache


class Mixture(NamedTuple):
    """A component has its own variance along a few axes, and one variance in every other direction.

    So its squared Mahalanobis distance is |x - centre|^2 * precision - |(x - centre) axes|^2.
    """

    centres: Array  # by component and position
    precisions: Array
    axes: Array  # by position, component and axis
    shifts: Array  # each centre along its own axes
    costs: Array  # what a component's rarity and breadth add to a distance
    unit: Array  # the distance that scores 0.5

    def scores(self, sequences: Array) -> Array:
        """From 0 to 1, rising with the distance to the likeliest component."""
        distances = np.empty(len(sequences))
        for start in range(0, len(sequences), _BATCH):
            distances[start : start + _BATCH] = self.distances(sequences[start : start + _BATCH]).min(axis=1)
        distances = distances.clip(0)
        return np.asarray(distances / (distances + self.unit))

    def distances(self, sequences: Array) -> Array:
        """By row and component."""
        along = (sequences @ self.axes.reshape(len(self.axes), -1)).reshape(-1, *self.shifts.shape)
        along -= self.shifts
        apart = _squared(sequences)[:, np.newaxis] - 2 * sequences @ self.centres.T + _squared(self.centres)
        return np.asarray(apart * self.precisions - _squared(along) + self.costs)

    def pushes(self, sequence: Array) -> Array:
        """Each position's part of one row's distance."""
        nearest = self.distances(sequence[np.newaxis])[0].argmin()
        offset, axes = sequence - self.centres[nearest], self.axes[:, nearest]
        return np.asarray(offset * (offset * self.precisions[nearest] - axes @ (offset @ axes)))


def _squared(vectors: Array) -> Array:
    return np.asarray(np.einsum("...k,...k->...", vectors, vectors))
