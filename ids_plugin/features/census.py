"""Totals that show whether a link can be judged at all: is it seen both ways, and is it encrypted?"""

import numpy as np

from ids_plugin.compiled import Array, kernel
from ids_plugin.flow.record import ACK, DST_TUNNEL, PSH, SRC_TUNNEL, TCP, UDP

CENSUS = np.dtype([(name, "i8") for name in ("packets", "ipsec_packets", "exchanges", "one_way_exchanges")])
"""An exchange is a slice of a TCP flow with data and several packets, which scans and floods lack."""

_ESP, _IPSEC_PORT = 50, 4500
_EXCHANGE_PACKETS = 3


@kernel
def take_census(records: Array, census: Array) -> None:
    totals = census[0]
    for flow in records:
        packets = flow.src_packets + flow.dst_packets
        totals.packets += packets
        wrapped = flow.protocol == UDP and _IPSEC_PORT in (flow.src_port, flow.dst_port)
        # IPsec inside GTP-U is a subscriber's own, and hides nothing else on the link.
        if (flow.protocol == _ESP or wrapped) and not flow.marks & (SRC_TUNNEL | DST_TUNNEL):
            totals.ipsec_packets += packets
        has_data = (flow.src_flags | flow.dst_flags) & (PSH | ACK) == PSH | ACK
        if flow.protocol == TCP and has_data and packets >= _EXCHANGE_PACKETS:
            totals.exchanges += 1
            totals.one_way_exchanges += not (flow.src_packets and flow.dst_packets)
