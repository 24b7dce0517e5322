"""Alerts and health events in the shape of Suricata's EVE JSON."""

import ipaddress
from datetime import UTC, datetime, timedelta
from typing import Any

import communityid
import numpy as np
import orjson

from ids_plugin.flow.address import to_address
from ids_plugin.flow.record import ICMP, ICMPV6, SCTP, TCP, UDP
from ids_plugin.formats.health import HealthEvent
from ids_plugin.incidents import packed_row
from ids_plugin.incidents.alert import Alert

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_PROTOCOLS = {ICMP: "ICMP", TCP: "TCP", UDP: "UDP", 47: "GRE", 50: "ESP", ICMPV6: "IPv6-ICMP", SCTP: "SCTP"}
_COMMUNITY = communityid.CommunityID()


def timestamp(time: int) -> str:
    return (_EPOCH + timedelta(microseconds=time)).strftime("%Y-%m-%dT%H:%M:%S.%f%z")


def format_alert(alert: Alert, host: str) -> bytes:
    kind, totals = alert.kind, alert.totals
    event = {
        "timestamp": timestamp(alert.time),
        "event_type": "alert",
        "host": host,
        **_endpoints(alert.flow),
        "community_id": _community_id(alert.flow),
        **({"app_proto": alert.application} if alert.application else {}),
        "alert": {
            "action": "allowed",
            "gid": 1,
            "signature_id": kind.signature_id,
            "rev": 1,
            "signature": f"IDS-PLUGIN {kind.title}",
            "category": kind.category,
            "severity": kind.severity,
            "metadata": {"mitre_technique_id": [kind.technique]} if kind.technique else {},
        },
        "flow": {
            "pkts_toserver": totals.src_packets,
            "pkts_toclient": totals.dst_packets,
            "bytes_toserver": totals.src_bytes,
            "bytes_toclient": totals.dst_bytes,
            "start": timestamp(alert.first),
            "end": timestamp(alert.last),
        },
        "ids": {
            "incident": alert.incident,
            "sequence": alert.sequence,
            "state": alert.state,
            "kind": kind.name,
            "source_role": alert.source_role,
            **({"subscriber": alert.subscriber} if alert.subscriber else {}),
            "reason": alert.reason,
            "counts": {
                "flows": totals.flows,
                "packets": totals.src_packets + totals.dst_packets,
                "bytes": totals.src_bytes + totals.dst_bytes,
                "sources": totals.sources,
                "targets": totals.targets,
                "ports": totals.ports,
                "unanswered": totals.unanswered,
                "refused": totals.refused,
            },
            "evidence": alert.evidence,
            "model": alert.model,
            "profile": alert.profile,
            "votes": alert.votes,
            "samples": [_sample(flow) for flow in alert.samples],
            "row": packed_row.pack(alert.row),
        },
    }
    return orjson.dumps(event)


def format_health(event: HealthEvent, host: str) -> bytes:
    return orjson.dumps(
        {
            "timestamp": timestamp(event.time),
            "event_type": "health",
            "host": host,
            **({"in_iface": event.interface} if event.interface else {}),
            "health": {
                "code": event.code,
                "state": event.state,
                "severity": event.severity,
                "message": event.message,
            },
        }
    )


def _endpoints(flow: np.void) -> dict[str, Any]:
    protocol = int(flow["protocol"])
    return {
        "src_ip": str(to_address(flow["src_hi"], flow["src_lo"])),
        "src_port": int(flow["src_port"]),
        "dest_ip": str(to_address(flow["dst_hi"], flow["dst_lo"])),
        "dest_port": int(flow["dst_port"]),
        "proto": _PROTOCOLS.get(protocol, str(protocol)),
        "flow_id": int(flow["flow_id"]),
    }


def _sample(flow: np.void) -> dict[str, Any]:
    return _endpoints(flow) | {
        "start": timestamp(int(flow["first"])),
        "pkts_toserver": int(flow["src_packets"]),
        "pkts_toclient": int(flow["dst_packets"]),
    }


def _community_id(flow: np.void) -> str:
    ends = [to_address(flow[f"{side}_hi"], flow[f"{side}_lo"]) for side in ("src", "dst")]
    if ends[0].version != ends[1].version:  # an IPv6 packet with one IPv4-mapped address
        ends = [ipaddress.IPv6Address(f"::ffff:{end}") if end.version == 4 else end for end in ends]
    protocol = int(flow["protocol"])
    ports: tuple[int, ...] = ()
    if protocol in (ICMP, ICMPV6):
        ports = int(flow["icmp_type"]), int(flow["icmp_code"])
    elif protocol in (TCP, UDP, SCTP):
        ports = int(flow["src_port"]), int(flow["dst_port"])
    return str(_COMMUNITY.calc(communityid.FlowTuple(protocol, str(ends[0]), str(ends[1]), *ports)))
