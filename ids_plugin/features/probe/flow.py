"""The columns that describe one slice of one flow."""

import numpy as np

from ids_plugin.compiled import Array, Record, inline
from ids_plugin.features.probe.lanes import store
from ids_plugin.features.probe.ports import (
    KNOWN,
    LOGIN,
    LOOKUP,
    REFLECTOR,
    SERVICE_BITS,
    STREAM,
    TRACEROUTE,
    WEB,
)
from ids_plugin.flow.address import is_ipv4
from ids_plugin.flow.record import (
    ACK,
    DST_SHARED,
    FIN,
    FIRST,
    HAS_ICMP,
    ICMP,
    ICMPV6,
    PSH,
    RST,
    SECOND,
    SRC_SHARED,
    SYN,
    TCP,
    UDP,
)

TCP_FAMILY, UDP_FAMILY, ICMP_FAMILY, OTHER_FAMILY = range(4)

FLOW_COLUMNS = {
    "tcp": "TCP",
    "udp": "UDP",
    "icmp": "ICMP",
    "icmp_reply": "an ICMP echo reply",
    "icmp_error": "an ICMP error",
    "new": "a new flow",
    "age": "a flow open for {} s",
    "packets": "{} packets in a second of one flow",
    "reply_packets": "{} replies in a second of one flow",
    "payload": "{} bytes of payload in a second of one flow",
    "reply_payload": "{} bytes of reply in a second of one flow",
    "payload_per_packet": "{} bytes of payload a packet",
    "syn": "the SYN flag",
    "ack": "the ACK flag",
    "fin": "the FIN flag",
    "rst": "the RST flag",
    "reply_syn": "a SYN from the target",
    "reply_closed": "a FIN or RST from the target",
    "to_login": "a port that takes passwords",
    "to_web": "a web port",
    "to_lookup": "a port for look-ups",
    "to_traceroute": "a port that traceroute uses",
    "stream": "a port that carries bulk UDP",
    "from_service": "sent from a server's port",
    "from_reflector": "sent from a port known for reflection",
    "to_group": "multicast or broadcast",
    "shared_source": "sent from a NAT pool",
    "shared_target": "sent to a NAT pool",
}
"""In the order in which `describe_flow` writes them."""


@inline
def family(flow: Record) -> int:
    if flow.protocol == TCP:
        return TCP_FAMILY
    if flow.protocol == UDP:
        return UDP_FAMILY
    return ICMP_FAMILY if flow.protocol in (ICMP, ICMPV6) else OTHER_FAMILY


@inline
def _payload(flow: Record, packets: int, size: int, flags: int) -> int:
    """Estimated from IP bytes, since exports give no more than that."""
    size -= packets * (20 if is_ipv4(flow.src_hi, flow.src_lo) else 40)
    if flow.protocol != TCP:
        return int(max(size - packets * 8, 0) * flow.sampling)
    # Options make a header 20 to 60 bytes long, so for small packets only the PSH flag proves a payload.
    if size <= packets * (20 if flags & PSH else 60):
        return 0
    return int(max(size - packets * 26, 1) * flow.sampling)


@inline
def payloads(flow: Record) -> tuple[int, int]:
    """The bytes of payload that the source sent, and that came back."""
    return (
        _payload(flow, flow.src_packets, flow.src_bytes, flow.src_flags),
        _payload(flow, flow.dst_packets, flow.dst_bytes, flow.dst_flags),
    )


@inline
def _to_group(flow: Record) -> bool:
    if is_ipv4(flow.dst_hi, flow.dst_lo):
        address = np.int64(flow.dst_lo) & 0xFFFFFFFF
        return bool(address >> 28 == 0xE or address == 0xFFFFFFFF)
    return bool(flow.dst_hi >> np.uint64(56) == 0xFF)


@inline
def describe_flow(flow: Record, row: Array) -> None:
    sent, received = payloads(flow)
    # Whoever spoke first may be a server: one that reflects, or one whose client the probe did not hear.
    opens = flow.src_flags & (SYN | ACK) == SYN or flow.dst_flags & SYN
    source, target = SERVICE_BITS[flow.src_port] * (not opens), SERVICE_BITS[flow.dst_port]
    if source and flow.src_port > flow.dst_port and target & KNOWN:
        source = 0
    if source and flow.src_port < flow.dst_port:
        target = 0
    typed = flow.marks & HAS_ICMP != 0
    described = (
        np.float32(flow.protocol == TCP),
        np.float32(flow.protocol == UDP),
        np.float32(family(flow) == ICMP_FAMILY),
        np.float32(typed and flow.icmp_type == (0 if flow.protocol == ICMP else 129)),
        np.float32(typed and flow.icmp_type in ((3, 5, 11, 12) if flow.protocol == ICMP else (1, 2, 3, 4))),
        np.float32(flow.marks & FIRST != 0),
        np.float32(min(max(flow.first - flow.start, 0) // SECOND, 120)),
        np.float32(flow.src_packets * flow.sampling),
        np.float32(flow.dst_packets * flow.sampling),
        np.float32(sent),
        np.float32(received),
        np.float32(sent) / np.float32(max(flow.src_packets * flow.sampling, 1)),
        np.float32(flow.src_flags & SYN != 0),
        np.float32(flow.src_flags & ACK != 0),
        np.float32(flow.src_flags & FIN != 0),
        np.float32(flow.src_flags & RST != 0),
        np.float32(flow.dst_flags & SYN != 0),
        np.float32(flow.dst_flags & (FIN | RST) != 0),
        np.float32(target & LOGIN != 0),
        np.float32(target & WEB != 0),
        np.float32(target & LOOKUP != 0),
        np.float32(target & TRACEROUTE != 0 and flow.protocol == UDP and not source),
        np.float32((source | target) & STREAM != 0),
        np.float32(source & KNOWN != 0),
        np.float32(source & REFLECTOR != 0),
        np.float32(_to_group(flow)),
        np.float32(flow.marks & SRC_SHARED != 0),
        np.float32(flow.marks & DST_SHARED != 0),
    )
    store(row, described)
