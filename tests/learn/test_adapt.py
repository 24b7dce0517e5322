import gzip
import json

import numpy as np
import pytest

from ids_plugin.detect.bundle import load_detector, read_extras, read_manifest
from ids_plugin.detect.drift import Drift
from ids_plugin.errors import IdsError, UsageError
from ids_plugin.formats.eve import format_alert
from ids_plugin.formats.registry import load_format
from ids_plugin.learn.adapt import MAX_RECALL_LOSS, adapt
from ids_plugin.learn.marked import marked_rows
from ids_plugin.settings import Settings
from ids_plugin.synthetic.demo import attacks
from ids_plugin.synthetic.script import Ends, Script, client_ports, ipv4
from tests.scenes import alerts_of, command, crowd, kinds, scan, write
from training.probe.scenes import Scene, examples_of


def noisy_client(seed):
    """A meter reader that opens about forty short connections a second to its collector."""
    random = np.random.default_rng(seed)
    count = 3000
    starts = np.cumsum(random.exponential(1 / random.uniform(35, 45), count))
    ends = Ends(ipv4("10.45.1.1", seed), ipv4("198.51.100.20"), client_ports(random, count), 8080)
    return Script(starts, ends).handshake().exchange(random.integers(170, 200, count), 90).close().packets()


@pytest.fixture(scope="module")
def days(tmp_path_factory):
    folder = tmp_path_factory.mktemp("adapt")
    return [write(folder / f"day-{seed}.pcap", noisy_client(seed)) for seed in (1, 2)]


def test_a_noisy_client_is_silenced_on_another_day_and_attacks_are_not(days, tmp_path):
    assert alerts_of(days[1])
    result = adapt(days[:1], [], Settings(), tmp_path / "ours")
    assert (result.false_incidents.before > 0, result.false_incidents.after) == (True, 0)
    assert result.recall.before - result.recall.after <= MAX_RECALL_LOSS
    for profile in ("balanced", "recall"):
        assert not alerts_of(days[1], detector=load_detector(tmp_path / "ours", profile))
    staged = attacks(np.random.default_rng(1), ipv4("10.45.0.1", np.arange(200)))
    found = alerts_of(
        write(tmp_path / "attacks.pcap", *staged.values()), detector=load_detector(tmp_path / "ours")
    )
    assert kinds(found) == sorted(staged)
    assert read_manifest(tmp_path / "ours").profiles == read_manifest("probe").profiles


def test_alerts_marked_false_are_enough(days, tmp_path):
    marked = tmp_path / "false.jsonl"
    marked.write_bytes(b"\n".join(format_alert(alert, "probe") for alert in alerts_of(days[0])))
    done = command("adapt", "--false-alerts", marked, "--out", tmp_path / "ours")
    assert done.returncode == 0
    assert "Recall" in done.stdout
    assert not alerts_of(days[0], detector=load_detector(tmp_path / "ours"))
    assert "Adapted" in command("models", tmp_path / "ours").stdout


def test_alerts_are_read_in_any_json_format_and_layout(days, tmp_path):
    alert = alerts_of(days[0])[0]
    texts = [load_format(name).format_alert(alert, "probe") for name in ("eve", "ecs", "ocsf")]
    texts += [b"<13>Jan  4 probe ids: " + texts[0], json.dumps(json.loads(texts[0]), indent=2).encode()]
    texts += [texts[0].replace(b'"', b'""'), json.dumps({"message": texts[0].decode()}).encode()]
    (tmp_path / "false.gz").write_bytes(gzip.compress(b"\r\n".join(texts)))
    assert marked_rows(tmp_path / "false.gz", load_detector("probe")).tolist() == [alert.row.tolist()] * 7


def test_a_second_adaptation_keeps_the_first_and_warns_of_an_attack(days, tmp_path):
    adapt(days[:1], [], Settings(), tmp_path / "ours")
    result = adapt(
        [write(tmp_path / "scan.pcap", scan())], [], Settings(model=str(tmp_path / "ours")), tmp_path / "ours"
    )
    assert "port_scan from 10.45.0.7" in result.warnings[0]
    assert not alerts_of(days[1], detector=load_detector(tmp_path / "ours"))


def test_bad_input_writes_nothing(days, tmp_path):
    (tmp_path / "notes.txt").write_text("not an alert\n")
    with pytest.raises(IdsError, match=r"notes\.txt"):
        adapt([], [tmp_path / "notes.txt"], Settings(), tmp_path / "ours")
    with pytest.raises(UsageError, match="not a model bundle"):
        adapt(days, [], Settings(), tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_drift_is_unknown_at_first_and_larger_for_traffic_unlike_the_training_rows():
    usual = load_detector("probe").usual
    assert Drift(usual).distance is None
    distances = []
    for rows in (examples_of(Scene("day", "benign", crowd())).values, read_extras("probe")["attacks"]):
        drift = Drift(usual)
        for start in range(0, len(rows), 16):
            drift.add(rows[start : start + 16])
        distances.append(drift.distance)
    assert 0 < distances[0] < distances[1] < 1


def test_the_card_gives_data_features_profiles_scores_and_blind_spots():
    assert "probe" in command("models").stdout
    card = command("models", "probe").stdout
    for heading in ("Data and terms", "pair_long_ports", "weak-filter", "origins left out", "Blind spots"):
        assert heading in card
