"""From the start of a frame to its IP header.

Like every decoder here, these take the offset `at` and the end of the captured bytes, read nothing
at or past that end, and return an outcome with the offset that they reached.
"""

from ids_plugin.capture.frames import COOKED, COOKED_V2, ETHERNET, LOOP, NULL, RAW_LINKS
from ids_plugin.compiled import Array, Record, inline
from ids_plugin.decode.outcome import DECODED, LINK_TYPE, NOT_IP, TRUNCATED
from ids_plugin.flow.record import TAGGED
from ids_plugin.wire import be16, be32, byte

IPV4, IPV6, BRIDGED_ETHERNET, MPLS = 0x0800, 0x86DD, 0x6558, 0x8847
_MPLS_MULTICAST, _PPPOE = 0x8848, 0x8864
_VLANS = (0x8100, 0x88A8, 0x9100, 0x9200)
_PPP_IPV4, _PPP_IPV6 = 0x21, 0x57
_ETHERNET_HEADER = 14
_LONGEST_8023 = 1500
_SNAP = 0xAAAA0300


@inline
def link_payload(data: Array, at: int, end: int, link: int) -> tuple[int, int, int]:
    """The outcome, and the offset and EtherType to go on with. `IPV4` stands for either IP version."""
    if link == ETHERNET:
        return DECODED, at, BRIDGED_ETHERNET
    if link == COOKED:
        return (DECODED, at + 16, be16(data, at + 14)) if at + 16 <= end else (TRUNCATED, at, 0)
    if link == COOKED_V2:
        return (DECODED, at + 20, be16(data, at)) if at + 20 <= end else (TRUNCATED, at, 0)
    if link in (NULL, LOOP):
        return DECODED, at + 4, IPV4
    return DECODED if link in RAW_LINKS else LINK_TYPE, at, IPV4


@inline
def find_ip(data: Array, at: int, end: int, ethertype: int) -> tuple[int, int]:
    """Step over Ethernet, VLAN tags, MPLS labels and PPPoE, in any order and number."""
    while ethertype != IPV4 and ethertype != IPV6:
        if ethertype == BRIDGED_ETHERNET:
            if at + 14 > end:
                return TRUNCATED, at
            at, ethertype = at + 14, be16(data, at + 12)
        elif ethertype in _VLANS:
            if at + 4 > end:
                return TRUNCATED, at
            at, ethertype = at + 4, be16(data, at + 2)
        elif ethertype in (MPLS, _MPLS_MULTICAST):
            if at + 5 > end:
                return TRUNCATED, at
            at += 4
            if byte(data, at - 2) & 1:  # The last label does not say what follows, so the first nibble must.
                at, ethertype = (at, IPV4) if byte(data, at) >> 4 else (at + 4, BRIDGED_ETHERNET)
        elif ethertype == _PPPOE:
            if at + 8 > end:
                return TRUNCATED, at
            if be16(data, at + 6) not in (_PPP_IPV4, _PPP_IPV6):
                return NOT_IP, at
            at, ethertype = at + 8, IPV4
        elif ethertype <= _LONGEST_8023 and at + 8 <= end and be32(data, at) == _SNAP:
            at, ethertype = at + 8, be16(data, at + 6)
        else:
            return NOT_IP, at
    return DECODED, at


@inline
def note_link(data: Array, frame: Record, packet: Record, tunnelled: bool) -> None:
    """A packet that had no Ethernet frame to itself gets the size of a bare header."""
    packet.link_bytes, packet.vlan = _ETHERNET_HEADER, 0
    if frame.link == ETHERNET and frame.length != packet.bytes + _ETHERNET_HEADER:
        if not tunnelled:
            packet.link_bytes = min(max(frame.length - packet.bytes, _ETHERNET_HEADER), 255)
        if be16(data, frame.at + 12) in _VLANS:
            packet.vlan = TAGGED | be16(data, frame.at + 14) & (TAGGED - 1)
