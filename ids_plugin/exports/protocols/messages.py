"""Export messages found in files, in TCP streams and in packet captures."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ids_plugin.capture.frames import Frames
from ids_plugin.capture.stream import Damaged, Window
from ids_plugin.decode.decoder import Decoder
from ids_plugin.exports.protocols.collector import V5_HEADER, V5_RECORD
from ids_plugin.exports.protocols.templates import Origin
from ids_plugin.flow.address import to_address
from ids_plugin.flow.record import FRAGMENT, LATER_FRAGMENT, TCP, UDP

MAX_MESSAGE = 65535
_V5, _V9, _IPFIX, _SFLOW = b"\0\5", b"\0\x09", b"\0\x0a", b"\0\0\0\5"
_MAX_PARTIAL = 1024


class Message(NamedTuple):
    content: bytes
    origin: Origin
    arrived: int = 0


def is_export(head: bytes) -> bool:
    """Other traffic can begin with the same version, such as DNS, so a length must agree as well."""
    number = int.from_bytes(head[2:4])
    if head.startswith(_V5):
        return 0 < number * V5_RECORD <= len(head) - V5_HEADER
    if head.startswith(_V9):
        return len(head) >= 24 and int.from_bytes(head[22:24]) <= len(head) - 20
    if head.startswith(_IPFIX):
        return (
            len(head) >= 16 and number >= 16 and int.from_bytes(head[18:20]) <= number - 16 <= len(head) - 16
        )
    return head.startswith(_SFLOW) and len(head) >= 28


def in_file(window: Window) -> Iterator[bytes]:
    """IPFIX and NetFlow v5 messages give their lengths. A file of the others holds one datagram."""
    while window.require(1):
        head = window.peek(4)
        length = int.from_bytes(head[2:])
        if head.startswith(_V5):
            length = V5_HEADER + length * V5_RECORD
        elif head.startswith((_V9, _SFLOW)):
            length = len(window.head(MAX_MESSAGE + 1))
        elif not head.startswith(_IPFIX):
            length = 0
        if not 16 <= length <= MAX_MESSAGE:
            raise Damaged("no message begins there")
        yield window.peek(length)
        window.at += length


def split_stream(buffer: bytearray) -> Iterator[bytes]:
    """Take the whole IPFIX messages off the front of a TCP stream. Raises `Damaged` at anything else."""
    while len(buffer) >= 4:
        length = int.from_bytes(buffer[2:4])
        if not buffer.startswith(_IPFIX) or length < 16:
            raise Damaged
        if length > len(buffer):
            return
        yield bytes(buffer[:length])
        del buffer[:length]


class _Partial(NamedTuple):
    """The start of a datagram or stream, and its whole length or the next sequence number."""

    content: bytearray
    number: int


def in_capture(batches: Iterable[Frames], counts: Counter[str]) -> Iterator[Message]:
    """On any port. Fragments and TCP segments are joined when they come in order."""
    decoder = Decoder(tunnels=False)
    partial: dict[Origin, _Partial] = {}
    origins: dict[tuple[int, ...], Origin] = {}
    wanted = ["src_hi", "src_lo", "src_port", "protocol", "time", "marks", "transport_at", "captured_to"]
    for frames in batches:
        packets, data = decoder.decode(frames), frames.data.data
        packets = packets[np.isin(packets["protocol"], (UDP, TCP))]
        counts["other_packets"] += len(frames.index) - len(packets)
        for hi, lo, port, protocol, time, marks, at, end in packets[wanted].tolist():
            if not (origin := origins.get(key := (hi, lo, port, protocol))):
                if len(origins) > 16 * _MAX_PARTIAL:
                    origins.clear()
                origin = origins[key] = Origin(str(to_address(hi, lo)), port, protocol == TCP)
            segment = bytes(data[at:end])
            if protocol == TCP:
                found = _from_segment(segment, origin, partial)
            elif marks & FRAGMENT:
                found = _from_fragment(segment, origin, partial, later=bool(marks & LATER_FRAGMENT))
            else:
                found = [segment[8:]] if is_export(segment[8:]) or _is_cut_export(segment) else None
            if found is None:
                counts["other_packets"] += 1
            for content in found or ():
                yield Message(content, origin, time)
            if len(partial) > _MAX_PARTIAL:
                del partial[next(iter(partial))]


def _is_cut_export(datagram: bytes) -> bool:
    """One that the snap length cut is passed on, to be counted as malformed."""
    return is_export(datagram[8:].ljust(int.from_bytes(datagram[4:6]) - 8, b"\0"))


def _from_fragment(
    fragment: bytes, origin: Origin, partial: dict[Origin, _Partial], *, later: bool
) -> list[bytes] | None:
    if not later and _is_cut_export(fragment):
        partial[origin] = _Partial(bytearray(), int.from_bytes(fragment[4:6]))
    elif not later or origin not in partial:
        return None
    content, length = partial[origin]
    content += fragment
    return [bytes(partial.pop(origin).content[8:])] if len(content) >= length else []


def _from_segment(segment: bytes, origin: Origin, partial: dict[Origin, _Partial]) -> list[bytes] | None:
    if len(segment) <= 20 or not (payload := segment[4 * (segment[12] >> 4) :]):
        return None
    sequence = int.from_bytes(segment[4:8])
    buffer, expected = partial.get(origin) or (bytearray(), sequence)
    if origin in partial and 0 < (expected - sequence) % (1 << 32) < 1 << 20:
        return []  # a retransmission
    if sequence != expected:
        buffer.clear()
    buffer += payload
    partial[origin] = _Partial(buffer, (sequence + len(payload)) % (1 << 32))
    found: list[bytes] = []
    try:
        found.extend(split_stream(buffer))
    except Damaged:
        del partial[origin]
        return found or None
    return found
