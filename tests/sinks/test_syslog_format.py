import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ids_plugin.sinks.message import Entry, Message
from ids_plugin.sinks.syslog import SyslogSettings
from ids_plugin.sinks.syslog_format import SyslogFormat
from tests.sinks.alerts import TIME

MODERN = r'<131>1 2026-03-04T05:06:07\.000089Z probe ids-plugin - - \[meta sequenceId="1"\] é'
LEGACY = r"<131>Mar  [34] \d\d:\d\d:07 "


@pytest.mark.parametrize(
    ("keys", "pattern"),
    [
        ({"address": "unix:///run/log"}, f"{LEGACY}ids-plugin: é"),
        ({"address": "udp://a"}, MODERN),
        ({"address": "tcp://a"}, f"80 {MODERN}"),
        ({"address": "tcp://a", "header": "rfc3164"}, f"{LEGACY}probe ids-plugin: é\n"),
        ({"address": "tls://a", "header": "rfc3164"}, f"41 {LEGACY}probe ids-plugin: é"),
    ],
)
def test_each_transport_has_its_defaults_and_the_number_wraps(keys, pattern):
    entry = Entry(2**31, Message("é".encode(), TIME, 1, False))
    assert re.fullmatch(pattern, SyslogFormat(SyslogSettings(**keys), "probe").encode(entry).decode())


@given(st.text(), st.integers(-(2**63), 2**63), st.integers(0, 255))
def test_any_host_time_and_severity_make_a_valid_header(host, time, severity):
    encode = SyslogFormat(SyslogSettings(address="udp://a"), host).encode
    packet = encode(Entry(1, Message(b"{}", time, severity, False)))
    assert re.fullmatch(rb"<13[123]>1 \d{4}-\S{21}Z [!-~]{1,255} ids-plugin - - \[.*\] \{\}", packet)
