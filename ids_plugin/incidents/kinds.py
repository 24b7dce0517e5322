"""The kinds of attack, and the labels that captures and datasets give them."""

import zlib
from dataclasses import dataclass

BENIGN = "benign"


@dataclass(frozen=True)
class Kind:
    name: str
    title: str
    signature_id: int
    severity: int
    """As in EVE: 1 is the worst, 3 the mildest."""
    by_target: bool
    """One incident for each target, whoever sends. Otherwise one for each source, whoever receives."""
    category: str
    technique: str | None
    """The MITRE ATT&CK id."""
    labels: tuple[str, ...] = ()
    """Other names for it, in lower case without separators."""


_SCAN, _DOS, _LOGIN, _OTHER = (
    "Detection of a Network Scan",
    "Attempted Denial of Service",
    "Attempted User Privilege Gain",
    "Potentially Bad Traffic",
)
_FIRST_FAMILY_ID = 9_510_000

KINDS = {
    kind.name: kind
    for kind in [
        Kind("port_scan", "Port scan", 9_500_001, 3, False, _SCAN, "T1046",
             ("synscan", "connectscan", "tcpconnectscan", "udpscan", "other", "reconnaissance", "probe",
              "portsweep", "nmap", "satan", "saint", "mscan")),
        Kind("host_sweep", "Host sweep", 9_500_002, 3, False, _SCAN, "T1018", ("ipsweep",)),
        Kind("syn_flood", "SYN flood", 9_500_003, 1, True, _DOS, "T1499.001", ("neptune",)),
        Kind("udp_flood", "UDP flood", 9_500_004, 1, True, _DOS, "T1498.001", ("udpstorm",)),
        Kind("icmp_flood", "ICMP flood", 9_500_005, 2, True, _DOS, "T1498.001", ("smurf",)),
        Kind("http_flood", "HTTP flood", 9_500_006, 1, True, _DOS, "T1499.002"),
        Kind("slow_dos", "Slow denial of service", 9_500_007, 2, True, _DOS, "T1499.002", ("slowratedos",)),
        Kind("brute_force", "Password guessing", 9_500_008, 2, False, _LOGIN, "T1110.001",
             ("guesspasswd", "snmpguess")),
        Kind("amplification", "Reflection attack", 9_500_009, 1, True, _DOS, "T1498.002"),
        Kind("anomaly", "Anomalous traffic", 9_500_010, 3, False, _OTHER, None),
    ]
}  # fmt: skip
FLOODS = ("syn_flood", "udp_flood", "icmp_flood", "http_flood", "amplification")


def _plain(label: str) -> str:
    return "".join(filter(str.isalnum, label.lower()))


_BY_LABEL = {_plain(label): kind.name for kind in KINDS.values() for label in (kind.name, *kind.labels)}
_BY_LABEL |= {"benign": BENIGN, "normal": BENIGN}


def name_for(label: str) -> str:
    """The kind that a label means, or `BENIGN`. A family that fits none keeps its own name."""
    return _BY_LABEL.get(_plain(label), label.strip())


def kind_named(name: str) -> Kind:
    """A family outside the table gets a signature id that follows from its name."""
    signature_id = _FIRST_FAMILY_ID + zlib.crc32(name.encode()) % 90_000
    return KINDS.get(name) or Kind(name, name, signature_id, 2, False, _OTHER, None)
