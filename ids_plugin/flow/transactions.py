"""Where Argus, which made 5G-NIDD and UNSW-NB15, draws the lines between flows. Detailed cuts follow it."""

from ids_plugin.compiled import Array, Record, inline, kernel
from ids_plugin.flow.record import ACK, FIN, HAS_ICMP, ICMP, ICMPV6, RST, SECOND, SYN, TCP, Cuts
from ids_plugin.wire import be16, byte

_TCP_MEMORY, _ICMP_MEMORY, _OTHER_MEMORY = 60 * SECOND, 5 * SECOND, 30 * SECOND
_ECHO, _ECHO_REPLY, _ECHO_V6, _ECHO_REPLY_V6 = 8, 0, 128, 129
_QUERIES, _ANSWERS = (13, 15, 17), (14, 16, 18)  # timestamp, information and address mask
_PORT_UNREACHABLE = 3 << 8 | 3


def argus_cuts(status_interval: int) -> Cuts:
    return Cuts(slice=status_interval, idle=status_interval + _TCP_MEMORY, detailed=True)


@kernel
def number_icmp(data: Array, packets: Array) -> None:
    """Give ICMP packets ports, so that each echo with its reply, and each kind of error, is a flow."""
    for packet in packets:
        if not packet.marks & HAS_ICMP:
            continue
        at, kind, ipv4 = packet.transport_at, packet.icmp_type, packet.protocol == ICMP
        answer = kind == (_ECHO_REPLY if ipv4 else _ECHO_REPLY_V6)
        one, other = kind << 8 | packet.icmp_code, 0
        if (answer or kind == (_ECHO if ipv4 else _ECHO_V6)) and at + 8 <= packet.captured_to:
            one, other = be16(data, at + 4), be16(data, at + 6)
        elif ipv4 and (kind in _QUERIES or kind in _ANSWERS):
            answer = kind in _ANSWERS
            one = (kind - answer) << 8
        elif ipv4 and one == _PORT_UNREACHABLE and at + 9 <= packet.captured_to:
            port_at = at + 8 + (byte(data, at + 8) & 15) * 4 + 2
            other = be16(data, port_at) if port_at + 2 <= packet.captured_to else 0
        packet.src_port, packet.dst_port = (other, one) if answer else (one, other)


@inline
def unnumber_icmp(flow: Record) -> None:
    if flow.protocol in (ICMP, ICMPV6):
        flow.src_port = flow.dst_port = 0


@inline
def is_forgotten(flow: Record, cuts: Cuts, time: int) -> bool:
    """A flow is remembered for a while after its latest slice was due."""
    icmp = flow.protocol in (ICMP, ICMPV6)
    memory = _TCP_MEMORY if flow.protocol == TCP else _ICMP_MEMORY if icmp else _OTHER_MEMORY
    return bool(time - flow.first >= cuts.slice + memory)


@inline
def is_reopened(src_flags: int, dst_flags: int) -> bool:
    """Whether a SYN after these flags begins another flow. Trying again after a refusal does not."""
    refused = src_flags & (SYN | ACK | FIN | RST) == SYN and not dst_flags & SYN
    return bool((src_flags | dst_flags) & (FIN | RST) and not refused)
