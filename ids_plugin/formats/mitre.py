"""The MITRE techniques that kinds of attack name: ATT&CK Enterprise 18, and FiGHT, its 5G counterpart."""

from typing import NamedTuple


class Term(NamedTuple):
    id: str
    name: str


class Technique(NamedTuple):
    tactic: Term
    technique: Term
    sub_technique: Term | None
    fight: str
    """The parent technique's id, where FiGHT lacks ATT&CK's sub-technique."""


_DISCOVERY, _IMPACT = Term("TA0007", "Discovery"), Term("TA0040", "Impact")
_CREDENTIAL_ACCESS = Term("TA0006", "Credential Access")
_NETWORK_DOS = Term("T1498", "Network Denial of Service")
_ENDPOINT_DOS = Term("T1499", "Endpoint Denial of Service")
_BRUTE_FORCE = Term("T1110", "Brute Force")

TECHNIQUES: dict[str | None, Technique] = {
    (each.sub_technique or each.technique).id: each
    for each in [
        Technique(_DISCOVERY, Term("T1046", "Network Service Discovery"), None, "FGT1046"),
        Technique(_DISCOVERY, Term("T1018", "Remote System Discovery"), None, "FGT1018"),
        Technique(_IMPACT, _NETWORK_DOS, Term("T1498.001", "Direct Network Flood"), "FGT1498"),
        Technique(_IMPACT, _NETWORK_DOS, Term("T1498.002", "Reflection Amplification"), "FGT1498.002"),
        Technique(_IMPACT, _ENDPOINT_DOS, Term("T1499.001", "OS Exhaustion Flood"), "FGT1499"),
        Technique(_IMPACT, _ENDPOINT_DOS, Term("T1499.002", "Service Exhaustion Flood"), "FGT1499.002"),
        Technique(_CREDENTIAL_ACCESS, _BRUTE_FORCE, Term("T1110.001", "Password Guessing"), "FGT1110.001"),
    ]
}
"""By `Kind.technique`."""
