"""What every format promises. A new one needs only a reader to be held to it."""

import math
from contextlib import ExitStack

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ids_plugin.capture.files import Reading
from ids_plugin.detect.bundle import load_detector
from ids_plugin.formats.community_id import community_id
from ids_plugin.formats.messages import to_messages
from ids_plugin.formats.registry import FORMATS
from ids_plugin.replay import replay
from ids_plugin.settings import Settings
from ids_plugin.sinks.fanout import Sinks
from ids_plugin.sinks.message import MAX_TEXT_BYTES
from ids_plugin.sinks.syslog import SyslogSettings
from ids_plugin.synthetic.demo import write_demo
from tests.formats.readers import READERS
from tests.formats.samples import AWKWARD, HEALTH, TIME, alert, largest, variety
from tests.sinks.conftest import pki, rsyslog  # noqa: F401

# FiGHT has no FGT1498.001 or FGT1499.001.
FIGHT = {
    "T1046": "FGT1046",
    "T1018": "FGT1018",
    "T1110.001": "FGT1110.001",
    "T1498.001": "FGT1498",
    "T1498.002": "FGT1498.002",
    "T1499.001": "FGT1499",
    "T1499.002": "FGT1499.002",
    None: None,
}
LAST_MILLISECOND = 2**63 // 10**6


@pytest.fixture(params=FORMATS, scope="module")
def name(request):
    return request.param


def round_trip(event, name, host="probe-1"):
    (message,) = to_messages([event], name, host)
    assert len(message.text) <= MAX_TEXT_BYTES
    assert len(message.text.splitlines()) == 1
    return READERS[name](message.text)


def facts_of(alert, host="probe-1"):
    time, *span = (
        min(max(each // 1000, 0), LAST_MILLISECOND) for each in (alert.time, alert.first, alert.last)
    )
    same = "incident", "sequence", "state", "source_role", "subscriber", "reason"
    return {key: getattr(alert, key) for key in same} | {
        "time": time,
        "span": tuple(span),
        "host": host,
        "kind": alert.kind.name,
        "signature": alert.kind.signature_id,
        "severity": alert.kind.severity,
        "attack": alert.kind.technique,
        "fight": FIGHT[alert.kind.technique],
        "ends": (alert.source, alert.flow["src_port"], alert.target, alert.flow["dst_port"]),
        "community_id": community_id(alert.flow),
        "evidence": {key: value if math.isfinite(value) else None for key, value in alert.evidence.items()},
    }


def test_every_fact_of_an_alert_can_be_read_back(name):
    for each in variety():
        assert round_trip(each, name, AWKWARD) == facts_of(each, AWKWARD)


@pytest.fixture(scope="module")
def real_alerts(tmp_path_factory):
    write_demo(path := tmp_path_factory.mktemp("demo") / "demo.pcap")
    alerts = []
    replay([path], load_detector("probe", "balanced"), Settings(), alerts.extend, Reading())
    return alerts


def test_so_can_those_of_the_demo(name, real_alerts):
    assert len({each.kind for each in real_alerts}) > 3
    for each in real_alerts:
        assert round_trip(each, name) == facts_of(each)


@pytest.mark.parametrize("event", [HEALTH, HEALTH._replace(state="recovered", interface="", message=AWKWARD)])
def test_every_fact_of_a_health_event_can_be_read_back(name, event):
    others = {"time": TIME // 1000, "host": "probe-1", "severity": event.severity}
    assert round_trip(event, name) == event._asdict() | others


@settings(max_examples=25)
@given(st.text(st.characters(codec="utf-8") | st.sampled_from('\\|="\n '), min_size=1))
def test_text_from_the_wire_stays_text(name, text):
    hostile = alert(subscriber={"role": "source", "supi": text, "dnn": text})
    assert round_trip(hostile, name) == facts_of(hostile)


@pytest.mark.parametrize("letter", ["x", "🛰", "\x01", "\\"])
@pytest.mark.parametrize(("columns", "name_length"), [(80, 30), (5000, 5000)])
def test_no_alert_is_too_long_to_send(name, letter, columns, name_length):
    huge = largest(letter, columns, name_length)
    found, expected = round_trip(huge, name, letter * 255), facts_of(huge)
    for key in ("incident", "ends", "signature", "community_id"):
        assert found[key] == expected[key]
    assert found["subscriber"]["supi"].startswith(letter * 8)
    assert round_trip(HEALTH._replace(message=letter * 9000), name, letter * 255)["code"] == HEALTH.code


def test_only_updates_are_expendable(name):
    events = [alert(state=state) for state in ("open", "update", "close")] + [HEALTH]
    assert [message.expendable for message in to_messages(events, name, "h")] == [False, True, False, False]


@pytest.mark.parametrize("transport", ["unix", "udp", "tcp", "tls"])
def test_the_largest_multibyte_alert_arrives_whole_and_parses(rsyslog, pki, transport):  # noqa: F811
    host, messages = "h" * 255, []
    for name in FORMATS:
        sizes = to_messages([largest("网", name_length=length) for length in range(1, 200)], name, host)
        messages.append(max(sizes, key=lambda message: len(message.text)))
        assert len(messages[-1].text) > MAX_TEXT_BYTES - 150
    with ExitStack() as stack:
        receiver = stack.enter_context(rsyslog(transport))
        sink = SyslogSettings(address=receiver.address, ca=pki / "ca.pem" if transport == "tls" else None)
        stack.enter_context(Sinks([sink], None, host)).send(messages)
        records = receiver.wait_for(len(messages))
    for name, message, record in zip(FORMATS, messages, records, strict=True):
        assert record.text.lstrip(" ").encode() == message.text
        assert READERS[name](message.text)["subscriber"]["supi"] == "网" * 85
