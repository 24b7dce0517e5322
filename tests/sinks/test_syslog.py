import json
import os
import shutil
import signal
import socket
import subprocess
import threading
from datetime import datetime

import pytest

from ids_plugin.errors import UsageError
from ids_plugin.sinks.fanout import Sinks
from ids_plugin.sinks.message import MAX_TEXT_BYTES, Message
from ids_plugin.sinks.syslog import SyslogSettings, TcpLink
from tests.sinks.alerts import TIME, alert, alerts, first_arrivals, next_trouble, only_counters, python
from tests.sinks.rsyslog import Rsyslog, eventually

HEADERS = ("rfc5424", "rfc3164")
SHAPES = [(transport, header, None) for transport in ("unix", "udp") for header in HEADERS] + [
    (transport, header, framing)
    for transport in ("tcp", "tls")
    for header in HEADERS
    for framing in ("octet-counting", "line-feed")
]


@pytest.fixture
def sinks_to(tmp_path, pki):
    def make(address, host="probe-1", wait=False, **keys):
        trust = {"ca": pki / "ca.pem"} if address.startswith("tls") else {}
        return Sinks([SyslogSettings(address=address, **trust | keys)], tmp_path, host, wait=wait)

    return make


@pytest.mark.parametrize(("transport", "header", "framing"), SHAPES)
def test_the_largest_multibyte_alert_arrives_whole(rsyslog, sinks_to, transport, header, framing):
    body = {"dnn": "é网🛰" * 776 + "x" * 6}
    text = json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode()
    assert len(text) == MAX_TEXT_BYTES
    host = "h" * 255
    with rsyslog(transport) as receiver:
        address = receiver.address + ("5424" if (transport, header) == ("unix", "rfc5424") else "")
        with sinks_to(address, host, header=header, framing=framing, facility="local3") as sinks:
            sinks.send([Message(text, TIME, severity, False) for severity in (1, 2, 3)])
        records = receiver.wait_for(3)
    assert [json.loads(record.text) for record in records] == [body] * 3
    assert [record.priority for record in records] == ["155", "156", "157"]
    assert {record.program for record in records} == {"ids-plugin"}
    if header == "rfc5424":
        assert [r.structured_data for r in records] == [f'[meta sequenceId="{n}"]' for n in (1, 2, 3)]
    if transport != "unix":  # there, rsyslog puts in its own host name and time
        local_time = f"{datetime.fromtimestamp(TIME // 10**6):-%m-%dT%H:%M:%S}"
        assert records[0].host == host
        assert ("2026-03-04T05:06:07.000089Z" if header == "rfc5424" else local_time) in records[0].time


@pytest.mark.parametrize("transport", ["unix", "udp", "tcp", "tls"])
def test_alerts_wait_for_a_receiver_that_starts_late(rsyslog, sinks_to, transport):
    receiver = rsyslog(transport)
    with sinks_to(receiver.address) as sinks:
        sinks.send(alerts(0, 50))
        assert receiver.address in next_trouble(sinks, "sink_away")
        receiver.start()
        next_trouble(sinks, "sink_back")
        eventually(lambda: first_arrivals(receiver) == list(range(50)))
    assert only_counters(sinks).depth == 0


@pytest.mark.parametrize("transport", ["tcp", "tls"])
def test_nothing_is_missing_when_rsyslog_restarts_under_traffic(rsyslog, sinks_to, transport):
    with rsyslog(transport) as receiver, sinks_to(receiver.address) as sinks:
        sinks.send(alerts(0, 100))
        receiver.wait_for(100)
        receiver.process.terminate()
        for number in range(100, 2000):
            sinks.send([alert(number)])
        receiver.stop()
        receiver.start()
        eventually(lambda: first_arrivals(receiver) == list(range(2000)))
    assert only_counters(sinks).resent >= 100
    for record in receiver.records():
        assert record.structured_data == f'[meta sequenceId="{json.loads(record.text)["n"] + 1}"]'


@pytest.mark.parametrize("transport", ["tcp", "tls"])
def test_what_a_dying_receiver_swallowed_is_resent_with_nothing_new_to_send(rsyslog, sinks_to, transport):
    with rsyslog(transport) as receiver, sinks_to(receiver.address) as sinks:
        sinks.send([alert(0)])
        receiver.wait_for(1)
        receiver.process.send_signal(signal.SIGSTOP)
        os.waitpid(receiver.process.pid, os.WUNTRACED)
        sinks.send(alerts(1, 20))
        eventually(lambda: only_counters(sinks).sent == 20)
        receiver.kill()
        assert first_arrivals(receiver) == [0]
        receiver.start()
        eventually(lambda: first_arrivals(receiver) == list(range(20)))


def test_our_restart_repeats_the_window_and_goes_on_numbering(rsyslog, sinks_to):
    with rsyslog("tcp") as receiver:
        for number, lines in ((0, 1), (1, 3)):
            with sinks_to(receiver.address) as sinks:
                sinks.send([alert(number)])
            records = receiver.wait_for(lines)
    assert [r.structured_data for r in records] == [f'[meta sequenceId="{n}"]' for n in (1, 1, 2)]


def test_messages_older_than_the_window_are_not_repeated(rsyslog, sinks_to, monkeypatch):
    monkeypatch.setattr(TcpLink, "resend_seconds", 0.0)
    with rsyslog("tcp") as receiver:
        for number in (0, 1):
            with sinks_to(receiver.address) as sinks:
                sinks.send([alert(number)])
            assert only_counters(sinks).recovered == 0
        assert len(receiver.wait_for(2)) == 2


SEND_UNTIL_KILLED = """
sinks = Sinks([SyslogSettings(address=sys.argv[1])], Path(sys.argv[2]), "probe")
for start in range(int(sys.argv[3]), int(sys.argv[3]) + 3000, 10):
    sinks.send(alerts(start, start + 10, size=1500))
    print(start + 10, flush=True)
sys.stdin.read()
"""


def test_kill_9_loses_nothing_that_send_accepted(rsyslog, sinks_to, tmp_path):
    receiver, promised, pipe = rsyslog("tcp"), [], subprocess.PIPE
    for start, sends in ((0, 1), (10_000, 37), (20_000, 120)):
        with python(
            SEND_UNTIL_KILLED, receiver.address, tmp_path, str(start), stdin=pipe, stdout=pipe
        ) as child:
            reports = [child.stdout.readline() for _ in range(sends)]
            child.kill()
            promised += range(start, int((reports + child.stdout.readlines())[-1]))
    with receiver, sinks_to(receiver.address) as sinks:
        records = receiver.wait_for(only_counters(sinks).recovered)
        assert sinks.troubles() == []
    arrived = first_arrivals(receiver)
    assert arrived == sorted(arrived)
    assert set(arrived) >= set(promised)
    assert [record.text.encode() for record in records] == [alert(n, size=1500).text for n in arrived]


def test_a_waiting_producer_loses_nothing_to_a_small_spool(rsyslog, sinks_to):
    with rsyslog("tls") as receiver:
        with sinks_to(receiver.address, wait=True, spool_mb=1) as sinks:
            sinks.send(alerts(0, 10_000, size=1000))
        assert only_counters(sinks).sent == len(receiver.wait_for(10_000)) == 10_000


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"ca": "other-ca.pem"}, "certificate verify failed"),
        ({"ca": None}, "certificate verify failed"),
        ({"server_name": "elsewhere.test"}, "Hostname mismatch"),
    ],
)
def test_a_wrong_certificate_or_name_is_refused(rsyslog, sinks_to, pki, monkeypatch, keys, reason):
    monkeypatch.chdir(pki)
    with rsyslog("tls") as receiver, sinks_to(receiver.address, **keys) as sinks:
        sinks.send([alert(0)])
        assert reason in next_trouble(sinks, "sink_away")
    assert (receiver.records(), only_counters(sinks).depth) == ([], 1)


@pytest.mark.parametrize("keys", [{"server_name": "siem.test"}, {"verify": False, "ca": None}])
def test_another_name_or_no_verification_can_be_chosen(rsyslog, sinks_to, keys):
    with rsyslog("tls") as receiver, sinks_to(receiver.address, **keys) as sinks:
        sinks.send([alert(0)])
        assert len(receiver.wait_for(1)) == 1


def test_alerts_wait_until_we_have_the_client_certificate_that_is_required(rsyslog, sinks_to, pki):
    with rsyslog("tls", client_required=True) as receiver:
        with sinks_to(receiver.address) as sinks:
            sinks.send(alerts(0, 3))
            next_trouble(sinks, "sink_away")
        assert receiver.records() == []
        with sinks_to(receiver.address, certificate=pki / "client.pem", key=pki / "client.key"):
            eventually(lambda: first_arrivals(receiver) == [0, 1, 2])


@pytest.mark.parametrize(
    "keys", [{"ca": "absent.pem"}, {"ca": "ca.key"}, {"certificate": "client.pem", "key": "server.key"}]
)
def test_unusable_tls_files_are_named_at_the_start(rsyslog, sinks_to, pki, monkeypatch, keys):
    monkeypatch.chdir(pki)
    with pytest.raises(UsageError, match=next(iter(keys.values()))):
        sinks_to(rsyslog("tls").address, **keys)


def test_a_stuck_name_lookup_stalls_neither_send_nor_close(sinks_to, monkeypatch):
    asked, release = threading.Event(), threading.Event()

    def stuck(*_):
        asked.set()
        release.wait(60)
        raise socket.gaierror("no answer")

    monkeypatch.setattr(socket, "getaddrinfo", stuck)
    with sinks_to("tcp://siem.test") as sinks:
        assert asked.wait(30)
        sinks.send(alerts(0, 10))
        sinks.close(timeout=0.1)
    assert (sinks.troubles(), only_counters(sinks).depth) == ([], 10)
    release.set()


LOSE_THE_PATH = """
import socket, subprocess
from ids_plugin.sinks import syslog
shorter = {socket.TCP_KEEPIDLE: 1, socket.TCP_KEEPINTVL: 1, socket.TCP_USER_TIMEOUT: 1500}
syslog._STREAM_OPTIONS += tuple((socket.IPPROTO_TCP, *timer) for timer in shorter.items())
with Sinks([SyslogSettings(address=sys.argv[1])], None, "probe") as sinks:
    sinks.send([alert(0)])
    eventually(lambda: only_counters(sinks).sent)
    subprocess.run(["ip", "link", "set", "lo", "down"], check=True)
    next_trouble(sinks, "sink_away")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    eventually(lambda: only_counters(sinks).sent >= 2)
"""


@pytest.mark.skipif(os.geteuid() != 0 or not shutil.which("ip"), reason="needs root and iproute2")
def test_a_peer_that_vanishes_in_silence_is_noticed(tmp_path):
    isolate = ("unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh")
    with Rsyslog(tmp_path, "tcp", prefix=isolate) as receiver:
        join = ("nsenter", f"--net=/proc/{receiver.process.pid}/ns/net")
        with python(LOSE_THE_PATH, receiver.address, prefix=join) as child:
            assert child.wait() == 0
        eventually(lambda: first_arrivals(receiver) == [0])
