"""Synthetic training data, and scikit-learn as the oracle."""

import functools

import numpy as np

from ids_plugin.detect.manifest import Manifest
from ids_plugin.detect.profile import Profile, Thresholds
from ids_plugin.learn.fit import ModelPool
from ids_plugin.learn.learners import Recipe, fit_learner

COLUMNS = ("rate", "ports", "bytes", "gap", "noise", "constant")
FOREST = {"n_estimators": 20, "n_jobs": 1}
SMALL = Recipe({"RF": FOREST, "ET": FOREST, "HGB": {"max_iter": 20, "learning_rate": 0.3}})
PROFILES = {
    "balanced": Profile("HGB-RF-ET", settings={"flows": 3}),
    "weak-filter": Profile("LR-DT-DT", Thresholds(0.4, 0.6, 0.5)),
    "alone": Profile("DT"),
}


def labelled_rows(count, seed=0):
    """Noisy labels, so that models disagree. `bytes` is above 2^24, and `gap` is often NaN."""
    random = np.random.default_rng(seed)
    rows = random.normal(size=(count, len(COLUMNS))).astype(np.float32)
    rows[:, 1] = random.integers(0, 8, count)
    rows[:, 2] = 2**24 + 2 * random.integers(0, 12, count)
    rows[random.random(count) < 0.2, 3] = np.nan
    rows[:, 5] = 1
    attack = 2 * rows[:, 0] + 0.3 * rows[:, 1] + np.isnan(rows[:, 3]) + random.normal(size=count) > 1.5
    kinds = np.array(["port_scan", "syn_flood", "udp_flood"])[(rows[:, 1] // 3).astype(int)]
    kinds[random.random(count) < 0.2] = "port_scan"
    return rows, np.where(attack, kinds, "benign")


ROWS, LABELS = labelled_rows(900)


@functools.cache
def shared_pool():
    return ModelPool(ROWS, LABELS, recipe=SMALL)


@functools.cache
def estimator(member):
    chosen = shared_pool().curriculum(member.role, member.fraction)
    parameters = SMALL.parameters.get(member.learner, {})
    return fit_learner(member.learner, parameters, ROWS[chosen], LABELS[chosen] != "benign")


def manifest(profiles=PROFILES):
    return Manifest("sample", "synthetic", COLUMNS, profiles, card={"data": "synthetic rows"})


def detector_for(profile, pool=None):
    return (pool or shared_pool()).bundle(manifest({"balanced": profile})).detector()


@functools.cache
def awkward_rows():
    """Fresh rows, a third of whose values are at or beside a threshold, extreme or missing."""
    rows, _ = labelled_rows(2500, seed=1)
    random = np.random.default_rng(2)
    members = [member for name in ("HGB-RF-ET", "DT") for member in Profile(name).members]
    nodes = np.concatenate([shared_pool().model(member).nodes for member in members])
    for column in range(len(COLUMNS)):
        cuts = nodes["threshold"][(nodes["link"] & 2047 == column) & np.isfinite(nodes["threshold"])]
        beside = [np.nextafter(cuts, np.float32(side)) for side in (-np.inf, np.inf)]
        extremes = np.float32([np.nan, 0.0, -0.0, 1e-45, 1e30, -1e30, 2**24 + 2])
        values = np.concatenate([cuts, *beside, np.tile(extremes, len(cuts) // 8 + 1)])
        chosen = random.random(len(rows)) < 1 / 3
        rows[chosen, column] = random.choice(values, chosen.sum())
    return rows
