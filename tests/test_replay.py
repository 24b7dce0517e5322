"""The shipped default model, from files to alerts, on the faults that real links and files have."""

import csv
import gzip
import json

import numpy as np
import pytest
from scapy.layers.l2 import ARP

from ids_plugin.detect.bundle import load_detector, read_manifest
from ids_plugin.flow.record import SECOND, UPLINK
from ids_plugin.synthetic.crowd import Crowd
from ids_plugin.synthetic.script import ipv4, joined
from ids_plugin.synthetic.writer import tunnelled
from tests import packets
from tests.scenes import (
    SCANNER,
    SERVER,
    SUBSCRIBERS,
    VICTIM,
    alerts_of,
    closed,
    command,
    crowd,
    events,
    flood,
    kinds,
    scan,
    write,
    write_in_order,
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "capture.pcap"


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    path = tmp_path_factory.mktemp("demo") / "démo capture.pcap"
    assert command("demo", "--out", path).returncode == 0
    return path


def test_the_demo_gives_one_incident_for_each_attack_with_its_subscriber(demo, tmp_path):
    done = command("replay", demo, "--summary", tmp_path / "summary.json")
    found = {
        event["ids"]["kind"]: event["ids"]["subscriber"]
        for event in events(done)
        if event["ids"]["state"] == "close"
    }
    assert {kind: (each["role"], each["ue_ip"], each["teid"]) for kind, each in found.items()} == {
        "port_scan": ("source", "10.45.0.7", 7),
        "host_sweep": ("source", "10.45.0.23", 23),
        "syn_flood": ("source", "10.45.0.42", 42),
        "brute_force": ("source", "10.45.0.78", 78),
        "slow_dos": ("source", "10.45.0.104", 104),
        "amplification": ("target", "10.45.0.151", (1 << 30) + 151),
    }
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["packets"] == packets.meter(demo).received
    assert f"6 incidents in {summary['packets']:,} packets" in done.stderr
    piped = command("replay", "-", stdin=gzip.compress(demo.read_bytes(), 1))
    assert (piped.returncode, piped.stdout) == (0, done.stdout)


def test_nfstream_finds_the_same_attacks(demo):
    assert kinds(alerts_of(demo, meter="nfstream")) == kinds(alerts_of(demo))


@pytest.mark.parametrize("profile", ["balanced", "recall", "quiet", "reference", "weak-filter"])
def test_every_profile_names_a_scan_and_says_why(path, profile):
    (alert,) = closed(alerts_of(write(path, scan(ports=1000)), detector=load_detector("probe", profile)))
    assert (alert.kind.name, alert.source, alert.target) == ("port_scan", SCANNER, SERVER)
    assert " ports on one host in 2 s, 100% refused. Decisive: " in alert.reason
    assert alert.votes[0]["role"] == "G"
    assert set(alert.evidence) <= set(read_manifest("probe").columns)


def test_a_mirrors_faults_raise_no_false_incident(path):
    day = crowd()
    uplink = tunnelled(day, SUBSCRIBERS)["marks"] & UPLINK != 0
    for parts in (
        [day],
        [day[uplink]],
        [day[~uplink]],
        [day[len(day) // 2 :]],
        [day, day],
        [day, tunnelled(day, SUBSCRIBERS)],
    ):
        assert not alerts_of(write(path, *parts))


def test_a_packet_seen_twice_makes_one_incident(path):
    for copy in (scan(), tunnelled(scan(), SUBSCRIBERS)):
        assert kinds(alerts_of(write(path, scan(), copy))) == ["port_scan"]


def test_a_handover_in_mid_attack_leaves_one_incident_with_the_new_tunnel(path):
    attack = tunnelled(scan(ports=1000), SUBSCRIBERS)
    attack["teid"][len(attack) // 2 :] += 5000
    (alert,) = closed(alerts_of(write(path, attack)))
    assert alert.subscriber["teid"] == 5007


def test_a_stray_date_disorder_and_files_in_any_order_hide_nothing(tmp_path):
    attack = scan(ports=1000)
    expected = closed(alerts_of(write(tmp_path / "whole.pcap", attack)))[0].totals.flows
    attack["time"][3] += 10**8 * SECOND
    attack[100:200] = attack[100:200][::-1].copy()
    later, earlier = (
        write_in_order(tmp_path / "a.pcap", attack[900:]),
        write_in_order(tmp_path / "b.pcap", attack[:900]),
    )
    (alert,) = closed(alerts_of(later, earlier))
    assert alert.totals.flows == pytest.approx(expected, rel=0.06)


def test_a_million_flows_and_every_port_give_few_small_alerts_and_hide_no_quiet_attacker(path):
    quiet = scan(ports=40, rate=3, source="10.45.0.9")
    done = command(
        "replay", write(path, flood(count=1_000_000, rate=100_000), scan(ports=65_535, rate=20_000), quiet)
    )
    opened = [
        (event["ids"]["kind"], event["src_ip"]) for event in events(done) if event["ids"]["state"] == "open"
    ]
    assert sorted(kind for kind, _ in opened) == ["port_scan", "port_scan", "syn_flood"]
    assert {("port_scan", SCANNER), ("port_scan", "10.45.0.9")} < set(opened)
    assert max(map(len, done.stdout.splitlines())) < 4096


def test_an_endless_flood_is_reported_while_it_runs(path):
    alerts = alerts_of(write(path, flood(count=100_000, rate=500, source=SCANNER)))
    # As its source ports run out, the flood may get a second name for a while.
    assert len(closed(alerts)) <= 2
    alerts = [alert for alert in alerts if alert.kind.name == "syn_flood"]
    assert [alert.state for alert in alerts] == ["open", "update", "update", "update", "close"]
    assert np.all(np.diff([alert.totals.src_packets for alert in alerts]) > 0)


@pytest.mark.parametrize(
    ("capture", "why"),
    [
        ([], "no packets were read"),
        ([packets.ethernet(ARP(hwsrc="02:00:00:00:00:01", psrc="10.0.0.1"))], "not IP"),
    ],
)
def test_a_file_with_nothing_to_judge_says_why(path, capture, why):
    done = command("replay", packets.write(path, packets.timed(capture)))
    assert (done.returncode, done.stdout) == (0, "")
    assert why in done.stderr


def test_what_comes_before_damage_is_judged(path):
    whole = write(path, joined([scan()])).read_bytes()
    for tail, code in ((whole[24:50], 0), (bytes(8) + b"\xff" * 8, 1)):
        done = command("replay", packets.write(path, whole + tail))
        assert (done.returncode, events(done)[0]["ids"]["kind"]) == (code, "port_scan")
        assert f"{path}: " in done.stderr
        assert f"offset {len(whole)}" in done.stderr


def test_an_unreadable_link_is_refused_by_name(path):
    done = command("replay", packets.write(path, packets.timed([bytes(60)]), link=127))
    assert done.returncode == 1
    assert "cannot read link type" in done.stderr
    assert "No incidents" not in done.stderr


@pytest.mark.parametrize(
    "flags", [("--model", "nothing"), ("--profile", "loud"), ("--summary", "no/such/folder.json")]
)
def test_wrong_usage_is_one_line(demo, flags):
    done = command("replay", demo, *flags)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)


@pytest.mark.parametrize("flooder", [None, "10.45.0.3"])
def test_a_scan_of_a_floods_own_victim_is_an_incident_of_its_own(path, flooder):
    probes = scan(ports=100, rate=10)
    for side in ("src_lo", "dst_lo"):
        probes[side][probes[side] == ipv4(SERVER)] = ipv4(VICTIM)
    found = closed(alerts_of(write(path, flood(count=200_000, rate=15_000, source=flooder), probes)))
    assert sorted((alert.kind.name, alert.source == SCANNER) for alert in found) == [
        ("port_scan", True),
        ("syn_flood", False),
    ]


def test_a_very_large_link_cut_off_in_mid_handshake_is_silent_until_its_busiest_server_is_flooded(path):
    link = Crowd(np.random.default_rng(5), ipv4("10.45.0.2", np.arange(100_000))).traffic(3)
    assert not alerts_of(write(path, link))
    servers, sizes = np.unique(link["dst_lo"][link["dst_port"] == 443], return_counts=True)
    attack = flood(count=20_000, rate=10_000)
    attack["dst_lo"] = servers[sizes.argmax()]
    assert [alert.kind.name for alert in closed(alerts_of(write(path, link, attack)))] == ["syn_flood"]


def test_flows_outside_a_tunnel_have_no_teid_and_session_0(path):
    rows = csv.DictReader(command("flows", write(path, scan())).stdout.splitlines())
    assert {(row["teid"], row["qfi"], row["session"]) for row in rows} == {("", "", "0")}
