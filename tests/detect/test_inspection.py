import functools
import itertools
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ids_plugin.detect import cascade, program, sweep
from ids_plugin.detect.profile import LEARNERS, TREE_LEARNERS, Member, Profile, Thresholds
from ids_plugin.detect.sweep import NEVER
from ids_plugin.learn.fit import ModelPool
from ids_plugin.learn.learners import Recipe, finite, fit_learner
from tests.detect.samples import (
    COLUMNS,
    LABELS,
    ROWS,
    SMALL,
    awkward_rows,
    detector_for,
    estimator,
    labelled_rows,
    shared_pool,
)


@functools.cache
def predicted(member):
    return estimator(member).predict(awkward_rows()).astype(int)


@pytest.mark.parametrize("first", LEARNERS)
def test_every_triple_equals_the_papers_formula_over_scikit_learn(first):
    for malicious, benign in itertools.product(TREE_LEARNERS, repeat=2):
        g = predicted(Member("G", first))
        u_m = np.prod([predicted(Member("EM", malicious, share)) for share in (0.1, 0.2, 0.3)], axis=0)
        u_b = np.prod([1 - predicted(Member("EB", benign, share)) for share in (0.1, 0.2, 0.3)], axis=0)
        verdicts = detector_for(Profile(f"{first}-{malicious}-{benign}")).judge(awkward_rows())
        assert np.array_equal(verdicts.attack, (1 - g) * u_m + g * (1 - u_b))
        assert np.array_equal(verdicts.first_stage, g)
        assert (verdicts.attack != g).any()


@pytest.mark.parametrize("sweep_from", [1, NEVER])
@pytest.mark.parametrize("learner", TREE_LEARNERS)
def test_sweeping_and_walking_both_equal_scikit_learn(monkeypatch, learner, sweep_from):
    monkeypatch.setattr(program, "break_even", lambda model: sweep_from if len(model.trees) else NEVER)
    for rows in (awkward_rows(), np.nan_to_num(awkward_rows())):
        verdicts = detector_for(Profile(learner)).judge(rows)
        assert np.array_equal(verdicts.attack, estimator(Member("G", learner)).predict(rows))


@pytest.mark.parametrize("tests", [1, 7, 96, 10_000])
@pytest.mark.parametrize("count", [64, 65, 1025, 2500])
def test_the_size_of_the_crowns_changes_no_verdict(monkeypatch, tests, count):
    monkeypatch.setattr(program, "break_even", lambda model: NEVER)
    monkeypatch.setattr(sweep, "_CROWN_TESTS", tests)
    rows, profile = awkward_rows()[:count], Profile("ET-RF-HGB")
    expected = profile.decide(lambda member: predicted(member)[:count])
    assert np.array_equal(detector_for(profile).judge(rows)[:2], expected)


@pytest.mark.parametrize("name", ["RF", "HGB-RF-ET"])
def test_rows_are_ranked_by_verdict_and_then_by_mean_probability(name):
    rows, detector = awkward_rows(), detector_for(Profile(name))
    mean = np.mean([estimator(each).predict_proba(rows)[:, 1] for each in Profile(name).members], axis=0)
    assert np.allclose(detector.scores(rows), (detector.judge(rows).attack + mean) / 2)
    assert np.array_equal(detector.scores(rows) > 0.5, detector.judge(rows).attack)


@pytest.mark.parametrize("learner", LEARNERS)
def test_scores_are_scikit_learns(learner):
    member = Member("G", learner)
    expected = estimator(member).predict_proba(awkward_rows())[:, 1]
    assert np.allclose(shared_pool().scorer(awkward_rows())(member), expected, rtol=0, atol=1e-14)
    assert np.array_equal(detector_for(Profile(learner)).judge(awkward_rows()).attack, predicted(member))


@pytest.mark.parametrize("learner", ["DT", "RF", "ET"])
def test_tied_votes_with_mixed_leaves_fall_as_in_scikit_learn(learner):
    random = np.random.default_rng(0)
    rows = random.integers(0, 3, (3000, len(COLUMNS))).astype(np.float32)
    attack = random.random(len(rows)) < 0.5
    parameters = {} if learner == "DT" else {"n_estimators": 6, "n_jobs": 1}
    pool = ModelPool(rows, np.where(attack, "scan", "benign"), recipe=Recipe({learner: parameters}))
    oracle = fit_learner(learner, parameters, rows, attack)
    assert np.isclose(oracle.predict_proba(rows)[:, 1], 0.5).any()
    assert np.array_equal(detector_for(Profile(learner), pool).judge(rows).attack, oracle.predict(rows))


@pytest.mark.parametrize("learner", LEARNERS)
def test_infinity(learner):
    rows = awkward_rows().copy()
    draw = np.random.default_rng(0).random(rows.shape)
    rows[draw < 0.1], rows[draw > 0.9] = np.inf, -np.inf
    with np.errstate(over="ignore", invalid="ignore"):
        expected = estimator(Member("G", learner)).predict(rows if learner == "HGB" else finite(rows))
    assert np.array_equal(detector_for(Profile(learner)).judge(rows).attack, expected)


@given(st.sampled_from(["HGB-RF-HGB", "RF-HGB-ET", "LR-ET-DT"]), st.data())
def test_stopping_early_changes_nothing_at_any_threshold(name, data):
    rows = awkward_rows()[:400]
    scores = shared_pool().scorer(rows)
    members = Profile(name).members
    choices = [st.floats(0, 1) | st.sampled_from(scores(members[k]).tolist()) for k in (0, 1, 4)]
    profile = Profile(name, Thresholds(*map(data.draw, choices)))
    assert np.array_equal(detector_for(profile).judge(rows)[:2], profile.decide(scores))


@pytest.mark.parametrize("learner", TREE_LEARNERS)
@pytest.mark.parametrize("kinds", [2, 3])
def test_kinds_are_scikit_learns(learner, kinds):
    labels = LABELS if kinds == 3 else np.where(LABELS == "udp_flood", "syn_flood", LABELS)
    parameters, attack = SMALL.parameters.get(learner, {}), labels != "benign"
    detector = detector_for(Profile("DT"), ModelPool(ROWS, labels, recipe=Recipe({}, learner, parameters)))
    verdicts = detector.judge(awkward_rows())
    expected = fit_learner(learner, parameters, ROWS[attack], labels[attack]).predict(awkward_rows())
    assert np.array_equal(np.array(detector.kinds)[verdicts.kind][verdicts.attack], expected[verdicts.attack])
    assert not verdicts.kind[~verdicts.attack].any()


@pytest.mark.parametrize("cache_bytes", [64, 512, 1 << 21])
def test_repeats_collisions_and_batch_sizes_change_nothing(monkeypatch, cache_bytes):
    profile, rows = Profile("HGB-RF-HGB"), awkward_rows()
    expected = np.array(detector_for(profile).judge(rows))
    monkeypatch.setattr(cascade, "_CACHE_BYTES", cache_bytes)
    monkeypatch.setattr(cascade, "_MAX_PENDING", min(cache_bytes, 2000))
    detector, random = detector_for(profile), np.random.default_rng(0)
    for size, variety in itertools.product([0, 1, 2, 31, 65, 1024, 1025, 5000], [3, 50, len(rows)]):
        picks = np.repeat(random.integers(0, variety, size), random.integers(1, 3, size))[:size]
        assert np.array_equal(detector.judge(rows[picks]), expected[:, picks])


def test_rows_with_equal_hashes_are_told_apart(monkeypatch):
    profile, rows = Profile("DT"), awkward_rows()
    expected = detector_for(profile).judge(rows)
    blind = cascade.empty_cache(len(COLUMNS))._replace(multipliers=np.zeros(len(COLUMNS), np.uint32))
    monkeypatch.setattr(cascade, "empty_cache", lambda _columns: blind)
    assert np.array_equal(detector_for(profile).judge(rows), expected)


def test_any_array_layout_and_size_is_judged_alike(monkeypatch):
    detector, rows = detector_for(Profile("DT-DT-DT")), awkward_rows()
    expected = detector.judge(rows)
    monkeypatch.setattr(cascade, "MAX_CELLS", 1000)
    for variant in (rows.astype(np.float64), np.asfortranarray(rows), np.broadcast_to(rows, rows.shape)):
        assert np.array_equal(detector.judge(variant), expected)
    with pytest.raises(ValueError, match="6 columns"):
        detector.judge(rows[:, :5])


def test_threads_may_share_a_detector():
    detector = detector_for(Profile("RF-RF-RF"))
    batches = [labelled_rows(3000, seed)[0] for seed in range(8)]
    with ThreadPoolExecutor(4) as threads:
        together = list(threads.map(detector.judge, batches))
    assert np.array_equal(together, list(map(detector_for(Profile("RF-RF-RF")).judge, batches)))


@pytest.mark.parametrize("name", ["HGB-HGB-HGB", "RF-ET-DT", "LR-RF-HGB", "DT"])
def test_explanations_follow_the_route_of_the_verdict(name):
    detector, rows = detector_for(Profile(name)), awkward_rows()[:400]
    scores, verdicts = shared_pool().scorer(rows), detector.judge(rows)
    for i, row in enumerate(rows):
        votes, drivers = json.loads(json.dumps(detector.explain(row), allow_nan=False))
        for vote in votes:
            assert vote["score"] == scores(Member(vote["role"], vote["learner"], vote["fraction"]))[i]
        said = [vote["verdict"] == "attack" for vote in votes]
        assert (said[0], said[-1]) == (verdicts.first_stage[i], verdicts.attack[i])
        assert said[0] not in said[1:-1]
        assert {vote["role"] for vote in votes[1:]} <= {"EB" if said[0] else "EM"}
        weights = [weight for _, weight in drivers]
        assert weights == sorted(weights, reverse=True)
        assert not weights or (sum(weights) == pytest.approx(1) and weights[-1] > 0)


@pytest.mark.parametrize("learner", LEARNERS)
def test_the_strongest_driver_is_the_column_that_makes_the_attack(learner):
    drivers = detector_for(Profile(learner)).explain(np.float32([2.5, 3, 2**24 + 10, 0, 0, 1])).drivers
    assert drivers[0][0] == "rate"
    assert "constant" not in dict(drivers)


def test_kernels_stay_in_bounds_without_scikit_learn_or_pandas():
    script = """
import sys, numpy as np
from pathlib import Path
from ids_plugin.detect.bundle import load_detector, read_manifest
folder = Path(sys.argv[1]).with_name("format-1")
rows = np.random.default_rng(0).normal(size=(3001, 6)).astype(np.float32)
rows[::7, 3] = np.nan
for profile in read_manifest(folder).profiles:
    detector = load_detector(folder, profile)
    for size in (0, 1, 33, 700, 1024, 3001):
        detector.judge(rows[:size] + size)
    detector.explain(rows[0])
assert not {"sklearn", "pandas"} & set(sys.modules)
"""
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1"}
    subprocess.run([sys.executable, "-c", script, __file__], env=environment, check=True)
