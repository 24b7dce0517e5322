"""Recent traffic of a host, pair or service, over a short and a long horizon.

A horizon is two buckets on a fixed grid of time, so it looks back between one and two bucket lengths.
Buckets hold sums, extremes and bitmaps only: two probes' buckets can be merged without loss.
"""

import numpy as np

from ids_plugin.compiled import Array, Record, inline, popcount
from ids_plugin.features.probe.flow import payloads
from ids_plugin.features.probe.lanes import adder
from ids_plugin.flow.record import ACK, FIN, FIRST, RST, SECOND, SYN, TCP
from ids_plugin.flow.slots import HEADER

SHORT, LONG = range(2)
BUCKET_LENGTHS = (2 * SECOND, 60 * SECOND)

COUNTS = 12
FLOWS, SLICES, PACKETS, PAYLOAD, REPLY_PACKETS, REPLY_PAYLOAD = range(6)
UNANSWERED, REFUSED, EMPTY, HALF_OPEN, CLOSED, TRICKLES = range(6, COUNTS)
MEASURES = 16
DISTINCT, ALSO_DISTINCT, SECONDS, ONE = range(COUNTS, MEASURES)

_TRICKLE_BYTES = 256
_add_counts = adder(COUNTS)

_BUCKET = np.dtype(
    [("epoch", "i8"), ("began", "f4"), ("ended", "f4"), ("counts", "f4", COUNTS), ("seen", "u8", 4)]
)
"""`began` and `ended` are seconds into the bucket. `seen` is two sketches of two words each."""
WINDOW = np.dtype([*HEADER, ("lives", "u1"), ("row", "i8"), ("buckets", _BUCKET, 4)], align=True)
"""`row` numbers the first row of the latest group that counted here. `lives` are spent while churning."""


def _distinct_by_bits() -> Array:
    """How many distinct items it takes, on average, to set each number of a sketch's 128 bits."""
    items = np.concatenate([[0], np.geomspace(1, 65_536, 400)])[:, np.newaxis]
    odds = np.array([15 / 1024] * 8 + [2.0**-level for level in (8, 9, 10, 11, 12, 13, 14, 14)])
    bits = 8 * (1 - (1 - odds) ** items).sum(axis=1)
    return np.asarray(np.interp(np.arange(129), bits, items[:, 0]).round(), np.float32)


_DISTINCT = _distinct_by_bits()


@inline
def count_flow(flow: Record, counts: Array) -> None:
    """What one slice adds to each window that it belongs to."""
    sent, received = payloads(flow)
    new = flow.marks & FIRST != 0
    counts[FLOWS] = new
    counts[SLICES] = 1
    counts[PACKETS] = flow.src_packets * flow.sampling
    counts[PAYLOAD] = sent
    counts[REPLY_PACKETS] = flow.dst_packets * flow.sampling
    counts[REPLY_PAYLOAD] = received
    counts[UNANSWERED] = new and flow.dst_packets == 0
    counts[REFUSED] = new and flow.dst_flags & (SYN | RST) == RST
    counts[EMPTY] = new and sent == 0
    counts[HALF_OPEN] = new and flow.protocol == TCP and not flow.src_flags & ACK
    counts[CLOSED] = (flow.src_flags | flow.dst_flags) & (FIN | RST) != 0
    counts[TRICKLES] = not new and 0 < sent <= _TRICKLE_BYTES and received == 0


@inline
def clear(window: Record) -> None:
    window.lives = 0
    for bucket in range(4):
        window.buckets[bucket].epoch = -2


@inline
def _see(bucket: Record, sketch: int, item: np.uint64) -> None:
    """One item in 16 goes to the second word, whose bytes are ever harder to reach. It counts to 65,536."""
    bits = np.int64(item >> np.uint64(44))
    levels = bits >> 10 & 255 | 128
    rare = bits & 7 | (popcount(np.uint64(levels ^ levels - 1)) - 1) << 3
    is_rare = bits >> 6 & 15 == 0
    bucket.seen[2 * sketch + is_rare] |= np.uint64(1 << (rare if is_rare else bits & 63))


@inline
def add(window: Record, now: int, flow: Record, counts: Array, items: tuple[np.uint64, np.uint64]) -> None:
    for horizon in range(2):
        epoch = now // BUCKET_LENGTHS[horizon]
        origin = epoch * BUCKET_LENGTHS[horizon]
        began, ended = np.float32((flow.first - origin) * 1e-6), np.float32((flow.last - origin) * 1e-6)
        bucket = window.buckets[2 * horizon + (epoch & 1)]
        _add_counts(bucket.counts, counts, bucket.counts, bucket.epoch == epoch)
        if bucket.epoch != epoch:
            bucket.epoch, bucket.began, bucket.ended = epoch, began, ended
            for at in range(4):
                bucket.seen[at] = 0
        bucket.began, bucket.ended = min(bucket.began, began), max(bucket.ended, ended)
        _see(bucket, 0, items[0])
        _see(bucket, 1, items[1])


@inline
def total(window: Record, horizon: int, now: int, count: int) -> float:
    """One count over a horizon, whether or not the window has been added to lately."""
    epoch, amount = now // BUCKET_LENGTHS[horizon], 0.0
    for parity in range(2):
        bucket = window.buckets[2 * horizon + parity]
        if 0 <= epoch - bucket.epoch <= 1:
            amount += bucket.counts[count]
    return amount


@inline
def measure(window: Record, now: int, measures: Array) -> None:
    """Write `MEASURES` values for each horizon of a window that was added to at `now`."""
    for horizon in range(2):
        epoch, base = now // BUCKET_LENGTHS[horizon], horizon * MEASURES
        current = window.buckets[2 * horizon + (epoch & 1)]
        previous = window.buckets[2 * horizon + (~epoch & 1)]
        began = current.began
        _add_counts(measures[base:], current.counts, previous.counts, previous.epoch == epoch - 1)
        if previous.epoch == epoch - 1:
            began = previous.began - np.float32(BUCKET_LENGTHS[horizon] // SECOND)
        else:
            previous = current
        for sketch in range(2):
            bits = popcount(current.seen[2 * sketch] | previous.seen[2 * sketch])
            bits += popcount(current.seen[2 * sketch + 1] | previous.seen[2 * sketch + 1])
            measures[base + DISTINCT + sketch] = _DISTINCT[bits]
        measures[base + SECONDS] = max(current.ended - began, np.float32(1))
        measures[base + ONE] = 1
