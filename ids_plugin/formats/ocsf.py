"""Alerts as Detection Findings of the Open Cybersecurity Schema Framework, and health as Base Events."""

from typing import Any

import orjson

from ids_plugin.formats.community_id import community_id
from ids_plugin.formats.fields import (
    PRODUCT,
    SEVERITY_NAMES,
    ends_of,
    ids_object,
    milliseconds,
    present,
    version,
)
from ids_plugin.formats.health import HealthEvent
from ids_plugin.formats.mitre import TECHNIQUES, Technique
from ids_plugin.incidents.alert import Alert

VERSION = "1.6.0"
_DETECTION_FINDING, _UNKNOWN, _OTHER = 2004, 0, 99
_LEARNING, _IDS_DEVICE, _IP_ADDRESS, _USER_ID = 4, 13, 2, 31
_ACTIVITIES = {"open": (1, "Create"), "update": (2, "Update"), "close": (3, "Close")}
_SEVERITIES = {1: 4, 2: 3, 3: 2}


def format_alert(alert: Alert, host: str) -> bytes:
    kind, ends, mitre = alert.kind, ends_of(alert.flow), TECHNIQUES.get(alert.kind.technique)
    activity, activity_name = _ACTIVITIES[alert.state]
    supi = (alert.subscriber or {}).get("supi")
    observables = [
        ("src_endpoint.ip", _IP_ADDRESS, ends["src_ip"]),
        ("dst_endpoint.ip", _IP_ADDRESS, ends["dest_ip"]),
        ("user.uid", _USER_ID, supi),
    ]
    event = {
        "category_uid": 2,
        "category_name": "Findings",
        "class_uid": _DETECTION_FINDING,
        "class_name": "Detection Finding",
        "activity_id": activity,
        "activity_name": activity_name,
        "type_uid": _DETECTION_FINDING * 100 + activity,
        **_when_and_how_bad(alert.time, kind.severity),
        "start_time": milliseconds(alert.first),
        "end_time": milliseconds(alert.last),
        "is_alert": alert.state != "close",
        "message": alert.reason,
        "metadata": _metadata(uid=f"{alert.incident}-{alert.sequence}", sequence=alert.sequence),
        "device": {"type_id": _IDS_DEVICE, "name": host},
        "finding_info": {
            "uid": alert.incident,
            "title": kind.title,
            "types": [kind.name],
            "first_seen_time": milliseconds(alert.first),
            "last_seen_time": milliseconds(alert.last),
            "analytic": {"type_id": _LEARNING, "uid": str(kind.signature_id), "name": alert.model},
            **present(attacks=mitre and [_attack(mitre)]),
        },
        "evidences": [
            {
                "src_endpoint": {"ip": ends["src_ip"], "port": ends["src_port"]},
                "dst_endpoint": {
                    "ip": ends["dest_ip"],
                    "port": ends["dest_port"],
                    **present(svc_name=alert.application),
                },
                "connection_info": {
                    "direction_id": _UNKNOWN,
                    "protocol_num": alert.flow["protocol"],
                    "protocol_name": ends["proto"].lower(),
                    "community_uid": community_id(alert.flow),
                },
                **present(user=present(uid=supi)),
            }
        ],
        "observables": [
            {"name": f"evidences[0].{name}", "type_id": type_id, "value": value}
            for name, type_id, value in observables
            if value
        ],
        "unmapped": {"ids": ids_object(alert)},
    }
    return orjson.dumps(event)


def format_health(event: HealthEvent, host: str) -> bytes:
    return orjson.dumps(
        {
            "category_uid": 0,
            "class_uid": 0,
            "class_name": "Base Event",
            "activity_id": _OTHER,
            "activity_name": event.state,
            "type_uid": _OTHER,
            **_when_and_how_bad(event.time, event.severity),
            "message": event.message,
            "metadata": _metadata(event_code=event.code),
            "device": {"type_id": _IDS_DEVICE, "name": host, **present(interface_name=event.interface)},
        }
    )


def _when_and_how_bad(time: int, severity: int) -> dict[str, Any]:
    return {
        "time": milliseconds(time),
        "severity_id": _SEVERITIES[severity],
        "severity": SEVERITY_NAMES[severity],
    }


def _metadata(**more: Any) -> dict[str, Any]:
    product = {"name": PRODUCT, "vendor_name": PRODUCT, "version": version()}
    return {"version": VERSION, "product": product, "profiles": ["host", "security_control"], **more}


def _attack(mitre: Technique) -> dict[str, Any]:
    terms = present(tactic=mitre.tactic, technique=mitre.technique, sub_technique=mitre.sub_technique)
    return {key: {"uid": term.id, "name": term.name} for key, term in terms.items()}
