import pytest

from ids_plugin.detect.profile import Profile, Thresholds
from ids_plugin.errors import UsageError


def test_a_triple_in_any_case_names_seven_models_and_a_lone_learner_one():
    experts = [f"{branch}-{share}" for branch in ("EM-RF", "EB-HGB") for share in (10, 20, 30)]
    assert Profile("lr-Rf-hgb").model_names == ["G-LR-100", *experts, "kind"]
    assert Profile("et").model_names == ["G-ET-100", "kind"]


@pytest.mark.parametrize("text", ["", "SVM", "DT-DT", "DT-LR-DT", "DT-DT-LR", "DT-DT-DT-DT", "DT--DT"])
def test_other_detectors_are_refused(text):
    with pytest.raises(UsageError, match="G-EM-EB"):
        Profile(text)


@pytest.mark.parametrize("threshold", [-0.1, 1.1, float("nan")])
def test_thresholds_are_probabilities(threshold):
    with pytest.raises(UsageError, match="0 to 1"):
        Profile("DT", Thresholds(em=threshold))
