import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import pandas as pd
import pytest
import torch
from rich.console import Console

from ids_plugin.detect import exemption
from ids_plugin.detect.bundle import amend_bundle, load_detector, read_manifest
from ids_plugin.detect.detector import Verdicts
from ids_plugin.detect.folder import read_archive, read_document
from ids_plugin.detect.model import Model
from ids_plugin.detect.specialists.repeats import Remembering
from ids_plugin.errors import IdsError, UsageError
from ids_plugin.learn.evaluate import judge_table
from ids_plugin.learn.metrics import roc_auc
from ids_plugin.learn.sources import Data
from ids_plugin.learn.specialists.parts import architectures, families_of, juries_of, split
from ids_plugin.learn.specialists.recipe import EnsembleRecipe, recipe_from
from ids_plugin.learn.specialists.teach import logits_of
from ids_plugin.learn.specialists.train import Training, train_specialists
from ids_plugin.learn.table import Table
from ids_plugin.report.cards import show_card

SIZES = {"benign": 900, "neptune": 200, "smurf": 100, "satan": 150, "imap": 60, "perl": 40}
TINY = recipe_from(
    [
        "epochs=3",
        "batch_size=32",
        "rows_per_epoch=320",
        "gate_rows=600",
        "networks.r2l=R2L",
        "networks.U2R=u2r",
    ]
)


def table_of(sizes, seed=0):
    """Each attack raises a column of its own, and `idle` is 0 throughout."""
    random, types = np.random.default_rng(seed), np.repeat(list(sizes), list(sizes.values()))
    features = pd.DataFrame(
        {name: np.float32(random.lognormal(np.where(types == name, 4, 1), 0.7)) for name in list(SIZES)[1:]}
    )
    features["idle"] = np.float32(0)
    features["service"] = random.choice(["http", "smtp"], len(types))
    return Table(features, types, np.full(len(types), ""))


FRESH = table_of(SIZES, seed=1)


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    torch.set_num_threads(1)
    return Training(Data("nsl-kdd", table_of(SIZES)), TINY, tmp_path_factory.mktemp("checkpoints"))


@pytest.fixture(scope="module")
def saved(training, tmp_path_factory):
    training.bundle("tiny").save(folder := tmp_path_factory.mktemp("bundle"))
    return folder


@pytest.fixture(scope="module")
def rows(training):
    return FRESH.encoded(training.columns)


def test_the_saved_ensemble_matches_pytorch_and_scikit_learn(training, saved, rows):
    detector = load_detector(saved, exact=True)
    sequences = training.scaling(rows)

    def scores(model):
        if isinstance(model, torch.nn.Module):
            return logits_of(model, sequences)[:, -1].sigmoid().numpy()
        return model.predict_proba(sequences)[:, 1]

    blends = [sum(each.weight * scores(each.original) for each in blend) for blend in training.ingredients]
    opinions = detector.panel(sequences)
    assert opinions == pytest.approx(np.column_stack(blends), abs=1e-4)
    chance = training.meta_forest.predict_proba(opinions)[:, 1:].sum(axis=1)
    assert np.array_equal(detector.judge(rows).first_stage, chance.clip(0, 1) > detector.thresholds.meta)


def test_the_blends_are_the_papers(training):
    dos, probe, _, u2r = ({each.name: each.weight for each in blend} for blend in training.ingredients)
    assert dos == {"SMOTE": 1}
    assert probe == {"SMOTE": 0.4, "RF": 0.3, "HGB": 0.2, "LR": 0.1}
    assert set(u2r) == {"SMOTE", "ADASYN", "BorderlineSMOTE"}
    assert sorted(u2r.values()) == [0.25, 0.25, 0.5]


def test_it_finds_and_names_attacks_in_fresh_rows(saved, rows):
    detector = load_detector(saved, exact=True)
    attack, _, kind = detector.judge(rows)
    assert np.mean(attack == FRESH.attack) > 0.9
    found = attack & FRESH.attack
    assert np.mean(np.array(detector.kinds)[kind[found]] == FRESH.kinds[found]) > 0.8
    assert not kind[~attack].any()
    assert np.array_equal(detector.scores(rows) > 0.5, attack)


def test_the_gate_spares_the_networks_and_changes_few_verdicts(saved, rows):
    gated, seen = load_detector(saved), []
    network = gated.panel.members[0]
    gated.panel.members[0] = lambda sequences: (seen.append(len(sequences)), network(sequences))[1]
    assert np.mean(gated.judge(rows).attack == gated.judge_exactly(rows).attack) > 0.98
    assert 0 < sum(seen) - len(rows) < len(rows) / 2


def test_a_gate_that_weighs_kinds_asks_the_networks_about_strange_rows_too(training, rows):
    bundle, strange = training.bundle("tiny"), rows.copy()
    strange[:, training.columns.index("idle")] = 0.5
    exact = bundle.detector(exact=True).judge(strange)

    def agreement(kind_weight):
        profile = replace(bundle.manifest.profiles["balanced"], settings={"kind_weight": kind_weight})
        changed = replace(bundle, manifest=replace(bundle.manifest, profiles={"balanced": profile}))
        return np.mean(changed.detector().judge(strange).kind == exact.kind)

    assert agreement(0) < agreement(1)


def test_no_rows_bring_the_networks_more_than_their_allowance(saved, rows):
    gated, seen = load_detector(saved), []
    network = gated.panel.members[0]
    gated.panel.members[0] = lambda sequences: (seen.append(len(sequences)), network(sequences))[1]
    gated.thresholds = gated.thresholds._replace(doubt=0)
    gated.judge(np.random.default_rng(0).permuted(rows.repeat(4, axis=0), axis=0))
    assert sum(seen) == int(256 + 0.07 * 4 * len(rows))


def test_a_jury_holds_the_thresholds_to_its_own_false_alarms(tmp_path):
    table = table_of({"benign": 1000, "satan": 60})
    table.features.loc[:99, "smurf"] *= 30
    juries = np.where(np.arange(1060) < 100, "shifted", "")
    recipe = recipe_from(["epochs=1", "rows_per_epoch=64", "gate_rows=50", "networks.Probe=r2l"])
    training = Training(Data("nsl-kdd", table), recipe, tmp_path, juries)
    assert np.isin(np.arange(100), training.parts.validation).all()
    flagged = training.bundle("m").detector(exact=True).judge(table.encoded(training.columns)).attack
    assert flagged[:100].mean() <= training.recipe.false_alarms


def test_profiles_are_ordered_by_their_alarms(saved, rows):
    quiet, balanced, recall = (
        load_detector(saved, name, exact=True).judge(rows).attack for name in ("quiet", "balanced", "recall")
    )
    assert (quiet <= balanced).all()
    assert (balanced <= recall).all()
    assert quiet.sum() < recall.sum()


def test_what_only_novelty_finds_is_an_anomaly(saved, rows):
    detector, strange = load_detector(saved, exact=True), rows[:200].copy()
    strange[:, detector.columns.index("idle")] = 0.5
    attack, first_stage, kind = detector.judge(strange)
    assert attack.all()
    assert {detector.kinds[number] for number in kind[~first_stage]} == {"anomaly"}
    votes, drivers = detector.explain(strange[first_stage.argmin()])
    assert [vote["role"] for vote in votes] == ["DoS", "Probe", "R2L", "U2R", "novelty", "meta"]
    assert [vote["verdict"] for vote in json.loads(json.dumps(votes))[-2:]] == ["attack", "benign"]
    assert drivers[0][0] == "idle"


def test_a_known_attack_is_explained_by_its_column(saved, rows):
    votes, drivers = load_detector(saved).explain(np.median(rows[FRESH.types == "satan"], axis=0))
    assert max(votes[:4], key=lambda vote: vote["score"])["role"] == "Probe"
    assert drivers[0][0] == "satan"
    assert sum(share for _, share in drivers) == pytest.approx(1)


@pytest.mark.parametrize("exact", [False, True])
def test_batches_blanks_and_extremes_make_no_difference(saved, rows, exact):
    random, awkward = np.random.default_rng(0), rows[::10].copy()
    chosen = random.random(awkward.shape) < 0.1
    awkward[chosen] = random.choice([np.nan, np.inf, -np.inf, 3e38, -1], chosen.sum())
    whole, single = (load_detector(saved, exact=exact) for _ in range(2))
    assert np.array_equal(whole.judge(awkward), np.hstack([single.judge(row[None]) for row in awkward]))
    assert np.isfinite(whole.scores(awkward)).all()
    assert whole.judge(awkward[:0]).attack.shape == whole.scores(awkward[:0]).shape == (0,)


def test_a_repeated_row_is_judged_once_and_rightly_when_the_cache_overflows():
    asked = []

    def judge(rows):
        asked.append(len(rows))
        if rows[0, 0] < 0:
            raise KeyboardInterrupt
        return Verdicts(rows[:, 0] % 2 > 0, rows[:, 0] % 3 > 0, np.uint8(rows[:, 0] % 251))

    def rows_of(numbers):
        return np.float32(numbers).repeat(300).reshape(-1, 300)

    remembering, random = Remembering(judge, 300), np.random.default_rng(0)
    for _ in range(2):
        remembering(rows_of(random.integers(5, size=99)))
    assert asked == [5]
    with pytest.raises(KeyboardInterrupt):
        remembering(rows_of(np.arange(-1, 3000)))
    for size in (1, 500, 9000, 500):
        rows = rows_of(random.integers(3000, size=size))
        assert np.array_equal(remembering(rows), judge(rows))


def test_detection_imports_no_training_library(saved):
    code = (
        "import sys; from ids_plugin.detect.bundle import load_detector; load_detector(sys.argv[1]); "
        "sys.exit(' '.join({'torch', 'onnx', 'sklearn', 'imblearn', 'pandas'} & set(sys.modules)) or 0)"
    )
    subprocess.run([sys.executable, "-c", code, saved], check=True)


def amended(saved, out, part, change):
    arrays = read_archive(saved, read_document(saved), part)
    amend_bundle(saved, out, {part: arrays | change(arrays)}, {}, {})
    return out


@pytest.mark.parametrize(
    ("part", "change", "complaint"),
    [
        ("layout", lambda arrays: {"blend": arrays["blend"] * 0.9}, "self-check"),
        ("novelty", lambda arrays: {"unit": arrays["unit"] * 2}, "self-check"),
        ("meta", lambda arrays: {"values": arrays["values"][::-1]}, "self-check"),
        ("gate-balanced", lambda arrays: {"bias": arrays["bias"] + 1}, "self-check"),
        ("layout", lambda arrays: {"kinds": arrays["kinds"][:2]}, "damaged"),
        ("scaling", lambda arrays: {"plain": arrays["plain"] + 1}, "damaged"),
        ("specialist-0-SMOTE", lambda arrays: {"onnx": arrays["onnx"][:999]}, "damaged"),
    ],
)
def test_a_changed_model_is_refused(saved, tmp_path, part, change, complaint):
    with pytest.raises(IdsError, match=complaint):
        load_detector(amended(saved, tmp_path / "changed", part, change))


def test_a_graph_cannot_read_another_file(saved, tmp_path, monkeypatch):
    def with_weights_outside(arrays):
        model = onnx.load_from_string(arrays["onnx"].tobytes())
        onnx.save(model, "graph.onnx", save_as_external_data=True, location="weights.bin")
        return {"onnx": np.fromfile("graph.onnx", np.uint8)}

    monkeypatch.chdir(tmp_path)
    with pytest.raises(IdsError, match="keeps its weights in another file"):
        load_detector(amended(saved, tmp_path / "changed", "specialist-0-SMOTE", with_weights_outside))


def test_an_adapted_ensemble_clears_what_its_exemption_clears(saved, rows, tmp_path):
    clears_all = Model(np.array([0.0, -9.0]), np.array(False))
    amend_bundle(saved, tmp_path / "adapted", {exemption.PART: clears_all._asdict()}, {}, {})
    attack, first_stage, _ = load_detector(tmp_path / "adapted").judge(rows)
    assert first_stage.any()
    assert not attack.any()


@pytest.mark.parametrize("log_odds", [-9.0, 9.0])
def test_an_adapted_model_has_scores_that_follow_its_verdicts(saved, rows, log_odds):
    base = load_detector(saved, exact=True)
    adapted = exemption.Exempting(base, Model(np.array([0.0, log_odds]), np.array(False)))
    scores, passed = adapted.scores(rows), ~base.judge(rows).attack
    assert np.array_equal(scores > 0.5, adapted.judge(rows).attack)
    assert np.array_equal(adapted.scores(rows[passed]), base.scores(rows[passed]))
    assert judge_table(adapted, FRESH).result()["roc_auc"] == roc_auc(FRESH.attack, scores)


def test_the_card_and_recipe_say_how_it_was_made(saved, training):
    manifest, console = read_manifest(saved), Console(width=160)
    assert EnsembleRecipe(**manifest.recipe) == training.recipe
    with console.capture() as shown:
        show_card(manifest, console)
    assert "0.4 SMOTE, 0.3 RF" in shown.get()
    assert "novelty 0." in shown.get()


def test_other_labels_and_a_family_of_one_row_train_too(tmp_path):
    data = Data("unsw-nb15", table_of({"benign": 200, "Exploits": 20, "Worms": 1}))
    recipe = recipe_from(["epochs=1", "gate_rows=50", "networks.Exploits=r2l", "networks.Worms=u2r"])
    bundle = train_specialists(recipe, data, tmp_path / "small")
    assert load_detector(tmp_path / "small").kinds == ("Exploits", "Worms", "anomaly")
    assert "specialist-1-weighted" in bundle.parts
    assert [path.name for path in tmp_path.iterdir()] == ["small"]


def test_one_family_of_captured_rows_with_blanks_and_no_categories_trains_too(tmp_path):
    table = table_of({"benign": 200, "satan": 40})
    numbers = table.features.drop(columns="service").assign(blank=np.float32("nan"))
    data = Data("probe", Table(numbers, table.types, np.full(240, "lab")))
    train_specialists(
        recipe_from(["epochs=1", "gate_rows=50", "networks.port_scan=r2l"]), data, tmp_path / "m"
    )
    assert read_manifest(tmp_path / "m").recipe["false_alarms"] == 0.01
    assert load_detector(tmp_path / "m").judge(numbers.to_numpy()).attack[200:].mean() > 0.5


def test_a_family_gets_its_network_by_rarity_unless_the_recipe_names_one():
    table = table_of({"benign": 1500, "slow_dos": 900, "host_sweep": 200, "brute_force": 20, "perl": 2})
    families, classes = families_of(table, "nsl-kdd")
    assert families == ["DoS", "Probe", "R2L", "U2R"]
    assert architectures(families, classes, EnsembleRecipe()) == ["dos", "probe", "r2l", "u2r"]
    assert architectures(families, classes, recipe_from(["networks.dos=u2r"]))[0] == "u2r"
    with pytest.raises(UsageError, match="did you mean 'Probe'"):
        architectures(families, classes, recipe_from(["networks.Prob=u2r"]))


def test_equal_rows_and_validating_origins_stay_in_one_part():
    table = table_of(SIZES).where(np.random.default_rng(0).integers(1450, size=3000))
    rows = table.encoded(table.model_columns())
    origins = np.array(["", *"abcdef"])[(rows[:, 0] * 1000 % 7).astype(int)]
    table = Table(table.features, table.types, origins)
    parts = split(table, rows, juries_of(table), TINY)
    distinct = [{row.tobytes() for row in rows[part]} for part in parts]
    assert sum(map(len, distinct)) == len(np.unique(rows, axis=0))
    fit, meta, validation = (set(origins[part][~table.attack[part]]) - {""} for part in parts)
    assert len(validation) == 2
    assert not validation & (fit | meta)


@pytest.mark.parametrize(
    "sizes", [{"benign": 99}, {"smurf": 99}, {"benign": 9, "smurf": 99}, {"benign": 99, "smurf": 1}]
)
def test_too_little_data_is_refused(sizes, tmp_path):
    with pytest.raises(UsageError, match="add data"):
        Training(Data("nsl-kdd", table_of(sizes)), EnsembleRecipe(), tmp_path)


@pytest.mark.parametrize(
    "change",
    ["epoch=3", "epochs", "epochs=0", "decay=nan", "networks=dos", "networks.DoS=big", "RF.max_depth=3"],
)
def test_a_wrong_setting_is_refused_in_one_line(change):
    with pytest.raises(UsageError, match=r"^[^\n]+; [^\n]+$"):
        recipe_from([change])
