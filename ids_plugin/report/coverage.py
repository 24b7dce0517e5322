"""What the probe saw, and what it dropped or could not read."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, Field, ValidationError

from ids_plugin.errors import IdsError
from ids_plugin.report.events import Count, Findings, Text, Trouble
from ids_plugin.report.summary import REASONS, RECORD_REASONS
from ids_plugin.report.wording import counted, listed, moment

_HARMLESS = ("not_ip", "gtpu_signalling", "tunnel_fragment", "counters_only", "ignored_empty", "other_lines")
_Second = Annotated[float, Field(ge=0, lt=2.5e11)]
_Rate = Annotated[float, Field(ge=0, lt=1e18)]


class Summary(BaseModel):
    """The part of a replay's summary that the page uses."""

    model: Text
    profile: Text
    packets: Count
    flows: Count
    ignored: dict[Text, Count] = {}
    exports: dict[Text, Count] = {}
    records: dict[Text, Count] = {}
    meter: dict[Text, Count] = {}
    features: dict[Text, Count] = {}
    verdicts: dict[Text, Count] = {}
    incidents_by_kind: dict[Text, Count] = {}
    warnings: list[Text] = []
    errors: list[Text] = []
    traffic: list[tuple[_Second, _Rate]] = []

    @property
    def read(self) -> str:
        amounts = {"packet": self.packets, "flow record": self.exports.get("records", 0)}
        return listed([counted(count, noun) for noun, count in amounts.items() if count])


class Loss(NamedTuple):
    number: int
    what: str
    matters: bool
    """An attack could hide in it."""


class Episode(NamedTuple):
    """All the health events of one code on one interface."""

    where: str
    code: str
    first: str
    times: int
    recovered: str
    message: str


def read_summary(summary: Any) -> Summary:
    try:
        return Summary.model_validate(summary)
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"])) or "its top level"
        raise IdsError(
            f"the summary is not usable ({where}: {fault['msg']}); give the file that replay --summary wrote"
        ) from None


def losses(summary: Summary) -> list[Loss]:
    found = [
        Loss(count, f"Packets ignored: {REASONS.get(reason, reason)}", reason not in _HARMLESS)
        for reason, count in summary.ignored.items()
    ]
    found += [
        Loss(count, f"Packets dropped by the meter: {name.removeprefix('dropped_')}", True)
        for name, count in summary.meter.items()
        if name.startswith("dropped_")
    ]
    found += [
        Loss((summary.exports | summary.records).get(name, 0), f"Not judged: {text}", name not in _HARMLESS)
        for name, text in RECORD_REASONS.items()
    ]
    found += [
        Loss(summary.verdicts.get("shed", 0), "Flow slices not judged, to keep up", True),
        Loss(summary.meter.get("flows_cut_early", 0), "Flows judged early: the flow table was full", False),
        Loss(summary.features.get("windows_reused", 0), "Host windows reused: their table was full", False),
        Loss(summary.verdicts.get("allowed", 0), "Flagged slices hidden by the alerts settings", False),
    ]
    return [loss for loss in found if loss.number]


def episodes(troubles: Sequence[Trouble]) -> list[Episode]:
    groups: defaultdict[tuple[str, str], list[Trouble]] = defaultdict(list)
    for each in troubles:
        groups[f"{each.host} {each.in_iface}".strip(), each.code].append(each)
    found = []
    for (where, code), group in groups.items():
        raised = [each for each in group if each.state == "raised"] or group
        recovered = moment(group[-1].timestamp) if group[-1].state == "recovered" else ""
        found.append(
            Episode(where, code, moment(raised[0].timestamp), len(raised), recovered, raised[-1].message)
        )
    return found


def problems(findings: Findings, summary: Summary | None) -> Iterator[str]:
    """Reasons to doubt that the page is complete."""
    for name, count in findings.faulty.most_common(5):
        yield f"Left out {counted(count, 'event')} whose {name} is missing or not valid."
    if summary:
        yield from summary.errors + summary.warnings
        if (expected := sum(summary.incidents_by_kind.values())) != len(findings.incidents):
            yield (
                f"The summary counts {counted(expected, 'incident')}, but the alerts hold "
                f"{len(findings.incidents):,}. They may come from different runs."
            )
