"""One incident: a tally that has been opened, and the alerts that describe it."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ids_plugin.compiled import Array
from ids_plugin.detect.detector import Detector
from ids_plugin.flow.record import SRC_SHARED, Flow
from ids_plugin.incidents.alert import Alert, SourceRole, State
from ids_plugin.incidents.kinds import Kind
from ids_plugin.incidents.reasons import decisive, what_was_seen
from ids_plugin.incidents.standing import Reader, Standing
from ids_plugin.incidents.tally import SAMPLES

_EVIDENCE = 6


@dataclass
class Context:
    """What alerts draw on besides the flows."""

    phrases: Mapping[str, str]
    subscriber: Callable[[Flow], dict[str, Any] | None]
    applications: Sequence[str] = ("",)


class Story(NamedTuple):
    """Who attacks whom, and over what. An end is None when it is many hosts."""

    source: tuple[int, int, int] | None
    target: tuple[int, int] | None
    protocol: int


class Opening(NamedTuple):
    """A tally that is ready to be an incident. `row` is a view that compiled code keeps writing to."""

    slot: int
    kind: Kind
    standing: Standing
    row: Array

    def story(self) -> Story:
        flow, dominant, by_target = self.standing.flow, self.standing.dominant, self.kind.by_target
        source = flow["src_hi"], 0 if flow["src_hi"] else flow["src_lo"], flow["session"]
        return Story(
            source if dominant or not by_target else None,
            (flow["dst_hi"], flow["dst_lo"]) if dominant or by_target else None,
            flow["protocol"],
        )


class Incident:
    """Its votes and evidence are those at the opening."""

    def __init__(self, opening: Opening, reader: Reader, detector: Detector, context: Context) -> None:
        self.slot, self.kind, standing, self._row = opening
        self.story, self._reader, self._context = opening.story(), reader, context
        self.folded: dict[str, int] = {}
        """The slices that it took in from other kinds."""
        self.reported_at = self.reported_slices = self._sequence = 0
        self._samples = [reader.sample(self.slot, 0)]
        seed = f"{self.kind.name} {standing.first} {self._samples[0]['flow_id']}"
        self._id = hashlib.sha256(seed.encode()).hexdigest()[:16]
        self._model, self._profile = detector.model, detector.profile
        self._votes, drivers = detector.explain(self._row)
        columns = detector.columns
        self._evidence = {name: self._row.item(columns.index(name)) for name, _ in drivers[:_EVIDENCE]}
        self._decisive = decisive(self._evidence, context.phrases)
        self._subscriber: tuple[int, dict[str, Any] | None] = 0, None

    def alert(self, state: State, now: int, standing: Standing | None = None) -> Alert:
        flow, dominant, first, last, slices, totals = standing or self._reader.standing(
            self.slot, self.kind.by_target
        )
        self._sequence += 1
        self.reported_at, self.reported_slices = max(now, last), slices
        for number in range(len(self._samples), min(slices, SAMPLES)):
            self._samples.append(self._reader.sample(self.slot, number))
        return Alert(
            incident=self._id,
            sequence=self._sequence,
            state=state,
            time=self.reported_at,
            kind=self.kind,
            first=first,
            last=last,
            flow=flow,
            samples=self._samples.copy(),
            source_role=self._source_role(flow, dominant),
            totals=totals,
            reason=what_was_seen(self.kind.name, totals, last - first) + self._decisive,
            evidence=self._evidence,
            votes=self._votes,
            model=self._model,
            profile=self._profile,
            application=self._context.applications[flow["application"]],
            subscriber=self._subscriber_of(flow),
            row=self._row.copy(),
        )

    def _source_role(self, flow: Flow, dominant: bool) -> SourceRole:
        if self.kind.name == "amplification":
            return "reflector"
        many = self.kind.by_target and not dominant
        return "one_of_many" if many or flow["marks"] & SRC_SHARED else "attacker"

    def _subscriber_of(self, flow: Flow) -> dict[str, Any] | None:
        """An incident may outlive the record of its session, so what was known once is kept."""
        session, subscriber = flow["session"], self._context.subscriber(flow)
        if session and session == self._subscriber[0]:
            subscriber = (self._subscriber[1] or {}) | (subscriber or {})
        self._subscriber = session, subscriber
        return subscriber
