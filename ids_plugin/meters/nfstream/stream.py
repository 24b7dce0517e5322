"""The pcap stream that NFStream reads: IP packets behind an Ethernet header of our own.

The source MAC address carries a reference, which NFStream returns with the flow. The VLAN id is part
of its flow key, and keeps sessions and IP versions apart.
"""

import struct

import numpy as np

from ids_plugin.capture.frames import ETHERNET
from ids_plugin.compiled import Array, Record, inline
from ids_plugin.decode.link import IPV4, IPV6
from ids_plugin.flow.record import ICMPV6, LATER_FRAGMENT, SCTP, TCP, UDP
from ids_plugin.meters.nfstream.worker import HEARTBEAT_VLAN
from ids_plugin.wire import be16, byte

PCAP_HEADER = struct.pack(">IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 1 << 18, ETHERNET)

_LINK_HEADER, _VLAN_TAG = 18, 0x8100
_IP_AT = 16 + _LINK_HEADER
_MISREAD_IN_IPV4 = (4, 41, SCTP)  # It always unwraps IP in IP, and reads no SCTP ports.
_READ_IN_IPV6 = (TCP, UDP, ICMPV6)
_EXPERIMENTAL_PROTOCOL = 253
_LONGEST_TCP_HEADER = 60


@inline
def is_readable(data: Array, packet: Record) -> bool:
    """Whether NFStream would count this packet, in the right flow and at its right size."""
    if packet.packets != 1 or not packet.captured_to or packet.marks & LATER_FRAGMENT:
        return False
    header = packet.transport_at - packet.ip_at
    transport_header = 20 if packet.protocol == TCP else 8 if packet.protocol == UDP else 0
    if not header + transport_header <= packet.bytes <= 0xFFFF:
        return False
    if _is_ipv6(data, packet):
        return bool(header == 40 and packet.protocol in _READ_IN_IPV6)
    return bool(be16(data, packet.ip_at + 2) == packet.bytes and packet.protocol not in _MISREAD_IN_IPV4)


@inline
def _is_ipv6(data: Array, packet: Record) -> bool:
    return bool(packet.captured_to > 0 and byte(data, packet.ip_at) >> 4 == 6)


@inline
def vlan_of(data: Array, packet: Record) -> int:
    return int(np.int64(packet.session) % (HEARTBEAT_VLAN // 2) * 2 + _is_ipv6(data, packet))


@inline
def put(out: Array, at: int, value: int, size: int) -> None:
    for step in range(size):
        out[at + step] = value >> 8 * (size - 1 - step) & 0xFF


@inline
def _put_headers(out: Array, ms: int, length: int, reference: int, tag: int) -> None:
    """The pcap record's header and the Ethernet header. `tag` is a VLAN id and an EtherType."""
    put(out, 0, ms // 1000 << 32 | ms % 1000 * 1000, 8)
    put(out, 8, (_LINK_HEADER + length) << 32 | _LINK_HEADER + length, 8)
    out[16:22] = 0
    put(out, 22, reference << 16 | _VLAN_TAG, 8)
    put(out, 30, tag, 4)


@inline
def write_packet(
    out: Array, data: Array, packet: Record, stamp: tuple[int, int], payload: bool, spare: int
) -> int:
    """`stamp` is a time in milliseconds and a reference. Returns the record's size, whose last `spare` bytes
    are the caller's to fill.

    What the snap length cut off is filled with zeros. Without `payload` an IPv4 packet is cut after its
    headers: NFStream still counts it whole, and nDPI passes over it.
    """
    ipv6, headers = _is_ipv6(data, packet), packet.transport_at - packet.ip_at + _LONGEST_TCP_HEADER
    length = packet.bytes if payload or ipv6 else min(packet.bytes, headers)
    _put_headers(
        out, stamp[0], length + spare, stamp[1], vlan_of(data, packet) << 16 | (IPV6 if ipv6 else IPV4)
    )
    captured = data[packet.ip_at : min(packet.captured_to, packet.ip_at + length)]
    body = out[_IP_AT : _IP_AT + length]
    for at in range(len(captured)):
        body[at] = captured[at]
    body[len(captured) :] = 0
    return int(_IP_AT + length + spare)


@inline
def write_heartbeat(out: Array, ms: int) -> int:
    """A bare IPv4 header, which moves NFStream's clock. Returns the record's size."""
    _put_headers(out, ms, 20, 0, HEARTBEAT_VLAN << 16 | IPV4)
    put(out, _IP_AT, 0x4500_0014 << 32, 8)
    put(out, _IP_AT + 8, _EXPERIMENTAL_PROTOCOL << 16, 4)
    put(out, _IP_AT + 12, ms, 8)  # New addresses each time: a lasting flow would hold up the sweep.
    return _IP_AT + 20
