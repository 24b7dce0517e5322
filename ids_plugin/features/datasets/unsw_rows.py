"""Detailed flow records to UNSW-NB15's rows.

Three facts come from the published rows: no record lasts 60 s, bytes are IP bytes, and windows stop at 255.
"""

import numpy as np

from ids_plugin.compiled import Array, Record, inline, kernel
from ids_plugin.features.datasets import argus
from ids_plugin.features.datasets.mapper import mapped_schema, places
from ids_plugin.features.datasets.recent import MAX_KEYS, Recent, enter, new_recent
from ids_plugin.features.datasets.services import UNSW_SERVICES, service_key, unsw_service
from ids_plugin.features.datasets.unsw import DECLARATION
from ids_plugin.features.schema import ExtractorOptions
from ids_plugin.flow.detail import FTP_COMMAND, FTP_LOGIN, source_side
from ids_plugin.flow.hosts import is_land, source_id, target_id
from ids_plugin.flow.record import SECOND
from ids_plugin.flow.slots import keyed_hash
from ids_plugin.flow.transactions import argus_cuts

AT = places(DECLARATION)
CONNECTIONS = 100
WIDEST_WINDOW = 255

_CATEGORIES = {"proto": argus.PROTOCOLS, "service": UNSW_SERVICES, "state": argus.STATES}


@kernel
def _describe(records: Array, values: Array, times: Array, recent: Recent) -> None:
    for at in range(len(records)):
        flow, row = records[at], values[at]
        detail, duration, state = flow.detail, argus.seconds(flow), argus.state(flow)
        source, target = detail.sides[source_side(flow)], detail.sides[1 - source_side(flow)]
        row[AT.dur], row[AT.rate] = duration, argus.rate(flow.src_packets + flow.dst_packets, duration)
        row[AT.proto], row[AT.state], row[AT.service] = argus.protocol(flow), state, unsw_service(flow)
        _describe_side(flow, source, flow.src_packets, flow.src_bytes, row)
        _describe_side(flow, target, flow.dst_packets, flow.dst_bytes, row[1:])
        row[AT.synack], row[AT.ackdat] = detail.syn_to_synack * 1e-6, detail.synack_to_ack * 1e-6
        row[AT.tcprtt] = row[AT.synack] + row[AT.ackdat]
        row[AT.trans_depth] = row[AT.ct_flw_http_mthd] = detail.http_requests
        row[AT.response_body_len] = detail.http_body
        row[AT.is_ftp_login] = detail.content & FTP_LOGIN != 0
        row[AT.ct_ftp_cmd] = detail.content & FTP_COMMAND != 0
        row[AT.is_sm_ips_ports] = is_land(flow)
        row[AT.ct_state_ttl] = _state_and_ttl(state, source.ttl, target.ttl)
        _count_recent(recent, flow, times[at], row)


@inline
def _describe_side(flow: Record, side: Record, packets: int, size: int, row: Array) -> None:
    """Each column of the replies directly follows the source's."""
    row[AT.spkts], row[AT.sbytes], row[AT.sttl], row[AT.sloss] = packets, size, side.ttl, side.repeats
    row[AT.sload] = argus.load(packets, size, argus.seconds(flow))
    row[AT.smean] = np.floor(argus.mean_size(packets, size) + 0.5)
    row[AT.sinpkt], row[AT.sjit] = argus.interval(side), argus.jitter(side)
    row[AT.swin] = min(argus.window(flow, side), WIDEST_WINDOW) if packets else 0


@inline
def _state_and_ttl(state: int, source: int, target: int) -> int:
    """The authors publish no rule. This one fits their rows, and so the TTLs of their testbed."""
    if state == argus.FINISHED and source in (62, 63, 254, 255) and target in (252, 253):
        return 1
    if state == argus.INT and source in (0, 62, 254) and target == 0:
        return 2
    if state == argus.CON and source in (62, 254) and target in (60, 252, 253):
        return 3
    if state == argus.ACC and source == 254 and target == 252:
        return 4
    return 6 if state == argus.REQ and source == 254 and target == 0 else 0


@inline
def _count_recent(recent: Recent, flow: Record, now: int, row: Array) -> None:
    source, target, nothing = source_id(recent.key, flow), target_id(recent.key, flow), np.uint64(0)
    service = np.uint64(unsw_service(flow))
    for key, (host, other) in enumerate(
        (
            (source, nothing),
            (target, nothing),
            (source, target),
            (source, service),
            (target, service),
            (source, service_key(flow)),
            (target, np.uint64(flow.src_port)),
        )
    ):
        recent.hashes[key] = keyed_hash(recent.key, host, other, np.uint64(key))
    slots = recent.ring[enter(recent, now, False, False)].slots
    for key, column in enumerate(
        (
            AT.ct_src_ltm,
            AT.ct_dst_ltm,
            AT.ct_dst_src_ltm,
            AT.ct_srv_src,
            AT.ct_srv_dst,
            AT.ct_src_dport_ltm,
            AT.ct_dst_sport_ltm,
        )
    ):
        row[column] = recent.tallies[slots[key]].connections


def _windows(options: ExtractorOptions) -> tuple[Recent, ...]:
    return (new_recent(CONNECTIONS, MAX_KEYS, repeatable=options.repeatable),)


SCHEMA = mapped_schema("unsw-nb15", DECLARATION, _CATEGORIES, argus_cuts(60 * SECOND), _describe, _windows)
