"""Which flow a packet belongs to, and in which direction."""

import numpy as np

from ids_plugin.compiled import Array, Record, inline
from ids_plugin.flow.record import ACK, FIN, MAX_LATENESS, RST, SYN, Cuts
from ids_plugin.flow.slots import keyed_hash
from ids_plugin.flow.transactions import is_forgotten, is_reopened, query_id


@inline
def flow_hash(key: Array, packet: Record, detailed: bool) -> np.uint64:
    query = query_id(packet) if detailed else 0
    return hash_between(key, packet, (packet.src_port, packet.dst_port), query << 8 | packet.protocol)


@inline
def hash_between(key: Array, hosts: Record, ports: tuple[int, int], protocol: int) -> np.uint64:
    one = keyed_hash(key, hosts.src_hi, hosts.src_lo, np.uint64(ports[0]))
    other = keyed_hash(key, hosts.dst_hi, hosts.dst_lo, np.uint64(ports[1]))
    return keyed_hash(key, one + other, np.uint64(protocol), np.uint64(hosts.session))


@inline
def is_forward(flow: Record, packet: Record) -> bool:
    return bool(
        (packet.src_lo == flow.src_lo) & (packet.src_port == flow.src_port) & (packet.src_hi == flow.src_hi)
    )


@inline
def has_ended(entry: Record, cuts: Cuts, packet: Record, detailed: bool) -> bool:
    """Whether a packet with this entry's hash begins another flow."""
    flow = entry.flow
    # The hash already agrees. Sums, which are the same both ways, unmask a collision without a branch.
    same = (
        (packet.src_lo + packet.dst_lo == flow.src_lo + flow.dst_lo)
        & (packet.src_hi + packet.dst_hi == flow.src_hi + flow.dst_hi)
        & (packet.src_port + packet.dst_port == flow.src_port + flow.dst_port)
    )
    if not same or abs(packet.time - flow.last) >= cuts.idle:
        return True
    if packet.time < flow.start - MAX_LATENESS:  # The clock was set back.
        return True
    connects = packet.tcp_flags & (SYN | ACK) == SYN
    if detailed:
        return is_forgotten(flow.protocol, packet.time - flow.first - cuts.slice) or (
            connects and is_reopened(entry.src_seen, entry.dst_seen)
        )
    if not connects:
        return False
    return bool((entry.src_seen | entry.dst_seen) & RST or entry.src_seen & entry.dst_seen & FIN)
