"""The pcapng format. Compiled code walks the packet blocks; Python reads the few that describe them."""

import struct
from collections.abc import Iterator

import numpy as np

from ids_plugin.capture.frames import BATCH, FRAME, MAX_FRAME, Frames
from ids_plugin.capture.stream import Damaged, Window
from ids_plugin.compiled import Array, Record, inline, kernel
from ids_plugin.flow.record import SECOND
from ids_plugin.wire import ordered16, ordered32

MAGIC = b"\x0a\x0d\x0d\x0a"
MAX_BLOCK = 1 << 27
MAX_PACKET_BLOCK = 2 * MAX_FRAME
MAX_INTERFACES = 1 << 16

_SECTION, _INTERFACE, _OBSOLETE_PACKET, _SIMPLE_PACKET, _ENHANCED_PACKET = 0x0A0D0D0A, 1, 2, 3, 6
_PACKET_BLOCKS = (_ENHANCED_PACKET, _OBSOLETE_PACKET, _SIMPLE_PACKET)
_BYTE_ORDERS = {b"\x1a\x2b\x3c\x4d": ">", b"\x4d\x3c\x2b\x1a": "<"}
_EMPTY_BLOCK = 12
_END_OF_OPTIONS, _RESOLUTION_OPTION, _OFFSET_OPTION = 0, 9, 14
_LAST_SECOND = 253_402_000_000  # late in the year 9999, past which no date can be printed

_DESCRIPTION = np.dtype([("link", "u4"), ("snap", "u4"), ("ticks_per_second", "u8"), ("offset", "f8")])


def read(window: Window) -> Iterator[Frames]:
    interfaces = np.empty(MAX_INTERFACES, _DESCRIPTION)
    described, order, time = 0, "<", 0
    while window.require(_EMPTY_BLOCK):
        head = window.peek(_EMPTY_BLOCK)
        if head.startswith(MAGIC):
            if head[8:] not in _BYTE_ORDERS:
                raise Damaged("a section has no byte-order mark")
            described, order = 0, _BYTE_ORDERS[head[8:]]
        kind, length = struct.unpack_from(order + "II", head)
        if not _EMPTY_BLOCK <= length <= (MAX_PACKET_BLOCK if kind in _PACKET_BLOCKS else MAX_BLOCK):
            raise Damaged(f"a block claims {length:,} bytes")
        window.require(length)
        if kind == _SECTION and (major := struct.unpack_from(order + "12xH", window.peek(14))[0]) != 1:
            raise Damaged(f"a section is pcapng version {major}, and only 1 is known")
        if kind == _INTERFACE:
            if described == MAX_INTERFACES:
                raise Damaged(f"a section has more than {MAX_INTERFACES:,} interfaces")
            interfaces[described] = _describe(window.peek(length)[8:-4], order)
            described += 1
        if kind in (_SECTION, _INTERFACE):
            window.at += length
            continue
        index = np.empty(BATCH, FRAME)
        index["time"][0] = time
        count, stopped_at = _scan(window.data, window.at, order == ">", interfaces[:described], index)
        if stopped_at == window.at:
            raise Damaged("a block's lengths disagree, or it names an interface that was not described")
        window.at = stopped_at
        if count:
            time = index["time"][count - 1]
            yield Frames(window.data, index[:count])


def _describe(body: bytes, order: str) -> tuple[int, int, int, int]:
    ticks_per_second, offset, at = SECOND, 0, 8
    try:
        link, snap = struct.unpack_from(order + "H2xI", body)
        while at + 4 <= len(body):
            option, length = struct.unpack_from(order + "HH", body, at)
            if option == _END_OF_OPTIONS:
                break
            if option == _RESOLUTION_OPTION:
                (exponent,) = struct.unpack_from("B", body, at + 4)
                ticks_per_second = 2 ** (exponent - 128) if exponent >= 128 else 10**exponent
            elif option == _OFFSET_OPTION:
                (offset,) = struct.unpack_from(order + "q", body, at + 4)
            at += 4 + (length + 3) // 4 * 4
    except struct.error:
        raise Damaged("an interface description is too short") from None
    if ticks_per_second >= 1 << 64:
        raise Damaged("an interface has an impossible time resolution")
    return link, snap or MAX_FRAME, ticks_per_second, offset


@inline
def _microseconds(ticks: np.uint64, interface: Record) -> int:
    whole = ticks // interface.ticks_per_second
    fraction = float(ticks - whole * interface.ticks_per_second) * SECOND / interface.ticks_per_second
    return int(min(max(whole + interface.offset, 0.0), _LAST_SECOND)) * SECOND + int(fraction)


@kernel
def _scan(data: Array, at: int, big_endian: bool, interfaces: Array, index: Array) -> tuple[int, int]:
    """Index packet blocks, up to a block that is incomplete, damaged or Python's to read.

    Simple packet blocks have no time. They take that of the packet before, which `index[0]` brings in.
    """
    count, time = 0, index[0].time
    while count < len(index) and at + _EMPTY_BLOCK <= len(data):
        kind, length = ordered32(data, at, big_endian), ordered32(data, at + 4, big_endian)
        if kind in (_SECTION, _INTERFACE) or not _EMPTY_BLOCK <= length <= len(data) - at:
            break
        if ordered32(data, at + length - 4, big_endian) != length:
            break
        if kind in _PACKET_BLOCKS:
            header = 12 if kind == _SIMPLE_PACKET else 28
            room = min(length - header - 4, MAX_FRAME)
            source = 0
            if kind == _ENHANCED_PACKET:
                source = ordered32(data, at + 8, big_endian)
            elif kind == _OBSOLETE_PACKET:
                source = ordered16(data, at + 8, big_endian)
            if room < 0 or length > MAX_PACKET_BLOCK or source >= len(interfaces):
                break
            frame = index[count]
            frame.length = ordered32(data, at + header - 4, big_endian)
            if kind == _SIMPLE_PACKET:
                captured = min(room, frame.length, interfaces[0].snap)
            else:
                captured = ordered32(data, at + 20, big_endian)
                ticks = ordered32(data, at + 12, big_endian) << 32 | ordered32(data, at + 16, big_endian)
                time = _microseconds(np.uint64(ticks), interfaces[source])
            if captured > room:
                break
            frame.time = time
            frame.at = at + header
            frame.captured = captured
            frame.link = interfaces[source].link
            count += 1
        at += length
    return count, at
