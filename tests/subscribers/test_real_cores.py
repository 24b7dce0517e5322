"""Captures of Open5GS, free5GC, OAI and other cores, against what tshark reads in them."""

import shutil
import subprocess
from collections import Counter

import pytest

from ids_plugin.capture.files import read_frames
from ids_plugin.flow.record import SRC_TUNNEL
from tests.subscribers.probe import Probe

pytestmark = pytest.mark.skipif(not shutil.which("tshark"), reason="tshark is not installed")

FIELDS = {
    "type": "pfcp.msg_type",
    "ipv4": "pfcp.ue_ip_addr_ipv4",
    "ipv6": "pfcp.ue_ip_addr_ipv6",
    "teid": "pfcp.f_teid.teid",
    "imsi": "e212.imsi",
    "dnn": "pfcp.apn_dnn",
    "instance": "pfcp.network_instance",
    "tunnel": "gtp.teid",
    "source": "ip.src",
    "target": "ip.dst",
}


def dissect(path):
    fields = [argument for field in FIELDS.values() for argument in ("-e", field)]
    command = ["tshark", "-nr", path, "-Y", "pfcp || gtp.message == 255", "-T", "fields", *fields]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    return [
        {name: cell.split(",") for name, cell in zip(FIELDS, line.split("\t"), strict=True)} for line in lines
    ]


@pytest.mark.parametrize(
    ("name", "established", "subscribers"),
    [
        ("dongnt_5GSA-Reg-PDUEst_filtered.pcap", 1, 1),
        ("free5gc_pfcp-qfi-validation.pcap", 1, 0),
        ("montimage_oai.pcap", 1, 1),
        ("open5gs_5g-roaming-hr.pcapng", 2, 1),
        ("open5gs_5g-roaming-lbo.pcapng", 1, 1),
        ("open5gs_srsenb.pcapng", 2, 1),
        ("open5gs_testattach.pcapng", 20, 1),
        ("open5gs_testregistration.pcapng", 23, None),
        ("telekom_free5gc.pcapng", 1, 1),
    ],
)
def test_tunnelled_packets_get_the_subscriber_that_tshark_shows(
    shared_data, tmp_path, name, established, subscribers
):
    path, probe, seen = shared_data / "captures" / "mobile" / name, Probe(tmp_path), []
    for frames in read_frames([path]):
        packets = probe.decoder.decode(frames)
        probe.subscribers.follow(frames.data, packets)
        seen += [(packet, probe.describe(packet)) for packet in packets[packets["marks"] & SRC_TUNNEL != 0]]
    assert (probe.count("sessions_started"), probe.count("pfcp_messages_malformed")) == (established, 0)

    rows = dissect(path)
    told = {
        field: {value for row in rows if row["type"][0] for value in row[field]} - {""} for field in FIELDS
    }
    named = [(packet, subscriber) for packet, subscriber in seen if packet["session"]]
    for _, subscriber in named:
        assert subscriber["ue_ip"] in told["ipv4"] | told["ipv6"]
        assert f"0x{subscriber['teid']:08x}" in told["teid"]
        assert subscriber.get("supi") in ({f"imsi-{imsi}" for imsi in told["imsi"]} or {None})
        assert subscriber.get("dnn") in (told["dnn"] or told["instance"] or {None})
    if subscribers is not None:
        assert len({packet["session"] for packet, _ in named}) == subscribers

    # Each IPv4 packet that tshark shows to or from a UE is named, with that UE and the right role.
    expected = Counter()
    for row in rows:
        for role in ("source", "target"):
            if row["tunnel"][0] and len(row[role]) > 1 and row[role][1] in told["ipv4"]:
                expected[role, row[role][1], int(row["tunnel"][0], 16)] += 1
    found = [
        (subscriber["role"], subscriber["ue_ip"], packet["teid"])
        for packet, subscriber in named
        if not packet["src_hi"] and packet["src_lo"] >> 32 == 0xFFFF
    ]
    assert Counter(found) == expected
