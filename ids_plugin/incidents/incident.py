"""One incident: a tally that has been opened, and the alerts that describe it."""

import hashlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.detect.detector import Detector
from ids_plugin.flow.record import FLOW, SRC_SHARED
from ids_plugin.incidents.alert import Alert, SourceRole, State, Totals
from ids_plugin.incidents.kinds import Kind
from ids_plugin.incidents.reasons import reason
from ids_plugin.incidents.tally import SUMS, distinct

_EVIDENCE = 6
_DOMINANT = 0.8
"""A host with this share of an incident's packets is its only source or target, for all that matters."""


@dataclass
class Context:
    """What alerts draw on besides the flows."""

    phrases: Mapping[str, str]
    subscriber: Callable[[np.void], dict[str, Any] | None]
    applications: Sequence[str] = ("",)


class Story(NamedTuple):
    """Who attacks whom, and over what. An end is None when it is many hosts."""

    source: tuple[int, int, int] | None
    target: tuple[int, int] | None
    protocol: int


def _copied(records: np.void | Array) -> Array:
    """NumPy would copy them field by field, which is far slower."""
    return np.frombuffer(bytearray(records.tobytes()), FLOW)


def _busiest(tally: np.void) -> tuple[np.void, bool]:
    """A copy of the busiest party's latest flow, and whether its one address dominates."""
    parties = tally["parties"]
    party = parties[parties["packets"].argmax()]
    dominant = not party["forges"] and party["packets"] >= _DOMINANT * tally["src_packets"]
    return _copied(party["flow"])[0], dominant


def story_of(tally: np.void, kind: Kind) -> Story:
    flow, dominant = _busiest(tally)
    source = int(flow["src_hi"]), 0 if flow["src_hi"] else int(flow["src_lo"]), int(flow["session"])
    target = int(flow["dst_hi"]), int(flow["dst_lo"])
    return Story(
        source if dominant or not kind.by_target else None,
        target if dominant or kind.by_target else None,
        int(flow["protocol"]),
    )


class Incident:
    """`tally` and `row` are views that compiled code keeps writing to. The votes are those at the opening."""

    def __init__(self, tally: np.void, kind: Kind, detector: Detector, row: Array) -> None:
        self.tally, self.kind, self._row = tally, kind, row
        self.story = story_of(tally, kind)
        self.folded: Counter[str] = Counter()
        """The slices that it took in from other kinds."""
        self.reported_at = self.reported_slices = self._sequence = 0
        seed = f"{kind.name} {tally['first']} {tally['samples'][0]['flow_id']}"
        self._id = hashlib.sha256(seed.encode()).hexdigest()[:16]
        self._model, self._profile = detector.model, detector.profile
        self._votes, drivers = detector.explain(row)
        self._evidence = {name: float(row[detector.columns.index(name)]) for name, _ in drivers[:_EVIDENCE]}
        self._subscriber: tuple[int, dict[str, Any] | None] = 0, None

    def alert(self, state: State, now: int, context: Context) -> Alert:
        tally = self.tally
        flow, dominant = _busiest(tally)
        totals = self._totals()
        first, last = int(tally["first"]), int(tally["last"])
        self._sequence += 1
        self.reported_at, self.reported_slices = max(now, last), int(tally["slices"])
        samples = list(_copied(tally["samples"])[: tally["slices"]])
        return Alert(
            incident=self._id,
            sequence=self._sequence,
            state=state,
            time=self.reported_at,
            kind=self.kind,
            first=first,
            last=last,
            flow=flow,
            samples=samples,
            source_role=self._source_role(flow, dominant),
            totals=totals,
            reason=reason(self.kind.name, totals, last - first, self._evidence, context.phrases),
            evidence=self._evidence,
            votes=self._votes,
            model=self._model,
            profile=self._profile,
            application=context.applications[flow["application"]],
            subscriber=self._subscriber_of(flow, context),
            row=self._row.copy(),
        )

    def _totals(self) -> Totals:
        sums = {name: int(self.tally[name]) for name in SUMS}
        slices = sums.pop("slices")
        hosts, ports = (min(distinct(self.tally[name]), slices) for name in ("hosts", "ports"))
        # A flow that was flagged only after its first slice has not been counted as new.
        sums["flows"] = max(
            sums["flows"], min(distinct(self.tally["connections"]), slices - sums["flows"]), 1
        )
        sources, targets = (hosts, 1) if self.kind.by_target else (1, hosts)
        return Totals(**sums, sources=sources, targets=targets, ports=ports)

    def _source_role(self, flow: np.void, dominant: bool) -> SourceRole:
        if self.kind.name == "amplification":
            return "reflector"
        many = self.kind.by_target and not dominant
        return "one_of_many" if many or flow["marks"] & SRC_SHARED else "attacker"

    def _subscriber_of(self, flow: np.void, context: Context) -> dict[str, Any] | None:
        """An incident may outlive the record of its session, so what was known once is kept."""
        session, subscriber = int(flow["session"]), context.subscriber(flow)
        if session and session == self._subscriber[0]:
            subscriber = (self._subscriber[1] or {}) | (subscriber or {})
        self._subscriber = session, subscriber
        return subscriber
