"""`check` and `pseudonym`."""

import shutil

from ids_plugin.service import check as checks
from ids_plugin.settings import Settings
from ids_plugin.subscribers.identity import pseudonym
from tests.service.traffic import cli


def test_a_sound_set_up_passes_and_nothing_is_created(hosts, tmp_path):
    config = tmp_path / "probe.yaml"
    config.write_text(
        "state_dir: state\ncapture: {interfaces: [lab0, lo], filter: udp}\n"
        "subscribers: {n4_peers: 10.4.0.0/24}\n"
        "sinks: {type: file, path: logs/eve.json}"
    )
    result = cli("check", "--config", config, host=hosts[1])
    assert result.returncode == 0
    assert [line.split()[0] for line in result.stdout.splitlines()] == ["ok"] * 7
    assert list(tmp_path.iterdir()) == [config]


def test_offloads_and_a_down_link_are_warnings(hosts):
    hosts[1].run("ethtool -K lab0 gro on; ip link set lab0 down")
    result = cli("check", "-i", "lab0", host=hosts[1])
    assert result.returncode == 0
    assert "warning  lab0 is down" in result.stdout
    assert "warning  lab0 merges packets (GRO)" in result.stdout
    assert "ethtool -K lab0 gro off" in result.stdout


def test_every_fault_is_listed_at_once(hosts, tmp_path, rule_model):
    model = shutil.copytree(rule_model("ports"), tmp_path / "model")
    next(model.glob("G-*")).write_bytes(b"damage")
    (tmp_path / "locked").mkdir(0o500)
    (config := tmp_path / "probe.yaml").write_text(
        "model: model\nstate_dir: locked/state\ncapture: {interfaces: [lab0, lab9]}\n"
        "subscribers: {key_file: key}\n"
        "sinks: [{type: file, path: locked/eve.json}, {type: syslog, address: 'tls://127.0.0.1', ca: ca.pem}]"
    )
    powerless = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
    result = cli("check", "--config", config, host=hosts[1], prefix=powerless)
    errors = [line for line in result.stdout.splitlines() if line.startswith("error")]
    causes = [
        "damaged",
        "CAP_NET_RAW",
        "'lab9'",
        "locked/eve.json",
        "ca.pem",
        "locked/state",
        "pseudonym key",
    ]
    assert result.returncode == 2
    assert [cause for cause, line in zip(causes, errors, strict=True) if cause not in line] == []


def test_a_pseudonym_needs_the_probes_key(tmp_path):
    (config := tmp_path / "probe.yaml").write_text("state_dir: .")
    refused = cli("pseudonym", "001010000000001", "--config", config)
    assert (refused.returncode, list(tmp_path.iterdir())) == (2, [config])
    (tmp_path / "pseudonym.key").write_text("k" * 32)
    result = cli("pseudonym", "001010000000001", "imsi-001010000000002", "--config", config)
    assert result.stdout.split() == [pseudonym(b"k" * 32, f"imsi-00101000000000{n}") for n in (1, 2)]


def test_a_folder_that_this_user_may_not_enter_does_not_end_the_list(tmp_path, monkeypatch):
    real = type(tmp_path).is_dir

    def is_dir(path):
        if path.name == "eve.json":
            raise PermissionError(13, "Permission denied", str(path))
        return real(path)

    monkeypatch.setattr(type(tmp_path), "is_dir", is_dir)
    sinks = [{"type": "file", "path": tmp_path / "eve.json"}, {"type": "stdout"}]
    results = list(checks.check(Settings(sinks=sinks)))
    assert [result.level for result in results] == ["ok", "error", "ok"]
    assert "eve.json: Permission denied" in results[1].text
