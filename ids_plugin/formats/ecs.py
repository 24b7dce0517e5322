"""Alerts and health events in the Elastic Common Schema."""

from typing import Any

import orjson

from ids_plugin.formats.community_id import community_id
from ids_plugin.formats.fields import (
    PRODUCT,
    bounded,
    ends_of,
    ids_object,
    present,
    supi_of,
    timestamp,
    version,
)
from ids_plugin.formats.health import HealthEvent
from ids_plugin.formats.mitre import TECHNIQUES, Technique, Term
from ids_plugin.incidents.alert import Alert

VERSION = "8.11.0"
_SEVERITIES = {1: 73, 2: 47, 3: 21}  # what Elastic Security calls high, medium and low
_TYPES = {"open": "start", "update": "info", "close": "end"}


def format_alert(alert: Alert, host: str) -> bytes:
    kind, totals, ends = alert.kind, alert.totals, ends_of(alert.flow)
    mitre, supi = TECHNIQUES.get(kind.technique), (alert.subscriber or {}).get("supi")
    event = {
        "@timestamp": timestamp(alert.time, "Z"),
        "ecs": {"version": VERSION},
        "message": f"{kind.title}: {alert.reason}",
        "event": {
            "kind": "alert",
            "category": ["intrusion_detection", "network"],
            "type": ["allowed", _TYPES[alert.state]],
            "module": "ids_plugin",
            "dataset": "ids_plugin.alert",
            "id": f"{alert.incident}-{alert.sequence}",
            "sequence": alert.sequence,
            "action": alert.state,
            "severity": _SEVERITIES[kind.severity],
            "start": timestamp(alert.first, "Z"),
            "end": timestamp(alert.last, "Z"),
            "duration": (bounded(alert.last) - bounded(alert.first)) * 1000,
        },
        "observer": _observer(host),
        "source": {
            "ip": ends["src_ip"],
            "port": ends["src_port"],
            "packets": totals.src_packets,
            "bytes": totals.src_bytes,
            **present(user=present(id=supi_of(alert, "source"))),
        },
        "destination": {
            "ip": ends["dest_ip"],
            "port": ends["dest_port"],
            "packets": totals.dst_packets,
            "bytes": totals.dst_bytes,
            **present(user=present(id=supi_of(alert, "target"))),
        },
        "network": {
            "type": "ipv6" if ":" in ends["src_ip"] + ends["dest_ip"] else "ipv4",
            "iana_number": str(alert.flow["protocol"]),
            "transport": ends["proto"].lower(),
            **present(protocol=alert.application.lower()),
            "community_id": community_id(alert.flow),
            "packets": totals.src_packets + totals.dst_packets,
            "bytes": totals.src_bytes + totals.dst_bytes,
        },
        "rule": {"id": str(kind.signature_id), "name": kind.title, "category": kind.category},
        **present(threat=mitre and _threat(mitre)),
        "related": {"ip": [ends["src_ip"], ends["dest_ip"]], **present(user=supi and [supi])},
        "ids": ids_object(alert),
    }
    return orjson.dumps(event)


def format_health(event: HealthEvent, host: str) -> bytes:
    ingress = event.interface and {"interface": {"name": event.interface}}
    return orjson.dumps(
        {
            "@timestamp": timestamp(event.time, "Z"),
            "ecs": {"version": VERSION},
            "message": event.message,
            "event": {
                "kind": "event",
                "category": ["host"],
                "type": ["start" if event.state == "raised" else "end"],
                "module": "ids_plugin",
                "dataset": "ids_plugin.health",
                "code": event.code,
                "action": event.state,
                "severity": _SEVERITIES[event.severity],
            },
            "observer": _observer(host) | present(ingress=ingress),
        }
    )


def _observer(host: str) -> dict[str, Any]:
    return {"hostname": host, "type": "ids", "product": PRODUCT, "version": version()}


def _threat(mitre: Technique) -> dict[str, Any]:
    sub_technique = mitre.sub_technique and _listed(mitre.sub_technique)
    return {
        "framework": "MITRE ATT&CK",
        "tactic": _listed(mitre.tactic),
        "technique": _listed(mitre.technique) | present(subtechnique=sub_technique),
    }


def _listed(term: Term) -> dict[str, Any]:
    return {"id": [term.id], "name": [term.name]}
