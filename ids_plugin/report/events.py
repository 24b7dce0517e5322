"""EVE events, checked and reduced to the latest word on each incident."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from ipaddress import ip_address
from typing import Annotated, Any

from pydantic import AfterValidator, AliasPath, AwareDatetime, Field, TypeAdapter, ValidationError
from pydantic.dataclasses import dataclass as checked

from ids_plugin.errors import IdsError

MAX_INCIDENTS = 250_000
_MAX_TEXT = 2000


def printable(text: str) -> str:
    """Control characters are spelt out, since some would reorder or hide the text around them."""
    if not text.isprintable():
        text = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
    return text if len(text) <= _MAX_TEXT else text[:_MAX_TEXT] + "…"


def _address(text: str) -> str:
    """It goes into filters and rules, and an IPv6 zone could hold any text."""
    return str(ip_address(text.partition("%")[0]))


def _in_utc(moment: datetime) -> datetime:
    if not 1969 <= moment.year < 9999:
        raise ValueError("the year is out of range")
    return moment.astimezone(UTC)


def _at(*path: str, **options: Any) -> Any:
    return Field(validation_alias=AliasPath(*path), **options)


Text = Annotated[str, AfterValidator(printable)]
Address = Annotated[str, AfterValidator(_address)]
Moment = Annotated[AwareDatetime, AfterValidator(_in_utc)]
Count = Annotated[int, Field(ge=0, lt=1 << 64)]
Port = Annotated[int, Field(ge=0, le=65535)]


@checked(slots=True, kw_only=True)
class Flow:
    src_ip: Address
    dest_ip: Address
    proto: Annotated[Text, AfterValidator(lambda name: name.strip().upper())]
    src_port: Port = 0
    dest_port: Port = 0


@checked(slots=True, kw_only=True)
class Sample(Flow):
    start: Moment
    pkts_toserver: Count
    pkts_toclient: Count


@checked(slots=True, kw_only=True)
class Incident(Flow):
    """An alert's counts cover its incident so far, so the one with the highest sequence says it all."""

    host: Text = ""
    app_proto: Text = ""
    id: Text = _at("ids", "incident")
    sequence: Count = _at("ids", "sequence")
    state: Text = _at("ids", "state")
    kind: Text = _at("ids", "kind")
    severity: int = _at("alert", "severity", ge=1, le=3)
    start: Moment = _at("flow", "start")
    end: Moment = _at("flow", "end")
    source_role: Text = _at("ids", "source_role")
    reason: Text = _at("ids", "reason")
    flows: Count = _at("ids", "counts", "flows")
    packets: Count = _at("ids", "counts", "packets")
    bytes: Count = _at("ids", "counts", "bytes")
    sources: Count = _at("ids", "counts", "sources")
    targets: Count = _at("ids", "counts", "targets")
    ports: Count = _at("ids", "counts", "ports")
    model: Text = _at("ids", "model", default="")
    profile: Text = _at("ids", "profile", default="")
    subscriber: dict[Text, Any] = _at("ids", "subscriber", default_factory=dict)
    evidence: dict[Text, float | None] = _at("ids", "evidence", default_factory=dict)
    votes: list[dict[Text, Text | float | None]] = _at("ids", "votes", default_factory=list)
    samples: list[Sample] = _at("ids", "samples", default_factory=list)

    @property
    def subscriber_name(self) -> str:
        """The most lasting of the names that are known."""
        known = self.subscriber
        name = known.get("supi") or known.get("ue_ip") or (f"TEID {known['teid']}" if "teid" in known else "")
        return printable(str(name))


@checked(frozen=True, slots=True, kw_only=True)
class Trouble:
    timestamp: Moment
    host: Text = ""
    in_iface: Text = ""
    code: Text = _at("health", "code")
    state: Text = _at("health", "state")
    message: Text = _at("health", "message")


_INCIDENT, _TROUBLE = TypeAdapter(Incident), TypeAdapter(Trouble)


@dataclass
class Findings:
    incidents: list[Incident] = field(default_factory=list)
    """The worst first: by severity, then by packets."""
    troubles: list[Trouble] = field(default_factory=list)
    """In order of time."""
    foreign: int = 0
    """Events that another program wrote."""
    faulty: Counter[str] = field(default_factory=Counter)
    """Our own events that could not be used, by the first field at fault."""


def gather(events: Iterable[dict[str, Any]]) -> Findings:
    """Order and repeats make no difference."""
    findings = Findings()
    latest: dict[tuple[str, str], Incident] = {}
    troubles: set[Trouble] = set()
    for event in events:
        try:
            if event.get("event_type") == "alert" and "ids" in event:
                alert = _INCIDENT.validate_python(event)
                known = latest.setdefault((alert.host, alert.id), alert)
                if (alert.sequence, alert.packets) > (known.sequence, known.packets):
                    latest[alert.host, alert.id] = alert
            elif event.get("event_type") == "health":
                troubles.add(_TROUBLE.validate_python(event))
            else:
                findings.foreign += 1
        except ValidationError as error:
            findings.faulty[".".join(map(str, error.errors()[0]["loc"][:2]))] += 1
        if len(latest) + len(troubles) > MAX_INCIDENTS:
            raise IdsError(
                f"a report holds at most {MAX_INCIDENTS:,} incidents and health events; "
                "make one for each day or sensor"
            )
    findings.incidents = sorted(
        latest.values(), key=lambda each: (each.severity, -each.packets, each.start, each.id, each.host)
    )
    findings.troubles = sorted(troubles, key=lambda each: (each.timestamp, each.state, each.code, each.host))
    return findings
