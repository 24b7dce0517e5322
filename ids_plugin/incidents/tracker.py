"""When incidents open, update and close. It runs on the rows' own time and never reads a clock."""

import heapq
from collections import Counter, defaultdict
from typing import Any

import numpy as np

from ids_plugin.detect.detector import Detector, Verdicts
from ids_plugin.features.probe.columns import TARGET_RATE
from ids_plugin.features.schema import Rows
from ids_plugin.flow.record import FOREVER, MAX_LATENESS, SECOND
from ids_plugin.incidents.alert import Alert
from ids_plugin.incidents.incident import Context, Incident, Opening, Story
from ids_plugin.incidents.kinds import FLOODS, Kind, kind_named
from ids_plugin.incidents.policy import Policy
from ids_plugin.incidents.standing import Reader
from ids_plugin.incidents.tally import (
    MAX_OPEN,
    OPEN,
    READY,
    SAMPLES,
    SKETCHES,
    SUMS,
    Flags,
    add_rows,
    discard,
    new_tallies,
)

UPDATE_EVERY = 60 * SECOND
CLOSE_AFTER = 120 * SECOND
_SAME_MOMENT = 5 * SECOND
DEFAULT_SETTINGS = {"min_slices": 3, "min_packets": 200}


class Tracker:
    """Takes judged rows, and returns the alerts that they cause. How rows are batched changes nothing."""

    def __init__(self, detector: Detector, policy: Policy, context: Context, *, repeatable: bool) -> None:
        self.context = context
        self.counts: Counter[str] = Counter()
        self._tallies = new_tallies(len(detector.columns), repeatable)
        self._state = self._tallies.state[0]
        self._reader = Reader(entries := self._tallies.entries)
        self._field = {name: entries[name] for name in entries.dtype.names or ()}
        self._open: dict[int, Incident] = {}
        self._by_story: defaultdict[Story, list[Incident]] = defaultdict(list)
        self._kinds: list[Kind] = []
        self.use(detector, policy)

    def use(self, detector: Detector, policy: Policy) -> None:
        """Go on with another detector of the same columns. Open incidents stay open."""
        self._detector, self._policy = detector, policy if policy != Policy() else None
        kinds = [kind_named(name) for name in detector.kinds]
        self._kinds += [kind for kind in kinds if kind not in self._kinds]
        self._kind_numbers = np.array([self._kinds.index(kind) for kind in kinds], np.uint8)
        self._rules: tuple[Any, ...] = (
            np.array([kind.by_target for kind in self._kinds]),
            *(int(detector.settings.get(name, value)) for name, value in DEFAULT_SETTINGS.items()),
            np.array([kind.name in FLOODS for kind in self._kinds]),
            detector.columns.index(TARGET_RATE) if TARGET_RATE in detector.columns else -1,
        )

    @property
    def open_count(self) -> int:
        return len(self._open)

    def add(self, rows: Rows, verdicts: Verdicts) -> list[Alert]:
        attack, first_stage, kinds = verdicts
        flagged, raised = int(np.count_nonzero(attack)), int(np.count_nonzero(attack > first_stage))
        self.counts["judged"] += len(attack)
        self.counts["flagged"] += flagged
        self.counts["overturned_to_attack"] += raised
        self.counts["overturned_to_benign"] += int(np.count_nonzero(first_stage)) + raised - flagged
        if flagged and self._policy:
            attack = attack & ~self._policy.silenced(rows.records, kinds, self._detector.kinds)
            self.counts["allowed"] += flagged - int(np.count_nonzero(attack))
        flags = Flags(attack, self._kind_numbers.take(kinds), *self._rules)
        alerts, at = [], 0
        while (at := add_rows(self._tallies, rows, flags, at)) < len(attack):
            now = int(rows.times[at])
            if now < self._state["clock"] - MAX_LATENESS:
                alerts += self.finish()
                self._state["clock"] = now
            elif now > self._state["next_due"]:
                alerts += self.advance(now)
            else:
                alerts += self._make_room()
        return alerts

    def advance(self, now: int) -> list[Alert]:
        """Say that every row from before this time has been added."""
        alerts: list[Alert] = []
        due, slices, stages = self._tallies.due, self._field["slices"], self._field["stage"]
        while (moment := int(self._state["next_due"])) < now:
            # The largest goes first, so that it names the incident that smaller ones fold into.
            slots = np.flatnonzero(due == moment)
            for slot in slots[np.argsort(-slices[slots], kind="stable")].tolist():
                alerts += self._begin(slot, moment) if stages[slot] == READY else self._review(slot, moment)
            self._state["next_due"] = due.min()
        return alerts

    def finish(self) -> list[Alert]:
        """Close every incident, because the input has ended or its clock has gone back."""
        now = int(self._state["clock"])
        alerts = self.advance(now + 1)
        for slot in list(self._open):
            alerts.append(self._close(slot, now))
        self._state["next_due"] = FOREVER
        return alerts

    def _begin(self, slot: int, now: int) -> list[Alert]:
        kind = self._kinds[self._field["kind"][slot]]
        standing = self._reader.standing(slot, kind.by_target)
        opening = Opening(slot, kind, standing, self._tallies.evidence[slot])
        if rival := self._named_otherwise(opening):
            rival.folded[kind.name] = rival.folded.get(kind.name, 0) + standing.slices
            entries = self._tallies.entries
            _fold(entries[slot], entries[rival.slot], same_far_end=kind.by_target == rival.kind.by_target)
            discard(self._tallies, slot)
            return []
        self._field["stage"][slot] = OPEN
        incident = self._open[slot] = Incident(opening, self._reader, self._detector, self.context)
        self._by_story[incident.story].append(incident)
        self.counts["incidents"] += 1
        alert = incident.alert("open", now, standing)
        self._schedule(slot, alert.time + UPDATE_EVERY)
        return [alert]

    def _named_otherwise(self, opening: Opening) -> Incident | None:
        """The open incident that these flows are a smaller part of, under another name.

        Once a name has outgrown the incident's own, it was the better one, and gets an incident too.
        """
        slices, judged = self._field["slices"], self._field["judged"]
        for rival in self._by_story.get(opening.story(), ()):
            own = slices[rival.slot] - sum(rival.folded.values())
            smaller = rival.folded.get(opening.kind.name, 0) + opening.standing.slices <= own
            if smaller and judged[rival.slot] >= judged[opening.slot] - _SAME_MOMENT:
                return rival
        return None

    def _review(self, slot: int, now: int) -> list[Alert]:
        incident = self._open[slot]
        quiet_at = self._field["last"].item(slot) + CLOSE_AFTER
        if now >= quiet_at:
            return [self._close(slot, now)]
        changed = self._field["slices"][slot] > incident.reported_slices
        alerts = [incident.alert("update", now)] if changed else []
        self._schedule(slot, min(max(now, incident.reported_at) + UPDATE_EVERY, quiet_at))
        return alerts

    def _schedule(self, slot: int, time: int) -> None:
        """Whole seconds let incidents share one search for those that are due."""
        self._tallies.due[slot] = -(-time // SECOND) * SECOND

    def _close(self, slot: int, now: int) -> Alert:
        incident = self._open.pop(slot)
        alert = incident.alert("close", max(now, incident.reported_at))
        self._by_story[incident.story].remove(incident)
        if not self._by_story[incident.story]:
            del self._by_story[incident.story]
        discard(self._tallies, slot)
        return alert

    def _make_room(self) -> list[Alert]:
        """Close the smallest incidents early, so that a crowd of them cannot hide a new one."""
        now = int(self._state["clock"])
        alerts = self.advance(now + 1)
        slots = heapq.nsmallest(MAX_OPEN // 16, self._open, key=self._field["src_packets"].item)
        self.counts["closed_early"] += len(slots)
        return alerts + [self._close(slot, now) for slot in slots]


def _fold(small: np.void, large: np.void, *, same_far_end: bool) -> None:
    large["samples"][large["slices"] :] = small["samples"][: max(SAMPLES - large["slices"], 0)]
    for name in SUMS:
        large[name] += small[name]
    for name in SKETCHES:
        if name != "hosts" or same_far_end:
            np.maximum(large[name], small[name], out=large[name])
    large["first"], large["last"] = min(large["first"], small["first"]), max(large["last"], small["last"])
    # Both have the same busiest party, or none that matters.
    busiest = large["parties"][large["parties"]["packets"].argmax()]
    busiest["packets"] += (
        small["src_packets"] * busiest["packets"] // (large["src_packets"] - small["src_packets"] or 1)
    )
