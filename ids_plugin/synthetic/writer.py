"""PACKET records as a pcap file. Payloads are zeros, and transport checksums are not set."""

from collections.abc import Iterable
from typing import BinaryIO

import numpy as np

from ids_plugin.capture.frames import ETHERNET
from ids_plugin.compiled import Array, Record, inline, kernel
from ids_plugin.decode.tunnels import GTPU_PORT
from ids_plugin.flow.address import halves, is_ipv4
from ids_plugin.flow.record import (
    DOWNLINK,
    FIN,
    HAS_QFI,
    ICMP,
    ICMPV6,
    SCTP,
    SECOND,
    SRC_TUNNEL,
    SYN,
    TCP,
    UDP,
    UPLINK,
)
from ids_plugin.wire import be16

UPF, GNB = "192.0.2.1", "192.0.2.2"
DOWNLINK_TEID = 1 << 30
"""Added to a subscriber's uplink TEID."""

_UPF, _GNB = (halves(address)[1] & 0xFFFFFFFF for address in (UPF, GNB))
_HEADERS = 14 + 20 + 8 + 16 + 40 + 20  # the most that is written: Ethernet, the tunnel, IPv6 and TCP
_CHUNK = 1 << 14
_STREAMS = 1 << 20


def tunnelled(packets: Array, subscribers: Array) -> Array:
    """The packets as N3 carries them. A subscriber's TEID is its place among the addresses, from 1."""
    order = np.argsort(subscribers)
    packets = packets.copy()
    for side, direction, base in (("dst_lo", DOWNLINK, DOWNLINK_TEID), ("src_lo", UPLINK, 0)):
        place = order[np.searchsorted(subscribers, packets[side], sorter=order) % len(order)]
        own = subscribers[place] == packets[side]
        packets["teid"][own] = base + place[own] + 1
        packets["marks"][own] = (
            packets["marks"][own] & ~np.uint16(DOWNLINK) | SRC_TUNNEL | HAS_QFI | direction
        )
        packets["qfi"][own] = 9
    return packets


def write_pcap(file: BinaryIO, parts: Iterable[Array], snap: int = 160) -> None:
    """Packets marked `SRC_TUNNEL` are wrapped in GTP-U. Headers are kept whatever `snap` says."""
    snap = max(snap, _HEADERS)
    file.write(np.array([0xA1B2C3D4, 4 << 16 | 2, 0, 0, snap, ETHERNET], "<u4").tobytes())
    sequences = np.zeros(_STREAMS, np.uint32)
    for packets in parts:
        for start in range(0, len(packets), _CHUNK):
            chunk = packets[start : start + _CHUNK]
            out = np.zeros(
                int(np.minimum(chunk["bytes"], snap).sum()) + len(chunk) * (16 + _HEADERS), np.uint8
            )
            file.write(out[: _write(chunk, snap, sequences, out)].data)


@inline
def _put(out: Array, at: int, value: int, size: int) -> int:
    for place in range(size):
        out[at + place] = np.int64(value) >> 8 * (size - 1 - place) & 255
    return at + size


@kernel
def _write(packets: Array, snap: int, sequences: Array, out: Array) -> int:
    at = 0
    for packet in packets:
        version4, tunnel = is_ipv4(packet.src_hi, packet.src_lo), packet.marks & SRC_TUNNEL != 0
        size = max(min(packet.bytes, 65000), (20 if version4 else 40) + _transport_header(packet))
        length = 14 + size + 44 * tunnel
        for field in (packet.time // SECOND, packet.time % SECOND, min(length, snap), length):
            for place in range(4):
                out[at + place] = field >> 8 * place & 255
            at += 4
        end = at + min(length, snap)
        at = _put(out, _put(out, at, 0x020000000001, 6), 0x020000000002, 6)
        at = _put(out, at, 0x0800 if version4 or tunnel else 0x86DD, 2)
        if tunnel:
            at = _gtpu(out, at, packet, size)
        if version4:
            at = _ipv4(out, at, (packet.src_lo, packet.dst_lo), packet.protocol, size)
        else:
            at = _put(out, at, 6 << 60 | (size - 40) << 16 | packet.protocol * 256 | 64, 8)
            for half in (packet.src_hi, packet.src_lo, packet.dst_hi, packet.dst_lo):
                at = _put(out, at, half, 8)
        _transport(out, at, packet, size - (20 if version4 else 40), sequences)
        at = end
    return at


@inline
def _transport_header(packet: Record) -> int:
    if packet.protocol == TCP:
        return 20
    return 8 if packet.protocol in (UDP, SCTP, ICMP, ICMPV6) else 0


@inline
def _ipv4(out: Array, at: int, ends: tuple[int, int], protocol: int, size: int) -> int:
    _put(out, at, 0x4500 << 48 | size << 32 | 0x4000, 8)
    _put(out, at + 8, 64 << 8 | protocol, 2)
    _put(out, _put(out, at + 12, ends[0], 4), ends[1], 4)
    total = 0
    for word in range(at, at + 20, 2):
        total += be16(out, word)
    _put(out, at + 10, -total % 0xFFFF, 2)
    return at + 20


@inline
def _gtpu(out: Array, at: int, packet: Record, size: int) -> int:
    uplink = packet.marks & DOWNLINK == 0
    at = _ipv4(out, at, (_GNB, _UPF) if uplink else (_UPF, _GNB), UDP, size + 44)
    at = _put(out, at, GTPU_PORT << 48 | GTPU_PORT << 32 | (size + 24) << 16, 8)
    at = _put(out, at, 0x34FF << 48 | (size + 8) << 32 | packet.teid, 8)
    return _put(out, at, 0x8501 << 24 | uplink << 20 | packet.qfi * 256, 8)


@inline
def _stream(sender: np.uint64, port: int, receiver: np.uint64, other_port: int) -> int:
    return int(
        (np.int64(sender) * 7919 + np.int64(receiver) * 104729 + port * 31 + other_port * 8191) % _STREAMS
    )


@inline
def _transport(out: Array, at: int, packet: Record, size: int, sequences: Array) -> None:
    if packet.protocol in (ICMP, ICMPV6):
        _put(out, _put(out, at, packet.icmp_type, 1), packet.icmp_code, 1)
    elif _transport_header(packet):
        _put(out, _put(out, at, packet.src_port, 2), packet.dst_port, 2)
    if packet.protocol == UDP:
        _put(out, at + 4, size, 2)
    elif packet.protocol == TCP:
        # Sequence numbers that follow the data spare other tools from seeing retransmissions everywhere.
        own = _stream(packet.src_lo, packet.src_port, packet.dst_lo, packet.dst_port)
        other = _stream(packet.dst_lo, packet.dst_port, packet.src_lo, packet.src_port)
        header = 32 if size >= 32 else size // 4 * 4
        _put(out, _put(out, at + 4, sequences[own], 4), sequences[other], 4)
        _put(out, at + 12, header << 26 | packet.tcp_flags * 0x10000 | 0xFFFF, 4)
        sequences[own] += size - header + (packet.tcp_flags & (SYN | FIN) != 0)
