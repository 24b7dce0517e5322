"""On a real cluster of two nodes, with a core each, so that the judge and the readers are apart."""

import bz2
import json
import os
import socket

import pytest

from ids_plugin.errors import IdsError, UsageError
from tests.learn.tables import SMALL as SMALL_MODELS
from tests.learn.tables import made_up, run, saved
from tests.parallel.inputs import SMALL, exported, replayed, rotated
from tests.sinks.rsyslog import eventually
from training.lab.ray_cluster import two_nodes

PATIENCE = 300


@pytest.fixture(scope="module")
def cluster():
    if os.geteuid():
        pytest.skip("test hosts need root")
    with two_nodes() as started:
        yield started


def replay_on(cluster, folder, paths, *options):
    config = folder / "config.yaml"
    config.write_text(json.dumps({"limits": SMALL, "host": "test", "state_dir": str(folder)}))
    with (folder / "events").open("w") as events:
        arguments = [*paths, "--config", config, "--summary", folder / "summary", *options]
        return cluster.command("replay", *arguments, stdout=events)


def outcome(process, folder):
    errors = process.communicate(timeout=PATIENCE)[1]
    assert process.returncode == 0, errors
    events = [json.loads(line) for line in (folder / "events").read_text().splitlines()]
    return events, json.loads((folder / "summary").read_text()) | {"seconds": 0}


def test_an_archive_of_two_probes_gives_one_process_s_result_though_workers_die(
    cluster, tmp_path, demo, n4_and_scan
):
    paths = [*rotated(demo, tmp_path, seconds=4), n4_and_scan]
    # The last file is slow to read, so that the judge is still at work after its first alerts.
    late = (tmp_path / "probe0-22.pcap").read_bytes()
    paths.append(slow := tmp_path / "slow.pcap.bz2")
    slow.write_bytes(bz2.compress(late) + bz2.compress(late[24:] * 100) * 6 + bz2.compress(late[24:40]))
    expected = replayed(paths, state_dir=tmp_path)
    process = replay_on(cluster, tmp_path, paths)

    def kill(task):
        assert process.poll() is None, process.stderr.read()
        return any(cluster.kill_worker(node, task) for node in cluster.nodes)

    eventually(lambda: kill("_read"), PATIENCE)
    eventually(lambda: (tmp_path / "events").stat().st_size and kill("_judge"), PATIENCE)
    events, summary = outcome(process, tmp_path)
    assert (events, summary) == expected
    floods = [each for each in summary["incidents"] if each["kind"] == "syn_flood"]
    assert len(floods) == 1 and floods[0]["packets"] > 15_000  # from four files
    assert any(
        (each["subscriber"] or {}).get("supi", "").startswith("anon-") for each in summary["incidents"]
    )
    assert "cut short" in summary["warnings"][0]


def test_exports_and_logs_give_one_process_s_result(cluster, tmp_path):
    paths = exported(tmp_path)
    events, summary = outcome(replay_on(cluster, tmp_path, paths, "--workers=2"), tmp_path)
    assert (events, summary) == replayed(paths)
    assert summary["incidents_by_kind"] == {"port_scan": 2}
    assert "y.log" in summary["warnings"][0]


def test_a_file_that_a_node_cannot_see_is_named(cluster, tmp_path):
    paths = exported(tmp_path)
    # To the driver this is the folder with the files. To a worker it is another.
    process = cluster.command("replay", *(f"/proc/self/cwd/{path.name}" for path in paths), cwd=tmp_path)
    errors = process.communicate(timeout=PATIENCE)[1]
    assert process.returncode == 1
    assert errors.count("\n") == 1 and "mount the archive at the same path" in errors


def test_a_sweep_fits_the_same_models_on_the_cluster(cluster, tmp_path):
    table = saved(made_up("5g-nidd", 400), tmp_path / "rows.csv")
    arguments = ["sweep", "--schema=5g-nidd", "--data", table, "--learners=rf", *SMALL_MODELS]
    process = cluster.command(*arguments, "--out", tmp_path / "spread")
    run(*arguments, "--out", tmp_path / "local")
    errors = process.communicate(timeout=PATIENCE)[1]
    assert process.returncode == 0, errors
    # A part's name holds its checksum.
    local, spread = (
        sorted(each.name for each in (tmp_path / name).glob("*.npz")) for name in ("local", "spread")
    )
    assert local == spread and len(local) > 7


def test_what_cannot_work_is_refused_before_ray_is_asked(demo):
    with pytest.raises(UsageError, match="not HOST:PORT"):
        run("replay", demo, "--ray", "ray://127.0.0.1:10001")
    with pytest.raises(UsageError, match="cannot read standard input"):
        run("replay", "-", "--ray", "127.0.0.1:6379")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(IdsError, match="no Ray cluster answers"):
            run("replay", demo, "--ray", f"127.0.0.1:{deaf.getsockname()[1]}")
