"""The records that every output format is written from."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from ids_plugin.compiled import Array
from ids_plugin.flow.address import address_text
from ids_plugin.flow.record import Flow
from ids_plugin.incidents.kinds import Kind

State = Literal["open", "update", "close"]
SourceRole = Literal["attacker", "reflector", "one_of_many"]


class Totals(NamedTuple):
    """Of the incident's flagged flows so far. The last three are estimates, within a few percent."""

    flows: int
    src_packets: int
    dst_packets: int
    src_bytes: int
    dst_bytes: int
    unanswered: int
    refused: int
    sources: int
    targets: int
    ports: int


@dataclass(slots=True)
class Alert:
    """One report on an incident. Times are microseconds since 1970."""

    incident: str
    sequence: int
    """Counts from 1 within the incident, so the two together identify an alert."""
    state: State
    time: int
    kind: Kind
    first: int
    last: int
    flow: Flow
    """The latest flagged flow between the busiest source and target."""
    samples: list[Flow]
    source_role: SourceRole
    totals: Totals
    reason: str
    evidence: dict[str, float]
    """The features that drove the verdict, strongest first."""
    votes: Any
    model: str
    profile: str
    application: str
    subscriber: dict[str, Any] | None
    row: Array
    """The features of a recent flagged flow, from which `adapt` can learn if the alert was false."""

    @property
    def source(self) -> str:
        return address_text(self.flow["src_hi"], self.flow["src_lo"])

    @property
    def target(self) -> str:
        return address_text(self.flow["dst_hi"], self.flow["dst_lo"])
