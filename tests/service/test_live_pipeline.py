"""The pipeline as the daemon drives it, on made-up traffic and made-up time."""

import dataclasses
import subprocess
import sys

import numpy as np
import pytest
from scapy.utils import wrpcap

from ids_plugin.capture.ring import BLOCK_TIMEOUT_MS
from ids_plugin.detect.bundle import load_detector
from ids_plugin.errors import UsageError
from ids_plugin.features import schema
from ids_plugin.features.probe.extractor import SCHEMA
from ids_plugin.flow.record import ACK, PSH, RST, SECOND, SYN, UDP, Cuts
from ids_plugin.incidents.policy import Policy
from ids_plugin.pipeline import Pipeline
from ids_plugin.service.daemon import POLL_SECONDS
from ids_plugin.service.own_traffic import allowing_own_traffic
from ids_plugin.settings import Settings
from ids_plugin.sinks.syslog import SyslogSettings
from ids_plugin.synthetic.script import Ends, Script, client_ports, ipv4
from tests.service.traffic import START, capture_file, feed
from tests.subscribers.messages import SMF, UPF, Session

SLOWER_SCHEMA = dataclasses.replace(SCHEMA, name="slower", cuts=Cuts(5 * SECOND, 120 * SECOND))
RANDOM = np.random.default_rng(3)
HOST, TARGET = ipv4("10.45.0.2"), ipv4("203.0.113.7")


def port_scan(start=0.0, source=HOST, target=TARGET):
    ends = Ends(source, target, 40000, np.arange(1, 1001))
    return Script(start + np.arange(1000) / 2000, ends).send(flags=SYN).reply(flags=RST | ACK)


def syn_flood(start=0.0):
    ends = Ends(HOST, TARGET, client_ports(RANDOM, 9000), 443)
    return Script(start + np.arange(9000) / 6000, ends).send(flags=SYN)


@pytest.fixture
def live(tmp_path):
    def make(model="probe", **settings):
        limits = {"flows": 1 << 16, "windows": 1 << 16}
        return Pipeline(
            load_detector(model), Settings(state_dir=tmp_path, limits=limits, **settings), live=True
        )

    return make


@pytest.mark.parametrize("attack", [port_scan, syn_flood])
@pytest.mark.parametrize("start", [0.0, 0.12, 0.24])
def test_the_alert_is_due_within_two_seconds_of_the_first_packet(live, tmp_path, attack, start):
    on_the_way = 2 * BLOCK_TIMEOUT_MS / 1000 + 2 * POLL_SECONDS
    with live() as pipeline:
        alerts = feed(pipeline, capture_file(tmp_path / "attack.pcap", attack(start)))
        alerts += pipeline.advance(START + int((start + 2 - on_the_way) * SECOND))
    assert [(alert.kind.name, alert.state) for alert in alerts] == [(attack.__name__, "open")]


@pytest.mark.parametrize(
    ("alerts", "incidents"),
    [
        ({"allow": [{"sources": ["10.45.0.0/16"]}]}, 0),
        ({"allow": [{"sources": ["10.46.0.0/16", "2001:db8::/32"]}]}, 1),
        ({"allow": [{"targets": ["203.0.113.7"], "ports": [443]}]}, 0),
        ({"allow": [{"targets": ["203.0.113.7"], "ports": [80]}]}, 1),
        ({"allow": [{"kinds": ["icmp_flood"]}]}, 0),
        ({"allow": [{"kinds": ["port_scan"]}]}, 1),
        ({"min_severity": "medium"}, 1),
        ({"min_severity": "high"}, 0),
    ],
)
def test_the_allow_list_and_the_minimum_severity(live, tmp_path, rule_model, alerts, incidents):
    with live(rule_model("flows", "pair_long_flows", "icmp_flood"), alerts=alerts) as pipeline:
        feed(pipeline, capture_file(tmp_path / "flood.pcap", syn_flood()))
        pipeline.finish()
    assert pipeline.counters()["incidents"]["opened"] == incidents


def test_another_schema_ends_the_old_incidents_and_keeps_the_subscribers(
    live, tmp_path, rule_model, monkeypatch
):
    monkeypatch.setitem(schema.SCHEMAS, "slower", f"{__name__}:SLOWER_SCHEMA")
    set_up = Session().set_up()
    for packet in set_up:
        packet.time = START / SECOND - 1
    wrpcap(str(tmp_path / "n4.pcap"), set_up)
    with live(rule_model("old"), subscribers={"n4_peers": [SMF, UPF], "identity": "clear"}) as pipeline:
        feed(pipeline, tmp_path / "n4.pcap")
        assert not feed(pipeline, capture_file(tmp_path / "first.pcap", port_scan()))
        with pytest.raises(UsageError, match="which packets do not give"):
            pipeline.use(load_detector(rule_model("wrong", "ttl")), Policy())
        ended = pipeline.use(load_detector(rule_model("new", schema="slower")), Policy())
        assert [(alert.model, alert.state) for alert in ended] == [("old", "open"), ("old", "close")]
        assert not feed(pipeline, capture_file(tmp_path / "second.pcap", port_scan(2)))
        assert not pipeline.advance(START + 6 * SECOND)
        (alert,) = pipeline.advance(START + 9 * SECOND)
    assert (alert.model, alert.subscriber["supi"]) == ("new", "imsi-001010000000001")
    counters = pipeline.counters()
    assert (counters["meter"]["flows"], counters["incidents"]["opened"]) == (2001, 2)


def test_our_own_syslog_is_allowed_but_not_an_attack_on_its_receiver(live, tmp_path, rule_model):
    policy = allowing_own_traffic(Policy(), [SyslogSettings(address="udp://127.0.0.9"), SyslogSettings()])
    model = rule_model("busy", "pair_short_packet_rate", "udp_flood")
    for source, attackers in [("127.0.0.1", []), ("10.45.0.2", [HOST])]:
        stream = Script(0, Ends(ipv4(source), ipv4("127.0.0.9"), 40000, 514, UDP)).send(900, 0, 3000, 0.001)
        with live(model, alerts=policy) as pipeline:
            alerts = feed(pipeline, capture_file(tmp_path / "syslog.pcap", stream)) + pipeline.finish()
        assert [alert.flow["src_lo"] for alert in alerts if alert.state == "open"] == attackers


def resolver():
    servers = RANDOM.integers(1 << 24, size=400)
    ends = Ends(HOST, ipv4("23.0.0.0", RANDOM.choice(servers, 9000)), client_ports(RANDOM, 9000), 53, UDP)
    asked = Ends(
        ipv4("10.45.1.0", RANDOM.integers(250, size=15000)), HOST, client_ports(RANDOM, 15000), 53, UDP
    )
    return [
        Script(RANDOM.uniform(0, 30, count), each)
        .send(RANDOM.integers(30, 70, count))
        .reply(RANDOM.integers(60, 400, count))
        for each, count in ((ends, 9000), (asked, 15000))
    ]


NOISE = {
    "ipfix": [Script(0, Ends(HOST, TARGET, 40000, 4739, UDP)).send(1400, count=3000, gap=0.01)],
    "tls_syslog": [
        Script(0, Ends(HOST, TARGET, 40000, 6514))
        .handshake()
        .send(1300, PSH | ACK, count=600, gap=0.05)
        .reply(0, ACK, count=600, gap=0.05)
    ],
    "dhcp": [Script(0, Ends(ipv4("0.0.0.0"), ipv4("255.255.255.255"), 68, 67, UDP)).send(300, 0, 300, 0.1)],
    "mdns": [
        Script(
            RANDOM.uniform(0, 5, 200),
            Ends(ipv4("10.45.0.1", np.arange(200)), ipv4("224.0.0.251"), 5353, 5353, UDP),
        ).send(120, count=6, gap=5)
    ],
    "multicast_video": [
        Script(0, Ends(HOST, ipv4("239.1.1.1"), 5004, 5004, UDP)).send(1328, 0, 15000, 0.002)
    ],
    "resolver": resolver(),
}


@pytest.mark.parametrize("noise", NOISE)
def test_noise_raises_no_alert(live, tmp_path, noise):
    with live() as pipeline:
        alerts = feed(pipeline, capture_file(tmp_path / "noise.pcap", *NOISE[noise])) + pipeline.finish()
    assert pipeline.counters()["verdicts"]["judged"] > 20
    assert [alert.reason for alert in alerts] == []


AFTER_WARM_UP = """
import gc, sys
from numba.core.dispatcher import Dispatcher
from ids_plugin.capture.files import Reading, read_frames
from ids_plugin.capture.frames import Frames
from ids_plugin.detect.bundle import load_detector
from ids_plugin.pipeline import Pipeline
from ids_plugin.service.warmup import warm_up
from ids_plugin.settings import Settings

def loaded():
    found = [each for each in gc.get_objects() if isinstance(each, Dispatcher)]
    return {(each.py_func.__name__, signature) for each in found for signature in each.signatures}

meter, folder, *captures = sys.argv[1:]
batches = [Frames(each.data.copy(), each.index.copy()) for each in read_frames(captures, Reading())]
detector = load_detector("probe")
settings = Settings(meter=meter, state_dir=folder, subscribers={"n4_peers": ["10.4.0.0/24"]})
warm_up(detector, settings)
before = loaded()
with Pipeline(detector, settings, live=True) as pipeline:
    alerts = [alert for frames in batches for alert in pipeline.add(frames)] + pipeline.finish()
    pipeline.source.subscribers.save(wait=True)
print(alerts[0].subscriber["supi"][:4], sorted(name for name, _ in loaded() - before))
"""


@pytest.mark.parametrize("meter", ["native", "nfstream"])
def test_after_the_warm_up_no_kernel_is_left_to_load(tmp_path, meter):
    set_up = Session().set_up()
    for packet in set_up:
        packet.time = START / SECOND - 1
    wrpcap(str(tmp_path / "n4.pcap"), set_up)
    captures = [tmp_path / "n4.pcap", capture_file(tmp_path / "scan.pcap", port_scan())]
    command = [sys.executable, "-c", AFTER_WARM_UP, meter, tmp_path, *captures]
    assert subprocess.check_output(command, text=True, timeout=300) == "anon []\n"
