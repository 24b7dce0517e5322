"""How far live traffic is from the benign rows that a model was trained on."""

import numpy as np

from ids_plugin.compiled import Array

EXTRA = "usual"
_BINS = 32
_SAMPLE = 16  # rows of each batch
_ENOUGH, _MEMORY = 1000, 100_000


def histograms(rows: Array) -> Array:
    """For each column, how many values fall in each power of two. Zero and blanks share the first bin."""
    magnitudes = np.nan_to_num(np.abs(rows))
    bins = np.where(magnitudes > 0, np.clip(np.frexp(magnitudes)[1] + 7, 1, _BINS - 1), 0)
    cells = bins + np.arange(rows.shape[1]) * _BINS
    return np.bincount(cells.ravel(), minlength=rows.shape[1] * _BINS).reshape(-1, _BINS).astype(np.float32)


def check(usual: Array, columns: int) -> None:
    if usual.shape != (columns, _BINS) or not (usual.sum(axis=1) > 0).all():
        raise ValueError("the histograms of the training rows do not fit the columns")


class Drift:
    """The total variation distance between the two, averaged over the columns: 0 is alike, 1 disjoint."""

    def __init__(self, usual: Array) -> None:
        self._usual = usual / usual.sum(axis=1, keepdims=True)
        self._recent = np.zeros_like(self._usual)

    def add(self, rows: Array) -> None:
        self._recent += histograms(rows[:: len(rows) // _SAMPLE + 1])
        if self._recent[0].sum() > _MEMORY:
            self._recent /= 2

    @property
    def distance(self) -> float | None:
        """None until enough rows have been seen."""
        count = self._recent[0].sum()
        return (
            float(np.abs(self._recent / count - self._usual).sum(axis=1).mean() / 2)
            if count >= _ENOUGH
            else None
        )
