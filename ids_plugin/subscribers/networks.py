"""What configured networks say about a packet: its direction, shared addresses, and whose PFCP to trust."""

from typing import NamedTuple

import numpy as np

from ids_plugin.compiled import Array, inline, kernel
from ids_plugin.flow.address import network_range
from ids_plugin.flow.record import DOWNLINK, DST_SHARED, SRC_SHARED, SRC_TUNNEL, UDP, UPLINK
from ids_plugin.subscribers.settings import SubscriberSettings

PFCP_PORT = 8805
DIRECTION = UPLINK | DOWNLINK

_PRIVATE = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7")
_PEER, _SUBSCRIBER, _UPF, _NAT = 1, 2, 4, 8
_SPAN = np.dtype([("hi", "u8"), ("lo", "u8"), ("roles", "i8")])


class AddressPlan(NamedTuple):
    spans: Array
    """The address space cut into spans, in order, each with its first address and its roles."""
    has_upfs: bool
    plain_too: bool
    """Whether the plan says anything about packets outside GTP-U."""
    guessing: bool
    """Whether private networks stand in for subscriber networks."""


def address_plan(settings: SubscriberSettings, live: bool) -> AddressPlan:
    guessing = not settings.networks and not settings.upf_addresses
    networks = {
        _PEER: settings.n4_peers or (() if live else ("::/0",)),
        _SUBSCRIBER: _PRIVATE if guessing else settings.networks,
        _UPF: settings.upf_addresses,
        _NAT: settings.nat_pools,
    }
    edges = [(0, _PEER, 0)]
    for role, listed in networks.items():
        for first, last in map(network_range, listed):
            edges += [(first[0] << 64 | first[1], role, 1), ((last[0] << 64 | last[1]) + 1, role, -1)]
    depth = dict.fromkeys(networks, 0)
    roles_from = {}
    for address, role, step in sorted(edges):
        depth[role] += step
        roles_from[address] = sum(role for role in depth if depth[role])
    spans = [
        (*divmod(address, 1 << 64), roles) for address, roles in roles_from.items() if address < 1 << 128
    ]
    plain_too = bool(settings.networks or settings.nat_pools)
    return AddressPlan(np.array(spans, _SPAN), bool(settings.upf_addresses), plain_too, guessing)


@inline
def _roles(spans: Array, hi: np.uint64, lo: np.uint64) -> int:
    at, length = 0, len(spans)
    while length > 1:
        half = length >> 1
        span = spans[at + half]
        at += half * ((span.hi < hi) | ((span.hi == hi) & (span.lo <= lo)))
        length -= half
    return int(spans[at].roles)


@kernel
def screen(spans: Array, packets: Array, trusted: Array) -> tuple[int, int, int]:
    """Flag the PFCP packets to follow. Returns how many are trusted, from strangers, and in tunnels."""
    followed = strangers = tunnelled = 0
    for at in range(len(packets)):
        packet = packets[at]
        trusted[at] = False
        if ((packet.src_port == PFCP_PORT) | (packet.dst_port == PFCP_PORT)) & (packet.protocol == UDP):
            if not packet.captured_to:
                continue  # a sum of packets, without their bytes
            ends = _roles(spans, packet.src_hi, packet.src_lo) & _roles(spans, packet.dst_hi, packet.dst_lo)
            if packet.marks & SRC_TUNNEL:
                tunnelled += 1
            elif ends & _PEER:
                trusted[at] = True
                followed += 1
            else:
                strangers += 1
    return followed, strangers, tunnelled


@kernel
def orient(plan: AddressPlan, packets: Array) -> None:
    """Mark shared addresses, and give a direction to the packets that have none yet."""
    for at in range(len(packets)):
        packet = packets[at]
        tunnelled = packet.marks & SRC_TUNNEL != 0
        if not (plan.plain_too or (tunnelled and not packet.marks & DIRECTION)):
            continue
        source = _roles(plan.spans, packet.src_hi, packet.src_lo)
        target = _roles(plan.spans, packet.dst_hi, packet.dst_lo)
        packet.marks |= SRC_SHARED * (source & _NAT != 0) | DST_SHARED * (target & _NAT != 0)
        if packet.marks & DIRECTION or (plan.guessing and not tunnelled):
            continue
        if tunnelled and plan.has_upfs and _roles(plan.spans, packet.tunnel_hi, packet.tunnel_lo) & _UPF:
            packet.marks |= UPLINK
        elif (source ^ target) & _SUBSCRIBER:
            packet.marks |= UPLINK if source & _SUBSCRIBER else DOWNLINK
        elif tunnelled and plan.has_upfs:
            packet.marks |= DOWNLINK
        elif not tunnelled and source & _SUBSCRIBER:
            packet.marks |= UPLINK
