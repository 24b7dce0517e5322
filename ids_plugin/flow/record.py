"""The two record types that cross the pipeline: packets going into a meter, and flows coming out.

Times are microseconds since 1970. An address is two 64-bit halves, IPv4 being mapped into
::ffff:0:0/96. Byte counts are IP bytes, as the IP header gives them, whatever the snap length.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np

from ids_plugin.compiled import Array

SECOND = 1_000_000
FOREVER = 1 << 61
MAX_LATENESS = 5 * SECOND
"""Traffic further behind the newest than this means that the input's clock was set back."""

ICMP, TCP, UDP, ICMPV6, SCTP = 1, 6, 17, 58, 132
FIN, SYN, RST, PSH, ACK, URG = 1, 2, 4, 8, 16, 32

# Bits of `marks`, in packets and flows alike.
SRC_TUNNEL = 1  # what the source sent came through GTP-U, so its TEID and tunnel endpoint are set
DST_TUNNEL = 2  # the same for the replies (flows only)
UPLINK = 4  # the source is the subscriber
DOWNLINK = 8  # the destination is the subscriber
HAS_QFI = 16
HAS_ICMP = 32  # `icmp_type` and `icmp_code` are set
FRAGMENT = 64  # the innermost IP packet is a fragment (packets only)
LATER_FRAGMENT = 128  # and not the first one, so it has no transport header (packets only)
FIRST = 256  # the flow's first slice
LAST = 512  # the flow is known to end with this slice
SRC_SHARED = 1024  # the source address stands for many users: a NAT pool
DST_SHARED = 2048

TAGGED = 0x1000

_ENDPOINTS = [
    ("src_hi", "u8"),
    ("src_lo", "u8"),
    ("dst_hi", "u8"),
    ("dst_lo", "u8"),
    ("session", "u4"),  # the subscriber's PFCP session; 0 when unknown
    ("src_port", "u2"),  # 0 for protocols without ports, ICMP included
    ("dst_port", "u2"),
    ("protocol", "u1"),
    ("qfi", "u1"),
    ("icmp_type", "u1"),
    ("icmp_code", "u1"),
    ("marks", "u2"),
    ("application", "u2"),  # an index into FlowBatch.applications; 0 when unknown
]

PACKET = np.dtype(
    [
        *_ENDPOINTS,
        ("time", "i8"),
        ("end", "i8"),  # the time of the run's last packet
        ("bytes", "i8"),
        ("packets", "u4"),
        ("teid", "u4"),
        ("tunnel_hi", "u8"),  # the outer destination, which is the endpoint that allocated `teid`
        ("tunnel_lo", "u8"),
        ("ip_at", "i4"),  # offsets into the frames' buffer: the innermost IP header,
        ("transport_at", "i4"),  # what follows it and its extension headers,
        ("captured_to", "i4"),  # and the end of what was captured of that IP packet
        ("tcp_flags", "u1"),
        ("link_bytes", "u1"),  # what an Ethernet frame adds to `bytes`, be there one or not
        ("vlan", "u2"),  # `TAGGED` and the outermost VLAN id; 0 without a tag
    ],
    align=True,
)
"""One decoded packet, or a run of packets in one direction that another meter has already summed."""

FLOW = np.dtype(
    [
        *_ENDPOINTS,
        ("first", "i8"),  # this slice's first and last packets
        ("last", "i8"),
        ("src_bytes", "i8"),
        ("dst_bytes", "i8"),
        ("src_packets", "i8"),
        ("dst_packets", "i8"),
        ("src_flags", "u1"),  # the union of this slice's TCP flags
        ("dst_flags", "u1"),
        ("sampling", "u4"),  # one packet in this many was counted
        ("start", "i8"),  # the flow's first packet
        ("flow_id", "u8"),
        ("src_teid", "u4"),  # the tunnel that last carried the source's packets
        ("dst_teid", "u4"),
        ("src_tunnel_hi", "u8"),
        ("src_tunnel_lo", "u8"),
        ("dst_tunnel_hi", "u8"),
        ("dst_tunnel_lo", "u8"),
    ],
    align=True,
)
"""One slice of a two-way flow, with the counts since its previous slice. The source spoke first."""

Flow: TypeAlias = dict[str, int]
"""A copy of one FLOW record for Python, which reads a dictionary ten times as fast."""


def as_flow(record: np.void) -> Flow:
    return dict(zip(FLOW.names or (), record.item(), strict=True))


def as_records(flows: Sequence[Flow]) -> Array:
    return np.array([tuple(flow.values()) for flow in flows], FLOW)


NETFLOW_V5_COLUMNS = frozenset({"addresses", "ports", "protocol", "times", "packets", "bytes", "tcp_flags"})
"""Every source has these groups of columns. Meters add "tunnel", "headers" and, with nDPI, "application"."""


class Cuts(NamedTuple):
    """Where a schema wants flows cut, in microseconds."""

    slice: int
    """A flow is reported this long after the first packet that has not been reported yet."""
    idle: int
    """After this much silence, the same endpoints start a new flow."""
    detailed: bool = False
    """Flows are told apart as in flow/transactions.py, and their records are DETAILED_FLOW."""


@dataclass(frozen=True)
class FlowBatch:
    """Flow records from one source, roughly in the order of their `first` times."""

    records: Array
    applications: Sequence[str] = ("",)
    lacks: Mapping[str, Array] = field(default_factory=dict)
    """Of whole flows from exports: for a group of columns, the records whose zeros there mean nothing."""
