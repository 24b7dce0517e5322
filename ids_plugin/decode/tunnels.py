"""GTP-U (TS 29.281), and the wrappers that mirrors put round traffic.

A port number proves nothing, so a packet is a tunnel only if its header is consistent. Each function
returns an outcome, an offset and the EtherType found there, which is `PLAIN` when it is no tunnel.
"""

from ids_plugin.compiled import Array, Record, inline
from ids_plugin.decode.link import BRIDGED_ETHERNET, IPV4, IPV6, MPLS
from ids_plugin.decode.outcome import DECODED, GTPU_SIGNALLING, MALFORMED, TRUNCATED
from ids_plugin.flow.record import DOWNLINK, HAS_QFI, SRC_TUNNEL, UDP, UPLINK
from ids_plugin.wire import be16, be32, byte

PLAIN = -1
GTPU_PORT = 2152

_VXLAN_PORTS, _GENEVE_PORT = (4789, 8472), 6081
_IP_IN_IP, _IPV6_IN_IP, _GRE = 4, 41, 47
_ERSPAN_II, _ERSPAN_III = 0x88BE, 0x22EB
_CARRIED = (IPV4, IPV6, BRIDGED_ETHERNET, MPLS)
_G_PDU = 255
_SIGNALLING = (1, 2, 26, 31, 253, 254)  # echoes, error indication, supported headers, status, end marker
_PDU_SESSION_CONTAINER = 0x85


@inline
def unwrap(data: Array, packet: Record) -> tuple[int, int, int]:
    at, end = packet.transport_at, packet.captured_to
    if packet.protocol == UDP and at + 16 <= end:
        if packet.dst_port == GTPU_PORT or packet.src_port == GTPU_PORT:
            return _gtpu(data, at + 8, end, packet)
        # A reply from a well-known port may go to any client port, these included.
        if packet.src_port >= 1024 and packet.dst_port in _VXLAN_PORTS:
            if byte(data, at + 8) & 0x7F == 0x08 and byte(data, at + 15) == 0:
                return DECODED, at + 16, BRIDGED_ETHERNET
        elif packet.src_port >= 1024 and packet.dst_port == _GENEVE_PORT:
            version, options = divmod(byte(data, at + 8), 64)
            if version == 0 and be16(data, at + 10) in _CARRIED:
                return DECODED, at + 16 + options * 4, be16(data, at + 10)
    elif packet.protocol == _GRE and at + 4 <= end:
        return _gre(data, at, end)
    elif packet.protocol in (_IP_IN_IP, _IPV6_IN_IP) and at + 20 <= end and byte(data, at) >> 4 in (4, 6):
        return DECODED, at, IPV4
    return DECODED, at, PLAIN


@inline
def _gtpu(data: Array, at: int, end: int, packet: Record) -> tuple[int, int, int]:
    flags, message, length = byte(data, at), byte(data, at + 1), be16(data, at + 2)
    room = be16(data, at - 4) - 16  # by the UDP header, which covers later fragments too
    # Some stacks leave the optional fields and extensions out of the length, or pad the datagram.
    if flags >> 4 != 3 or not 0 <= room - length <= 16:
        return DECODED, at, PLAIN
    if message != _G_PDU:
        return GTPU_SIGNALLING if message in _SIGNALLING else DECODED, at, PLAIN
    packet.teid = be32(data, at + 4)
    packet.tunnel_hi, packet.tunnel_lo = packet.dst_hi, packet.dst_lo
    packet.marks |= SRC_TUNNEL
    sent_to = at + 8 + room
    at += 12 if flags & 7 else 8
    if flags & 4:
        while at < end and byte(data, at - 1):
            size = byte(data, at) * 4
            if size == 0:
                return MALFORMED, at, PLAIN
            if byte(data, at - 1) == _PDU_SESSION_CONTAINER and at + 3 <= end:
                packet.qfi = byte(data, at + 2) & 0x3F
                packet.marks |= HAS_QFI | (UPLINK if byte(data, at + 1) >> 4 == 1 else DOWNLINK)
            at += size
    if at >= sent_to:  # A G-PDU may carry nothing but its extensions.
        return GTPU_SIGNALLING if at == sent_to else MALFORMED, at, PLAIN
    return DECODED, at, IPV4


@inline
def _gre(data: Array, at: int, end: int) -> tuple[int, int, int]:
    flags, carried = be16(data, at), be16(data, at + 2)
    if flags & 0x4007:  # source routing, or PPTP's version 1
        return DECODED, at, PLAIN
    sequenced = flags >> 12 & 1
    at += 4 + 4 * ((flags >> 15) + (flags >> 13 & 1) + sequenced)
    if carried == _ERSPAN_II:  # Type I has the same number, and neither a sequence nor a header.
        return DECODED, at + 8 * sequenced, BRIDGED_ETHERNET
    if carried == _ERSPAN_III:
        if at + 12 > end:
            return TRUNCATED, at, PLAIN
        is_ip, has_subheader = byte(data, at + 10) >> 2 & 0x1F == 2, byte(data, at + 11) & 1
        return DECODED, at + 12 + 8 * has_subheader, IPV4 if is_ip else BRIDGED_ETHERNET
    return DECODED, at, carried if carried in _CARRIED else PLAIN
