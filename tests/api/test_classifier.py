import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

from ids_plugin import CounterInspectionClassifier
from ids_plugin.detect.profile import Profile
from ids_plugin.learn.fit import ModelPool
from ids_plugin.learn.learners import SEED

X, Y = make_classification(1200, n_informative=6, flip_y=0.15, random_state=1)
TRAIN, TEST = slice(800), slice(800, None)


@pytest.mark.filterwarnings("ignore:Taking .* as the benign class")
def test_it_passes_scikit_learns_checks():
    check_estimator(CounterInspectionClassifier(), on_skip=None)


def test_it_is_the_first_stage_with_the_experts_dissent():
    alone, whole = (
        CounterInspectionClassifier(name).fit(X[TRAIN], Y[TRAIN]).predict(X[TEST])
        for name in ("DT", "DT-DT-DT")
    )
    tree = DecisionTreeClassifier(random_state=SEED).fit(X[TRAIN], Y[TRAIN])
    assert np.array_equal(alone, tree.predict(X[TEST]))
    pool = ModelPool(X[TRAIN], np.where(Y[TRAIN], "attack", "benign"))
    assert np.array_equal(whole, Profile("DT-DT-DT").decide(pool.scorer(X[TEST]))[0])
    assert (alone != whole).any()


def test_the_benign_class_is_found_by_name_and_attacks_keep_theirs():
    labels = np.where(X[:, 0] < 0, "Normal", np.where(X[:, 1] < 0, "DoS", "Exploits"))
    model = CounterInspectionClassifier().fit(X[TRAIN], labels[TRAIN])
    assert model.benign_ == "Normal"
    assert model.score(X[TEST], labels[TEST]) > 0.98
    assert CounterInspectionClassifier(benign=1).fit(X, Y).benign_ == 1
    with pytest.warns(UserWarning, match="Taking 'bad'"):
        CounterInspectionClassifier().fit(X, np.where(Y, "bad", "good"))


@pytest.mark.parametrize("wrong", [{"detector": "DT-LR"}, {"benign": 7}, {"thresholds": (2, 0, 0)}])
def test_a_wrong_parameter_is_a_value_error(wrong):
    with pytest.raises(ValueError):
        CounterInspectionClassifier(**wrong).fit(X, Y)
