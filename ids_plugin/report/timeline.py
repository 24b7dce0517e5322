"""Where things go on the timeline. It has a fixed number of columns, so its size is bounded."""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from ids_plugin.report.events import Incident
from ids_plugin.report.overview import title_of

COLUMNS = 440
_MAX_LANES = 14
_DAY = 86400
_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, _DAY)


class Bar(NamedTuple):
    column: int
    width: int
    incidents: int


class Lane(NamedTuple):
    kind: str
    title: str
    severity: int
    bars: list[Bar]


class Timeline(NamedTuple):
    start: datetime
    end: datetime
    ticks: list[tuple[float, str]]
    lanes: list[Lane]
    busiest: int
    """The most incidents in one bar."""
    rates: list[float]
    """Each column's highest packet rate. It is empty when the traffic is not known."""


class _Axis(NamedTuple):
    start: float
    span: float

    def place(self, time: float) -> float:
        return (time - self.start) / self.span * COLUMNS

    def columns(self, first: float, last: float) -> tuple[int, int]:
        """The first column of a period and the one after its last. It has at least one."""
        column = min(int(self.place(first)), COLUMNS - 1)
        return column, max(column + 1, min(math.ceil(self.place(last)), COLUMNS))


def timeline(incidents: Sequence[Incident], traffic: Sequence[tuple[float, float]]) -> Timeline | None:
    seconds = sorted({second for second, _ in traffic})
    step = min((after - before for before, after in itertools.pairwise(seconds)), default=1)
    times = [time.timestamp() for each in incidents for time in (each.start, each.end)]
    times += [seconds[0], seconds[-1] + step] if seconds else []
    if not times:
        return None
    axis = _Axis(min(times), max(max(times) - min(times), 1))
    rates = [0.0] * COLUMNS if traffic else []
    for second, rate in traffic:
        for column in range(*axis.columns(second, second + step)):
            rates[column] = max(rates[column], rate)
    lanes = _lanes(incidents, axis)
    busiest = max((bar.incidents for lane in lanes for bar in lane.bars), default=1)
    start, end = (datetime.fromtimestamp(time, UTC) for time in (min(times), max(times)))
    return Timeline(start, end, _ticks(axis), lanes, busiest, rates)


def _lanes(incidents: Sequence[Incident], axis: _Axis) -> list[Lane]:
    groups: defaultdict[str, list[Incident]] = defaultdict(list)
    for each in incidents:
        groups[each.kind if each.kind in groups or len(groups) < _MAX_LANES else ""].append(each)
    lanes = []
    for kind, group in groups.items():
        changes = [0] * (COLUMNS + 1)
        for each in group:
            first, after = axis.columns(each.start.timestamp(), each.end.timestamp())
            changes[first] += 1
            changes[after] -= 1
        bars, column = [], 0
        for count, run in itertools.groupby(itertools.accumulate(changes)):
            width = len(list(run))
            bars += [Bar(column, width, count)] if count else []
            column += width
        lanes.append(Lane(kind, title_of(group[0]) if kind else "Other kinds", group[0].severity, bars))
    return lanes


def _ticks(axis: _Axis) -> list[tuple[float, str]]:
    wanted = axis.span / 8
    step = next((step for step in _STEPS if step >= wanted), math.ceil(wanted / _DAY) * _DAY)
    spelling = "%H:%M:%S" if step < 60 else "%H:%M" if step < 7200 else "%m-%d %H:%M" if step < _DAY else "%F"
    times = range(math.ceil(axis.start / step) * step, math.floor(axis.start + axis.span) + 1, step)
    return [(axis.place(time), datetime.fromtimestamp(time, UTC).strftime(spelling)) for time in times]
