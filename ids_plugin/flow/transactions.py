"""Where Argus, which made 5G-NIDD and UNSW-NB15, draws the lines between flows. Detailed cuts follow it."""

import numpy as np

from ids_plugin.compiled import Array, Record, inline, kernel
from ids_plugin.flow.detail import UNREACHABLE, quoted_ports
from ids_plugin.flow.record import (
    ACK,
    FIN,
    FRAGMENT,
    HAS_ICMP,
    ICMP,
    ICMPV6,
    RST,
    SECOND,
    SYN,
    TCP,
    UDP,
    Cuts,
)
from ids_plugin.wire import be16, byte

_TCP_MEMORY, _ICMP_MEMORY, _OTHER_MEMORY = 60 * SECOND, 5 * SECOND, 30 * SECOND
_ECHO, _ECHO_REPLY, _ECHO_V6, _ECHO_REPLY_V6 = 8, 0, 128, 129
_QUERIES, _ANSWERS = (13, 15, 17), (14, 16, 18)  # timestamp, information and address mask
_PROTOCOL, _PORT = 2, 3  # codes of unreachable, after those for a network and a host
_DNS_PORT = 53


def argus_cuts(status_interval: int) -> Cuts:
    return Cuts(slice=status_interval, idle=status_interval + _TCP_MEMORY, detailed=True)


@kernel
def number_transactions(data: Array, packets: Array) -> None:
    """Make a flow of each DNS query or echo with its reply, and of each kind of ICMP error.

    The numbers go into fields that are otherwise 0: ICMP's ports, and UDP's `icmp_type` and `icmp_code`.
    """
    for packet in packets:
        at = packet.transport_at
        dns = packet.protocol == UDP and _DNS_PORT in (packet.src_port, packet.dst_port)
        if packet.marks & HAS_ICMP:
            _number_icmp(data, packet)
        elif dns and at + 10 <= packet.captured_to and not packet.marks & FRAGMENT:
            packet.icmp_type, packet.icmp_code = byte(data, at + 8), byte(data, at + 9)


@inline
def _number_icmp(data: Array, packet: Record) -> None:
    at, kind, ipv4 = packet.transport_at, packet.icmp_type, packet.protocol == ICMP
    answer = kind == (_ECHO_REPLY if ipv4 else _ECHO_REPLY_V6)
    one, other = kind << 8 | packet.icmp_code, 0
    if (answer or kind == (_ECHO if ipv4 else _ECHO_V6)) and at + 8 <= packet.captured_to:
        one, other = be16(data, at + 4), be16(data, at + 6)
    elif ipv4 and (kind in _QUERIES or kind in _ANSWERS):
        answer = kind in _ANSWERS
        one = (kind - answer) << 8
    elif ipv4 and kind == UNREACHABLE and at + 28 <= packet.captured_to:  # by what could not be reached
        if packet.icmp_code == _PORT:
            other = quoted_ports(data, packet) & 0xFFFF
        elif packet.icmp_code <= _PROTOCOL:
            other = byte(data, at + 17) if packet.icmp_code == _PROTOCOL else be16(data, at + 26)
    packet.src_port, packet.dst_port = (other, one) if answer else (one, other)


@inline
def query_id(packet: Record) -> int:
    return int(np.int64(packet.icmp_type) << 8 | packet.icmp_code) if packet.protocol == UDP else 0


@inline
def unnumber(flow: Record) -> None:
    if flow.protocol in (ICMP, ICMPV6):
        flow.src_port = flow.dst_port = 0
    else:
        flow.icmp_type = flow.icmp_code = 0


@inline
def is_forgotten(protocol: int, overdue: int) -> bool:
    """A flow is remembered for a while after its latest slice was due."""
    icmp = protocol in (ICMP, ICMPV6)
    memory = _TCP_MEMORY if protocol == TCP else _ICMP_MEMORY if icmp else _OTHER_MEMORY
    return overdue >= memory


@inline
def is_reopened(src_flags: int, dst_flags: int) -> bool:
    """Whether a SYN after these flags begins another flow. Trying again after a refusal does not."""
    refused = src_flags & (SYN | ACK | FIN | RST) == SYN and not dst_flags & SYN
    return bool((src_flags | dst_flags) & (FIN | RST) and not refused)
