"""Records in, flow batches out: put in time order, spread over their lives, and joined by the flow table.

A stray is a record from a time that has been judged already, or that has not come yet. Strays are gathered
and judged apart, in a round of their own, so that they too count at their own time.
"""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ids_plugin.capture.frames import BATCH
from ids_plugin.compiled import Array
from ids_plugin.decode.decoder import NO_DATA
from ids_plugin.errors import UsageError
from ids_plugin.exports.patience import MAX_AHEAD, Patience
from ids_plugin.exports.record import LACKABLE, NO_FLAGS, as_flows
from ids_plugin.exports.sampling import LABEL_BITS, ThinSamples
from ids_plugin.exports.timeline import Timeline
from ids_plugin.features.schema import Schema
from ids_plugin.flow.record import FOREVER, NETFLOW_V5_COLUMNS, SECOND, TCP, Cuts, FlowBatch
from ids_plugin.meters.meter import Meter, MeterOptions
from ids_plugin.meters.native import NativeMeter
from ids_plugin.settings import Settings
from ids_plugin.subscribers.tracker import Subscribers

_UNNAMED = ("",) * (1 << LABEL_BITS)  # `application` holds a log's labels.
_MEANINGS = {"headers": "columns from headers (TTL, TCP windows, handshake times, retransmissions, jitter)"}
_STRAY_FLOWS = 1 << 18
_BATCHES_AT_A_TIME = 16
"""Of a live round of strays, so that a flush of long records does not hold up the loop."""


def require_exportable(schema: Schema) -> None:
    if missing := sorted(schema.needs - NETFLOW_V5_COLUMNS - {"tunnel"}):
        names = ", ".join(_MEANINGS.get(name, name) for name in missing)
        raise UsageError(
            f"the {schema.name} schema needs {names}, which flow exports and logs lack; "
            "use the probe model, or give packets"
        )


class Step(NamedTuple):
    stray: bool
    batch: FlowBatch | None
    """None ends a round of strays."""


class ExportSource:
    """Records without a column that is in `needs` are ignored. Use up each iterator before the next call."""

    def __init__(
        self, settings: Settings, cuts: Cuts, needs: frozenset[str], subscribers: Subscribers, *, live: bool
    ) -> None:
        self._subscribers, self._needs = subscribers, needs
        self._whole = cuts.slice == FOREVER
        self.thin = ThinSamples()
        self._timely, self._strays, self._round = (Timeline(cuts, settings.limits.records) for _ in range(3))
        self._stray_options = MeterOptions(cuts, live, min(settings.limits.flows, _STRAY_FLOWS))
        self.meter = NativeMeter(MeterOptions(cuts, live, settings.limits.flows))
        self._stray_meter: Meter | None = None
        self._patience = Patience(settings.exports.wait_seconds * SECOND) if live else None
        self._judged_to = self._wait = 0
        self._counts = Counter(received=0, strays=0)
        self._ignored = Counter(empty=0)

    def add(self, records: Array, now: int = 0) -> Iterator[Step]:
        """It may change the records. `now` is needed when live."""
        self._counts["received"] += len(records)
        records = self._usable(records)
        self._subscribers.place(records)
        if not self._whole:
            self.thin.mark(records)
        for start in range(0, len(records), BATCH):
            yield from self._hold(records[start : start + BATCH], now)

    def advance(self, now: int) -> Iterator[Step]:
        """Say that every record that came before `now` has been added."""
        if self._patience:
            self._wait = self._patience.wait(now)
            self._judged_to = max(self._judged_to, now - self._wait)
            yield from self._metered(False, self.meter, self._timely.release(self._judged_to))
            yield from self._steps(False, self.meter.advance(self._judged_to))
            if not len(self._round) and self._patience.strays_are_due(now):
                self._round, self._strays = self._strays, self._round
            yield from self._go_on_with_round(_BATCHES_AT_A_TIME)

    def finish(self) -> Iterator[Step]:
        yield from self._metered(False, self.meter, self._timely.release(FOREVER))
        yield from self._steps(False, self.meter.finish())
        yield from self._judge_strays()

    def read(self, batches: Iterable[Array]) -> Iterator[FlowBatch]:
        """All the flows of a finite input. Where whole flows are wanted, a two-way record is one."""
        for records in batches:
            if self._whole:  # `thin` then has no use for these bits, which pass through the flow table.
                records["application"] |= records["lacks"].astype(np.uint16) << LABEL_BITS
            if self._whole and (joined := records["two_way"] != 0).any():
                flows, records = records[joined], records[~joined]
                self._counts.update(received=len(flows), whole=len(flows))
                self._subscribers.place(flows)
                yield self._unmark(as_flows(flows))
            yield from self._unmarked(self.add(records))
        yield from self._unmarked(self.finish())

    def counters(self) -> dict[str, int]:
        meters = filter(None, [self.meter, self._stray_meter])
        return {
            "received": self._counts["received"],
            **{f"ignored_{reason}": count for reason, count in self._ignored.items()},
            "strays": self._counts["strays"],
            "held": len(self._timely) + len(self._strays) + len(self._round),
            "wait_seconds": self._wait // SECOND,
            "unspread_packets": self._timely.unspread + self._strays.unspread + self._round.unspread,
            "flows": sum(meter.counters()["flows"] for meter in meters) + self._counts["whole"],
        }

    def warnings(self) -> list[str]:
        """It is an error if most records lack a column, since a verdict on the rest would mislead."""
        lacking = {reason[3:]: count for reason, count in self._ignored.items() if reason.startswith("no_")}
        if not lacking:
            return []
        names = dict.fromkeys(name for reason in lacking for name in reason.split("_and_"))
        problem = (
            f"the model needs {', '.join(names)}, which {sum(lacking.values()):,} of "
            f"{self._counts['received']:,} flow records lack; have the exporter or log include them"
        )
        if 2 * sum(lacking.values()) > self._counts["received"]:
            raise UsageError(problem)
        return [problem]

    def _unmarked(self, steps: Iterable[Step]) -> Iterator[FlowBatch]:
        return (self._unmark(batch.records) for _, batch in steps if batch)

    def _unmark(self, flows: Array) -> FlowBatch:
        bits = flows["application"] >> LABEL_BITS
        lacks = {name: bits >> bit & 1 != 0 for bit, name in enumerate(LACKABLE) if self._whole}
        self.thin.unmark(flows)
        return FlowBatch(flows, _UNNAMED, lacks)

    def _usable(self, records: Array) -> Array:
        if not self._needs:
            return records
        lacks = records["lacks"] & sum(1 << bit for bit, name in enumerate(LACKABLE) if name in self._needs)
        empty = (records["src_packets"] | records["dst_packets"]) == 0
        if not (lacks.any() or empty.any()):
            return records
        lacks[records["protocol"] != TCP] &= ~np.uint8(NO_FLAGS)
        for bits, count in zip(*np.unique(lacks[empty | (lacks != 0)], return_counts=True), strict=True):
            names = "_and_".join(name for bit, name in enumerate(LACKABLE) if bits >> bit & 1)
            self._ignored[f"no_{names}" if names else "empty"] += int(count)
        usable: Array = records[~empty & (lacks == 0)]
        return usable

    def _hold(self, records: Array, now: int) -> Iterator[Step]:
        if self._timely.room < len(records):
            yield from self._metered(False, self.meter, self._timely.release(0, len(records)))
            self._judged_to = max(self._judged_to, self._timely.reached)
        stray = records["first"] < self._judged_to
        if self._patience:
            self._patience.learn(now, records["first"])
            stray |= records["first"] > now + MAX_AHEAD
        if stray.any():
            if self._strays.room < len(records):
                yield from self._judge_strays()
            if self._patience:
                self._patience.saw_strays(now, first=not len(self._strays))
            self._counts["strays"] += int(stray.sum())
            self._strays.hold(records[stray])
            records = records[~stray]
        self._timely.hold(records)

    def _judge_strays(self) -> Iterator[Step]:
        """All of them, at once."""
        yield from self._go_on_with_round()
        self._round, self._strays = self._strays, self._round
        yield from self._go_on_with_round()

    def _go_on_with_round(self, batches: int | None = None) -> Iterator[Step]:
        if len(self._round):
            meter = self._stray_meter = self._stray_meter or NativeMeter(self._stray_options)
            yield from self._metered(True, meter, itertools.islice(self._round.release(FOREVER), batches))
            if not len(self._round):
                yield from self._steps(True, meter.finish())
                yield Step(True, None)

    def _metered(self, stray: bool, meter: Meter, batches: Iterable[Array]) -> Iterator[Step]:
        for runs in batches:
            yield from self._steps(stray, meter.add(NO_DATA, runs))

    def _steps(self, stray: bool, batches: Iterable[FlowBatch]) -> Iterator[Step]:
        for batch in batches:
            self.thin.discount(batch.records)
            yield Step(stray, FlowBatch(batch.records, _UNNAMED))
