"""Alerts and health events in the shape of Suricata's EVE JSON."""

import orjson

from ids_plugin.formats.community_id import community_id
from ids_plugin.formats.fields import ends_of, ids_object, present, timestamp
from ids_plugin.formats.health import HealthEvent
from ids_plugin.formats.mitre import TECHNIQUES
from ids_plugin.incidents.alert import Alert


def format_alert(alert: Alert, host: str) -> bytes:
    kind, totals, mitre = alert.kind, alert.totals, TECHNIQUES.get(alert.kind.technique)
    metadata = mitre and {
        "mitre_technique_id": [kind.technique],
        "mitre_tactic_id": [mitre.tactic.id],
        "mitre_fight_id": [mitre.fight],
    }
    event = {
        "timestamp": timestamp(alert.time),
        "event_type": "alert",
        "host": host,
        **ends_of(alert.flow),
        "community_id": community_id(alert.flow),
        **present(app_proto=alert.application),
        "alert": {
            "action": "allowed",
            "gid": 1,
            "signature_id": kind.signature_id,
            "rev": 1,
            "signature": f"IDS-PLUGIN {kind.title}",
            "category": kind.category,
            "severity": kind.severity,
            "metadata": metadata or {},
        },
        "flow": {
            "pkts_toserver": totals.src_packets,
            "pkts_toclient": totals.dst_packets,
            "bytes_toserver": totals.src_bytes,
            "bytes_toclient": totals.dst_bytes,
            "start": timestamp(alert.first),
            "end": timestamp(alert.last),
        },
        "ids": ids_object(alert),
    }
    return orjson.dumps(event)


def format_health(event: HealthEvent, host: str) -> bytes:
    return orjson.dumps(
        {
            "timestamp": timestamp(event.time),
            "event_type": "health",
            "host": host,
            **present(in_iface=event.interface),
            "health": {
                "code": event.code,
                "state": event.state,
                "severity": event.severity,
                "message": event.message,
            },
        }
    )
