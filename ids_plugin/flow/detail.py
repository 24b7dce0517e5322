"""What the dataset schemas need beyond counts: TTL, windows, handshake times, retransmissions and jitter.

`observe` is the one per-packet function behind them all. The flow table inlines it, and NFStream's
plugin calls it. The two sides are kept in the order of their addresses, so that a detail means the same
whichever end spoke first.
"""

import numpy as np

from ids_plugin.compiled import Array, Record, inline
from ids_plugin.flow.record import (
    ACK,
    FIN,
    FLOW,
    FRAGMENT,
    ICMP,
    LATER_FRAGMENT,
    PSH,
    RST,
    SYN,
    TCP,
    UDP,
    URG,
)
from ids_plugin.wire import be16, be32, byte

UNSEEN, REQUESTED, ACCEPTED, ESTABLISHED, CLOSING = range(5)
IN_BURST, AFTER_PAUSE = 1, 2
UNREACHABLE = 3
FTP_COMMAND, FTP_LOGIN, HTTP_RESPONSE = 1, 2, 4

_SIDE = np.dtype(
    [
        # Since the slice began:
        ("payload", "i8"),  # without what was sent before
        ("squares", "f8"),  # the sum of the squared intervals
        ("waited", "u4"),  # and of the intervals, in microseconds
        ("intervals", "u4"),
        ("link_bytes", "u4"),
        ("repeats", "u4"),
        ("skipped", "u4"),  # bytes of the TCP stream that never passed
        ("paces", "u1"),  # which kinds of interval there were
        # Since the flow began:
        ("seen", "?"),
        ("flags", "u1"),
        ("scale", "u1"),
        ("earlier_payload", "f4"),
        ("next_sequence", "u4"),
        ("acknowledged", "u4"),  # the other side's stream, up to here
        # From the latest packet:
        ("window", "u2"),
        ("vlan", "u2"),
        ("ttl", "u1"),
        ("tos", "u1"),
        ("time", "i8"),
    ],
    align=True,
)
DETAIL = np.dtype(
    [
        ("sides", _SIDE, 2),
        ("syn_to_synack", "u4"),
        ("synack_to_ack", "u4"),
        ("stage", "u1"),
        ("content", "u1"),
        ("refused_protocol", "u1"),  # of the packet that the latest ICMP unreachable quoted; else 0
        ("refused_ports", "u4"),
        # Since the slice began:
        ("urgent", "u4"),
        ("wrong_fragments", "u4"),
        ("http_requests", "u4"),
        ("http_body", "i8"),
    ],
    align=True,
)
DETAILED_FLOW = np.dtype([*((name, FLOW[name]) for name in FLOW.names or ()), ("detail", DETAIL)], align=True)
"""What a meter yields for `Cuts.detailed`: a FLOW record, and then its detail."""

_METHODS = tuple(int.from_bytes(word) for word in (b"GET ", b"POST", b"HEAD", b"PUT ", b"OPTI", b"DELE"))
_STATUS_LINE, _BLANK_LINE, _PASSWORD = (int.from_bytes(word) for word in (b"HTTP", b"\r\n\r\n", b"PASS"))
_FTP_PORT = 21
_END_OF_OPTIONS, _NO_OPTION, _WINDOW_SCALE = 0, 1, 3
_LONGEST_INTERVAL = 1 << 31


def plain_flows(records: Array) -> Array:
    """A view of DETAILED_FLOW records as FLOW records."""
    return records.getfield(FLOW)


@inline
def source_side(ends: Record) -> int:
    """The side that belongs to the source of a packet or flow."""
    if ends.src_hi != ends.dst_hi:
        return int(ends.src_hi > ends.dst_hi)
    if ends.src_lo != ends.dst_lo:
        return int(ends.src_lo > ends.dst_lo)
    return int(ends.src_port > ends.dst_port)


@inline
def begin_slice(detail: Record) -> None:
    detail.urgent = detail.wrong_fragments = detail.http_requests = detail.http_body = 0
    for number in range(2):
        side = detail.sides[number]
        side.earlier_payload += side.payload
        side.payload = side.squares = side.waited = side.intervals = side.paces = 0
        side.link_bytes = side.repeats = side.skipped = 0


@inline
def begin_flow(detail: Record) -> None:
    begin_slice(detail)
    detail.syn_to_synack = detail.synack_to_ack = detail.stage = detail.content = 0
    detail.refused_protocol = detail.refused_ports = 0
    for number in range(2):
        side = detail.sides[number]
        side.seen = False
        side.flags = side.scale = side.earlier_payload = side.next_sequence = side.acknowledged = 0
        side.window = side.vlan = side.ttl = side.tos = side.time = 0


@inline
def absorb(detail: Record, piece: Record) -> None:
    """Add what was observed of the flow's next packets elsewhere."""
    detail.syn_to_synack = detail.syn_to_synack or piece.syn_to_synack
    detail.synack_to_ack = detail.synack_to_ack or piece.synack_to_ack
    detail.stage = max(detail.stage, piece.stage)
    detail.content |= piece.content
    detail.refused_protocol, detail.refused_ports = piece.refused_protocol, piece.refused_ports
    detail.urgent += piece.urgent
    detail.wrong_fragments += piece.wrong_fragments
    detail.http_requests += piece.http_requests
    detail.http_body += piece.http_body
    for number in range(2):
        side, new = detail.sides[number], piece.sides[number]
        if new.link_bytes:
            side.payload += new.payload
            side.squares += new.squares
            side.waited += new.waited
            side.intervals += new.intervals
            side.link_bytes += new.link_bytes
            side.repeats += new.repeats
            side.skipped += new.skipped
            side.paces |= new.paces
            side.flags |= new.flags
            side.seen, side.scale, side.window = True, side.scale or new.scale, new.window or side.window
            side.vlan, side.ttl, side.tos = new.vlan or side.vlan, new.ttl or side.ttl, new.tos


@inline
def observe(detail: Record, data: Array, packet: Record) -> None:
    """Take in a PACKET record whose offsets point into `data`."""
    number = source_side(packet)
    side, other = detail.sides[number], detail.sides[1 - number]
    side.link_bytes += packet.link_bytes * packet.packets
    side.vlan = packet.vlan or side.vlan
    length, pace = packet.ip_at + packet.bytes - packet.transport_at, IN_BURST
    if packet.captured_to:
        ipv4 = byte(data, packet.ip_at) >> 4 == 4
        side.ttl = byte(data, packet.ip_at + (8 if ipv4 else 7))
        side.tos = be16(data, packet.ip_at) >> (0 if ipv4 else 4) & 0xFF
    if packet.marks & (FRAGMENT | LATER_FRAGMENT) == FRAGMENT:
        detail.wrong_fragments += length % 8 != 0
    if packet.marks & LATER_FRAGMENT:
        side.payload += length
    elif packet.protocol != TCP:
        side.payload += max(length - (8 if packet.protocol == UDP else 0), 0)
        if packet.protocol == ICMP and packet.icmp_type == UNREACHABLE and length >= 28:
            _note_refusal(detail, data, packet)
    elif packet.transport_at + 16 <= packet.captured_to:
        pace = _observe_segment(detail, number, data, packet)
        detail.stage = _next_stage(detail, side, other, packet)
    side.flags |= packet.tcp_flags
    interval = packet.time - side.time
    if side.seen and 0 < interval < _LONGEST_INTERVAL:
        side.intervals += 1
        side.waited += interval
        side.squares += interval * interval
        side.paces |= pace
    side.time = max(side.time, packet.time) if side.seen else packet.time
    side.seen = True


@inline
def quoted_ports(data: Array, error: Record) -> int:
    """Both ports of the packet that an ICMP error quotes, whose IP header must have been captured."""
    at = error.transport_at + 8
    ports_at = at + (byte(data, at) & 15) * 4
    return (
        be32(data, ports_at) if byte(data, at + 9) in (TCP, UDP) and ports_at + 4 <= error.captured_to else 0
    )


@inline
def _note_refusal(detail: Record, data: Array, error: Record) -> None:
    if error.transport_at + 28 <= error.captured_to:
        detail.refused_protocol = byte(data, error.transport_at + 17)
        detail.refused_ports = quoted_ports(data, error)


@inline
def _ahead(sequence: int, of: int) -> int:
    """How far one TCP sequence number lies past another."""
    return int(np.int32(np.int64(sequence) - np.int64(of)))


@inline
def _observe_segment(detail: Record, number: int, data: Array, packet: Record) -> int:
    """Returns its pace. A segment is in a burst if it did not wait for an acknowledgement."""
    side, other = detail.sides[number], detail.sides[1 - number]
    at, flags = packet.transport_at, packet.tcp_flags
    payload_at = at + max(byte(data, at + 12) >> 4, 5) * 4
    length, sequence = max(packet.ip_at + packet.bytes - payload_at, 0), be32(data, at + 4)
    window, unanswered = be16(data, at + 14), _ahead(side.next_sequence, other.acknowledged) > 0
    if window and not flags & RST and not (flags & FIN and detail.stage):
        side.window = window
    if flags & ACK:
        side.acknowledged = be32(data, at + 8)
    detail.urgent += flags & URG != 0
    if flags & SYN:
        side.scale = _window_scale(data, at + 20, min(payload_at, packet.captured_to)) or side.scale
        side.repeats += side.flags & SYN != 0
        side.next_sequence = sequence + 1 + length
        side.payload += length
        return AFTER_PAUSE if flags & ACK else IN_BURST
    if not side.seen:
        side.next_sequence = sequence
    if not length:
        return AFTER_PAUSE
    jump = _ahead(sequence, side.next_sequence)
    if jump + length > 0:
        side.next_sequence = sequence + length
        side.skipped += max(jump, 0)
    elif side.skipped >= length:  # It fills a hole, so it is late and no repeat.
        side.skipped -= length
    else:
        side.repeats += 1
        return AFTER_PAUSE
    side.payload += length
    _read_content(detail, data, packet, payload_at, length)
    return IN_BURST if unanswered and other.seen else AFTER_PAUSE


@inline
def _next_stage(detail: Record, side: Record, other: Record, packet: Record) -> int:
    """The handshake is timed on the way."""
    stage, flags = int(detail.stage), packet.tcp_flags & (FIN | SYN | RST | PSH | ACK | URG)
    if stage == UNSEEN:
        if flags in (SYN, SYN | ACK):
            return REQUESTED if flags == SYN else ACCEPTED
        return CLOSING if flags in (FIN, FIN | ACK) else ESTABLISHED
    if flags & RST or stage == CLOSING:
        return stage
    if flags & FIN:
        return CLOSING
    if stage == ESTABLISHED or not flags & ACK or (flags & SYN and stage == ACCEPTED):
        return stage
    answers = other.seen and side.acknowledged == other.next_sequence
    delay = min(abs(packet.time - other.time), _LONGEST_INTERVAL) if answers else 0
    if flags & SYN:
        detail.syn_to_synack = delay
        return ACCEPTED
    if stage == ACCEPTED and side.next_sequence == other.acknowledged:
        detail.synack_to_ack = delay
    return ESTABLISHED


@inline
def _window_scale(data: Array, at: int, end: int) -> int:
    while at + 3 <= end and byte(data, at) != _END_OF_OPTIONS:
        if byte(data, at) == _WINDOW_SCALE:
            return min(byte(data, at + 2), 14)
        at += 1 if byte(data, at) == _NO_OPTION else max(byte(data, at + 1), 2)
    return 0


@inline
def _read_content(detail: Record, data: Array, packet: Record, at: int, length: int) -> None:
    """HTTP and FTP are known by the word that a segment begins with. Nothing is reassembled."""
    word = be32(data, at) if at + 4 <= packet.captured_to else 0
    if packet.dst_port == _FTP_PORT:
        detail.content |= FTP_COMMAND | (FTP_LOGIN if word == _PASSWORD else 0)
    elif word in _METHODS:
        detail.http_requests += 1
    elif word == _STATUS_LINE and not detail.content & HTTP_RESPONSE:
        detail.content |= HTTP_RESPONSE
        for end in range(at + 4, packet.captured_to + 1):
            if be32(data, end - 4) == _BLANK_LINE:
                detail.http_body += at + length - end
                break
    elif detail.content & HTTP_RESPONSE and packet.src_port < packet.dst_port:
        detail.http_body += length
