"""The detail of a ledger entry's packets, as NFStream's plugin gathers it in the worker.

NFStream shows a plugin neither microseconds nor the original frame, so each packet of the stream is
followed by a trailer with what is missing. NFStream's flows are slices, so the trailer also names the
entry before, from whose state the plugin goes on.
"""

import numpy as np

from ids_plugin.compiled import Array, Record, inline, kernel
from ids_plugin.decode.ip import read_ip, read_transport
from ids_plugin.flow.detail import DETAIL, begin_flow, begin_slice, observe
from ids_plugin.flow.record import PACKET
from ids_plugin.meters.nfstream.stream import put
from ids_plugin.wire import be16, be32, be64, byte

TRAILER = 19


@inline
def write_trailer(out: Array, packet: Record, slot: int, previous: int) -> None:
    """With no entry before, `previous` is `slot`."""
    put(out, 0, packet.time, 8)
    put(out, 8, slot << 16 | previous, 4)
    put(out, 12, packet.captured_to - packet.ip_at, 4)
    put(out, 16, packet.vlan << 8 | packet.link_bytes, 3)


class Pieces:
    """One DETAIL for each slot of the ledger."""

    def __init__(self, slots: int) -> None:
        self.details = np.zeros(slots, DETAIL)
        self._packet = np.zeros(1, PACKET)
        # This compiles the kernel, or loads it, before any packet waits.
        self.take(b"\x45" + bytes(19 + TRAILER), first=True)

    def take(self, ip_packet: bytes, *, first: bool) -> int:
        """Returns the packet's slot."""
        return _take(self.details, self._packet, np.frombuffer(ip_packet, np.uint8), first)


@kernel
def _take(details: Array, scratch: Array, data: Array, first: bool) -> int:
    end, packet = len(data) - TRAILER, scratch[0]
    slot, previous = be16(data, end + 8), be16(data, end + 10)
    if first and previous == slot:
        begin_flow(details[slot])
    elif first:
        details[slot] = details[previous]
        begin_slice(details[slot])
    packet.time, packet.packets = be64(data, end), 1
    packet.vlan, packet.link_bytes = be16(data, end + 16), byte(data, end + 18)
    packet.marks = packet.src_port = packet.dst_port = packet.tcp_flags = 0
    read_ip(data, 0, min(end, be32(data, end + 12)), end, packet)
    read_transport(data, packet)
    observe(details[slot], data, packet)
    return slot
