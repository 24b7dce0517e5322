"""Profiles chosen by what they would cost on validation scenes: missed attacks and false incidents."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.detect.profile import Profile, Thresholds
from ids_plugin.features.probe.extractor import SCHEMA
from ids_plugin.incidents.kinds import BENIGN
from ids_plugin.learn.fit import ModelPool
from training.probe.corpus import Corpus

FIRST_STAGE = "first stage alone"
ALARM_COST = 1.0
"""Low, because most peaceful scenes were made to resemble an attack."""


class Wish(NamedTuple):
    detectors: tuple[str, ...]
    alarm_cost: float
    """A scene with a false incident is as bad as so many missed attacks."""


_STRONG = ("HGB-RF-RF", "HGB-DT-RF", "HGB-RF-DT")
WISHES = {
    "balanced": Wish(_STRONG, ALARM_COST),
    "recall": Wish(_STRONG, 0.2),
    "quiet": Wish(_STRONG, 15),
    "reference": Wish(("DT-DT-DT",), ALARM_COST),
    "weak-filter": Wish(("LR-RF-RF",), ALARM_COST),
    FIRST_STAGE: Wish(("HGB",), ALARM_COST),
}
_FIRST = (0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.98)
_EXPERTS = list(itertools.product((0.9, 0.99), (0.05, 0.2, 0.5)))
MINIMUMS = [
    {"min_slices": slices, "min_packets": packets} for slices in (2, 3, 5, 8) for packets in (200, 1000)
]
_PACKETS = SCHEMA.names.index("packets")


def _verdict_rules() -> Iterator[Profile]:
    for detector in dict.fromkeys(name for wish in WISHES.values() for name in wish.detectors):
        for first, experts in itertools.product(_FIRST, _EXPERTS if "-" in detector else [(0.5, 0.5)]):
            yield Profile(detector, Thresholds(first, *experts))


CANDIDATES = [
    Profile(rule.detector, rule.thresholds, minimum) for rule in _verdict_rules() for minimum in MINIMUMS
]


def scene_errors(rows: Corpus, flagged: Array) -> list[tuple[int, int]]:
    """For each of `MINIMUMS`, the attacks that would open no incident and the peaceful scenes that would."""
    attack, count = rows.labels != BENIGN, rows.scenes.max() + 1
    attacked, peaceful = (
        np.bincount(rows.scenes[which], minlength=count) > 0 for which in (attack, rows.peaceful)
    )
    counted = np.flatnonzero(flagged & (attack | rows.peaceful))
    slices, packets = (
        np.bincount(rows.scenes[counted], rows.copies[counted] * each, count)
        for each in (1, rows.values[counted, _PACKETS])
    )
    opened = [(slices >= least["min_slices"]) | (packets >= least["min_packets"]) for least in MINIMUMS]
    return [(int((attacked & ~each).sum()), int((peaceful & each).sum())) for each in opened]


def errors_of(pool: ModelPool, rows: Corpus) -> Array:
    """Misses and false alarms of each of `CANDIDATES`."""
    scores = pool.scorer(rows.values)
    return np.concatenate([scene_errors(rows, rule.decide(scores)[0]) for rule in _verdict_rules()])


def choose(errors: Array) -> dict[str, Profile]:
    chosen = {}
    for name, wish in WISHES.items():
        allowed = np.array([candidate.detector in wish.detectors for candidate in CANDIDATES])
        chosen[name] = CANDIDATES[np.where(allowed, errors @ (1, wish.alarm_cost), np.inf).argmin()]
    return chosen
