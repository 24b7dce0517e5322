"""`ids-plugin run` as a process on a test host."""

import json
import os
import signal
import time
from pathlib import Path

import numpy as np
import pytest

from ids_plugin.detect.manifest import Manifest
from ids_plugin.detect.profile import Profile
from ids_plugin.learn.fit import ModelPool
from ids_plugin.learn.learners import Recipe
from tests.service.traffic import cli, mute, scan, send_udp, udp_socket
from tests.sinks.rsyslog import eventually
from training.lab.daemon import Daemon
from training.lab.repeating import background


def health(daemon):
    return [(event["health"]["code"], event["health"]["state"]) for event in daemon.events("health")]


def descendants(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for listed in lists for child in listed.read_text().split()]
    return children + [each for child in children for each in descendants(child)]


def test_two_plain_runs_alert_on_a_scan_followed_by_silence(hosts, tmp_path):
    client, server = hosts
    with (
        Daemon(server, tmp_path / "one", "-i", "lab0", "--summary", tmp_path / "summary.json") as native,
        Daemon(server, tmp_path / "two", "-i", "lab0", "--meter", "nfstream") as nfstream,
    ):
        assert "using a free port" in nfstream.log()
        scan(client, server.address)
        for daemon in native, nfstream:
            alert = daemon.until(lambda daemon=daemon: daemon.events("alert"))[0]
            assert (alert["ids"]["kind"], alert["src_ip"]) == ("port_scan", client.address)
            daemon.until(lambda daemon=daemon: daemon.metric("verdicts_total") >= 1000)
            assert daemon.metric("incidents_open") == 1
            assert daemon.stop() == 0
            assert [alert["ids"]["state"] for alert in daemon.events("alert")] == ["open", "close"]
            assert not health(daemon)
            assert daemon.notices().index("READY=1") < daemon.notices().index("STOPPING=1")
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["incidents_by_kind"] == {"port_scan": 1}
    assert summary["packets"] == summary["interfaces"]["lab0"]["received"] >= 2000


def test_ready_means_capturing_and_a_stop_flushes(hosts, tmp_path, rule_model):
    client, server = hosts
    mute(client, server)
    with Daemon(server, tmp_path, "-i", "lab0", "--model", rule_model("ports")) as daemon:
        daemon.process.send_signal(signal.SIGSTOP)
        send_udp(client, server.address, range(1, 301))
        daemon.process.send_signal(signal.SIGINT)
        daemon.process.send_signal(signal.SIGCONT)
        assert daemon.process.wait(60) == 0
        assert [alert["ids"]["state"] for alert in daemon.events("alert")] == ["open", "close"]
        assert "1 incident in 300 packets" in daemon.log()


def test_an_endless_flood_is_alerted_while_it_runs(hosts, tmp_path):
    client, server = hosts
    mute(client, server)
    with Daemon(server, tmp_path, "-i", "lab0") as daemon:

        def burst():
            for _ in range(20):
                send_udp(client, server.address, [80] * 2, b"")
            time.sleep(0.002)

        with background(burst, seconds=60):
            alert = daemon.until(lambda: daemon.events("alert"), 50)[0]
    assert (alert["ids"]["state"], alert["dest_ip"]) == ("open", server.address)


def test_a_killed_or_stuck_worker_is_noticed_and_leaves_no_orphan(hosts, tmp_path, rule_model):
    client, server = hosts
    mute(client, server)
    with Daemon(
        server, tmp_path, "-i", "lab0", "--meter", "nfstream", "--model", rule_model("ports")
    ) as daemon:
        first = daemon.until(lambda: descendants(daemon.process.pid)[1:] and descendants(daemon.process.pid))
        os.kill(first[-1], signal.SIGKILL)
        daemon.until(lambda: ("meter_restarted", "raised") in health(daemon))
        send_udp(client, server.address, range(1, 301))
        daemon.until(lambda: daemon.events("alert"))
        second = descendants(daemon.process.pid)
        os.kill(second[-1], signal.SIGSTOP)
        send_udp(client, server.address, [9])
        assert daemon.stop() == 0
        eventually(lambda: not any(Path(f"/proc/{pid}").exists() for pid in first + second))


def test_troubles_are_raised_in_the_feed_and_recover(hosts, tmp_path):
    client, server = hosts
    mute(client, server)
    config = tmp_path / "probe.yaml"
    config.write_text(
        "capture: {interfaces: lab0, buffer_mb: 4}\nhealth: {silence_seconds: 2, window_seconds: 1}\n"
        "alerts: {allow: {ports: 9}}"
    )
    with Daemon(server, tmp_path, "--config", config) as daemon:

        def expect(code, state):
            daemon.until(lambda: (code, state) in health(daemon))

        expect("link_silent", "raised")
        assert daemon.metric("health_raised", code="link_silent") == 1
        server.run("ip link set lab0 down")
        expect("link_down", "raised")
        server.run("ip link set lab0 up")
        expect("link_down", "recovered")
        expect("link_silent", "recovered")
        mute(client, server)
        daemon.process.send_signal(signal.SIGSTOP)
        send_udp(client, server.address, [9] * 10_000, bytes(1000))
        daemon.process.send_signal(signal.SIGCONT)
        expect("capture_loss", "recovered")
        dropped = daemon.metric("interface_dropped_packets_total", interface="lab0")
        assert 0 < dropped == 10_000 - daemon.metric("packets_total")
        send_udp(client, server.address, [8805])
        expect("pfcp_ignored", "raised")
        assert "set subscribers.n4_peers" in daemon.log()
        loss = next(event for event in daemon.events("health") if event["health"]["code"] == "capture_loss")
        assert loss["in_iface"] == "lab0"
        assert not {"alert", "src_ip", "ids"} & loss.keys()


def test_sighup_swaps_allow_list_profile_and_model_and_survives_a_bad_file(hosts, tmp_path, rule_model):
    client, server = hosts
    mute(client, server)
    config, ports = tmp_path / "probe.yaml", rule_model("ports")
    config.write_text(f"model: {ports}\nalerts: {{allow: {{sources: {client.address}}}}}")
    with Daemon(server, tmp_path, "--config", config, "-i", "lab0") as daemon:
        send_udp(client, server.address, range(1, 301))
        daemon.until(
            lambda: daemon.metric("allowed_verdicts_total") > 200 and not daemon.metric("flows_open")
        )

        for bad, cause in [("modle: x", "did you mean 'model'"), (f"model: {tmp_path}", "unknown model")]:
            config.write_text(bad)
            daemon.reload()
            assert cause in daemon.log()
        daemon.until(lambda: ("reload_failed", "raised") in health(daemon))
        assert daemon.metric("model_info", model="ports") == 1
        assert not daemon.events("alert")

        config.write_text(f"model: {ports}\nprofile: quiet\ntunnels: no\nlimits: {{flows: 5000}}")
        daemon.reload()
        assert "restart to apply the changes to tunnels, limits.flows." in daemon.log()
        send_udp(client, server.address, range(1, 301))
        daemon.until(lambda: daemon.events("alert"))

        config.write_text(f"model: {rule_model('flows', 'pair_long_flows', 'udp_flood')}")
        daemon.reload()
        send_udp(client, server.address, range(1, 301))
        daemon.until(lambda: len(daemon.events("alert")) == 3)
        told = [
            [alert["ids"][key] for key in ("state", "model", "profile")] for alert in daemon.events("alert")
        ]
        assert told == [
            ["open", "ports", "quiet"],
            ["close", "ports", "quiet"],
            ["open", "flows", "balanced"],
        ]
        reloading = daemon.notices().index("RELOADING=1")
        assert daemon.notices()[reloading + 1].startswith("MONOTONIC_USEC=")


def test_a_large_model_is_reloaded_under_traffic_with_no_gap(hosts, tmp_path):
    client, server = hosts
    mute(client, server)
    random = np.random.default_rng(0)
    rows, labels = np.float32(random.random((20_000, 1))), random.choice(["benign", "anomaly"], 20_000)
    pool = ModelPool(rows, labels, recipe=Recipe({"ET": {"n_estimators": 40, "n_jobs": 1}}))
    pool.bundle(Manifest("large", "probe", ("pair_long_ports",), {"balanced": Profile("ET")})).save(
        tmp_path / "large"
    )
    config, sent = tmp_path / "probe.yaml", []
    config.touch()
    with Daemon(server, tmp_path, "--config", config, "-i", "lab0") as daemon, udp_socket(client) as sender:
        with background(lambda: sent.append(sender.sendto(b"", (server.address, 9))) or time.sleep(0.001)):
            config.unlink()
            os.mkfifo(config)  # The reload lasts until this is written.
            daemon.process.send_signal(signal.SIGHUP)
            daemon.until(lambda: "RELOADING=1" in daemon.notices())
            fed, read = daemon.notices().count("WATCHDOG=1"), len(sent)
            daemon.until(lambda: daemon.notices().count("WATCHDOG=1") > fed + 1)
            daemon.until(lambda: daemon.metric("packets_total") > read)
            config.write_text("model: large")
            daemon.until(lambda: daemon.metric("model_info", model="large"))
        daemon.until(lambda: daemon.metric("packets_total") == len(sent))
        assert daemon.metric("interface_dropped_packets_total") == 0


def test_a_stalled_sink_holds_up_neither_capture_nor_a_stop(hosts, tmp_path, rule_model):
    client, server = hosts
    mute(client, server)
    stalled, config = tmp_path / "stalled", tmp_path / "probe.yaml"
    os.mkfifo(stalled)
    pipe = os.open(stalled, os.O_RDWR | os.O_NONBLOCK)
    os.write(pipe, bytes(1 << 20))
    config.write_text(
        f"model: {rule_model('ports')}\nstate_dir: state\ncapture: {{interfaces: lab0}}\n"
        "sinks: [{type: stdout}, {type: file, path: eve.json}, {type: syslog, address: 'tcp://127.0.0.1:1'}]"
    )
    into_full_pipe = ["sh", "-c", f'exec "$@" > {stalled}', "-"]
    with Daemon(server, tmp_path, "--config", config, prefix=into_full_pipe) as daemon:
        send_udp(client, server.address, range(1, 301))
        written = (tmp_path / "eve.json").read_text
        daemon.until(lambda: daemon.metric("incidents_total") and "sink_away" in written())
        daemon.until(lambda: "port_scan" in written() and daemon.metric("spool_depth", sink="stdout"))
        assert daemon.metric("spool_depth", sink="tcp://127.0.0.1:1") > 0

        second = cli("run", "--config", config, host=server)
        assert second.returncode == 1
        assert (
            second.stderr
            == f"Error: another ids-plugin is using {tmp_path}/state; give each its own state_dir\n"
        )
        config.write_text("capture: {interfaces: lab0}\nmetrics: {listen: '127.0.0.1:9852'}")
        third = cli("run", "--config", config, host=server)
        assert third.returncode == 1
        assert "127.0.0.1:9852: Address already in use; change metrics.listen" in third.stderr
        assert daemon.stop() == 0
    os.close(pipe)


@pytest.mark.parametrize(
    ("arguments", "message"), [((), "nothing to capture from"), (("-i", "lab"), "did you mean 'lab0'?")]
)
def test_wrong_usage_is_one_line(hosts, arguments, message):
    result = cli("run", *arguments, host=hosts[1])
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert message in result.stderr
