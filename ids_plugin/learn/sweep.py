"""Fit each role's models once, score every detector on held-out rows, and pick the five profiles."""

import itertools
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ids_plugin.compiled import Array
from ids_plugin.detect.bundle import Bundle
from ids_plugin.detect.graph import Graph
from ids_plugin.detect.manifest import Manifest
from ids_plugin.detect.profile import ONNX, ROLES, TREE_LEARNERS, Member, Profile
from ids_plugin.errors import UsageError
from ids_plugin.learn.choose import Field, Wishes, pareto_front
from ids_plugin.learn.fit import Spread
from ids_plugin.learn.learners import SEED, Recipe
from ids_plugin.learn.metrics import from_counts
from ids_plugin.learn.sources import Data
from ids_plugin.learn.table import Table
from ids_plugin.learn.train import card_for, extras_for, pool_for

_STRETCHES = 20
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    learners: Sequence[str] = TREE_LEARNERS
    """DT is always added, for the reference profile."""
    graph: Graph | None = None
    """One more first stage, which takes LR's place in `weak-filter`."""
    validation_share: float = 0.2
    spread: Spread = map

    def __post_init__(self) -> None:
        if unknown := set(self.learners) - set(TREE_LEARNERS):
            raise UsageError(f"unknown learner {min(unknown)!r}; choose from {', '.join(TREE_LEARNERS)}")


def groups_of(table: Table) -> Array:
    """Rows that must stay on one side of a split: a dataset's equal rows, and the captures of one origin."""
    rows = pd.util.hash_pandas_object(table.features, index=False).to_numpy()
    return np.where(table.origins == "", rows, pd.util.hash_array(table.origins.astype(object)))


def stretches_of(table: Table) -> Array:
    """Coarser groups: each type of a dataset's distinct rows, cut into runs in the file's order.

    Neighbouring rows come from one burst of traffic. Holding out scattered rows hides many misses, and
    so sets thresholds too high.
    """
    groups = groups_of(table)
    _, firsts, codes = np.unique(groups, return_index=True, return_inverse=True)
    by_type = pd.Series(firsts).groupby(table.types[firsts])
    places = (by_type.rank() - 1) * _STRETCHES // by_type.transform("size")
    stretches = 2 * places.to_numpy(np.uint64) + table.attack[firsts]
    return np.where(table.origins == "", stretches[codes], groups)


def held_out(groups: Array, attack: Array, share: float) -> Array:
    """Which rows validate: whole groups, about `share` of the mostly benign ones and of the others."""
    codes = pd.factorize(groups)[0]
    sizes = np.bincount(codes)
    hostile, chosen = np.bincount(codes, attack) > sizes / 2, np.zeros(len(sizes), bool)
    random = np.random.RandomState(SEED)
    for side in (hostile, ~hostile):
        order = random.permutation(np.flatnonzero(side))
        if len(order) and 2 * sizes[order[0]] > sizes[order].sum():  # the first is always held out
            order = np.roll(order, -1)
        middles = sizes[order].cumsum() - sizes[order] / 2
        chosen[
            order[: min(max(np.count_nonzero(middles < share * sizes[order].sum()), 1), len(order) - 1)]
        ] = True
    return np.asarray(chosen[codes])


def detectors_of(first_stages: Sequence[str], experts: Sequence[str]) -> list[str]:
    return [*first_stages, *map("-".join, itertools.product(first_stages, experts, experts))]


class Sweep:
    """Making one does the fitting. `pick` and `bundle` are quick, and may be called with several wishes.

    `validation` marks the rows to hold out; `held_out` makes such a mask from any groups.
    """

    def __init__(self, data: Data, plan: Plan, validation: Array | None = None) -> None:
        table, began = data.table, time.process_time()
        if validation is None:
            validation = held_out(stretches_of(table), table.attack, plan.validation_share)
        if any(len(np.unique(table.attack[side])) < 2 for side in (validation, ~validation)):
            raise UsageError(
                "the data cannot be split so that both parts hold benign and attack rows; "
                "add distinct rows, or captures of more origins"
            )
        self._data, self._validation = data, table.where(validation)
        self._weak_filter = ONNX if plan.graph else "LR"
        self.pool, self.columns = pool_for(table.where(~validation), plan.recipe, plan.graph)
        experts = [learner for learner in TREE_LEARNERS if learner in ("DT", *plan.learners)]
        detectors = detectors_of([*experts, "LR", *[ONNX] * bool(plan.graph)], experts)
        profiles = [Profile(name) for name in detectors]
        members = list(dict.fromkeys(member for profile in profiles for member in profile.members))

        fitting_began = time.process_time()
        self.pool.fit(members, plan.spread)
        self.fitting_seconds = time.process_time() - fitting_began

        _log.info("Scoring %d detectors on %s rows", len(detectors), f"{validation.sum():,}")
        scores, times = self._score(members)
        sizes = {member: sum(array.nbytes for array in self.pool.part(member)) / 1e6 for member in members}
        self.megabytes = np.array([sum(map(sizes.__getitem__, profile.members)) for profile in profiles])
        self.microseconds = np.array([_slowest_route(profile, times) for profile in profiles])
        weights = np.ones(validation.sum()) if table.weights is None else table.weights[validation]
        self.field = Field(detectors, scores.__getitem__, self._validation.attack, weights / weights.mean())
        self.seconds = time.process_time() - began

    def pick(self, wishes: Wishes) -> dict[str, np.void]:
        allowed = (self.megabytes <= wishes.max_megabytes) & (self.microseconds <= wishes.max_microseconds)
        return self.field.pick(wishes, self.megabytes, allowed, self._weak_filter)

    def report(self, wishes: Wishes) -> dict[str, Any]:
        """Ready for JSON. Every score is on the validation rows."""
        picked, field = self.pick(wishes), self.field
        if picked["quiet"]["fp"] > wishes.false_alarm_budget * field.benign:
            _log.warning("No detector keeps within the false-alarm budget; quiet is the nearest")
        return {
            "validation": {"attack": field.attacks, "benign": field.benign},
            "detectors": sorted(map(self._line, field.untuned()), key=lambda line: -line["f1"]),
            "front": [self._line(point) for point in pareto_front(field.points)],
            "profiles": {name: self._line(point) for name, point in picked.items()},
            "cpu_seconds": {"fitting": round(self.fitting_seconds, 1), "all": round(self.seconds, 1)},
        }

    def bundle(self, name: str, wishes: Wishes) -> Bundle:
        """The models stay as they were fitted, without the validation rows, so that their scores are true."""
        picked, total = self.pick(wishes), len(self._data.table.types)
        lines = [{"profile": profile, **self._line(point)} for profile, point in picked.items()]
        shown = ("profile", "detector", "fp", "fn", "precision", "recall", "f1", "mcc")
        held = len(self._validation.types)
        card = card_for(
            self._data,
            f"Counter-inspection, fitted on {total - held:,} {self._data.schema} rows, "
            f"with profiles chosen on {held:,} others.",
            {
                "Validation rows, on which the profiles were chosen": [
                    {key: round(line[key], 4) if key in shown[4:] else line[key] for key in shown}
                    for line in lines
                ]
            },
        )
        profiles = {profile: self.field.profile(point) for profile, point in picked.items()}
        manifest = Manifest(name, self._data.schema, self.columns, profiles, card)
        return self.pool.bundle(manifest, extras_for(self._data, self.columns))

    def _score(self, members: Sequence[Member]) -> tuple[dict[Member, Array], dict[Member, float]]:
        """Each member's scores, and its microseconds a row."""
        rows, scores, times = self._validation.encoded(self.columns), {}, {}
        self.pool.scores(members[0], rows[:1])  # loads the kernel
        for member in members:
            began = time.process_time()
            self.pool.scores(member, rows[:0])
            ready = time.process_time()
            scores[member] = self.pool.scores(member, rows)
            times[member] = max(time.process_time() - ready - (ready - began), 0) / len(rows) * 1e6
        return scores, times

    def _line(self, point: np.void) -> dict[str, Any]:
        profile, tp, fp = self.field.profile(point), int(point["tp"]), int(point["fp"])
        return {
            "detector": profile.detector,
            "thresholds": list(profile.thresholds[: len(profile.detector.split("-"))]),
            **from_counts(tp, fp, self.field.benign - fp, self.field.attacks - tp)._asdict(),
            "megabytes": round(float(self.megabytes[point["detector"]]), 2),
            "microseconds": round(float(self.microseconds[point["detector"]]), 2),
        }


def _slowest_route(profile: Profile, times: dict[Member, float]) -> float:
    first, *branches = (sum(times[each] for each in profile.members if each.role == role) for role in ROLES)
    return first + max(branches)
