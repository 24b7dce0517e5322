"""Data sets of NetFlow and IPFIX, decoded by their template. No read passes the end of its set."""

from typing import NamedTuple

import numpy as np

from ids_plugin.capture.frames import ETHERNET, RAW
from ids_plugin.compiled import Array, Record, inline, kernel
from ids_plugin.exports import record as r
from ids_plugin.exports.protocols import elements as e
from ids_plugin.flow.address import IPV4_MAPPED, is_ipv4
from ids_plugin.flow.record import (
    DST_TUNNEL,
    HAS_ICMP,
    HAS_QFI,
    ICMP,
    ICMPV6,
    SCTP,
    SECOND,
    SRC_TUNNEL,
    TCP,
    UDP,
)
from ids_plugin.wire import be16, be32, be64, byte

SET = np.dtype([(name, "i8") for name in ("at", "end", "exported", "uptime", "shift", "sampling")])
"""Where a set's records lie, and its message's time and uptime. `shift` corrects the exporter's clock."""

_MILLISECOND = SECOND // 1000
_NTP_TO_UNIX = 2_208_988_800
_REVERSE_INITIATOR = 2

TEMPLATE_RATES, INTERFACE_RATES = -1 << 33, -1 << 34
"""Added to the number of a template or an interface, these keep it apart from the samplers' ids."""


class Output(NamedTuple):
    records: Array
    frames: Array
    """For each record, the sampled frame that it holds in place of addresses, if `captured` is set."""
    values: Array


@inline
def _read_record(data: Array, at: int, end: int, steps: Array, values: Array) -> int:
    """Returns where the record ends, or -1 if it does not fit."""
    for step in steps:
        length = int(np.int64(step.length))
        if length < 0:
            if at >= end or (byte(data, at) == 255 and at + 3 > end):
                return -1
            at, length = (at + 3, be16(data, at + 1)) if byte(data, at) == 255 else (at + 1, byte(data, at))
        if at + length > end:
            return -1
        place = np.uint64(step.place)
        if step.how in (e.NUMBER, e.MERGE):
            values[place] = _number(data, at, length) | (values[place] if step.how == e.MERGE else 0)
        elif step.how == e.ADDRESS6:
            values[place], values[step.place + 1] = be64(data, at), be64(data, at + 8)
        elif step.how == e.DIGITS:
            values[place] = _imsi(data, at, at + length)
        elif step.how == e.SECTION:
            values[place], values[step.place + 1] = at, at + length
        at += length
    return at


@inline
def _number(data: Array, at: int, length: int) -> int:
    if length == 4:
        return be32(data, at)
    if length == 8:
        return int(np.int64(be64(data, at)))
    number = 0
    for offset in range(length):
        number = number << 8 | byte(data, at + offset)
    return number


@inline
def _imsi(data: Array, at: int, end: int) -> int:
    """Text, which may be padded."""
    number, digits = 1, 0
    while at + digits < end and digits < 16 and ord("0") <= byte(data, at + digits) <= ord("9"):
        number, digits = number * 10 + byte(data, at + digits) - ord("0"), digits + 1
    return number if 5 <= digits <= 15 else 0


@kernel
def read_values(data: Array, at: int, end: int, steps: Array, shortest: int, rows: Array) -> tuple[int, bool]:
    """Count a set's records, and keep the values of as many as `rows` holds. It has at least one.

    Also returns whether a field runs past the end of the set.
    """
    count = 0
    while at + shortest <= end:
        at = _read_record(data, at, end, steps, rows[min(count, len(rows) - 1)])
        if at < 0:
            break
        count += 1
    return count, at < 0


@kernel
def read_sets(data: Array, sets: Array, steps: Array, layouts: Array, samplers: Array, out: Output) -> int:
    """Returns the number of records. `samplers` is ids in order, and under them their rates."""
    layout, values, count = layouts[0], out.values, 0
    for each in sets:
        at = each.at
        while at + layout.shortest <= each.end and count < len(out.records):
            at = _read_record(data, at, each.end, steps, values)
            if at < 0:
                break
            record = out.records[count]
            _identify(record, values, layout)
            _count(record, values, layout)
            _date(record, values, layout, each)
            record.sampling = min(_rate(values, layout, samplers) or each.sampling, r.MAX_SAMPLING)
            if values[e.INITIATOR] == _REVERSE_INITIATOR and record.two_way:
                _turn_round(record)
            if layout.has[e.FRAME_AT]:
                frame = out.frames[count]
                frame.time, frame.link = record.first, RAW if layout.raw_ip else ETHERNET
                frame.at, frame.captured = values[e.FRAME_AT], values[e.FRAME_AT + 1] - values[e.FRAME_AT]
                frame.length = max(values[e.FRAME_LENGTH] & 0xFFFF or 0xFFFF, frame.captured)
            count += 1
    return count


@inline
def _identify(record: Record, values: Array, layout: Record) -> None:
    if values[e.SRC6] | values[e.SRC6 + 1] | values[e.DST6] | values[e.DST6 + 1]:
        record.src_hi, record.src_lo = values[e.SRC6], values[e.SRC6 + 1]
        record.dst_hi, record.dst_lo = values[e.DST6], values[e.DST6 + 1]
    elif values[e.SRC4] | values[e.DST4]:
        record.src_lo = IPV4_MAPPED | np.uint64(values[e.SRC4])
        record.dst_lo = IPV4_MAPPED | np.uint64(values[e.DST4])
    record.protocol = values[e.PROTOCOL]
    record.lacks = r.NO_PROTOCOL * (not layout.has[e.PROTOCOL])
    if record.protocol in (TCP, UDP, SCTP) or not layout.has[e.PROTOCOL]:
        record.src_port, record.dst_port = values[e.SRC_PORT], values[e.DST_PORT]
        record.lacks |= r.NO_PORTS * (not (layout.has[e.SRC_PORT] and layout.has[e.DST_PORT]))
    elif record.protocol in (ICMP, ICMPV6):
        # Without an element of their own, type and code travel as the destination port.
        both = values[e.ICMP_BOTH] or values[e.ICMP_TYPE] << 8 | values[e.ICMP_CODE] or values[e.DST_PORT]
        record.icmp_type, record.icmp_code, record.marks = both >> 8, both, HAS_ICMP
    record.src_teid, record.dst_teid = values[e.TEID], values[e.REPLY_TEID]
    record.marks |= SRC_TUNNEL * (record.src_teid != 0) | DST_TUNNEL * (record.dst_teid != 0)
    record.qfi, record.imsi = values[e.QFI] & 63, values[e.IMSI]
    record.marks |= HAS_QFI * (record.qfi != 0)


@inline
def _at_most(value: int, most: int) -> int:
    return value if 0 <= value <= most else most


@inline
def _headers(record: Record) -> int:
    """The fewest bytes that a packet has before its payload."""
    transport = 20 if record.protocol == TCP else 8 if record.protocol in (UDP, ICMP, ICMPV6) else 0
    return transport + (20 if is_ipv4(record.src_hi, record.src_lo) else 40)


@inline
def _count(record: Record, values: Array, layout: Record) -> None:
    record.src_packets = _at_most(values[e.PACKETS], r.MAX_COUNT)
    record.dst_packets = _at_most(values[e.REPLY_PACKETS], r.MAX_COUNT)
    record.src_bytes = _at_most(values[e.BYTES], r.MAX_SIZE)
    record.dst_bytes = _at_most(values[e.REPLY_BYTES], r.MAX_SIZE)
    if layout.units[e.BYTES] == e.PAYLOAD:
        record.src_bytes = min(record.src_bytes + record.src_packets * _headers(record), r.MAX_SIZE)
    if layout.units[e.REPLY_BYTES] == e.PAYLOAD:
        record.dst_bytes = min(record.dst_bytes + record.dst_packets * _headers(record), r.MAX_SIZE)
    record.two_way = layout.has[e.REPLY_PACKETS] | layout.has[e.REPLY_BYTES]
    record.lacks |= r.NO_PACKETS * (not layout.has[e.PACKETS]) | r.NO_BYTES * (not layout.has[e.BYTES])
    if record.protocol == TCP:
        record.src_flags, record.dst_flags = values[e.FLAGS], values[e.REPLY_FLAGS]
        record.lacks |= r.NO_FLAGS * (not layout.has[e.FLAGS])


@inline
def _time(values: Array, layout: Record, place: int, each: Record) -> int:
    """A date on the exporter's clock."""
    value, unit = values[place], layout.units[place]
    if unit == e.UPTIME:
        uptime = each.exported // _MILLISECOND - values[e.BOOT] if values[e.BOOT] else each.uptime
        # The counter wraps at 49.7 days, and a flow may end just after the header was written.
        return int(each.exported - np.int64(np.int32(uptime - value)) * _MILLISECOND)
    if unit == e.BEFORE_EXPORT:
        return int(each.exported - (value & 0xFFFFFFFF))
    if unit == e.NTP:
        seconds = (value >> 32) - _NTP_TO_UNIX & 0xFFFFFFFF
        return int(seconds * SECOND + ((value & 0xFFFFFFFF) * SECOND + (1 << 31) >> 32))
    scale = SECOND if unit == e.SECONDS else _MILLISECOND if unit == e.MILLISECONDS else 1
    return _at_most(value, r.LAST_DATE // scale) * scale


@inline
def _date(record: Record, values: Array, layout: Record, each: Record) -> None:
    duration = _time(values, layout, e.DURATION, each)
    has_start = layout.has[e.START] and (values[e.START] or layout.units[e.START] >= e.UPTIME)
    has_end = layout.has[e.END] and (values[e.END] or layout.units[e.END] >= e.UPTIME)
    last = _time(values, layout, e.END, each) if has_end else each.exported
    first = _time(values, layout, e.START, each) if has_start else last - duration
    if has_start and not has_end:
        last = first + duration
    record.first = min(max(min(first, last) + each.shift, 0), r.LAST_DATE)
    record.last = min(max(max(first, last) + each.shift, 0), r.LAST_DATE)


@inline
def _rate(values: Array, layout: Record, samplers: Array) -> int:
    """What the record, its sampler or its interface says, or 0."""
    rate = stated_rate(values, layout.has[e.SPACE] != 0)
    if not rate and layout.has[e.SAMPLER]:
        rate = _rate_of(values[e.SAMPLER], samplers)
    if not rate and layout.has[e.INTERFACE]:
        rate = _rate_of(INTERFACE_RATES + (values[e.INTERFACE] & 0xFFFFFFFF), samplers)
    return rate


@inline
def _rate_of(sampler: int, samplers: Array) -> int:
    low, high = 0, samplers.shape[1]
    while low < high:
        middle = (low + high) // 2
        if samplers[0, middle] == sampler:
            return int(samplers[1, middle])
        low, high = (middle + 1, high) if samplers[0, middle] < sampler else (low, middle)
    return 0


@inline
def stated_rate(values: Array, spaced: bool) -> int:
    """One packet in how many was counted, or 0. Python calls this too."""
    taken, whole = 1, values[e.INTERVAL] & 0xFFFFFFFF
    if values[e.POPULATION] > 0 and not values[e.SPACE]:
        taken, whole = max(values[e.SIZE] & 0xFFFFFFFF, 1), values[e.POPULATION] & 0xFFFFFFFF
    elif spaced and whole | values[e.SPACE]:  # So many packets are taken, and then so many passed over.
        taken, whole = max(whole, 1), max(whole, 1) + (values[e.SPACE] & 0xFFFFFFFF)
    return int(min((whole + taken // 2) // taken, r.MAX_SAMPLING))


@inline
def _turn_round(record: Record) -> None:
    record.src_hi, record.dst_hi = record.dst_hi, record.src_hi
    record.src_lo, record.dst_lo = record.dst_lo, record.src_lo
    record.src_port, record.dst_port = record.dst_port, record.src_port
    record.src_packets, record.dst_packets = record.dst_packets, record.src_packets
    record.src_bytes, record.dst_bytes = record.dst_bytes, record.src_bytes
    record.src_flags, record.dst_flags = record.dst_flags, record.src_flags
    record.src_teid, record.dst_teid = record.dst_teid, record.src_teid
    record.marks &= ~(SRC_TUNNEL | DST_TUNNEL)
    record.marks |= SRC_TUNNEL * (record.src_teid != 0) | DST_TUNNEL * (record.dst_teid != 0)
