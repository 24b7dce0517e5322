"""From a model's columns to the sequence that the networks read."""

from typing import NamedTuple

import numpy as np

from ids_plugin.compiled import Array

STEP = 4
"""Positions in one step of an LSTM, after two poolings."""
_LIMIT = 20.0  # standard deviations


class Scaling(NamedTuple):
    """The sequence is zeros up to a whole number of steps, the one-hot columns, and then the numbers."""

    hot: Array  # the places of the one-hot columns
    plain: Array  # and of the numbers
    mean: Array  # of the numbers' logarithms
    scale: Array

    @property
    def width(self) -> int:
        return -(-(len(self.hot) + len(self.plain)) // STEP) * STEP

    @property
    def numbers_from(self) -> int:
        return self.width - len(self.plain)

    def __call__(self, rows: Array) -> Array:
        """A blank counts as the mean."""
        sequence = np.zeros((len(rows), self.width), np.float32)
        start = self.numbers_from
        sequence[:, start - len(self.hot) : start] = rows.take(self.hot, axis=1) > 0
        numbers = ((logarithms(rows.take(self.plain, axis=1)) - self.mean) / self.scale).clip(-_LIMIT, _LIMIT)
        np.copyto(sequence[:, start:], numbers, where=~np.isnan(numbers))
        return sequence

    def by_column(self, by_position: Array) -> Array:
        places = np.concatenate([self.hot, self.plain])
        return np.asarray(by_position[-len(places) :][np.argsort(places)])

    def check(self, columns: int) -> None:
        if sorted([*self.hot, *self.plain]) != list(range(columns)):
            raise ValueError("the scaling does not fit the columns")


def logarithms(numbers: Array) -> Array:
    return np.asarray(np.copysign(np.log1p(np.abs(numbers)), numbers))
