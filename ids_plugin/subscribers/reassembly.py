"""Joins the IP fragments of PFCP datagrams. A newer datagram takes the place of an unfinished one."""

import numpy as np

from ids_plugin.compiled import Array, Record, inline
from ids_plugin.flow.record import SECOND
from ids_plugin.wire import be16, be32, byte

DATAGRAMS = 64
MAX_DATAGRAM = 1 << 14
_PATIENCE = 2 * SECOND

DATAGRAM = np.dtype(
    [
        ("identity", "i8"),
        ("time", "i8"),
        ("length", "i8"),  # 0 until the last fragment has come
        ("blocks", "i8"),  # how many blocks of 8 bytes have come
        ("arrived", "u1", MAX_DATAGRAM // 8),
    ]
)


@inline
def reassemble(data: Array, packet: Record, path: int, datagrams: Array, joined: Array) -> tuple[int, int]:
    """Keep a fragment sent along `path`. Returns its datagram's span in `joined`, empty until it is whole."""
    start, size = packet.transport_at, packet.captured_to - packet.transport_at
    if size <= 0 or packet.captured_to != packet.ip_at + packet.bytes:
        return 0, 0
    if byte(data, packet.ip_at) >> 4 == 4:
        field, number = be16(data, packet.ip_at + 6), be16(data, packet.ip_at + 4)
        offset, more = (field & 0x1FFF) * 8, field & 0x2000
    else:
        field, number = be16(data, start - 6), be32(data, start - 4)
        offset, more = field & 0xFFF8, field & 1
    if offset + size > MAX_DATAGRAM or (more and size % 8):
        return 0, 0
    identity = path + number
    datagram, base = datagrams[identity % DATAGRAMS], identity % DATAGRAMS * MAX_DATAGRAM
    if datagram.identity != identity or abs(packet.time - datagram.time) > _PATIENCE:
        datagram.identity, datagram.time, datagram.length, datagram.blocks = identity, packet.time, 0, 0
        for block in range(MAX_DATAGRAM // 8):
            datagram.arrived[block] = 0
    for at in range(offset, offset + size):
        joined[base + at] = data[start + at - offset]
        datagram.blocks += not datagram.arrived[at >> 3]
        datagram.arrived[at >> 3] = 1
    if not more:
        datagram.length = offset + size
    if not datagram.length or datagram.blocks != (datagram.length + 7) >> 3:
        return 0, 0
    datagram.identity = 0
    return base, base + datagram.length
