"""`train` and `evaluate`, through the command line."""

import numpy as np
import pytest
from sklearn.metrics import matthews_corrcoef, roc_auc_score

from ids_plugin.detect.bundle import load_detector, read_extras, read_manifest
from ids_plugin.detect.profile import Profile
from ids_plugin.errors import IdsError, UsageError
from ids_plugin.learn import evaluate
from ids_plugin.learn.datasets import DATASETS
from ids_plugin.learn.learners import Recipe
from ids_plugin.learn.sources import Selection, gather
from ids_plugin.learn.table import read_table
from ids_plugin.learn.train import train
from tests.learn.tables import SMALL, evaluated, made_up, run, saved
from tests.packets import SERVER, UE, tcp, timed, udp, write


def trained(schema, folder, *options):
    data = saved(made_up(schema, 600), folder / "train.csv")
    run("train", "--schema", schema, "--data", data, "--out", folder / "model", *SMALL, *options)
    return folder / "model"


@pytest.mark.parametrize("schema", DATASETS)
def test_evaluate_counts_what_the_detector_says(schema, tmp_path, monkeypatch):
    monkeypatch.setattr(evaluate, "_BATCH_ROWS", 150)
    model = trained(schema, tmp_path, "--detector", "dt-rf-hgb")
    data = saved(made_up(schema, 400, seed=1), tmp_path / "test.csv")
    result, detector, table = evaluated(model, data), load_detector(model), read_table(data, schema)
    rows, truth = table.encoded(detector.columns), table.attack
    said, first, _ = detector.judge(rows)

    assert result["f1"] > 0.85
    cells = [truth & said, ~truth & said, ~truth & ~said, truth & ~said]
    assert [result[key] for key in ("tp", "fp", "tn", "fn")] == [each.sum() for each in cells]
    assert result["mcc"] == pytest.approx(matthews_corrcoef(truth, said))
    assert result["roc_auc"] == pytest.approx(roc_auc_score(truth, detector.scores(rows)))
    assert result["first_stage"]["fn"] == (truth & ~first).sum()
    assert result["overturned"] == {
        "to_attack": {"rightly": (cells[0] & ~first).sum(), "wrongly": (cells[1] & ~first).sum()},
        "to_benign": {"rightly": (cells[2] & first).sum(), "wrongly": (cells[3] & first).sum()},
    }
    assert {name: line["recall"] for name, line in result["by_type"].items()} == pytest.approx(
        {name: said[table.types == name].mean() for name in set(table.types[truth])}
    )
    confusion = result["confusion"]
    assert confusion["benign"]["benign"] == result["tn"]
    assert sum(sum(line.values()) for line in confusion.values()) == 400
    assert all(max(line, key=line.get) == family for family, line in confusion.items())
    assert schema != "nsl-kdd" or list(confusion) == ["benign", "DoS", "Probe"]
    assert f"ROC-AUC is {result['roc_auc']:.4f}" in run("evaluate", "--model", model, "--data", data)


def test_rows_of_one_class_have_no_roc_auc(tmp_path):
    model, data = trained("nsl-kdd", tmp_path, "--detector", "DT"), tmp_path / "benign.csv"
    result = evaluated(model, saved(made_up("nsl-kdd").assign(**{"class": "normal"}), data))
    assert (result["roc_auc"], result["tp"], result["fp"] + result["tn"]) == (None, 0, 60)
    assert "ROC" not in run("evaluate", "--model", model, "--data", data)


def test_evaluate_names_a_missing_column(tmp_path):
    model = trained("5g-nidd", tmp_path, "--detector", "DT", "--protocol", "paper")
    assert any("leaking" in spot for spot in read_manifest(model).card["blind_spots"])
    with pytest.raises(IdsError, match="lacks the column Offset"):
        evaluated(model, saved(made_up("5g-nidd").drop(columns="Offset"), tmp_path / "test.csv"))


def test_a_bundle_keeps_only_the_rows_that_it_may(tmp_path):
    data = gather([saved(made_up("unsw-nb15", 600), tmp_path / "a.csv")], "unsw-nb15", Selection())
    ours = np.arange(600) < 100
    bundle = train("model", data._replace(keepable=ours), Profile("DT"), Recipe())
    rows = data.table.encoded(bundle.manifest.columns)
    assert np.array_equal(bundle.extras["attacks"], rows[ours & data.table.attack])
    assert not {*map(bytes, rows)} & {*map(bytes, bundle.check_rows)}
    assert bundle.detector().usual[0].sum() == (~data.table.attack).sum()
    assert set(read_extras(trained("unsw-nb15", tmp_path, "--detector=DT", "--no-attack-rows"))) == {"usual"}


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--detector=DT-LR-DT", "is not a detector"),
        ("--detector=ONNX-DT-DT", "go together"),
        ("--set=HGB.depth", "is not a setting"),
        ("--set=HGB.depth=3", "cannot fit HGB"),
        ("--set=SVM.C=3", "unknown learner"),
        ("--schema=nslkdd", "unknown schema"),
    ],
)
def test_a_wrong_option_is_explained_and_writes_nothing(option, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        trained("nsl-kdd", tmp_path, option)
    assert not (tmp_path / "model").exists()


def test_a_labelled_flow_log_is_its_own_manifest(shared_data):
    log = shared_data / "captures/exports/iot23_zeek_conn_labeled.log"
    table = gather([log], "probe", Selection()).table
    assert len(table.types)
    assert set(table.origins) == {log.name}


def test_a_manifest_of_captures_trains_and_scores(tmp_path):
    write(tmp_path / "scan.pcap", timed([tcp(dport=port) for port in range(1, 700)], gap=0.03))
    write(tmp_path / "talk.pcap", timed([udp(sport=5000 + k % 3) for k in range(200)], gap=0.3))
    (tmp_path / "broken.pcap").write_bytes(b"not a capture")
    (manifest := tmp_path / "manifest.csv").write_text(
        f"File;Kind;Attackers;Victims\nscan.pcap;syn_scan;{UE};{SERVER}\ntalk.pcap;benign;;\nbroken.pcap;benign;;\n"
    )
    model = tmp_path / "model"
    run("train", "--schema", "probe", "--data", manifest, "--detector", "DT-DT-DT", "--out", model)
    result = evaluated(model, manifest)
    assert result["by_type"]["port_scan"]["rows"] == 699
    assert result["recall"] > 0.9
    assert (result["captures"]["named"], result["captures"]["false_incidents"]) == (1, 0)
    assert result["captures"]["skipped"] == [str(tmp_path / "broken.pcap")]
    assert "found 1 of 1 attack captures" in run("evaluate", "--model", model, "--data", manifest)
    run("adapt", "--model", model, tmp_path / "scan.pcap", "--out", tmp_path / "adapted")
    assert evaluated(tmp_path / "adapted", manifest)["tp"] < result["tp"]
