"""The flow table in several parts, each of which can be on a core of its own.

A packet's part is chosen by its inner addresses and ports, the same both ways. The parts' flows are put back
in the order in which they began, so windows and incidents see one stream, as from one table.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ids_plugin.capture.frames import BATCH
from ids_plugin.compiled import Array, kernel
from ids_plugin.flow.record import FLOW, FOREVER, MAX_LATENESS, PACKET, FlowBatch
from ids_plugin.flow.slots import hash_key, keyed_hash
from ids_plugin.flow.table import FlowTable
from ids_plugin.meters.meter import MeterOptions
from ids_plugin.meters.native import NativeMeter
from ids_plugin.parallel.pool import Pool, whole

END = 2 * FOREVER
NO_PACKETS: Array = np.empty(0, PACKET)


class Round(NamedTuple):
    """Each part counts its packets, lets the time pass to `clock`, and adds what it reports to `flows`."""

    packets: list[Array]
    clock: int
    flows: list[Array]


class ShardedMeter:
    """A Meter for plain cuts. `deal`, each part's `count`, and `gather` may run on different threads."""

    columns = NativeMeter.columns

    def __init__(self, options: MeterOptions, parts: int) -> None:
        capacity, repeatable = options.capacity // parts, not options.live
        self._tables = [
            FlowTable(options.cuts, capacity=capacity, repeatable=repeatable) for _ in range(parts)
        ]
        self._key, self._pool, self._slice = hash_key(repeatable), Pool(), options.cuts.slice
        self._clock = 0
        self.complete_to = -self._slice

    def deal(self, packets: Array, now: int = 0) -> Iterator[Round]:
        parts = len(self._tables)
        while len(packets):
            if packets["time"][0] < self._clock - MAX_LATENESS:  # The clock was set back.
                yield Round([NO_PACKETS] * parts, END, [])
                self._clock = 0
            dealt, ends = self._pool.empty(packets.shape, PACKET), np.zeros(parts, np.int64)
            chosen = np.empty(len(packets), np.uint16)
            self._clock = _deal(self._key, packets, self._clock, chosen, dealt, ends)
            yield Round(np.split(dealt, ends)[:-1], self._clock, [])
            packets = packets[ends[-1] :]
        if now:
            self._clock = max(self._clock, now)
            yield Round([NO_PACKETS] * parts, self._clock, [])

    def count(self, dealt: Round, part: int) -> None:
        dealt.flows.extend(self._tables[part].add(dealt.packets[part], dealt.clock))

    def gather(self, dealt: Round) -> Iterator[FlowBatch]:
        if dealt.flows:
            flows = np.concatenate([whole(each) for each in dealt.flows])
            dealt.flows.clear()
            order = flows.view(FLOW)["first"].argsort(kind="stable")
            for start in range(0, len(order), BATCH):
                yield FlowBatch(flows.take(order[start : start + BATCH]).view(FLOW))
        self.complete_to = dealt.clock - self._slice

    def add(self, data: Array, packets: Array) -> Iterator[FlowBatch]:
        return self._in_turn(self.deal(packets))

    def advance(self, now: int) -> Iterator[FlowBatch]:
        return self._in_turn(self.deal(NO_PACKETS, now))

    def finish(self) -> Iterator[FlowBatch]:
        return self.advance(END)

    def close(self) -> None:
        """It holds nothing but memory."""

    def counters(self) -> dict[str, int]:
        totals: Counter[str] = Counter()
        for table in self._tables:
            totals.update(table.counters())
        return dict(totals)

    def warnings(self) -> list[str]:
        return []

    def _in_turn(self, rounds: Iterator[Round]) -> Iterator[FlowBatch]:
        for dealt in rounds:
            for part in range(len(self._tables)):
                self.count(dealt, part)
            yield from self.gather(dealt)


@kernel
def _deal(key: Array, packets: Array, clock: int, chosen: Array, dealt: Array, ends: Array) -> int:
    """Sort packets into parts, as far as the first that sets the clock back. Returns the newest time."""
    count = 0
    for packet in packets:
        if packet.time < clock - MAX_LATENESS:
            break
        clock = max(clock, packet.time)
        ports = np.uint64(packet.src_port + packet.dst_port)
        hashed = keyed_hash(key, packet.src_hi + packet.dst_hi, packet.src_lo + packet.dst_lo, ports)
        chosen[count] = (hashed >> np.uint64(32)) * np.uint64(len(ends)) >> np.uint64(32)
        ends[chosen[count]] += 1
        count += 1
    start = 0
    for part in range(len(ends)):
        ends[part], start = start, start + ends[part]
    for at in range(count):
        dealt[ends[chosen[at]]] = packets[at]
        ends[chosen[at]] += 1
    return clock
