import json
import pickle
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ids_plugin.detect.bundle import read_extras, read_manifest
from ids_plugin.errors import UsageError
from ids_plugin.learn.choose import POINT, Wishes, pareto_front
from ids_plugin.learn.display import sweep_text
from ids_plugin.learn.metrics import measure
from ids_plugin.learn.sources import Data, Selection, gather
from ids_plugin.learn.sweep import Plan, Sweep, groups_of, held_out, stretches_of
from ids_plugin.learn.table import Table, joined
from ids_plugin.learn.train import recipe_for
from tests.learn.tables import SMALL, made_up, run, saved

RECIPE = recipe_for("unsw-nb15", [each.removeprefix("--set=") for each in SMALL])
VALIDATION = np.arange(1500) >= 900


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    path = saved(made_up("unsw-nb15", 1500), tmp_path_factory.mktemp("sweep") / "rows.csv")
    return gather([path], "unsw-nb15", Selection())


@pytest.fixture(scope="module")
def spread_calls():
    return []


@pytest.fixture(scope="module")
def swept(data, spread_calls):
    def elsewhere(fitter, members):
        spread_calls.append(members)
        return map(pickle.loads(pickle.dumps(fitter)), members)

    return Sweep(data, Plan(RECIPE, spread=elsewhere), VALIDATION)


def test_29_fits_in_one_call_score_85_detectors(swept, spread_calls):
    report = swept.report(Wishes())
    assert [len(members) for members in spread_calls] == [5 + 4 * 6]
    assert len({line["detector"] for line in report["detectors"]}) == 64 + 16 + 5
    assert all(f"| {line['detector']} " in sweep_text(report) for line in report["detectors"])


@given(st.data())
def test_every_point_has_the_counts_of_the_plain_formula(swept, data, draws):
    held = data.table.where(VALIDATION)
    point = swept.field.points[draws.draw(st.integers(0, len(swept.field.points) - 1))]
    verdicts, _ = swept.field.profile(point).decide(swept.pool.scorer(held.encoded(swept.columns)))
    assert measure(held.attack, verdicts)[:2] == (point["tp"], point["fp"])


def test_the_bundles_profiles_score_as_reported(swept, data):
    bundle, held = swept.bundle("model", Wishes()), data.table.where(VALIDATION)
    for name, line in swept.report(Wishes())["profiles"].items():
        got = measure(held.attack, bundle.detector(name).judge(held.encoded(swept.columns)).attack)
        assert (got.fp, got.fn) == (line["fp"], line["fn"])


def test_profiles_follow_the_wishes(swept):
    points, attacks = swept.field.points, swept.field.attacks
    for cost, budget in [(3, 0.0), (10, 0.01), (100, 0.02)]:
        lines = swept.report(Wishes(cost, budget))["profiles"]
        recall, quiet = lines["recall"], lines["quiet"]
        assert recall["fp"] + cost * recall["fn"] == (points["fp"] + cost * (attacks - points["tp"])).min()
        assert quiet["fp"] <= budget * swept.field.benign
        assert quiet["tp"] == points["tp"][points["fp"] <= budget * swept.field.benign].max()
    assert lines["balanced"]["f1"] == max(line["f1"] for line in swept.report(Wishes())["front"])
    assert (lines["reference"]["detector"], lines["reference"]["thresholds"]) == ("DT-DT-DT", [0.5] * 3)
    assert lines["weak-filter"]["detector"].startswith("LR-")


def test_a_cap_on_size_holds_or_is_refused(swept):
    lines = swept.report(Wishes(max_megabytes=0.02))["profiles"]
    assert swept.megabytes.max() > 0.04
    assert all(line["megabytes"] <= 0.02 for line in lines.values())
    with pytest.raises(UsageError, match="raise the caps"):
        swept.pick(Wishes(max_megabytes=1e-6))


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6)), min_size=1))
def test_the_front_is_what_nothing_beats(pairs):
    points = np.zeros(len(pairs), POINT)
    points[["fp", "tp"]] = pairs
    unbeaten = {a for a in pairs if not any(b != a and b[0] <= a[0] and b[1] >= a[1] for b in pairs)}
    assert pareto_front(points)[["fp", "tp"]].tolist() == sorted(unbeaten)


def test_neighbours_are_held_out_together_and_every_type_is_on_both_sides(data):
    held = held_out(stretches_of(data.table), data.table.attack, 0.2)
    for name in set(data.table.types):
        of_type = held[data.table.types == name]
        assert of_type.mean() == pytest.approx(0.2, abs=0.02)
        assert np.count_nonzero(np.diff(of_type)) <= 8


@pytest.mark.parametrize("grouping", [groups_of, stretches_of])
def test_equal_rows_and_origins_stay_on_one_side(data, grouping):
    twice = joined([data.table, data.table])
    held = held_out(grouping(twice), twice.attack, 0.2)
    assert np.array_equal(held[:1500], held[1500:])
    assert [held[side].mean() for side in (twice.attack, ~twice.attack)] == pytest.approx(
        [0.2, 0.2], abs=0.01
    )
    origins = np.char.add(data.table.types, (np.arange(1500) % 5).astype(str))
    captures = Table(data.table.features, data.table.types, origins)
    held = held_out(grouping(captures), captures.attack, 0.2)
    assert held.any()
    assert not set(origins[held]) & set(origins[~held])


@pytest.mark.parametrize("giant", range(5))
def test_a_group_that_is_most_of_its_class_stays_in_training(giant):
    groups = np.repeat(np.arange(5), np.where(np.arange(5) == giant, 100, 2))
    held = held_out(groups, np.ones(len(groups), bool), 0.2)
    assert held.any()
    assert not held[groups == giant].any()


def test_one_origin_cannot_be_split(data):
    alone = Table(data.table.features, data.table.types, np.full(1500, "lab"))
    with pytest.raises(UsageError, match="cannot be split"):
        Sweep(Data("unsw-nb15", alone), Plan(RECIPE))


def test_the_command_writes_five_profiles_and_the_plane(tmp_path):
    path, out = saved(made_up("5g-nidd", 400), tmp_path / "rows.csv"), tmp_path / "model"
    for _ in range(2):  # the second run replaces the first one's bundle
        report = json.loads(
            run("sweep", "--schema=5g-nidd", "--data", path, "--learners=dt", "--out", out, "--json")
        )
    assert set(read_manifest(out).profiles) == {"balanced", "recall", "quiet", "reference", "weak-filter"}
    assert set(read_extras(out)) == {"attacks", "usual"}
    named = [
        each.text.partition(":")[0] for each in ElementTree.parse(out / "plane.svg").findall(".//{*}title")
    ]
    assert named == [line["detector"] for line in report["detectors"]]
    with pytest.raises(UsageError, match="also an input"):
        run("sweep", "--schema=5g-nidd", "--data", path, "--plane", path)
