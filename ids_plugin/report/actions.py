"""What an analyst pastes elsewhere: a Wireshark filter, and an entry for the allow-list."""

import json
import math
import re
from ipaddress import IPv6Address, IPv6Network

from ids_plugin.incidents.kinds import KINDS
from ids_plugin.report.events import Incident

MARGIN_SECONDS = 10
"""An attack's first and last packets may lie outside the flows that were flagged."""
PAIR_MARGIN_SECONDS = 60
"""A slow attack is flagged later still. Between two hosts, a wide margin lets in little else."""

_PORTED = ("TCP", "UDP", "SCTP")
# Everything in GTP-U is also UDP, so `udp` alone would match all that a subscriber sends.
_PROTOCOLS = {
    "TCP": "tcp",
    "UDP": "udp && !tcp",
    "SCTP": "sctp",
    "ICMP": "icmp",
    "IPV6-ICMP": "icmpv6",
    "GRE": "gre",
    "ESP": "esp",
}
_SCANS = ("port_scan", "host_sweep")
_FLOODS = {
    "TCP": ("syn_flood", "http_flood", "slow_dos", "amplification"),
    "UDP": ("udp_flood", "amplification"),
    "ICMP": ("icmp_flood", "amplification"),
    "IPV6-ICMP": ("icmp_flood", "amplification"),
}


def wireshark_filter(incident: Incident) -> str:
    """Both directions. A field matches at any depth, so the same filter works inside GTP-U."""
    ends = _ends(incident).values()
    margin = PAIR_MARGIN_SECONDS if len(ends) == 2 else MARGIN_SECONDS
    terms = [f"{'ipv6' if ':' in end else 'ip'}.addr == {end}" for end in ends]
    protocol = incident.proto
    if port := _port(incident) or _reflected_port(incident):
        terms.append(f"{protocol.lower()}.port == {port}")
    elif (
        len(ends) == 1 and protocol in _PROTOCOLS and all(each.proto == protocol for each in incident.samples)
    ):
        terms.append(_PROTOCOLS[protocol])
    terms.append(f"frame.time_epoch >= {max(math.floor(incident.start.timestamp()) - margin, 0)}")
    if incident.state == "close":
        terms.append(f"frame.time_epoch <= {math.ceil(incident.end.timestamp()) + margin}")
    return " && ".join(terms)


def allow_entry(incident: Incident) -> str:
    """YAML for the configuration file.

    An incident absorbs flows that the model gave another kind, and they would open one of their own if only
    its kind were allowed. So a pair of hosts is allowed whatever the kind, and one host for similar kinds.
    """
    rule: dict[str, list[str] | list[int]] = {side: [end] for side, end in _ends(incident).items()}
    if len(rule) < 2:
        similar = _FLOODS.get(incident.proto, ()) if "targets" in rule else _SCANS * (incident.kind in _SCANS)
        rule["kinds"] = list(dict.fromkeys([incident.kind, *similar]))
    if port := _port(incident):
        rule["ports"] = [port]
    keys = "\n      ".join(f"{key}: [{', '.join(map(_scalar, values))}]" for key, values in rule.items())
    return f"alerts:\n  allow:\n    - {keys}"


def allow_warning(incident: Incident) -> str:
    """What else the entry would hide."""
    if incident.sources > 1:
        return "It also hides such attacks on this target from anyone else."
    if incident.targets > 1:
        return "It also hides such attacks by this source on any other host."
    port = " on this port" if _port(incident) else ""
    return f"It hides every kind of attack by this source on this target{port}."


def _ends(incident: Incident) -> dict[str, str]:
    """The ends that are one host. An IPv6 source is its /64, as it is to the detector."""
    source = incident.src_ip
    if ":" in source and int(IPv6Address(source)) >> 64:
        source = str(IPv6Network((source, 64), strict=False))
    if incident.sources > 1:
        return {"targets": incident.dest_ip}
    return {"sources": source} | ({} if incident.targets > 1 else {"targets": incident.dest_ip})


def _port(incident: Incident) -> int:
    return incident.dest_port if incident.ports == 1 and incident.proto in _PORTED else 0


def _reflected_port(incident: Incident) -> int:
    same = all(sample.src_port == incident.src_port for sample in incident.samples)
    return (
        incident.src_port if same and incident.source_role == "reflector" and incident.proto == "UDP" else 0
    )


def _scalar(value: object) -> str:
    plain = isinstance(value, int) or value in KINDS or re.fullmatch(r"\d+(\.\d+){3}", str(value))
    return str(value) if plain else json.dumps(value, ensure_ascii=False)
