"""Detailed flow records to NSL-KDD's rows.

A row describes a connection from its start. One that is still busy after a minute gets a row each minute,
so that it is judged while it runs.
"""

import numpy as np

from ids_plugin.compiled import Array, Record, inline, kernel
from ids_plugin.features.datasets.kdd import DECLARATION
from ids_plugin.features.datasets.mapper import mapped_schema, places
from ids_plugin.features.datasets.recent import Recent, enter, new_recent
from ids_plugin.features.datasets.services import KDD_SERVICES, kdd_service, service_key
from ids_plugin.features.schema import ExtractorOptions
from ids_plugin.flow.detail import source_side
from ids_plugin.flow.hosts import is_land, target_id
from ids_plugin.flow.record import FIN, ICMP, ICMPV6, RST, SECOND, SYN, TCP, UDP
from ids_plugin.flow.slots import keyed_hash
from ids_plugin.flow.transactions import argus_cuts

AT = places(DECLARATION)
CONNECTIONS, SPAN = 100, 2 * SECOND
HIGHEST_COUNT = 511
"""Where the dataset's counts over 2 s stop."""

_BUSIEST_SPAN = 1 << 14
_FLAGS = ("SF", "S0", "S1", "S2", "S3", "REJ", "RSTO", "RSTR", "RSTOS0", "SH", "OTH")
_SF, _S0, _S1, _S2, _S3, _REJ, _RSTO, _RSTR, _RSTOS0, _SH, _OTH = range(len(_FLAGS))
_CATEGORIES = {"protocol_type": ("tcp", "udp", "icmp", "other"), "service": KDD_SERVICES, "flag": _FLAGS}
_HOST, _SERVICE, _BOTH, _HOST_AND_SOURCE_PORT = range(4)


@kernel
def _describe(records: Array, values: Array, times: Array, by_time: Recent, by_number: Recent) -> None:
    for at in range(len(records)):
        flow, row = records[at], values[at]
        source, target = flow.detail.sides[source_side(flow)], flow.detail.sides[1 - source_side(flow)]
        icmp = flow.protocol in (ICMP, ICMPV6)
        flag = _flag(source.flags, target.flags) if flow.protocol == TCP else _SF
        row[AT.duration] = max(flow.last - flow.start, 0) // SECOND
        row[AT.protocol_type] = 0 if flow.protocol == TCP else 1 if flow.protocol == UDP else 2 if icmp else 3
        row[AT.service], row[AT.flag], row[AT.land] = kdd_service(flow), flag, is_land(flow)
        row[AT.src_bytes] = source.earlier_payload + source.payload
        row[AT.dst_bytes] = 0 if icmp else target.earlier_payload + target.payload
        row[AT.wrong_fragment], row[AT.urgent] = flow.detail.wrong_fragments, flow.detail.urgent
        _count_by_time(by_time, _enter(by_time, flow, flag, times[at]), row)
        _count_by_number(by_number, _enter(by_number, flow, flag, times[at]), row)


@inline
def _flag(source: int, target: int) -> int:
    """Bro's state of a connection, from the TCP flags that each side has sent."""
    if source & target & FIN:
        return _SF
    if not target & SYN:
        if source & SYN and (source | target) & RST:
            return _REJ if target & RST else _RSTOS0
        if source & FIN and not target:
            return _SH
        if source & SYN and not target:
            return _S0
    if (source | target) & RST:
        return _RSTR if target & RST else _RSTO
    if not source & target & SYN:
        return _OTH
    return _S2 if source & FIN else _S3 if target & FIN else _S1


@inline
def _enter(window: Recent, flow: Record, flag: int, now: int) -> int:
    host, service, nothing = target_id(window.key, flow), service_key(flow), np.uint64(0)
    keys = ((host, nothing), (nothing, service), (host, service), (host, np.uint64(flow.src_port)))
    for key in range(len(window.hashes)):
        window.hashes[key] = keyed_hash(window.key, keys[key][0], keys[key][1], np.uint64(key))
    return enter(window, now, _S0 <= flag <= _S3 or flag == _SH, _REJ <= flag <= _RSTOS0)


@inline
def _share(part: int, tally: Record) -> float:
    return float((200 * part + tally.connections) // (2 * tally.connections) / 100)


@inline
def _variety(tally: Record) -> float:
    """The dataset's rates of different services or hosts count distinct ones, and are 0 for just one."""
    return _share(tally.pairs, tally) if tally.pairs > 1 else 0.0


@inline
def _count_by_time(window: Recent, place: int, row: Array) -> None:
    slots = window.ring[place].slots
    host, service = window.tallies[slots[_HOST]], window.tallies[slots[_SERVICE]]
    row[AT.count] = min(host.connections, HIGHEST_COUNT)
    row[AT.srv_count] = min(service.connections, HIGHEST_COUNT)
    row[AT.serror_rate] = _share(host.unfinished, host)
    row[AT.srv_serror_rate] = _share(service.unfinished, service)
    row[AT.rerror_rate] = _share(host.refused, host)
    row[AT.srv_rerror_rate] = _share(service.refused, service)
    row[AT.same_srv_rate] = _share(window.tallies[slots[_BOTH]].connections, host)
    row[AT.diff_srv_rate], row[AT.srv_diff_host_rate] = _variety(host), _variety(service)


@inline
def _count_by_number(window: Recent, place: int, row: Array) -> None:
    slots = window.ring[place].slots
    host, service = window.tallies[slots[_HOST]], window.tallies[slots[_SERVICE]]
    same_port = window.tallies[slots[_HOST_AND_SOURCE_PORT]]
    row[AT.dst_host_count], row[AT.dst_host_srv_count] = host.connections, service.connections
    row[AT.dst_host_same_srv_rate] = _share(window.tallies[slots[_BOTH]].connections, host)
    row[AT.dst_host_same_src_port_rate] = _share(same_port.connections, host)
    row[AT.dst_host_diff_srv_rate], row[AT.dst_host_srv_diff_host_rate] = _variety(host), _variety(service)
    row[AT.dst_host_serror_rate] = _share(host.unfinished, host)
    row[AT.dst_host_srv_serror_rate] = _share(service.unfinished, service)
    row[AT.dst_host_rerror_rate] = _share(host.refused, host)
    row[AT.dst_host_srv_rerror_rate] = _share(service.refused, service)


def _windows(options: ExtractorOptions) -> tuple[Recent, ...]:
    return (
        new_recent(_BUSIEST_SPAN, 3, repeatable=options.repeatable, span=SPAN),
        new_recent(CONNECTIONS, 4, repeatable=options.repeatable),
    )


SCHEMA = mapped_schema("nsl-kdd", DECLARATION, _CATEGORIES, argus_cuts(60 * SECOND), _describe, _windows)
