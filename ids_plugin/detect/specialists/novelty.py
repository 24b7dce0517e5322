"""The fifth specialist: mixtures of Gaussians over normal traffic, and how far a row lies from them."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ids_plugin.compiled import Array

_BATCH = 256  # rows whose projections stay in the processor's cache
_FIRST_COMPONENTS = (0, 2, 6, 14)  # of each step of a screen
_NO_LIMIT = np.array(np.inf, np.float32)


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
    limit: Array = _NO_LIMIT  # on each number, so that no heavy tail outweighs all other columns

    def scores(self, sequences: Array) -> Array:
        """From 0 to 1, rising with the distance to the likeliest component."""
        distances = np.empty(len(sequences))
        for start in range(0, len(sequences), _BATCH):
            distances[start : start + _BATCH] = self.distances(sequences[start : start + _BATCH]).min(axis=1)
        distances = distances.clip(0)
        return np.asarray(distances / (distances + self.unit))

    def distances(self, sequences: Array) -> Array:
        """By row and component."""
        sequences = sequences.clip(-self.limit, self.limit)
        along = (sequences @ self.axes.reshape(len(self.axes), -1)).reshape(-1, *self.shifts.shape)
        along -= self.shifts
        apart = _squared(sequences)[:, np.newaxis] - 2 * sequences @ self.centres.T + _squared(self.centres)
        return np.asarray(apart * self.precisions - _squared(along) + self.costs)

    def pushes(self, sequence: Array) -> Array:
        """Each position's part of one row's distance."""
        sequence = sequence.clip(-self.limit, self.limit)
        nearest = self.distances(sequence[np.newaxis])[0].argmin()
        offset, axes = sequence - self.centres[nearest], self.axes[:, nearest]
        return np.asarray(offset * (offset * self.precisions[nearest] - axes @ (offset @ axes)))

    def part(self, start: int, stop: int) -> "Mixture":
        own = slice(start, stop)
        arrays = self.centres[own], self.precisions[own], self.axes[:, own], self.shifts[own], self.costs[own]
        return Mixture(*map(np.ascontiguousarray, arrays), self.unit, self.limit)  # type: ignore[call-arg]


class Screen:
    """Which rows score above a threshold. One near component clears a row, and the broadest come first."""

    def __init__(self, mixture: Mixture, threshold: float) -> None:
        count = len(mixture.centres)
        edges = [*(first for first in _FIRST_COMPONENTS if first < count), count]
        self._steps, self._threshold = [mixture.part(*each) for each in pairwise(edges)], threshold

    def __call__(self, sequences: Array) -> Array:
        strange = self._steps[0].scores(sequences) > self._threshold
        for step in self._steps[1:]:
            if strange.any():
                strange[strange] = step.scores(sequences[strange]) > self._threshold
        return strange


def _squared(vectors: Array) -> Array:
    return np.asarray(np.einsum("...k,...k->...", vectors, vectors))
