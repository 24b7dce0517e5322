"""`replay`, `flows` and `run` as users call them."""

import contextlib
import csv
import io
import json
import re
import shutil
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import pytest
from click.testing import CliRunner
from scapy.layers.inet import TCP, fragment
from scapy.layers.l2 import Ether

from ids_plugin.cli import cli
from ids_plugin.errors import UsageError
from ids_plugin.exports.protocols.listener import Listener
from ids_plugin.exports.settings import ExportSettings, endpoint
from ids_plugin.features.schema import load_schema
from ids_plugin.incidents.policy import Policy
from ids_plugin.learn.captures import Capture, is_labelled_log, read_captures
from ids_plugin.learn.examples import rows_of
from ids_plugin.service.own_traffic import allowing_exports
from ids_plugin.settings import Settings
from tests.exports.build import TIMED, VARIABLE, data, ipfix, plain, read, record, scan, template
from tests.exports.samples import LOGS, ZEEK_HEADER, zeek_line
from tests.packets import SERVER, START, UE, ip, pcap, tcp, timed, udp, write
from tests.sinks.rsyslog import eventually
from training.exports import softflowd

IMSI = "001010000000001"


@pytest.fixture(autouse=True)
def own_state(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


def call(*arguments, **more):
    return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False, **more)


def opened(text):
    events = map(json.loads, text.split("\n")[:-1])
    return [event for event in events if event.get("ids", {}).get("state") == "open"]


def zeek_scan(start=START):
    refused = {
        "history": "Sr",
        "duration": 0.001,
        "orig_pkts": 1,
        "orig_ip_bytes": 44,
        "resp_pkts": 1,
        "resp_ip_bytes": 40,
    }
    return "".join(zeek_line(ts=start + port / 1000, id_resp_p=port, **refused) for port in range(1, 301))


@pytest.mark.parametrize("identity", ["pseudonym", "clear"])
def test_an_ipfix_file_names_the_subscriber(tmp_path, identity):
    messages = scan(fields=[*TIMED, (507, 4), (455, VARIABLE)], more=(77, IMSI.encode()))
    done = call("replay", write(tmp_path / "flows", b"".join(messages)), "--identity", identity)
    (alert,) = opened(done.stdout)
    assert (alert["ids"]["kind"], alert["src_ip"], alert["dest_ip"]) == ("port_scan", UE, SERVER)
    supi = f"imsi-{IMSI}" if identity == "clear" else call("pseudonym", IMSI).stdout.strip()
    assert alert["ids"]["subscriber"] == {"role": "source", "ue_ip": UE, "teid": 77, "supi": supi}
    assert (IMSI in done.output) == (identity == "clear")


def test_a_flush_of_old_connections_is_no_flood(tmp_path):
    rows = [
        plain(*[(START - 10 * at) * 1000] * 2, flags=27, packets=8, size=900, **ends)
        for at in range(600)
        for ends in ({"sport": 40000 + at}, {"src": SERVER, "dst": UE, "sport": 80, "dport": 40000 + at})
    ]
    done = call("replay", write(tmp_path / "flush", ipfix(template(TIMED), data(TIMED, *rows))))
    assert not done.stdout and "1,200 flow records and 600 flows" in done.stderr


def test_exports_inside_a_capture_as_datagrams_fragments_and_a_stream(tmp_path):
    one, two, three = scan(30)
    segments = [
        ip() / TCP(sport=9, dport=4739, flags="A", seq=at) / three[at : at + 300] for at in (0, 0, 300, 600)
    ]
    packets = [
        udp(payload=one),
        udp(payload=b"\0\x09" + b"DNS" * 20),
        *fragment(udp(sport=8, payload=two), 400),
        *segments,
    ]
    capture = write(tmp_path / "exports.pcap", pcap(timed(packets)))
    records, reading = read(capture)
    assert (len(records), reading.exports["other_packets"], reading.exports["malformed"]) == (60, 1, 0)
    assert len(call("flows", "--exports", capture).stdout.splitlines()) == 1 + 30
    done = call("replay", "--exports", write(tmp_path / "plain.pcap", pcap(timed([tcp()]))))
    assert done.exit_code == 1 and "leave out --exports" in done.stderr


def test_our_own_flows_come_back_unchanged_through_a_pipe(tmp_path):
    capture = write(tmp_path / "scan.pcap", pcap(timed([tcp(dport=port) for port in range(1, 200)])))
    first = call("flows", capture).stdout
    command = [sys.executable, "-m", "ids_plugin", "flows", "-"]
    again = subprocess.run(
        command, input=first, capture_output=True, text=True, check=True, timeout=600
    ).stdout
    tables = [[row[:-1] for row in csv.reader(io.StringIO(text))] for text in (first, again)]
    assert tables[0] == tables[1] and len(tables[0]) == 200


def test_a_log_beside_a_capture_with_a_summary_and_a_report(tmp_path):
    log = write(tmp_path / "conn.log", (ZEEK_HEADER + zeek_scan(START + 5000) + "1\tbad\n").encode())
    capture = write(
        tmp_path / "scan.pcap", pcap(timed([tcp("10.45.0.3", dport=port) for port in range(1, 301)]))
    )
    done = call("replay", log, capture, "--summary", tmp_path / "s.json", "--report", tmp_path / "r.html")
    assert {alert["src_ip"] for alert in opened(done.stdout)} == {UE, "10.45.0.3"}
    assert done.exit_code == 0 and "line 304" in done.stderr
    assert "10.45.0.3" in (tmp_path / "r.html").read_text()
    traffic = json.loads((tmp_path / "s.json").read_text())["traffic"]
    assert 300 <= len(traffic) <= 600
    assert sum(rate for _, rate in traffic) * (traffic[1][0] - traffic[0][0]) == pytest.approx(900)


def test_mostly_unreadable_packets_are_not_passed_over_quietly(tmp_path):
    wrapped = bytes(Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02", type=0x88E5) / bytes(60))
    done = call("replay", write(tmp_path / "macsec.pcap", pcap(timed([wrapped] * 9 + [udp()]))))
    assert done.exit_code == 0 and "Warning: 9 of 10 packets hold no IP" in done.stderr


def test_a_log_without_the_models_columns_is_listed_but_not_judged(tmp_path):
    log = write(tmp_path / "argus", LOGS["argus"].replace("FSPA_FSPA", "FIN").encode())
    assert len(call("flows", log).stdout.splitlines()) == 2
    with pytest.raises(UsageError, match="needs tcp_flags"):
        call("replay", log)


def test_a_labelled_log_gives_labelled_rows(tmp_path):
    lines = (
        zeek_scan().replace("\n", "\tport_scan\n")
        + zeek_line(id_orig_h="10.45.0.9", duration=0)[:-1]
        + "\tBenign\n"
    )
    (capture,) = read_captures(write(tmp_path / "log", (ZEEK_HEADER[:-1] + "\tlabel\n" + lines).encode()))
    rows = rows_of(capture, load_schema("probe"), Settings())
    labels = [label for each in rows for label in capture.labels(each.records)]
    assert (labels.count("port_scan"), labels.count("benign")) == (300, 1)
    as_benign = rows_of(Capture(capture.path), load_schema("probe"), Settings())
    assert sum(len(each.times) for each in as_benign) == 1
    assert not is_labelled_log(
        write(tmp_path / "empty", LOGS["argus"].replace("Pkts\n", "Pkts,Label\n").encode())
    )


@pytest.mark.parametrize(
    ("address", "message"),
    [("udp://0.0.0.0:2055", "--exporter"), ("2055", "udp://127"), ("udp://[::1]", "port")],
)
def test_a_listener_that_is_unsafe_or_unclear_is_refused(address, message):
    with pytest.raises(UsageError, match=message):
        call("check", "--listen", address)


def test_only_listed_exporters_are_heard():
    settings = ExportSettings(listen=("udp://:0", "tcp://:0"), exporters=("127.0.0.2",))
    with contextlib.closing(Listener(settings, lambda: 0)) as listener:
        for address in listener.addresses:
            for sender in ("127.0.0.3", "127.0.0.2"):
                with contextlib.suppress(ConnectionError):
                    send(address, [ipfix()], (sender, 0))
        eventually(lambda: listener.counts["refused"] == 2 and len(listener.queue) == 3)
        assert {message.origin.address for message in listener.queue} == {"127.0.0.2"}


@pytest.mark.parametrize("host", ["127.0.0.1", "0.0.0.0"])
def test_only_exports_to_our_own_port_are_allowed(host):
    exports = ExportSettings(listen=(f"udp://{host}:2055",), exporters=("127.0.0.2",))
    ours = {"src": "127.0.0.2", "dst": "127.0.0.1", "dst_port": 2055}
    others = [ours | change for change in ({"src": UE}, {"dst": SERVER}, {"dst_port": 53})]
    flows = np.concatenate([record(**each) for each in [ours, *others]])
    silenced = allowing_exports(Policy(), exports).silenced(flows, np.zeros(4, int), ["udp_flood"])
    assert silenced.tolist() == [True, False, False, False]


def send(address, messages, sender=("127.0.0.1", 0)):
    scheme, *target = endpoint(address)
    with socket.socket(type=socket.SOCK_STREAM if scheme == "tcp" else socket.SOCK_DGRAM) as link:
        link.bind(sender)
        link.connect(tuple(target))
        for message in messages:
            link.sendall(message)
        return link.getsockname()


@contextlib.contextmanager
def daemon(folder, *arguments):
    """Gives its addresses, and a function that reads the incidents so far."""
    out, log = folder / "stdout", folder / "stderr"
    (folder / "run.yaml").write_text("metrics: {enabled: false}")
    command = [sys.executable, "-m", "ids_plugin", "run", "--config", folder / "run.yaml", *arguments]
    with out.open("w") as stdout, log.open("w") as stderr:
        process = subprocess.Popen([*command, "--summary", folder / "summary"], stdout=stdout, stderr=stderr)
    try:
        deadline = time.monotonic() + 600
        while log.read_text().count("Collecting on") < arguments.count("--listen"):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.05)
        yield re.findall(r"Collecting on (\S+)", log.read_text()), lambda: opened(out.read_text())
        process.send_signal(signal.SIGTERM)
        assert process.wait(120) == 0, log.read_text()
    finally:
        process.kill()
        process.wait()


@pytest.mark.skipif(not shutil.which("softflowd"), reason="softflowd is not installed")
def test_softflowd_exports_to_the_daemon_in_every_version(tmp_path):
    runs = {
        "10.45.1.5": ["-v", "5"],
        "10.45.1.9": ["-v", "9"],
        "10.45.1.10": ["-v", "10"],
        "10.45.1.11": ["-v", "10", "-b", "-A", "micro"],
        "10.45.1.12": ["-v", "10", "-P", "tcp"],
    }
    with daemon(tmp_path, "--listen", "udp://:0", "--listen", "tcp://:0") as (addresses, incidents):
        for source, options in runs.items():
            target = source.replace("10.45.1", "198.51.100")
            probes = [
                (tcp(source, target, dport=port), tcp(target, source, port, 40000, "RA"))
                for port in range(1, 101)
            ]
            capture = write(tmp_path / "scan.pcap", pcap(timed([each for pair in probes for each in pair])))
            softflowd.export(capture, endpoint(addresses["tcp" in options]).port, "-a", *options)
        eventually(lambda: len(incidents()) >= len(runs))
    assert sorted((each["src_ip"], each["ids"]["kind"]) for each in incidents()) == [
        (source, "port_scan") for source in sorted(runs)
    ]
    summary = json.loads((tmp_path / "summary").read_text())
    assert (summary["exports"]["records"], summary["flows"], summary["exports"]["lost_records"]) == (
        900,
        500,
        0,
    )


def test_templates_outlive_the_daemon_and_a_log_is_followed_beside_them(tmp_path):
    log = write(tmp_path / "conn.log", ZEEK_HEADER.encode())
    with daemon(tmp_path, "--listen", "udp://:0") as ((address,), _):
        sender = send(address, [ipfix(template(TIMED))])
        eventually(lambda: list(tmp_path.glob("state/*/templates-*.json")))
    with daemon(tmp_path, "--listen", "udp://:0", "--follow", log) as ((address,), incidents):
        now = int(time.time())
        rows = [plain(*[now * 1000 - 9000 + port] * 2, src="10.45.0.3", dport=port) for port in range(1, 301)]
        send(address, [ipfix(data(TIMED, *rows), time=now)], sender)
        with log.open("a") as file:
            file.write(zeek_scan(now - 300))
        eventually(lambda: len(incidents()) == 2)
    assert {each["src_ip"] for each in incidents()} == {UE, "10.45.0.3"}


@pytest.mark.parametrize("two_way", [[], [(2, 4, 29305)]], ids=["one-way", "two-way"])
@pytest.mark.parametrize(("elements", "name"), [({6}, "tcp_flags"), ({1}, "bytes"), ({7, 11}, "ports")])
def test_printed_flows_lack_what_their_export_lacked(tmp_path, elements, name, two_way):
    given = zip([*TIMED, *two_way], plain(START * 1000, START * 1000, *[1] * len(two_way)), strict=True)
    fields, values = zip(*(pair for pair in given if pair[0][0] not in elements), strict=True)
    export = write(tmp_path / "export", ipfix(template(fields), data(fields, values)))
    printed = write(tmp_path / "flows.csv", call("flows", export).stdout_bytes)
    for path in (export, printed):
        with pytest.raises(UsageError, match=f"the model needs {name}, which 1 of 1"):
            call("replay", path)


def test_printed_flows_keep_the_zero_flags_of_a_null_scan(tmp_path):
    export = ipfix(template(TIMED), data(TIMED, plain(START * 1000, START * 1000, flags=0)))
    (row,) = csv.DictReader(io.StringIO(call("flows", write(tmp_path / "export", export)).stdout))
    assert (row["src_flags"], row["dst_flags"]) == ("0", "0")
