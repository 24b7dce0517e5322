"""The bulk sink against a mock. test_opensearch.py has it against the real thing."""

import base64

import pytest
from pydantic import ValidationError

from ids_plugin.errors import IdsError, UsageError
from ids_plugin.formats.messages import to_messages
from ids_plugin.sinks import bulk
from ids_plugin.sinks.bulk import BulkSettings
from ids_plugin.sinks.fanout import Sinks
from ids_plugin.sinks.message import MAX_TEXT_BYTES, Entry
from tests.formats.samples import alert
from tests.sinks.alerts import alerts, next_trouble, only_counters
from tests.sinks.cluster import BUSY, Cluster, raw_reply
from tests.sinks.rsyslog import eventually

SECRET = "hunter2 pässword "
BASIC = "Basic " + base64.b64encode(f"probe:{SECRET}".encode()).decode()


@pytest.fixture
def cluster(monkeypatch):
    monkeypatch.setattr(bulk, "BUSY_PAUSES", (0.01,) * 3)
    with Cluster() as running:
        yield running


def sinks_to(cluster, state_dir=None, wait=False, **more):
    return Sinks([BulkSettings(**{"url": cluster.url} | more)], state_dir, "probe-1", wait=wait)


def deliver(cluster, messages, **more):
    with sinks_to(cluster, wait=True, **more) as sinks:
        sinks.send(messages)
    return sinks


def test_events_go_to_the_index_of_their_day_and_a_repeat_is_harmless(cluster):
    for _ in range(2):
        assert only_counters(deliver(cluster, alerts(0, 300), index="lab")).sent == 300
    assert cluster.numbers() == list(range(300))
    assert {index for index, _ in cluster.documents} == {"lab-2026.03.04"}


def test_cef_is_wrapped_in_a_document(cluster):
    deliver(cluster, messages := to_messages([alert()], "cef", "probe-1"))
    expected = {"@timestamp": "2026-03-04T05:06:07.000089+00:00", "message": messages[0].text.decode()}
    assert list(cluster.documents.values()) == [expected]


def test_the_largest_request_is_under_a_mebibyte(cluster):
    link = BulkSettings(url=cluster.url, index="x" * 200).link("probe-1")
    assert len(link._item(alerts(0, 1, size=MAX_TEXT_BYTES)[0])) * link.batch_size < 1 << 20


def test_the_template_is_installed_but_never_replaced(cluster):
    deliver(cluster, alerts(0, 1), template=False)
    assert not cluster.templates
    deliver(cluster, alerts(0, 1), url=cluster.url + "/proxy/")
    path = "/proxy/_index_template/ids-plugin"
    assert cluster.templates[path]["index_patterns"] == ["ids-plugin-*"]
    cluster.templates[path] = "the user's own"
    deliver(cluster, alerts(0, 1), url=cluster.url + "/proxy")
    assert cluster.templates == {path: "the user's own"}


def test_a_rebuilt_cluster_gets_the_template_again(cluster):
    with sinks_to(cluster, wait=True) as sinks:
        eventually(lambda: cluster.templates).clear()
        sinks.send(alerts(0, 1))
    assert cluster.templates


def test_an_account_that_may_not_manage_templates_is_told_the_remedy(cluster):
    cluster.template_status = 403
    with sinks_to(cluster) as sinks:
        assert "template: false" in next_trouble(sinks, "sink_away")


def test_only_the_events_that_found_it_busy_are_sent_again(cluster):
    cluster.faults = {1: [BUSY, BUSY], 2: [(400, "mapper_parsing_exception")], 3: [(503, "x_exception")]}
    cluster.replies = [raw_reply(429)]
    link = BulkSettings(url=cluster.url).link("probe-1")
    assert link.write([Entry(*pair) for pair in enumerate(alerts(0, 5))]) == 1
    assert cluster.posts == [[0, 1, 2, 3, 4], [0, 1, 2, 3, 4], [1, 3], [1]]
    assert cluster.numbers() == [0, 1, 3, 4]


def test_a_refused_event_is_counted_and_reported_and_fails_a_replay(cluster):
    cluster.faults = {1: [(400, "document_parsing_exception")]}
    with (
        pytest.raises(IdsError, match=r"refused 1 of .*document_parsing"),
        sinks_to(cluster, wait=True) as sinks,
    ):
        sinks.send(alerts(0, 3))
    assert cluster.numbers() == [0, 2]
    assert only_counters(sinks).dropped["rejected"] == 1
    assert "document_parsing_exception" in next_trouble(sinks, "message_rejected")


@pytest.mark.parametrize(
    "fault", [BUSY, (403, "cluster_block_exception"), (400, "index_closed_exception"), (404, "x"), (409, "x")]
)
def test_an_event_waits_out_a_fault_that_is_not_its_own(cluster, fault):
    cluster.faults = {1: [fault] * (5 if fault == BUSY else 1)}
    sinks = deliver(cluster, alerts(0, 3))
    assert cluster.numbers() == [0, 1, 2]
    assert f"HTTP {fault[0]}" in next_trouble(sinks, "sink_away")


@pytest.mark.parametrize(
    "reply",
    [
        *(raw_reply(status) for status in (200, 401, 413, 500, 503)),
        raw_reply(400, b'{"error": {"type": "mapper_parsing_exception"}}'),
        raw_reply(307, header="Location: /elsewhere\r\n"),
        raw_reply(200, b"<html>Sign in</html>"),
        raw_reply(200, b'{"items": []}'),
        raw_reply(200, b'{"items": [{"create": 1}]}'),
        raw_reply(200, b"[" * 100_000),
        raw_reply(200, b'{"items": [{"create": {"status": 201}}]}')[:-9],
        b"SSH-2.0-OpenSSH\r\n",
        b"",
    ],
    ids=lambda reply: reply[9:12] + reply[-12:],
)
def test_no_other_reply_counts_as_delivery(cluster, reply):
    cluster.replies = [reply]
    assert only_counters(deliver(cluster, alerts(0, 1))).sent == 1
    assert (cluster.posts, cluster.numbers()) == ([[0], [0]], [0])


def test_events_wait_on_disk_across_a_restart(cluster, tmp_path):
    cluster.template_status = 503
    with sinks_to(cluster, tmp_path) as sinks:
        sinks.send(alerts(0, 200))
    cluster.template_status = None
    with sinks_to(cluster, tmp_path, wait=True) as sinks:
        assert only_counters(sinks).recovered == 200
    assert cluster.numbers() == list(range(200))


@pytest.mark.parametrize(
    ("authority", "name", "trusted"),
    [
        ("ca", None, True),
        ("ca", "siem.test", True),
        ("ca", "x.test", False),
        ("other-ca", None, False),
        (None, None, False),
    ],
)
def test_the_certificate_is_verified_before_the_login_is_sent(pki, monkeypatch, authority, name, trusted):
    monkeypatch.setenv("KEY", "a2V5")
    tls = {"ca": authority and pki / f"{authority}.pem", "server_name": name}
    with Cluster(pki) as cluster, sinks_to(cluster, api_key_env="KEY", **tls) as sinks:
        sinks.send(alerts(0, 1))
        if trusted:
            eventually(cluster.numbers)
        else:
            assert "CERTIFICATE_VERIFY_FAILED" in next_trouble(sinks, "sink_away")
    assert set(cluster.logins) == ({"ApiKey a2V5"} if trusted else set())


@pytest.mark.parametrize("saved", ["{}", "{}\n", "{}\r\n \r\n", "\ufeff{}\r\n"])
def test_a_password_file_may_come_from_any_editor(cluster, tmp_path, saved):
    (path := tmp_path / "password").write_bytes(saved.format(SECRET).encode())
    deliver(cluster, alerts(0, 1), username="probe", password_file=path)
    assert set(cluster.logins) == {BASIC}


def test_a_refused_password_is_not_quoted_and_its_successor_needs_no_restart(cluster, tmp_path):
    (path := tmp_path / "password").write_text("hunter1")
    cluster.login = BASIC
    with sinks_to(cluster, tmp_path, username="probe", password_file=path, template=False) as sinks:
        sinks.send(alerts(0, 1))
        assert next_trouble(sinks, "sink_away") == (
            f"{cluster.url}/ids-plugin: cannot deliver (HTTP 401; check the login); events wait in the spool"
        )
        path.write_text(SECRET)
        eventually(cluster.numbers)


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"url": "https://probe:hunter2@siem.test"}, "a login belongs in"),
        ({"url": "https://siem.test/?key=hunter2"}, "write https://"),
        ({"url": "siem.test:9200"}, "write https://"),
        ({"url": "https://siem.test/a b"}, "write https://"),
        ({"url": "http://siem.test", "api_key_env": "KEY"}, "use https://"),
        ({"url": "http://siem.test", "verify": False}, "only to a https://"),
        ({"index": "a/../_security"}, "cannot begin an index name"),
        ({"index": "*"}, "cannot begin an index name"),
        ({"username": "probe"}, "both or neither"),
        ({"api_key_env": "KEY", "api_key_file": "key"}, "keep one"),
        ({"username": "probe", "password_env": "hunter2"}, "is not set"),
        ({"username": "probe", "password_file": "hunter2"}, "No such file"),
        ({"username": "probe", "password_env": "LINES_OF_KEY"}, "one line"),
        ({"username": "probe", "password_file": "/dev/zero"}, "one line"),
        ({"api_key_env": "KEY"}, "`encoded` value"),
    ],
)
def test_wrong_settings_are_refused_without_quoting_a_secret(monkeypatch, keys, complaint):
    monkeypatch.setenv("KEY", "id:hunter2")
    monkeypatch.setenv("LINES_OF_KEY", "hunter2\r\nHost: x")
    with pytest.raises((ValidationError, UsageError), match=complaint) as refusal:
        BulkSettings(**{"url": "https://siem.test"} | keys).link("probe-1")
    assert "hunter2" not in str(refusal.value)
