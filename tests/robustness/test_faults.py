"""The machine fails the product: a kill, a full disk, an output that cannot be written."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import closing

import pytest
from onnxruntime import InferenceSession
from skl2onnx import to_onnx
from sklearn.linear_model import LogisticRegression

from benchmarks.mixed_load import Load, Receiver, probe_settings
from ids_plugin.detect.bundle import find_bundle, load_detector, read_manifest
from ids_plugin.errors import IdsError
from ids_plugin.settings import SMALLEST_LIMITS
from tests.learn.tables import SMALL, made_up, run, saved
from tests.learn.test_adapt import noisy_client
from tests.learn.test_first_stage import MATRIX, ROWS, fitted
from tests.scenes import scan, write
from training.lab.daemon import Daemon
from training.lab.hosts import isolated_host

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="test hosts need root")

KILLED_AT_THE_MANIFEST = """
import os, sys
from ids_plugin.cli import main
sys.addaudithook(
    lambda event, details: event == "os.rename"
    and str(details[1]).endswith("manifest.json")
    and os.kill(os.getpid(), 9)
)
main()
"""


@needs_root
def test_kill_9_loses_no_spooled_event(pytestconfig):
    command = [sys.executable, "-m", "tests.robustness.kills", "4"]
    done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr


def killed_at_the_last_moment(*arguments):
    command = [sys.executable, "-c", KILLED_AT_THE_MANIFEST, *map(str, arguments)]
    assert subprocess.run(command, capture_output=True, timeout=600).returncode == -signal.SIGKILL


def is_whole(folder, manifest):
    return read_manifest(folder) == manifest and all(
        load_detector(folder, name) for name in manifest.profiles
    )


def test_a_killed_train_leaves_the_old_bundle_whole_and_can_be_run_again(tmp_path):
    data, model = saved(made_up("unsw-nb15", 300), tmp_path / "train.csv"), tmp_path / "model"
    train = ("train", "--schema", "unsw-nb15", "--data", data, "--out", model, *SMALL, "--detector")
    run(*train, "DT")
    old = read_manifest(model)
    killed_at_the_last_moment(*train, "RF")
    assert is_whole(model, old)
    run(*train, "RF")
    assert read_manifest(model) != old


def test_a_killed_adapt_leaves_the_old_bundle_whole(tmp_path):
    model = shutil.copytree(find_bundle("probe"), tmp_path / "model")
    day = write(tmp_path / "day.pcap", noisy_client(1), scan())
    killed_at_the_last_moment("adapt", day, "--out", model)
    assert is_whole(model, read_manifest("probe"))


def test_a_replay_whose_output_is_full_fails_in_one_line(tmp_path):
    command = ["sh", "-c", 'exec "$@" > /dev/full', "-", sys.executable, "-m", "ids_plugin", "replay"]
    done = subprocess.run([*command, write(tmp_path / "scan", scan())], capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr == "Error: output: No space left on device; put that right and try again\n"


@needs_root
def test_a_daemon_outlives_a_full_disk_and_its_counters_add_up(tmp_path):
    """Spools, subscribers, templates and the file of events are on that disk, and no log can be written."""
    (disk := tmp_path / "disk").mkdir()
    config, summary_file = tmp_path / "probe.yaml", tmp_path / "summary.json"
    settings = probe_settings(disk, health={"window_seconds": 1}, limits=SMALLEST_LIMITS.model_dump())
    config.write_text(json.dumps(settings))
    arguments, no_log = (
        ("--config", config, "--summary", summary_file),
        ["sh", "-c", 'exec "$@" 2>/dev/full', "-"],
    )
    with isolated_host() as host, closing(Load(host)) as load, closing(Receiver(host)) as receiver:
        host.run(f"mount -t tmpfs -o size=32m small {disk}")
        receiver.serve()

        def under_load_until(*wanted):
            def came():
                load.step()
                load.scan(ports=60)
                receiver.serve()
                time.sleep(0.1)
                events = [json.loads(event) for event in receiver.events.values()]
                health = [event["health"] for event in events if "health" in event]
                return set(wanted) <= {f"{each['code']} {each['state']}" for each in health}

            daemon.until(came, 120)

        with Daemon(host, tmp_path, *arguments, prefix=no_log) as daemon:
            host.run(f"cat /dev/zero > {disk}/ballast || true")
            under_load_until("disk_full raised", "state_unsaved raised", "sink_away raised")
            host.run(f"rm {disk}/ballast")
            under_load_until("state_unsaved recovered", "sink_back recovered")
            daemon.process.terminate()
            while daemon.process.poll() is None:
                receiver.serve()
                daemon.notices()
                time.sleep(0.01)
        receiver.serve()
        assert daemon.process.returncode == 1  # It could not print its summary.
        assert set(host.path(disk / "eve.json").read_bytes().splitlines()) == set(receiver.events.values())
        summary = json.loads(summary_file.read_text())
        with Daemon(host, tmp_path, *arguments) as daemon:
            assert daemon.metric("sessions") == summary["subscribers"]["sessions"] > 0

    link, verdicts = summary["interfaces"]["lo"], summary["verdicts"]
    assert link["received"] - link["dropped"] >= summary["packets"]  # The rest came after the stop.
    exported = 12 * summary["records"]["received"]
    assert summary["packets"] == summary["census"]["packets"] - exported + sum(summary["ignored"].values())
    assert summary["exports"]["records"] == summary["records"]["received"]
    assert verdicts["judged"] + verdicts["shed"] >= summary["flows"]
    assert summary["incidents"] and len(summary["sinks"]) == 3
    for sink in summary["sinks"].values():
        assert sink["accepted"] == len(receiver.events)
        taken = sink["recovered"] + sink["accepted"] + sink["resent"]
        assert taken == sink["sent"] + sum(sink["dropped"].values()) + sink["depth"]


def test_a_runtime_whose_predictions_have_changed_is_refused(tmp_path, monkeypatch):
    own = LogisticRegression().fit(MATRIX, ROWS["label"])
    fitted(tmp_path, to_onnx(own, MATRIX, options={"zipmap": False}), "--first-stage-columns=sttl,dur")
    assert load_detector(tmp_path / "model")
    predict = InferenceSession.run
    monkeypatch.setattr(InferenceSession, "run", lambda *given: [1 - each for each in predict(*given)])
    with pytest.raises(IdsError, match="failed its self-check"):
        load_detector(tmp_path / "model")
