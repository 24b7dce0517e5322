"""Every detector at every set of thresholds, counted on validation rows; and the profiles picked from them.

A row is judged by EM when G says benign and by EB otherwise. So a triple's errors are the sum of two
branches' errors, and one histogram of each (G, branch) pair gives them for all thresholds at once.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.detect.profile import FRACTIONS, Member, Profile, Thresholds
from ids_plugin.errors import UsageError

GRID = np.array([0.005, 0.01, 0.02, 0.05, *np.arange(1, 10) / 10, 0.95, 0.98, 0.99, 0.995])
REFERENCE = "DT-DT-DT"
_HALF = GRID.tolist().index(0.5)

POINT = np.dtype([("detector", "i4"), ("g", "u1"), ("em", "u1"), ("eb", "u1"), ("fp", "i8"), ("tp", "i8")])
"""An operating point: an index into the detectors, three into `GRID`, and what it flags."""


class Wishes(NamedTuple):
    miss_cost: float = 10.0
    """For `recall`: how many false alarms one missed attack is worth."""
    false_alarm_budget: float = 0.005
    """For `quiet`: the share of benign rows that it may flag."""
    max_megabytes: float = np.inf
    """Of one profile's models, in memory."""
    max_microseconds: float = np.inf
    """For a row that takes a profile's slowest route."""


class Field:
    """The operating points of some detectors. With weights, counts are weighted and rounded."""

    def __init__(
        self, detectors: Sequence[str], scores: Callable[[Member], Array], attack: Array, weights: Array
    ) -> None:
        self.detectors = list(detectors)
        self.attacks, self.benign = round(weights[attack].sum()), round(weights[~attack].sum())
        self._scores, self._attack, self._weights = scores, attack, weights
        self._flagged = functools.cache(self._count_flagged)
        self.points = np.concatenate([self._points_of(number) for number in range(len(detectors))])

    def untuned(self) -> Array:
        """Each detector's point with every threshold at 0.5, in the detectors' order."""
        return self.points.compress(_departure(self.points) == 0)

    def profile(self, point: np.void) -> Profile:
        thresholds = Thresholds(*(GRID[point[role]] for role in Thresholds._fields))
        return Profile(self.detectors[point["detector"]], thresholds)

    def pick(self, wishes: Wishes, sizes: Array, allowed: Array, weak_filter: str) -> dict[str, np.void]:
        """The five profiles. `sizes` and `allowed` are by detector; the smaller of two equals wins.

        The reference is what it is, allowed or not.
        """
        points = self.points[allowed[self.points["detector"]]]
        behind_filter = np.char.startswith(self.detectors, f"{weak_filter}-")[points["detector"]]
        if not behind_filter.any():
            raise UsageError(
                f"no experts behind {weak_filter} are within the caps on size and time; "
                "raise the caps, or fit smaller trees with --set"
            )

        def best(among: Array, *losses: Array) -> np.void:
            keys = (_departure(points), sizes[points["detector"]], *reversed(losses), ~among)
            chosen = np.arange(len(points))
            for key in reversed(keys):
                chosen = chosen[key[chosen] == key[chosen].min()]
            point: np.void = points[chosen[0]]
            return point

        fp, fn = points["fp"], self.attacks - points["tp"]
        f1 = 2 * points["tp"] / (2 * points["tp"] + fp + fn)
        balanced = best(np.ones(len(points), bool), -f1)
        budget = min(wishes.false_alarm_budget * self.benign, balanced["fp"])
        return {
            "balanced": balanced,
            "recall": best(points["tp"] >= balanced["tp"], fp + wishes.miss_cost * fn),
            "quiet": best(fp <= max(budget, fp.min()), fn, fp),
            "reference": self.untuned()[self.detectors.index(REFERENCE)],
            "weak-filter": best(behind_filter, -f1),
        }

    def _points_of(self, number: int) -> Array:
        first, *experts = self.detectors[number].split("-")
        if experts:
            by_em, by_eb = self._flagged(first, "EM", experts[0]), self._flagged(first, "EB", experts[1])
            flagged = by_em[:, :, :, None] + by_eb[:, :, None, :]
        else:
            flagged = self._flagged(first, "G", first)[:, :, :1, None]
        points = np.zeros(flagged[0].size, POINT)
        points["detector"] = number
        for role, places in zip(Thresholds._fields, np.indices(flagged[0].shape), strict=True):
            points[role] = places.ravel() if experts or role == "g" else _HALF
        points["fp"], points["tp"] = flagged.reshape(2, -1).round()
        return points

    def _count_flagged(self, first: str, role: str, learner: str) -> Array:
        """The rows that a branch ends up flagging, by class, G's threshold and the branch's threshold."""
        if role == "G":
            second = np.ones(len(self._attack))
        else:  # EM flags when all its experts do, and EB when any does
            experts = [self._scores(Member(role, learner, fraction)) for fraction in FRACTIONS]
            second = np.min(experts, axis=0) if role == "EM" else np.max(experts, axis=0)
        size = len(GRID) + 1
        g_bin, bins = np.searchsorted(GRID, self._scores(Member("G", first))), np.searchsorted(GRID, second)
        cells = np.bincount((self._attack * size + g_bin) * size + bins, self._weights, 2 * size * size)
        above = cells.reshape(2, size, size)[:, :, :0:-1].cumsum(axis=2)[:, :, ::-1]
        g_benign = above.cumsum(axis=1)
        return np.asarray(g_benign[:, :-1] if role == "EM" else g_benign[:, -1:] - g_benign[:, :-1])


def pareto_front(points: Array) -> Array:
    """The points that no other beats on both errors, by rising false positives."""
    ordered = points[np.lexsort((-points["tp"], points["fp"]))]
    best_before = np.maximum.accumulate(np.append(-1, ordered["tp"][:-1]))
    return ordered[ordered["tp"] > best_before]


def _departure(points: Array) -> Array:
    """How many steps of the grid the thresholds are from 0.5."""
    return np.asarray(sum(np.abs(points[role].astype(np.int16) - _HALF) for role in Thresholds._fields))
