"""Every device sample, against tshark and nfdump."""

import json
import os
import re
import shutil
import subprocess
from collections import defaultdict
from datetime import UTC, datetime

import numpy as np
import pytest

from ids_plugin.capture.files import Reading, opened, read_frames
from ids_plugin.exports.protocols import messages
from ids_plugin.flow.record import SECOND
from tests.exports.build import Harness, address, read
from tests.packets import pcap, timed, udp, write

PORT = {False: 2055, True: 6343}
WRAP = 2**32 / 1000
FIELDS = {
    "src_port": ["srcport", "tcp_srcport", "udp_srcport"],
    "dst_port": ["dstport", "tcp_dstport", "udp_dstport"],
    "protocol": ["protocol"],
    "src_packets": ["packets", "initiator_packets", "permanent_packets", "post_packets"],
    "src_bytes": ["octets", "initiator_octets", "permanent_octets", "post_octets"],
    "src_flags": ["tcpflags"],
}


def run(*command):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    return subprocess.run(
        command, capture_output=True, check=True, timeout=300, env=os.environ | {"TZ": "UTC"}
    ).stdout


def device_of(path):
    """The files of one device differ in a part that says whether they hold templates or data."""
    if "sflow" in path.name:
        return path.stem
    return re.sub(r"[-_](options-|opt)?(tpl|template|data(?!link)).*", "", path.stem)


def messages_in(path):
    if path.suffix == ".pcap":
        return [message.content for message in messages.in_capture(read_frames([path]), Reading().exports)]
    with opened(str(path), Reading()) as window:
        found = []
        try:
            found += messages.in_file(window)
        except messages.Damaged:
            assert found
        return found


@pytest.fixture(scope="module")
def devices(shared_data, tmp_path_factory):
    """For each device, its messages with the templates first, and tshark's reading of each."""
    sent = defaultdict(list)
    for path in sorted(
        (shared_data / "captures/exports").iterdir(),
        key=lambda path: (not re.search("tpl|template", path.name), path),
    ):
        if path.suffix in (".pcap", ".dat", ".dump", ".ipfix"):
            sent[device_of(path)] += messages_in(path)
    packets = [
        udp(f"10.0.0.{number}", "10.0.1.1", 1000, PORT[message[:2] == b"\0\0"], message)
        for number, device in enumerate(sent.values())
        for message in device
    ]
    capture = write(tmp_path_factory.mktemp("devices") / "all.pcap", pcap(timed(packets)))
    options = ["-2", "-o", "cflow.max_template_fields:0", "-o", "sflow.enable_dissection:TRUE"]
    shown = run(
        "tshark", "-r", capture, *options, "-T", "json", "--no-duplicate-keys", "-J", "cflow sflow ipv6"
    )
    layers = (packet["_source"]["layers"] for packet in json.loads(shown.decode(errors="replace")))
    return {name: [(message, next(layers)) for message in device] for name, device in sent.items()}


def items(tree):
    """tshark makes a list of a key that is repeated."""
    for each in tree if isinstance(tree, list) else [tree]:
        for key, value in each.items():
            yield from ((key, one) for one in (value if isinstance(value, list) else [value]))


def flattened(tree, found=None):
    """The first value of each field."""
    found = {} if found is None else found
    for key, each in items(tree):
        if isinstance(each, dict):
            flattened(each, found)
        else:
            found.setdefault(key.removeprefix("cflow."), each)
    return found


def flows_in(tree):
    for key, each in items(tree):
        if re.match(r"(Flow \d+|pdu \d+/\d+)\b", key):
            yield flattened(each)
        elif isinstance(each, dict):
            yield from flows_in(each)


def ends_of(flow):
    for suffix, nothing in (("v6", "::"), ("", "0.0.0.0")):
        ends = flow.get(f"srcaddr{suffix}"), flow.get(f"dstaddr{suffix}")
        if all(ends) and set(ends) != {nothing}:
            return ends
    return None


def microseconds(text):
    moment = datetime.strptime(text[:28], "%b %d, %Y %H:%M:%S.%f").replace(tzinfo=UTC)
    return int(moment.timestamp()) * SECOND + moment.microsecond


def expected_times(flow, header):
    if "abstimestart" in flow and "abstimeend" in flow:
        return sorted(microseconds(flow[name]) for name in ("abstimestart", "abstimeend"))
    if "timestart" in flow and "timeend" in flow and "sysuptime" in header:
        ages = [float(header["sysuptime"]) - float(flow[name]) for name in ("timestart", "timeend")]
        ages = [(age + WRAP / 2) % WRAP - WRAP / 2 for age in ages]
        return sorted(microseconds(header["timestamp"]) - round(age * SECOND) for age in ages)
    return None


def differences(record, flow, header):
    if ends_of(flow) != (address(record, "src"), address(record, "dst")):
        yield "addresses"
    for ours, theirs in FIELDS.items():
        value = next((int(flow[name], 0) for name in theirs if name in flow), 0)
        if ours.endswith("port") and record["protocol"] not in (6, 17, 132) and "protocol" in flow:
            value = 0
        if ours == "src_flags":
            value = value & 255 if record["protocol"] == 6 else 0
        if record[ours] != value:
            yield f"{ours} {record[ours]} {value}"
    times = expected_times(flow, header)
    if times and not np.allclose([record["first"], record["last"]], times, rtol=0, atol=1):
        yield f"times {record['first'], record['last'], times}"


def test_netflow_and_ipfix_records_are_tsharks(devices):
    compared = 0
    for name, sent in devices.items():
        collect = Harness()
        for message, layers in sent if "sflow" not in name else ():
            records, flows = collect(message, arrived=0), list(flows_in(layers["cflow"]))
            if any("data_link_frame_section" in flow for flow in flows):
                assert len(records) == len(flows), name
                continue
            flows, header = [flow for flow in flows if ends_of(flow)], flattened(layers["cflow"])
            if name == "logstash_netflow9_h3c":  # tshark gives up at an address of two bytes.
                records = records[: len(flows)]
            assert len(records) == len(flows), name
            compared += len(flows)
            for record in records:  # Sets are decoded template by template, so the order may differ.
                equal = next((flow for flow in flows if not any(differences(record, flow, header))), None)
                assert equal, (name, record)
                flows.remove(equal)
        collect.streams.finish()
        assert not collect.counts["malformed"], name
        unknown = any("no template found" in json.dumps(layers) for _, layers in sent)
        assert bool(collect.counts["no_template"]) == unknown, name
    assert compared > 4500


def test_sampled_headers_are_tsharks(devices):
    compared = 0
    for name, sent in devices.items():
        for message, layers in sent if "sflow" in name else ():
            collect = Harness()
            records = collect(message)
            samples = [flattened(each) for key, each in items(layers["sflow"]) if "low sample" in key]
            assert len(records) == len(samples), name
            assert samples or collect.counts["counters_only"] or collect.counts["other_samples"], name
            for record, sample in zip(records, samples, strict=True):
                assert record["sampling"] == int(sample["sflow.flow_sample.sampling_rate"])
                sample |= flattened(layers["ipv6"]) if "vxlan" in name else {}
                family = "ipv6" if "ipv6.src" in sample else "ip"
                size = int(sample["ip.len"]) if family == "ip" else int(sample["ipv6.plen"]) + 40
                carrier = {6: "tcp", 17: "udp"}.get(record["protocol"])
                assert (address(record, "src"), address(record, "dst"), record["src_bytes"]) == (
                    sample[f"{family}.src"],
                    sample[f"{family}.dst"],
                    size,
                ), name
                for side in ("src", "dst"):
                    assert record[f"{side}_port"] == int(sample.get(f"{carrier}.{side}port", 0)), name
                compared += 1
    assert compared > 20


@pytest.mark.parametrize(
    ("pattern", "rates"),
    [("multiplesamplingrates-*", {2000, 4000}), ("samplingrate-*", {2048}), ("data+templates*", {100})],
)
def test_a_devices_sampling_rates(shared_data, pattern, rates):
    records, _ = read(*(shared_data / "captures/exports").glob(f"akvorado_netflow_{pattern}"))
    assert len(records) and set(records["sampling"].tolist()) <= rates


@pytest.mark.parametrize("form", ["csv", "json"])
def test_nfdumps_text_adds_up_to_its_own_totals(shared_data, tmp_path, form):
    binary = shared_data / "captures/exports/slips_nfdump_binary.nfdump"
    totals = dict(line.split(": ") for line in run("nfdump", "-r", binary, "-I").decode().splitlines())
    records, reading = read(write(tmp_path / "flows", run("nfdump", "-r", binary, "-o", form)))
    assert not reading.errors + reading.warnings
    assert len(records) == int(totals["Flows"])
    assert records["src_packets"].sum() == int(totals["Packets"])
    assert records["src_bytes"].sum() == int(totals["Bytes"])
    assert np.count_nonzero(records["protocol"] == 6) == int(totals["Flows_tcp"])
    assert records["first"].min() // SECOND == int(totals["First"])
    assert "nfdump -r" in read(binary)[1].errors[0]


def test_every_line_of_every_log_is_read(shared_data):
    for path in sorted((shared_data / "captures/exports").glob("*")):
        if re.search("zeek|argus|suricata", path.name):
            lines = [line for line in path.read_text().splitlines() if line.strip()[:1] not in ("", "#", "S")]
            records, reading = read(path)
            assert not reading.errors + reading.warnings, path
            assert len(records) + reading.exports["other_lines"] == len(lines), path
            if "zeek_json" in path.name:
                rows = [json.loads(line) for line in lines]
                assert [address(each, "src") for each in records] == [row["id.orig_h"] for row in rows]
                assert records["dst_bytes"].tolist() == [row["resp_ip_bytes"] for row in rows]
                assert records["first"].tolist() == [round(row["ts"] * SECOND) for row in rows]
