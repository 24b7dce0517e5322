"""A UE scans a server through a GTP-U tunnel that PFCP announced, and rsyslog learns who it was."""

import json
from contextlib import ExitStack

import pytest
from scapy.layers.inet import IP, UDP

from tests.service.traffic import cli, gtpu_endpoint, scan, tun_device, udp_socket
from tests.sinks.rsyslog import Rsyslog, eventually
from tests.subscribers.messages import Session
from training.lab.daemon import Daemon
from training.lab.hosts import CLIENT, FARM, SERVER

TARGET = "198.19.0.7"
SESSION = Session(smf="127.0.0.4", upf="127.0.0.7", upf_n3=SERVER, gnb=CLIENT)


@pytest.fixture
def mobile_network(hosts):
    """The client is the UE and its gNB. The server is the core, with N4 on loopback, and the target."""
    ue, core = hosts
    with ExitStack() as stack:
        radio = stack.enter_context(tun_device(ue, "ue0", f"{SESSION.ue}/32"))
        gateway = stack.enter_context(tun_device(core, "ogstun", "10.45.0.1/16"))
        ue.run(f"ip route replace {FARM} dev ue0")
        stack.enter_context(gtpu_endpoint(ue, radio, core, SESSION.teid))
        stack.enter_context(gtpu_endpoint(core, gateway, ue, SESSION.downlink_teid))
        yield ue, core


def announce(core):
    with udp_socket(core, (SESSION.smf, 8805)) as smf, udp_socket(core, (SESSION.upf, 8805)) as upf:
        for message in SESSION.set_up():
            sender = smf if message[IP].src == SESSION.smf else upf
            sender.sendto(bytes(message[UDP].payload), (message[IP].dst, 8805))


@pytest.mark.parametrize(
    ("meter", "interfaces", "restart"),
    [("native", "lab0, lo", True), ("nfstream", "lab0, lo", False), ("native", "lab0, lo, ogstun", False)],
)
def test_rsyslog_gets_one_incident_with_the_subscriber(mobile_network, tmp_path, meter, interfaces, restart):
    ue, core = mobile_network
    in_core = ("nsenter", f"--net=/proc/{core.holder_pid}/ns/net")
    with Rsyslog(tmp_path / "rsyslog", "tcp", prefix=in_core) as siem, ExitStack() as running:
        (config := tmp_path / "probe.yaml").write_text(
            f"meter: {meter}\nstate_dir: state\ncapture: {{interfaces: [{interfaces}]}}\n"
            f"subscribers: {{n4_peers: 127.0.0.0/24}}\nsinks: {{type: syslog, address: '{siem.address}'}}"
        )
        daemon = running.enter_context(Daemon(core, tmp_path, "--config", config))
        announce(core)
        if restart:
            assert daemon.stop() == 0
            daemon = running.enter_context(Daemon(core, tmp_path, "--config", config))
        assert "closed tcp ports (reset)" in scan(ue, TARGET)
        siem.wait_for(1)
        assert daemon.stop() == 0
        eventually(lambda: '"close"' in siem.records()[-1].text)
    events = [json.loads(record.text) for record in siem.records()]
    assert [event["event_type"] for event in events] == ["alert"] * 2
    assert len({event["ids"]["incident"] for event in events}) == 1
    alias = cli("pseudonym", SESSION.imsi, "--config", config).stdout.strip()
    for event in events:
        assert (event["ids"]["kind"], event["src_ip"], event["dest_ip"]) == ("port_scan", SESSION.ue, TARGET)
        known = {
            "role": "source",
            "ue_ip": SESSION.ue,
            "teid": SESSION.teid,
            "supi": alias,
            "dnn": "internet",
        }
        assert event["ids"]["subscriber"] == known
        assert SESSION.imsi not in json.dumps(event)
