"""Community ID, version 1 with seed 0: the flow hash that Zeek, Suricata and Wireshark share.

The reference library gives the same ids, but takes longer over one than the rest of an alert does.
"""

import base64
import hashlib
import struct

from ids_plugin.flow.record import ICMP, ICMPV6, SCTP, TCP, UDP, Flow

_IPV4_PREFIX = bytes(10) + b"\xff\xff"
_ICMP_EXCHANGES = {
    ICMP: [(8, 0), (10, 9), (13, 14), (15, 16), (17, 18)],
    ICMPV6: [(128, 129), (130, 131), (133, 134), (135, 136), (139, 140), (144, 145)],
}
_COUNTERPARTS = {
    protocol: dict(pairs) | {reply: request for request, reply in pairs}
    for protocol, pairs in _ICMP_EXCHANGES.items()
}


def community_id(flow: Flow) -> str:
    source = struct.pack(">QQ", flow["src_hi"], flow["src_lo"])
    target = struct.pack(">QQ", flow["dst_hi"], flow["dst_lo"])
    # Both, since an IPv6 packet may have one IPv4-mapped address.
    if source.startswith(_IPV4_PREFIX) and target.startswith(_IPV4_PREFIX):
        source, target = source[-4:], target[-4:]
    protocol, ports, two_way = flow["protocol"], b"", True
    if protocol in _COUNTERPARTS:
        counterparts, icmp_type = _COUNTERPARTS[protocol], flow["icmp_type"]
        two_way = icmp_type in counterparts
        ports = struct.pack(">HH", icmp_type, counterparts.get(icmp_type, flow["icmp_code"]))
    elif protocol in (TCP, UDP, SCTP):
        ports = struct.pack(">HH", flow["src_port"], flow["dst_port"])
    if two_way and source + ports[:2] > target + ports[2:]:
        source, target, ports = target, source, ports[2:] + ports[:2]
    digest = hashlib.sha1(bytes(2) + source + target + bytes([protocol, 0]) + ports, usedforsecurity=False)
    return "1:" + base64.b64encode(digest.digest()).decode()
