import numpy as np
import pytest

from ids_plugin.capture.files import Reading
from ids_plugin.detect.bundle import load_detector, read_extras, read_manifest, shipped_models
from ids_plugin.errors import UsageError
from ids_plugin.learn.captures import Capture
from ids_plugin.learn.examples import rows_of
from ids_plugin.learn.table import read_table
from ids_plugin.pipeline import schema_for
from ids_plugin.replay import replay
from ids_plugin.settings import Settings
from ids_plugin.synthetic.crowd import Crowd
from ids_plugin.synthetic.demo import write_demo
from ids_plugin.synthetic.script import ipv4
from ids_plugin.synthetic.writer import write_pcap

MODELS = ["nsl-kdd-full", "nsl-kdd"]


@pytest.mark.parametrize("model", MODELS)
def test_it_is_small_and_every_profile_passes_its_self_check(model):
    assert sum(path.stat().st_size for path in shipped_models()[model].iterdir()) <= 6e6
    loaded = [load_detector(model, name).profile for name in read_manifest(model).profiles]
    assert loaded == ["balanced", "recall", "quiet"]


def test_the_full_model_is_for_tables_and_keeps_none_of_their_rows():
    with pytest.raises(UsageError, match=r"num_failed_logins.* which packets do not give"):
        schema_for(load_detector("nsl-kdd-full"))
    assert list(read_extras("nsl-kdd-full")) == ["usual"]


def test_the_full_model_scores_what_its_card_says(shared_data):
    test = read_table(shared_data / "datasets/nsl-kdd/KDDTest+.txt.xz", "nsl-kdd")
    detector = load_detector("nsl-kdd-full")
    rows = test.encoded(detector.columns)
    flagged = detector.judge(rows).attack
    stated = read_manifest("nsl-kdd-full").card["scores"]["the test sets, which shaped nothing"][0]
    assert (flagged == test.attack).mean() == pytest.approx(stated["accuracy"], abs=0.002)
    assert flagged[~test.attack].mean() == pytest.approx(stated["false_alarms"], abs=0.002)
    assert (flagged[::8] == detector.judge_exactly(rows[::8].copy()).attack).mean() >= 0.995


def test_the_live_model_alerts_with_each_specialists_score(tmp_path):
    write_demo(capture := tmp_path / "demo.pcap")
    alerts = []
    replay([capture], load_detector("nsl-kdd"), Settings(), alerts.extend, Reading())
    assert "port_scan" in {alert.kind.name for alert in alerts}
    for alert in alerts:
        assert [vote["role"] for vote in alert.votes] == ["DoS", "Probe", "R2L", "U2R", "novelty", "meta"]
        assert all(0 <= vote["score"] <= 1 for vote in alert.votes)
    assert set(read_extras("nsl-kdd")) == {"attacks", "usual"}


def test_the_live_models_card_says_what_flows_cannot_show():
    assert any("R2L" in spot and "U2R" in spot for spot in read_manifest("nsl-kdd").card["blind_spots"])


@pytest.mark.parametrize("subscribers", [300, 20_000])
def test_on_a_busy_link_the_live_model_is_quiet_and_its_gate_agrees(subscribers, tmp_path):
    crowd = Crowd(np.random.default_rng(9), ipv4("10.45.0.2", np.arange(subscribers)))
    with (capture := tmp_path / "crowd.pcap").open("wb") as file:
        write_pcap(file, [crowd.traffic(max(20_000 / subscribers, 2))], snap=0)
    detector, alerts = load_detector("nsl-kdd"), []
    replay([capture], detector, Settings(), alerts.extend, Reading())
    assert not alerts
    schema = schema_for(detector)
    values = np.concatenate([each.values.copy() for each in rows_of(Capture(capture), schema, Settings())])
    rows = schema.encoder(detector.columns)(np.random.default_rng(0).permutation(values)[:2000])
    assert np.equal(detector.judge(rows), detector.judge_exactly(rows)).all(axis=0).mean() >= 0.995
