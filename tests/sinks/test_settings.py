import pytest
from pydantic import TypeAdapter, ValidationError

from ids_plugin.sinks.lines import FileSettings, StdoutSettings
from ids_plugin.sinks.registry import AnySink
from ids_plugin.sinks.syslog import SyslogSettings

parse = TypeAdapter(AnySink).validate_python


@pytest.mark.parametrize(
    ("address", "name"),
    [
        ("udp://siem.test", "udp://siem.test:514"),
        ("TLS://SIEM.test/", "tls://siem.test:6514"),
        ("tcp://[2001:db8::1]:601", "tcp://[2001:db8::1]:601"),
        ("unix:///run/a b#c", "unix:///run/a b#c"),
    ],
)
def test_spellings_of_a_receiver_share_one_name(address, name):
    assert parse({"type": "syslog", "address": address}).name == name


@pytest.mark.parametrize(
    "address",
    [
        "",
        "a:514",
        "http://a",
        "tcp://",
        "tcp://a:0",
        "tcp://a:70000",
        "tcp://::1",
        "tcp://a..b",
        "unix://log",
    ],
)
def test_a_bad_address_shows_the_right_forms(address):
    with pytest.raises(ValidationError, match="write udp://HOST"):
        SyslogSettings(address=address)


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"address": "udp://a", "framing": "line-feed"}, "framing applies only"),
        ({"address": "tcp://a", "ca": "ca.pem"}, "ca applies only"),
        ({"address": "tls://a", "key": "a.key"}, "needs a certificate"),
        ({"address": "tls://a", "ca": "ca.pem", "verify": False}, "no effect"),
        ({"spool_mb": 0}, "greater than or equal to 1"),
        ({"adress": "udp://a"}, "Extra inputs"),
    ],
)
def test_a_key_that_would_be_ignored_is_refused(keys, complaint):
    with pytest.raises(ValidationError, match=complaint):
        parse({"type": "syslog", **keys})


@pytest.mark.parametrize("settings", [StdoutSettings(), FileSettings(path="a"), SyslogSettings()])
def test_settings_are_described_and_survive_a_dump(settings):
    assert all(field.description for field in type(settings).model_fields.values())
    assert parse(settings.model_dump(mode="json")) == settings
