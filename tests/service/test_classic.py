"""configs/classic.yaml on a live link: NFStream, the 5G-NIDD mapper, the shipped profile, and rsyslog."""

import json
from pathlib import Path

import yaml

from tests.service.traffic import scan
from tests.sinks.rsyslog import Rsyslog
from training.lab.daemon import Daemon

CLASSIC = Path(__file__).parents[2] / "configs" / "classic.yaml"


def alerts_at(siem):
    events = [json.loads(record.text) for record in siem.records()]
    return [event for event in events if event["event_type"] == "alert"]


def test_a_scan_reaches_rsyslog_while_the_daemon_runs(hosts, tmp_path):
    client, server = hosts
    on_server = ("nsenter", f"--net=/proc/{server.holder_pid}/ns/net")
    with Rsyslog(tmp_path / "rsyslog", "tcp", prefix=on_server) as siem:
        settings = yaml.safe_load(CLASSIC.read_text()) | {"state_dir": "state"}
        settings["capture"]["interfaces"], settings["sinks"][0]["address"] = ["lab0"], siem.address
        (config := tmp_path / "classic.yaml").write_text(yaml.safe_dump(settings))
        with Daemon(server, tmp_path, "--config", config) as daemon:
            assert "closed tcp ports (reset)" in scan(client, server.address)
            daemon.until(lambda: alerts_at(siem))
            assert daemon.stop() == 0
        events = alerts_at(siem)
    assert settings["meter"] == "nfstream"
    assert {(event["src_ip"], event["dest_ip"]) for event in events} == {(client.address, server.address)}
    assert {(event["ids"]["model"], event["ids"]["profile"]) for event in events} == {("5g-nidd", "balanced")}
    assert "port_scan" in {event["ids"]["kind"] for event in events}
