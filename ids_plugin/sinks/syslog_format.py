"""Syslog headers (RFC 5424, RFC 3164) and framing (RFC 6587, RFC 5425)."""

import re
from typing import TYPE_CHECKING

from ids_plugin.sinks.message import Entry, moment_of

if TYPE_CHECKING:
    from ids_plugin.sinks.syslog import SyslogSettings

APP_NAME = "ids-plugin"
FACILITIES = {"user": 1, "daemon": 3, "auth": 4, "authpriv": 10} | {f"local{n}": 16 + n for n in range(8)}
# EVE's severities as error, warning and notice. Anything worse is broadcast to terminals by some hosts.
SEVERITIES = {1: 3, 2: 4, 3: 5}
LAST_SEQUENCE_ID = 2**31 - 1


class SyslogFormat:
    """Turns entries into the bytes that one receiver expects."""

    def __init__(self, settings: "SyslogSettings", host: str) -> None:
        transport = settings.endpoint.transport
        self._local = transport == "unix"
        self._header = settings.header or ("rfc3164" if self._local else "rfc5424")
        self._framing = settings.framing
        if not self._framing and transport in ("tcp", "tls"):
            legacy = transport == "tcp" and self._header == "rfc3164"
            self._framing = "line-feed" if legacy else "octet-counting"
        self._facility = FACILITIES[settings.facility]
        self._host = re.sub(r"[^A-Za-z0-9._-]", "_", host)[:255] or "-"

    def encode(self, entry: Entry) -> bytes:
        # No byte order mark: receivers that parse the text as JSON stumble on it.
        packet = self._head(entry).encode() + entry.message.text
        if self._framing == "octet-counting":
            return b"%d %b" % (len(packet), packet)
        return packet + b"\n" if self._framing else packet

    def _head(self, entry: Entry) -> str:
        priority = self._facility * 8 + SEVERITIES.get(entry.message.severity, SEVERITIES[3])
        moment = moment_of(entry.message)
        if self._header == "rfc5424":
            meta = f'[meta sequenceId="{(entry.number - 1) % LAST_SEQUENCE_ID + 1}"]'
            return f"<{priority}>1 {moment:%Y-%m-%dT%H:%M:%S.%f}Z {self._host} {APP_NAME} - - {meta} "
        # ctime is English in every locale, and pads the day with a space as RFC 3164 asks.
        stamp = moment.astimezone().ctime()[4:19]
        # On the local socket, rsyslog and journald would take a host name for the program's.
        host = "" if self._local else f"{self._host} "
        return f"<{priority}>{stamp} {host}{APP_NAME}: "
