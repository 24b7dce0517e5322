"""The values that every format writes, worked out in one way."""

import importlib.metadata
from datetime import datetime, timedelta
from functools import cache, lru_cache
from typing import Any, TypedDict

from ids_plugin.flow.address import address_text
from ids_plugin.flow.record import ICMP, ICMPV6, SCTP, SECOND, TCP, UDP, Flow
from ids_plugin.formats.mitre import TECHNIQUES
from ids_plugin.incidents import packed_row
from ids_plugin.incidents.alert import Alert

PRODUCT = "ids-plugin"
SEVERITY_NAMES = {1: "High", 2: "Medium", 3: "Low"}

_EPOCH = datetime(1970, 1, 1)
_LAST_TIME = 2**63 // 1000  # in 2262, where the nanosecond clocks of SIEMs end
_PROTOCOLS = {ICMP: "ICMP", TCP: "TCP", UDP: "UDP", 47: "GRE", 50: "ESP", ICMPV6: "IPv6-ICMP", SCTP: "SCTP"}


class Ends(TypedDict):
    """A flow's endpoints, under their names in EVE."""

    src_ip: str
    src_port: int
    dest_ip: str
    dest_port: int
    proto: str
    flow_id: int


@cache
def version() -> str:
    return importlib.metadata.version(PRODUCT)


def bounded(time: int) -> int:
    """A capture file can give any date, and an index refuses an event whose date it cannot hold."""
    return time if 0 <= time <= _LAST_TIME else min(max(time, 0), _LAST_TIME)


def milliseconds(time: int) -> int:
    return bounded(time) // 1000


def timestamp(time: int, zone: str = "+0000") -> str:
    time = bounded(time)
    return f"{_to_the_second(time // SECOND)}.{time % SECOND:06}{zone}"


@lru_cache(maxsize=1024)
def _to_the_second(seconds: int) -> str:
    return (_EPOCH + timedelta(seconds=seconds)).isoformat()


def ends_of(flow: Flow) -> Ends:
    return {
        "src_ip": address_text(flow["src_hi"], flow["src_lo"]),
        "src_port": flow["src_port"],
        "dest_ip": address_text(flow["dst_hi"], flow["dst_lo"]),
        "dest_port": flow["dst_port"],
        "proto": _PROTOCOLS.get(flow["protocol"]) or str(flow["protocol"]),
        "flow_id": flow["flow_id"],
    }


def supi_of(alert: Alert, role: str) -> str | None:
    """The subscriber's identity, if it is known and the subscriber is the "source", or the "target"."""
    subscriber = alert.subscriber or {}
    return subscriber.get("supi") if subscriber.get("role") == role else None


def present(**values: Any) -> dict[str, Any]:
    """The keys that have something to say."""
    return {key: value for key, value in values.items() if value}


def ids_object(alert: Alert) -> dict[str, Any]:
    """What ids.schema.json describes."""
    kind, totals, mitre = alert.kind, alert.totals, TECHNIQUES.get(alert.kind.technique)
    return {
        "incident": alert.incident,
        "sequence": alert.sequence,
        "state": alert.state,
        "kind": kind.name,
        **present(mitre=mitre and {"attack": kind.technique, "fight": mitre.fight}),
        "source_role": alert.source_role,
        **present(subscriber=alert.subscriber),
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
    }


def _sample(flow: Flow) -> dict[str, Any]:
    return {
        **ends_of(flow),
        "start": timestamp(flow["first"]),
        "pkts_toserver": flow["src_packets"],
        "pkts_toclient": flow["dst_packets"],
    }
