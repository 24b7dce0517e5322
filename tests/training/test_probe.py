import numpy as np
import pytest

from ids_plugin.incidents.kinds import BENIGN
from ids_plugin.learn.captures import read_captures
from training.probe import folds, scenes, selection
from training.probe.attacks import ATTACKS
from training.probe.baseline import FixedThresholds
from training.probe.corpus import sampled
from training.probe.dice import Dice


@pytest.fixture(scope="module")
def corpus():
    return sampled(scenes.invented(Dice(1), 1), None, Dice(2))


def test_no_origin_is_in_two_folds(shared_data):
    captures = read_captures(shared_data / "captures/manifest.csv")
    parts = folds.split(captures)
    assert sum(map(len, parts)) == len(captures)
    assert sum(len({each.origin for each in part}) for part in parts) == len(
        {each.origin for each in captures}
    )


def test_made_up_scenes_teach_every_kind(corpus):
    assert set(corpus.labels) >= {BENIGN, *(kind for kind, _, _ in ATTACKS)} - {"anomaly"}
    assert set(corpus.labels[corpus.peaceful]) == {BENIGN}


def test_errors_are_counted_by_scene(corpus):
    attack = corpus.labels != BENIGN
    assert selection.scene_errors(corpus, np.zeros_like(attack))[0] == (len(set(corpus.scenes[attack])), 0)
    assert selection.scene_errors(corpus, attack)[0][1] == 0
    assert selection.scene_errors(corpus, ~attack)[0][1] > 40


def test_the_baseline_is_better_than_silence(corpus):
    flagged = FixedThresholds(corpus).judge(corpus.values).attack
    silent, fixed = (selection.scene_errors(corpus, each)[0] for each in (flagged & False, flagged))
    assert sum(fixed) < sum(silent) / 2
