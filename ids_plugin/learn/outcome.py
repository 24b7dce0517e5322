"""What a replay made of a labelled capture, judged as an operator would: by its incidents."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ids_plugin.flow.record import as_records
from ids_plugin.incidents.alert import Alert
from ids_plugin.incidents.kinds import BENIGN
from ids_plugin.learn.captures import Capture


class Outcome(NamedTuple):
    capture: Capture
    incidents: int
    false_incidents: int
    """Those on other hosts. In a mixed capture, whose other traffic is unlabelled, none counts as false."""
    kinds: tuple[str, ...]
    """Of the incidents on the right hosts, as they were named when they opened."""
    opened_at: int | None
    """The time of the first alert on the right hosts."""

    @property
    def found(self) -> bool:
        return bool(self.kinds)

    @property
    def named(self) -> bool:
        return self.capture.kind in self.kinds


def outcome_of(capture: Capture, alerts: Iterable[Alert]) -> Outcome:
    opened = [alert for alert in alerts if alert.state == "open"]
    right = [alert for alert in opened if capture.is_attack(as_records([alert.flow]))[0]]
    unknowable = capture.mixed and capture.kind != BENIGN
    return Outcome(
        capture,
        incidents=len(opened),
        false_incidents=0 if unknowable else len(opened) - len(right),
        kinds=tuple(alert.kind.name for alert in right),
        opened_at=min((alert.time for alert in right), default=None),
    )


def summarise(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """Ready for JSON."""
    attacks = [outcome for outcome in outcomes if outcome.capture.kind != BENIGN]
    benign = [outcome for outcome in outcomes if outcome.capture.kind == BENIGN]
    by_kind = defaultdict(list)
    for outcome in attacks:
        by_kind[outcome.capture.kind].append(outcome)
    incidents = [outcome.incidents for outcome in attacks] or [0]
    return {
        **_found(attacks),
        "median_incidents": statistics.median(incidents),
        "most_incidents": max(incidents),
        "benign_captures": len(benign),
        "benign_captures_alarmed": sum(outcome.incidents > 0 for outcome in benign),
        "false_incidents": sum(outcome.false_incidents for outcome in outcomes),
        "by_kind": {kind: _found(group) for kind, group in sorted(by_kind.items())},
    }


def _found(attacks: Sequence[Outcome]) -> dict[str, int]:
    return {
        "attack_captures": len(attacks),
        "found": sum(outcome.found for outcome in attacks),
        "named": sum(outcome.named for outcome in attacks),
    }
