"""Alerts and health events in ArcSight's Common Event Format."""

import re
from typing import Any

import orjson

from ids_plugin.formats.community_id import community_id
from ids_plugin.formats.fields import PRODUCT, ends_of, milliseconds, supi_of, version
from ids_plugin.formats.health import HealthEvent
from ids_plugin.formats.mitre import TECHNIQUES
from ids_plugin.incidents.alert import Alert

_SEVERITIES = {1: 8, 2: 5, 3: 3}  # within CEF's bands High, Medium and Low
# CEF has no escape for other control characters, and syslog receivers rewrite them or cut at them.
_UNPRINTABLE = "\x00-\x1f"
_SPECIAL_IN_HEADER, _SPECIAL_IN_VALUE = (re.compile(rf"[\\{mark}{_UNPRINTABLE}]") for mark in "|=")
_HEADER_ESCAPES = {"\\": "\\\\", "|": "\\|"}
_VALUE_ESCAPES = {"\\": "\\\\", "=": "\\=", "\n": "\\n", "\r": "\\r"}


def format_alert(alert: Alert, host: str) -> bytes:
    kind, ends, mitre = alert.kind, ends_of(alert.flow), TECHNIQUES.get(alert.kind.technique)
    values = {
        "act": "allowed",
        "rt": milliseconds(alert.time),
        "dvchost": host,
        "externalId": alert.incident,
        "cat": kind.name,
        # CEF 0 keeps src and dst for IPv4.
        **(
            _custom("c6a2", "Source IPv6 Address", ends["src_ip"])
            if ":" in ends["src_ip"]
            else {"src": ends["src_ip"]}
        ),
        "spt": ends["src_port"],
        "suser": supi_of(alert, "source"),
        **(
            _custom("c6a3", "Destination IPv6 Address", ends["dest_ip"])
            if ":" in ends["dest_ip"]
            else {"dst": ends["dest_ip"]}
        ),
        "dpt": ends["dest_port"],
        "duser": supi_of(alert, "target"),
        "proto": ends["proto"],
        "app": alert.application,
        "in": alert.totals.src_bytes,
        "out": alert.totals.dst_bytes,
        **_custom("cn1", "sequence", alert.sequence),
        **_custom("cn2", "flows", alert.totals.flows),
        **_custom("cn3", "packets", alert.totals.src_packets + alert.totals.dst_packets),
        **_custom("cs1", "state", alert.state),
        **_custom("cs2", "source_role", alert.source_role),
        **_custom("cs3", "mitre_attack", kind.technique),
        **_custom("cs4", "mitre_fight", mitre and mitre.fight),
        **_custom("cs5", "subscriber", alert.subscriber and orjson.dumps(alert.subscriber).decode()),
        **_custom("cs6", "evidence", orjson.dumps(alert.evidence).decode()),
        **_custom("flexString1", "community_id", community_id(alert.flow)),
        **_custom("flexString2", "model", f"{alert.model}/{alert.profile}"),
        "msg": alert.reason,
        "start": milliseconds(alert.first),
        "end": milliseconds(alert.last),
    }
    return _line(str(kind.signature_id), kind.title, kind.severity, values)


def format_health(event: HealthEvent, host: str) -> bytes:
    values = {
        "cat": "health",
        "rt": milliseconds(event.time),
        "dvchost": host,
        "deviceInboundInterface": event.interface,
        "msg": event.message,
        **_custom("cs1", "state", event.state),
    }
    return _line(event.code, f"Health: {event.code} {event.state}", event.severity, values)


def _custom(key: str, label: str, value: Any) -> dict[str, Any]:
    return {} if value is None else {f"{key}Label": label, key: value}


def _line(class_id: str, name: str, severity: int, values: dict[str, Any]) -> bytes:
    """Let the first value be dispensable, as rsyslog garbles its key, and the last not end in a space."""
    header = [
        _SPECIAL_IN_HEADER.sub(_escape_in_header, text)
        for text in (PRODUCT, PRODUCT, version(), class_id, name)
    ]
    pairs = [
        f"{key}={_SPECIAL_IN_VALUE.sub(_escape_in_value, value) if isinstance(value, str) else value}"
        for key, value in values.items()
        if value not in (None, "")
    ]
    return f"CEF:0|{'|'.join(header)}|{_SEVERITIES[severity]}|{' '.join(pairs)}".encode()


def _escape_in_header(match: re.Match[str]) -> str:
    return _HEADER_ESCAPES.get(match[0], "\N{REPLACEMENT CHARACTER}")


def _escape_in_value(match: re.Match[str]) -> str:
    return _VALUE_ESCAPES.get(match[0], "\N{REPLACEMENT CHARACTER}")
