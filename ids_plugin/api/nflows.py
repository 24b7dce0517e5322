"""NFStream's whole flows, spread back over their time as the runs of packets that a flow table takes."""

import functools
import operator
from typing import Any

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.flow.address import halves
from ids_plugin.flow.record import ACK, FIN, PACKET, PSH, RST, SECOND, SYN, URG

_FLAGS = {"fin": FIN, "syn": SYN, "rst": RST, "psh": PSH, "ack": ACK, "urg": URG}
_COUNTS = ("first_seen_ms", "last_seen_ms", "packets", "bytes", *(f"{flag}_packets" for flag in _FLAGS))
_NUMBERS = operator.attrgetter(
    "protocol",
    "src_port",
    "dst_port",
    *(f"{way}_{name}" for way in ("src2dst", "dst2src") for name in _COUNTS),
)
_WAY = [(name, "i8") for name in _COUNTS]
_NFLOW = np.dtype([("addresses", "u8", (2, 2)), ("protocol", "i8"), ("ports", "i8", 2), ("ways", _WAY, 2)])
_halves = functools.lru_cache(1 << 16)(halves)


def numbers_of(flow: Any) -> tuple[int, ...]:
    return (*_halves(flow.src_ip), *_halves(flow.dst_ip), *_NUMBERS(flow))


def runs_of(numbers: list[tuple[int, ...]]) -> Array:
    """PACKET records, one a second at most for each direction of a flow. Counts add up exactly.

    NFStream does not say when within a flow its packets came, so they are taken as evenly spaced.
    """
    flows = np.array(numbers, np.uint64).reshape(-1).view(_NFLOW)
    ways = flows["ways"].reshape(-1)
    spans = (ways["last_seen_ms"] - ways["first_seen_ms"]) * 1000
    parts = np.minimum(ways["packets"], spans // SECOND + 1)
    which = np.repeat(np.arange(len(ways)), parts)
    part = np.arange(len(which)) - (np.cumsum(parts) - parts)[which]
    way, (flow, back) = ways[which], np.divmod(which, 2)
    begin, end = (way["packets"] * step // parts[which] for step in (part, part + 1))
    gap = spans[which] / np.maximum(way["packets"] - 1, 1)
    size = way["bytes"] / way["packets"]

    runs = np.zeros(len(which), PACKET)
    for side, at in (("src", back), ("dst", 1 - back)):
        runs[f"{side}_hi"], runs[f"{side}_lo"] = flows["addresses"][flow, at].T
        runs[f"{side}_port"] = flows["ports"][flow, at]
    runs["protocol"] = flows["protocol"][flow]
    runs["time"] = way["first_seen_ms"] * 1000 + np.rint(begin * gap).astype(np.int64)
    runs["end"] = way["first_seen_ms"] * 1000 + np.rint((end - 1) * gap).astype(np.int64)
    runs["packets"] = end - begin
    runs["bytes"] = np.rint(end * size) - np.rint(begin * size)
    for name, bit in _FLAGS.items():
        count = way[f"{name}_packets"]
        if bit == SYN:
            held = begin < count
        elif bit in (
            ACK,
            PSH,
        ):  # A handshake is over within the first run, however thinly the rest is spread.
            held = count > 0
        else:
            held = end > way["packets"] - count
        runs["tcp_flags"][held] |= bit
    return runs
