"""Addresses as the two 64-bit halves that records hold."""

from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import numpy as np

from ids_plugin.compiled import inline

IPV4_MAPPED = np.uint64(0xFFFF << 32)


def halves(address: str | bytes) -> tuple[int, int]:
    """The halves of an address given as text or in network order."""
    parsed = ip_address(address)
    return divmod(int(parsed) | (int(IPV4_MAPPED) if parsed.version == 4 else 0), 1 << 64)


def network_range(network: str) -> tuple[tuple[int, int], tuple[int, int]]:
    """The first and last addresses of a network, or of a single address."""
    parsed = ip_network(network, strict=False)
    return halves(parsed[0].packed), halves(parsed[-1].packed)


def to_address(hi: int, lo: int) -> IPv4Address | IPv6Address:
    address = IPv6Address(int(hi) << 64 | int(lo))
    return address.ipv4_mapped or address


@inline
def is_ipv4(hi: np.uint64, lo: np.uint64) -> bool:
    return bool(hi == 0 and lo >> np.uint64(32) == 0xFFFF)
