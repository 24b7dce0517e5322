"""The Wireshark filter against tshark, and the allow-list entry against a replay."""

import shutil
import subprocess

import numpy as np
import pytest
import yaml
from scapy.layers.inet import UDP
from scapy.layers.inet6 import IPv6

from ids_plugin import find_alerts
from ids_plugin.incidents.policy import Policy
from ids_plugin.report.actions import allow_entry, wireshark_filter
from ids_plugin.report.events import gather
from tests import packets
from tests.report.scene import NOON, alert, write_scene

needs_tshark = pytest.mark.skipif(not shutil.which("tshark"), reason="tshark is not installed")


def frames_matching(path, incident):
    command = ["tshark", "-nr", path, "-Y", wireshark_filter(incident), "-Tfields", "-eframe.number"]
    return np.array(subprocess.run(command, capture_output=True, check=True).stdout.split(), int) - 1


def incidents_in(path, **options):
    return gather(find_alerts(path, **options)[0]).incidents


@needs_tshark
@pytest.mark.parametrize("gtpu", [True, False], ids=["in GTP-U", "plain"])
def test_the_filter_finds_an_attack_and_little_else(tmp_path, gtpu):
    path = tmp_path / "scene.pcap"
    labels = write_scene(path, gtpu=gtpu, kinds=None if gtpu else ["port_scan", "amplification"])
    found = set()
    for incident in incidents_in(path):
        matched = labels[frames_matching(path, incident)]
        kinds, counts = np.unique(matched, return_counts=True)
        found.add(kind := kinds[counts.argmax()])
        assert counts.max() == np.count_nonzero(labels == kind)
        assert counts.max() >= 0.98 * len(matched)
    assert found == set(labels) - {""}


@needs_tshark
def test_the_filter_covers_an_ipv6_source_and_tells_inner_udp_from_the_tunnel(tmp_path):
    def inner(source, transport):
        return packets.gtpu(IPv6(src=source, dst="2001:db8:f::1") / transport)

    frames = [
        inner("2001:db8:1::1", UDP(sport=40000, dport=7000)),
        inner("2001:db8:1::2", UDP(sport=40000, dport=7001)),
        inner("2001:db8:1::1", packets.tcp().payload),
        inner("2001:db8:2::1", UDP(sport=40000, dport=7000)),
    ]
    path = tmp_path / "six.pcap"
    packets.write(path, packets.timed(frames))
    second = packets.START - NOON.timestamp()
    (incident,) = gather(
        [
            alert(
                second=second,
                src_ip="2001:db8:1::1",
                counts={"targets": 2},
                dest_ip="2001:db8:f::1",
                proto="UDP",
            )
        ]
    ).incidents
    assert frames_matching(path, incident).tolist() == [0, 1]


def test_each_entry_silences_its_own_incident_and_no_other(tmp_path):
    path, config = tmp_path / "scene.pcap", tmp_path / "allow.yaml"
    write_scene(path)
    incidents = incidents_in(path)
    assert len(incidents) >= 6
    for incident in incidents:
        config.write_text(allow_entry(incident))
        left = {each.id for each in incidents_in(path, config=config)}
        assert left == {each.id for each in incidents} - {incident.id}


@pytest.mark.parametrize("kind", ["no", "1e3", "a: b]\n  - {}", 'Exploits "é"'])
def test_a_kind_stays_one_value_in_the_entry(kind):
    (incident,) = gather([alert(kind=kind, src_ip="::1", counts={"targets": 9})]).incidents
    (rule,) = Policy(**yaml.safe_load(allow_entry(incident))["alerts"]).allow
    assert (rule.sources, rule.targets, rule.kinds) == (("::1/128",), (), (incident.kind,))


def test_text_cannot_widen_a_filter():
    (incident,) = gather([alert(dest_ip="fe80::1%x || ip", proto="tcp || ip")]).incidents
    assert "||" not in wireshark_filter(incident)


def test_an_open_incident_has_no_end_in_its_filter():
    (incident,) = gather([alert(ids={"state": "open"})]).incidents
    assert "<=" not in wireshark_filter(incident)
