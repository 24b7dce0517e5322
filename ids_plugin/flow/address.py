"""Addresses as the two 64-bit halves that records hold."""

import functools
import socket
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import numpy as np

from ids_plugin.compiled import Array, inline

IPV4_MAPPED = np.uint64(0xFFFF << 32)


def halves(address: str | bytes) -> tuple[int, int]:
    """The halves of an address given as text or in network order."""
    parsed = ip_address(address)
    return divmod(int(parsed) | (int(IPV4_MAPPED) if parsed.version == 4 else 0), 1 << 64)


def network_range(network: str) -> tuple[tuple[int, int], tuple[int, int]]:
    """The first and last addresses of a network, or of a single address."""
    parsed = ip_network(network, strict=False)
    return halves(parsed[0].packed), halves(parsed[-1].packed)


def within(records: Array, side: str, networks: Sequence[object]) -> Array:
    """Which records have their "src" or "dst" address in one of the networks. With none given, all do."""
    hi, lo = records[f"{side}_hi"], records[f"{side}_lo"]
    inside = np.full(len(records), not networks)
    for first, last in map(network_range, map(str, networks)):
        inside |= (hi >= first[0]) & (hi <= last[0]) & (lo >= first[1]) & (lo <= last[1])
    return inside


def to_address(hi: int, lo: int) -> IPv4Address | IPv6Address:
    address = IPv6Address(int(hi) << 64 | int(lo))
    return address.ipv4_mapped or address


@functools.lru_cache(maxsize=1024)
def address_text(hi: int, lo: int) -> str:
    mapped = not hi and lo >> 32 == 0xFFFF
    return socket.inet_ntoa(lo.to_bytes(6)[2:]) if mapped else str(to_address(hi, lo))


@inline
def is_ipv4(hi: np.uint64, lo: np.uint64) -> bool:
    return bool(hi == 0 and lo >> np.uint64(32) == 0xFFFF)
