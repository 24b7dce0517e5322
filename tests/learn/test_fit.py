import numpy as np
import pytest

from ids_plugin.detect.bundle import read_manifest
from ids_plugin.detect.profile import LEARNERS, Member, Profile
from ids_plugin.errors import IdsError, UsageError
from ids_plugin.learn import fit
from ids_plugin.learn.fit import ModelPool
from ids_plugin.learn.learners import Recipe, fit_learner
from tests.detect.samples import LABELS, ROWS, SMALL, detector_for, manifest, shared_pool


@pytest.mark.parametrize("fraction", [0.1, 0.2, 0.3])
@pytest.mark.parametrize("role", ["EM", "EB"])
def test_an_expert_sees_all_of_its_class_and_a_fixed_share_of_the_other(role, fraction):
    own = (LABELS != "benign") == (role == "EM")
    chosen = shared_pool().curriculum(role, fraction)
    assert len(set(chosen)) == len(chosen)
    assert own[chosen].sum() == own.sum()
    assert (~own)[chosen].sum() == pytest.approx(fraction * (~own).sum(), abs=1)
    assert np.array_equal(chosen, ModelPool(ROWS, LABELS).curriculum(role, fraction))


def test_each_model_is_fitted_once(monkeypatch):
    fitted = []
    monkeypatch.setattr(fit, "fit_learner", lambda *given: fitted.append(given[0]) or fit_learner(*given))
    pool = ModelPool(ROWS, LABELS, recipe=Recipe(SMALL.parameters, "ET", SMALL.parameters["ET"]))
    for name in ("DT", "DT-DT-DT", "LR-DT-DT"):
        Profile(name).decide(pool.scorer(ROWS))
        detector_for(Profile(name), pool)
    assert sorted(fitted) == ["DT"] * 7 + ["ET", "LR"]


def test_the_defaults_are_the_papers():
    rows, attack = ROWS[:40], LABELS[:40] != "benign"
    for learner in ("RF", "ET"):
        forest = fit_learner(learner, {}, rows, attack)
        assert (len(forest.estimators_), forest.random_state) == (200, 42)
    assert fit_learner("LR", {}, rows, attack)[-1].max_iter == 3000


@pytest.mark.parametrize("learner", LEARNERS)
def test_weights_move_the_scores(learner):
    heavy = ModelPool(ROWS, LABELS, np.where(LABELS == "benign", 1, 30), Recipe({learner: _shallow(learner)}))
    plain = ModelPool(ROWS, LABELS, recipe=heavy.recipe)
    member = Member("G", learner)
    assert heavy.scorer(ROWS)(member).mean() > plain.scorer(ROWS)(member).mean() + 0.1


def _shallow(learner):
    return {} if learner == "LR" else {**SMALL.parameters.get(learner, {}), "max_depth": 2}


@pytest.mark.parametrize("learner", LEARNERS)
def test_training_rows_may_hold_infinity_and_an_empty_column(learner):
    rows = ROWS.copy()
    rows[:, 5], rows[::9, 4], rows[1::9, 4] = np.nan, np.inf, -np.inf
    verdicts = detector_for(Profile(learner), ModelPool(rows, LABELS, recipe=SMALL)).judge(rows)
    assert np.mean(verdicts.attack == (LABELS != "benign")) > 0.8


def test_two_rows_and_one_kind_are_enough():
    detector = detector_for(Profile("DT-DT-DT"), ModelPool(ROWS[:2], ["benign", "scan"]))
    assert detector.kinds == ("scan",)
    assert np.array_equal(detector.judge(ROWS[:2]), [[0, 1], [0, 1], [0, 0]])


def test_the_recipe_is_recorded(tmp_path):
    shared_pool().bundle(manifest()).save(tmp_path)
    assert Recipe(**read_manifest(tmp_path).recipe) == SMALL


def test_an_export_that_disagrees_with_scikit_learn_is_refused(monkeypatch):
    wrong = shared_pool().model(Member("G", "DT"))
    monkeypatch.setattr(fit, "export", lambda _estimator: wrong)
    with pytest.raises(IdsError, match="cannot be exported"):
        ModelPool(ROWS, LABELS).model(Member("G", "LR"))


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: ModelPool(ROWS[:2], ["benign"] * 2), "both benign and attack"),
        (lambda: ModelPool(ROWS[:0], []), "both benign and attack"),
        (lambda: ModelPool(ROWS[:300], ["benign", *map(str, range(299))]), "256 kinds"),
        (lambda: Recipe({"SVM": {}}), "unknown learner"),
        (lambda: Recipe(kind_learner="LR"), "cannot name kinds"),
        (lambda: fit_learner("DT", {"depth": 3}, ROWS, LABELS), "cannot fit DT"),
        (lambda: fit_learner("DT", {"max_depth": -1}, ROWS, LABELS), "max_depth"),
    ],
)
def test_what_cannot_be_fitted_is_a_usage_error(attempt, cause):
    with pytest.raises(UsageError, match=cause):
        attempt()
