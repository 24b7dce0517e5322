"""The flow samples of sFlow version 5. No read passes the end of its datagram, sample or record."""

from typing import NamedTuple

import numpy as np

from ids_plugin.capture.frames import ETHERNET, RAW
from ids_plugin.compiled import Array, Record, inline, kernel
from ids_plugin.exports.record import MAX_SAMPLING
from ids_plugin.flow.address import IPV4_MAPPED
from ids_plugin.flow.record import SCTP, TCP, UDP
from ids_plugin.wire import be32, be64

SHORTEST_SAMPLE = 40
OUTCOMES = ("counters_only", "other_samples", "malformed")
_COUNTERS, _OTHER, _MALFORMED = range(3)

_FLOW_SAMPLE, _EXPANDED_FLOW_SAMPLE, _COUNTER_SAMPLES = 1, 3, (2, 4)
_HEADER, _IPV4, _IPV6 = 1, 3, 4
_ETHERNET_HEADER, _IP_HEADERS = 1, (11, 12)


class Samples(NamedTuple):
    records: Array
    frames: Array
    outcomes: Array


@kernel
def read_samples(data: Array, sets: Array, out: Samples) -> int:
    """Each of `sets` is a datagram from its count of samples on. Returns the number of flow samples."""
    count = 0
    for each in sets:
        at = each.at + 4
        for _ in range(be32(data, each.at)):
            if at + 8 > each.end or at + 8 + be32(data, at + 4) > each.end:
                out.outcomes[_MALFORMED] += 1
                break
            kind, end = be32(data, at), at + 8 + be32(data, at + 4)
            if kind not in (_FLOW_SAMPLE, _EXPANDED_FLOW_SAMPLE):
                out.outcomes[_COUNTERS if kind in _COUNTER_SAMPLES else _OTHER] += 1
            elif at + (SHORTEST_SAMPLE if kind == _FLOW_SAMPLE else 52) > end or count == len(out.records):
                out.outcomes[_MALFORMED] += 1
            else:
                record, frame = out.records[count], out.frames[count]
                rate, first = (at + 16, at + 40) if kind == _FLOW_SAMPLE else (at + 20, at + 52)
                record.sampling = min(be32(data, rate) or each.sampling, MAX_SAMPLING)
                record.first = record.last = frame.time = each.exported
                _read_sample(data, first, end, record, frame)
                count += 1
            at = end
    return count


@inline
def _read_sample(data: Array, at: int, end: int, record: Record, frame: Record) -> None:
    while at + 8 <= end and at + 8 + be32(data, at + 4) <= end:
        kind, length, at = be32(data, at), be32(data, at + 4), at + 8
        if kind == _HEADER and length >= 16 and not frame.captured:
            protocol = be32(data, at)
            if protocol == _ETHERNET_HEADER or protocol in _IP_HEADERS:
                frame.link = ETHERNET if protocol == _ETHERNET_HEADER else RAW
                frame.at, frame.captured = at + 16, min(be32(data, at + 12), length - 16)
                frame.length = be32(data, at + 4)
        elif (kind == _IPV4 and length >= 28) or (kind == _IPV6 and length >= 52):
            _read_summary(data, at, kind == _IPV6, record)
        at += length


@inline
def _read_summary(data: Array, at: int, ipv6: bool, record: Record) -> None:
    """What an agent sends when it has decoded the packet itself."""
    record.src_packets, record.src_bytes, record.protocol = 1, be32(data, at), be32(data, at + 4)
    if ipv6:
        record.src_hi, record.src_lo = be64(data, at + 8), be64(data, at + 16)
        record.dst_hi, record.dst_lo = be64(data, at + 24), be64(data, at + 32)
    else:
        record.src_lo = IPV4_MAPPED | np.uint64(be32(data, at + 8))
        record.dst_lo = IPV4_MAPPED | np.uint64(be32(data, at + 12))
    at += 40 if ipv6 else 16
    if record.protocol in (TCP, UDP, SCTP):
        record.src_port, record.dst_port = be32(data, at), be32(data, at + 4)
        record.src_flags = be32(data, at + 8) * (record.protocol == TCP)
