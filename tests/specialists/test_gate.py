import numpy as np
import pytest

from ids_plugin.detect.specialists.allowance import Allowance
from ids_plugin.detect.specialists.novelty import Screen
from ids_plugin.learn.specialists.normal import fit_novelty


def test_an_allowance_goes_to_the_most_doubtful_and_saves_no_more_than_its_reserve():
    allowance, doubts = Allowance(0.125, 4), np.linspace(0, 0.5, 16)

    def granted(urgent, least=0.01):
        return allowance.granted(urgent, urgent * 0, least).tolist()

    assert granted(doubts, 0.45) == [14, 15]
    assert granted(doubts) == [15, 14, 13, 12, 11, 10]
    assert granted(doubts) == [15, 14]
    assert sum(len(granted(doubts[-1:])) for _ in range(80)) == 10
    assert not granted(np.zeros(9999))
    assert len(granted(doubts)) == 6


def test_minor_doubts_come_second_and_leave_half_the_reserve():
    allowance, minor = Allowance(0, 8), np.linspace(0.5, 0.1, 16)
    assert allowance.granted(np.eye(16)[0] / 50, minor, 0.01).tolist() == [0, 1, 2, 3]
    assert allowance.granted(minor[::-1], minor, 0.01).tolist() == [15, 14, 13, 12]


@pytest.fixture(scope="module")
def normal():
    random = np.random.default_rng(0)
    return np.float32(
        random.normal(size=(8, 20))[random.integers(8, size=2000)] + random.normal(0, 0.2, (2000, 20))
    )


@pytest.mark.parametrize(("components", "pooled"), [(1, 1), (2, 2), (5, 7), (16, 30)])
def test_a_screen_says_what_the_scores_say(normal, components, pooled):
    novelty, random = fit_novelty(normal, components, 0), np.random.default_rng(1)
    rows = np.float32(normal + random.normal(size=normal.shape) * random.uniform(0, 0.4, (len(normal), 1)))
    strange = Screen(novelty, 0.55)(rows)
    assert len(novelty.centres) == pooled
    assert np.array_equal(strange, novelty.scores(rows) > 0.55)
    assert 0.1 < strange.mean() < 0.9
    assert np.mean(novelty.scores(normal) > 0.5) < 0.04


def test_a_heavy_tail_adds_no_more_novelty_than_three_deviations(normal):
    rows = normal[[0, 0]]
    rows[:, 0] = 3, 20
    novelty = fit_novelty(normal, 4, 0)
    assert np.ptp(novelty.scores(rows)) < 1e-6
    assert np.array_equal(*map(novelty.pushes, rows))
