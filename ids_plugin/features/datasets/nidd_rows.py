"""Detailed flow records to 5G-NIDD's rows. Where Argus leaves a cell blank, the value is NaN."""

import numpy as np

from ids_plugin.compiled import Array, Record, inline, kernel
from ids_plugin.features.datasets import argus
from ids_plugin.features.datasets.mapper import mapped_schema, places
from ids_plugin.features.datasets.nidd import DECLARATION
from ids_plugin.flow.detail import source_side
from ids_plugin.flow.record import FIRST, SECOND, TAGGED, TCP
from ids_plugin.flow.transactions import argus_cuts

AT = places(DECLARATION)
_CATEGORIES = {
    "Proto": argus.PROTOCOLS,
    "sDSb": argus.DSCPS,
    "dDSb": argus.DSCPS,
    "Cause": ("Start", "Status"),
    "State": argus.STATES,
}
_HOPS = np.array([(1 << max(ttl - 1, 0).bit_length()) - ttl for ttl in range(256)])
"""From the next power of two."""


@kernel
def _describe(records: Array, values: Array, times: Array) -> None:
    for at in range(len(records)):
        flow, row = records[at], values[at]
        duration, packets = argus.seconds(flow), flow.src_packets + flow.dst_packets
        # A record that sums up a single one has the same duration under six names.
        row[AT.Dur] = row[AT.RunTime] = row[AT.Mean] = row[AT.Sum] = row[AT.Min] = row[AT.Max] = duration
        row[AT.Proto], row[AT.State] = argus.protocol(flow), argus.state(flow)
        row[AT.Cause] = not flow.marks & FIRST
        _describe_side(flow, 0, flow.src_packets, flow.src_bytes, row)
        _describe_side(flow, 1, flow.dst_packets, flow.dst_bytes, row)
        row[AT.TotPkts], row[AT.Rate] = packets, argus.rate(packets, duration)
        row[AT.TotBytes] = row[AT.SrcBytes] + row[AT.DstBytes]
        row[AT.Load] = row[AT.SrcLoad] + row[AT.DstLoad]
        row[AT.Loss] = row[AT.SrcLoss] + row[AT.DstLoss]
        row[AT.pLoss] = 100 * row[AT.Loss] / (packets + row[AT.Loss])
        row[AT.SynAck], row[AT.AckDat] = flow.detail.syn_to_synack * 1e-6, flow.detail.synack_to_ack * 1e-6
        row[AT.TcpRtt] = row[AT.SynAck] + row[AT.AckDat]


@inline
def _describe_side(flow: Record, replies: int, packets: int, ip_bytes: int, row: Array) -> None:
    """Each column of the replies directly follows the source's."""
    side, row = flow.detail.sides[source_side(flow) ^ replies], row[replies:]
    size, duration, tcp = ip_bytes + side.link_bytes, argus.seconds(flow), flow.protocol == TCP
    row[AT.sTos] = side.tos if side.seen else np.nan
    row[AT.sDSb] = side.tos >> 2 if side.seen else np.nan
    row[AT.sTtl] = side.ttl if side.seen else np.nan
    row[AT.sHops] = _HOPS[side.ttl] if side.seen else np.nan
    row[AT.SrcPkts], row[AT.SrcBytes], row[AT.sMeanPktSz] = packets, size, argus.mean_size(packets, size)
    row[AT.SrcLoad], row[AT.SrcRate] = argus.load(packets, size, duration), argus.rate(packets, duration)
    row[AT.SrcLoss] = side.repeats
    row[AT.SrcGap] = np.nan if not tcp else 0 if side.repeats else max(np.int64(side.skipped) - 1, 0)
    row[AT.SrcWin] = argus.window(flow, side) if tcp and packets else np.nan
    row[AT.sVid] = side.vlan - TAGGED if side.vlan else np.nan


SCHEMA = mapped_schema("5g-nidd", DECLARATION, _CATEGORIES, argus_cuts(5 * SECOND), _describe)
