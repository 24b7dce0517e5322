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
    if packet.protocol == UDP:
        gtpu = packet.dst_port == GTPU_PORT or packet.src_port == GTPU_PORT
        # VXLAN's header proves little, and a reply from a well-known port may go to any client port.
        vxlan = packet.dst_port in _VXLAN_PORTS and packet.src_port >= 1024
        if not (gtpu or vxlan or packet.dst_port == _GENEVE_PORT):
            return DECODED, at, PLAIN
        if at + 16 > end:
            return _too_short(packet, at + 16)
        if gtpu:
            return _gtpu(data, at + 8, end, packet)
        return _vxlan(data, at + 8) if vxlan else _geneve(data, at + 8)
    if packet.protocol == _GRE:
        return _gre(data, at, end) if at + 4 <= end else _too_short(packet, at + 4)
    if packet.protocol in (_IP_IN_IP, _IPV6_IN_IP):
        if at + 20 > end:
            return _too_short(packet, at + 20)
        return DECODED, at, IPV4 if byte(data, at) >> 4 in (4, 6) else PLAIN
    return DECODED, at, PLAIN


@inline
def _too_short(packet: Record, header_end: int) -> tuple[int, int, int]:
    """A packet sent without room for the header is no tunnel. One that the capture cut may well be."""
    return TRUNCATED if header_end <= packet.ip_at + packet.bytes else DECODED, header_end, PLAIN


@inline
def _vxlan(data: Array, at: int) -> tuple[int, int, int]:
    consistent = byte(data, at) & 0x7F == 0x08 and byte(data, at + 7) == 0
    return DECODED, at + 8, BRIDGED_ETHERNET if consistent else PLAIN


@inline
def _geneve(data: Array, at: int) -> tuple[int, int, int]:
    version, options = divmod(byte(data, at), 64)
    carried = be16(data, at + 2)
    return DECODED, at + 8 + options * 4, carried if version == 0 and carried in _CARRIED else PLAIN


@inline
def _gtpu(data: Array, at: int, end: int, packet: Record) -> tuple[int, int, int]:
    flags, message, length = byte(data, at), byte(data, at + 1), be16(data, at + 2)
    room = be16(data, at - 4) - 16  # by the UDP header, which covers later fragments too
    # Some stacks leave the optional fields and extensions out of the length, or pad a G-PDU to any size.
    slack = room if message == _G_PDU and packet.dst_port == GTPU_PORT else 16
    if flags >> 4 != 3 or not 0 <= room - length <= slack:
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
                pdu_type = byte(data, at + 1) >> 4  # TS 38.415 defines 0, downlink, and 1, uplink.
                if pdu_type <= 1:
                    packet.qfi = byte(data, at + 2) & 0x3F
                    packet.marks |= HAS_QFI | (UPLINK if pdu_type else DOWNLINK)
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
