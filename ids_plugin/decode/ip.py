"""The IP and transport headers, into a PACKET record."""

import numpy as np

from ids_plugin.compiled import Array, Record, inline
from ids_plugin.decode.outcome import DECODED, MALFORMED, NOT_IP, TRUNCATED
from ids_plugin.flow.address import IPV4_MAPPED
from ids_plugin.flow.record import FRAGMENT, HAS_ICMP, ICMP, ICMPV6, LATER_FRAGMENT, SCTP, TCP, UDP
from ids_plugin.wire import be16, be32, be64, byte

_HOP_BY_HOP, _ROUTING, _FRAGMENT_HEADER, _DESTINATION_OPTIONS = 0, 43, 44, 60
_WITH_PORTS = (TCP, UDP, SCTP)
_TCP_FLAGS_AT = 13


@inline
def read_ip(data: Array, at: int, end: int, wire_end: int, packet: Record) -> tuple[int, int]:
    """Returns the outcome and, for a fragment, its datagram's identification.

    `wire_end` is where the frame would end had it been captured whole.
    """
    if at >= end:
        return TRUNCATED, 0
    version = byte(data, at) >> 4
    if version != 4 and version != 6:
        return NOT_IP, 0
    if at + (20 if version == 4 else 40) > end:
        return TRUNCATED, 0
    length = be16(data, at + 2) if version == 4 else be16(data, at + 4) + 40
    if length == (0 if version == 4 else 40) and (version == 4 or wire_end - at > 0xFFFF):
        length = wire_end - at  # Segmentation offload and jumbograms leave the length at zero.
    packet.bytes = length
    packet.ip_at = at
    packet.captured_to = min(end, at + length)
    if version == 4:
        return _read_ipv4(data, at, packet)
    return _read_ipv6(data, at, packet)


@inline
def _read_ipv4(data: Array, at: int, packet: Record) -> tuple[int, int]:
    header = (byte(data, at) & 15) * 4
    if not 20 <= header <= packet.bytes:
        return MALFORMED, 0
    packet.src_hi = packet.dst_hi = 0
    packet.src_lo = IPV4_MAPPED | np.uint64(be32(data, at + 12))
    packet.dst_lo = IPV4_MAPPED | np.uint64(be32(data, at + 16))
    packet.protocol = byte(data, at + 9)
    packet.transport_at = at + header
    _mark_fragment(data, packet, (be16(data, at + 6) & 0x1FFF) * 8, byte(data, at + 6) & 0x20)
    return DECODED, be16(data, at + 4)


@inline
def _read_ipv6(data: Array, at: int, packet: Record) -> tuple[int, int]:
    packet.src_hi, packet.src_lo = be64(data, at + 8), be64(data, at + 16)
    packet.dst_hi, packet.dst_lo = be64(data, at + 24), be64(data, at + 32)
    protocol, identification, offset, more = byte(data, at + 6), 0, 0, 0
    at += 40
    while not offset and protocol in (_HOP_BY_HOP, _ROUTING, _FRAGMENT_HEADER, _DESTINATION_OPTIONS):
        if at + 8 > packet.captured_to:
            if _cut_by_capture(packet):
                return TRUNCATED, 0
            break
        length = (byte(data, at + 1) + 1) * 8
        if protocol == _FRAGMENT_HEADER:
            offset, more = be16(data, at + 2) & 0xFFF8, byte(data, at + 3) & 1
            identification, length = be32(data, at + 4), 8
        protocol = byte(data, at)
        at += length
    packet.protocol = protocol
    packet.transport_at = at
    _mark_fragment(data, packet, offset, more)
    return DECODED, identification


@inline
def _mark_fragment(data: Array, packet: Record, offset: int, more: int) -> None:
    if offset:
        packet.marks |= FRAGMENT | LATER_FRAGMENT
        # Scanners split the TCP header, so that its flags travel in the second fragment.
        flags_at = packet.transport_at + _TCP_FLAGS_AT - offset
        if packet.protocol == TCP and packet.transport_at <= flags_at < packet.captured_to:
            packet.tcp_flags = byte(data, flags_at)
    elif more:
        packet.marks |= FRAGMENT


@inline
def _cut_by_capture(packet: Record) -> bool:
    return bool(packet.captured_to < packet.ip_at + packet.bytes)


@inline
def read_transport(data: Array, packet: Record) -> int:
    """A packet that was sent without its transport header, as protocol scans do, gets no ports."""
    at, end = packet.transport_at, packet.captured_to
    if packet.protocol in _WITH_PORTS:
        if at + 4 > end:
            return TRUNCATED if _cut_by_capture(packet) else DECODED
        packet.src_port, packet.dst_port = be16(data, at), be16(data, at + 2)
        if packet.protocol == TCP and at + _TCP_FLAGS_AT < end:
            packet.tcp_flags = byte(data, at + _TCP_FLAGS_AT)
    elif packet.protocol in (ICMP, ICMPV6) and at + 2 <= end:
        packet.icmp_type, packet.icmp_code = byte(data, at), byte(data, at + 1)
        packet.marks |= HAS_ICMP
    return DECODED
