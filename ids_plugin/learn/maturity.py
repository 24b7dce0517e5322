"""When an attack has shown enough to be told from ordinary traffic. This shapes training labels only.

The first probe of a scan is one failed connection, and one steady UDP flow is a video call. A model
that must call such rows attacks learns the accidents of a testbed instead. So an attack's rows keep
their label once its windows hold evidence, count as benign while they are far from it, and are left
out in between.
"""

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.features.probe.columns import COLUMNS
from ids_plugin.incidents.kinds import BENIGN, KINDS
from ids_plugin.learn.captures import UNLABELLED

_ROW = np.dtype([(name, "f4") for name in COLUMNS])
_GROWING = np.array(
    [
        name.endswith(("rate", "ports", "peers", "sources", "flows", "connections", "seconds"))
        for name in COLUMNS
    ]
)
_MARGIN = 1.5


def taught_labels(values: Array, labels: Array) -> Array:
    labels = labels.astype(object)
    for kind in set(labels) - {BENIGN, UNLABELLED}:
        early = np.flatnonzero(labels == kind)
        early = early[~mature(kind, values[early])]
        soon = values[early] * np.where(_GROWING, _MARGIN, 1).astype(np.float32)
        near = [mature(other, soon) for other in KINDS if other != "anomaly" or other == kind]
        labels[early] = np.where(np.any(near, axis=0), UNLABELLED, BENIGN)
    return labels.astype(str)


def mature(kind: str, values: Array) -> Array:
    """Which `probe` rows of an attack of this kind show it."""
    row = np.ascontiguousarray(values).view(_ROW)[:, 0]
    tcp, udp = row["tcp"] > 0, row["udp"] > 0
    shown: Array
    match kind:
        case "port_scan":
            shown = row["pair_long_ports"] >= 10
        case "host_sweep":
            side_by_side = (row["reach_long_peers"] >= 10) & (row["reach_long_peers_per_network"] >= 4)
            shown = side_by_side | (row["reach_long_peers"] >= 160)
        case "syn_flood":
            like_a_scan = (row["pair_short_ports"] > 50) & (row["pair_short_flows_per_port"] < 3)
            shown = tcp & (row["syn"] > 0) & _flooding(row, 30, 60) & ~like_a_scan
        case "udp_flood":
            shown = udp & _flooding(row, 60, 80) & ~_like_a_stream(row)
        case "icmp_flood":
            shown = (row["icmp"] > 0) & _flooding(row, 40, 80)
        case "amplification":
            reflected = np.where(tcp, row["syn"] * row["ack"] > 0, udp & (row["from_reflector"] > 0))
            shown = reflected & _reflecting(row)
        case "http_flood":
            shown = tcp & _hammering(row)
        case "slow_dos":
            trickling = (row["pair_long_connections"] >= 7) & (row["pair_long_trickling"] >= 0.25)
            shown = tcp & (trickling | (row["pair_long_connections"] >= 40))
        case "brute_force":
            # Flows cannot tell a failed web login from any other request, until they come fast.
            shown = tcp & np.where(row["to_login"] > 0, row["pair_long_connections"] >= 5, _hammering(row))
        case _:
            shown = _flooding(row, 100, 200)
    return shown


def _flooding(row: Array, from_one: float, from_many: float) -> Array:
    many = (row["target_short_sources"] >= 10) & (row["target_short_packet_rate"] >= from_many)
    return np.asarray(many | (row["pair_short_packet_rate"] >= from_one))


def _reflecting(row: Array) -> Array:
    large = row["payload_per_packet"] >= 900
    many = (row["target_long_sources"] >= 8) & (row["target_short_packet_rate"] >= np.where(large, 12, 40))
    unasked = (row["stream"] == 0) & (row["pair_short_replies"] == 0) & (row["payload_per_packet"] >= 400)
    few = unasked & (row["pair_short_packet_rate"] >= 100) & (large | (row["pair_short_connections"] < 8))
    return np.asarray(many | few)


def _like_a_stream(row: Array) -> Array:
    few_flows = (row["pair_short_connections"] < 8) & (row["target_short_sources"] < 10)
    odd_port = (row["to_web"] + row["to_lookup"] + row["to_login"] > 0) & (row["stream"] == 0)
    believable = np.where(
        row["stream"] > 0, 12_000, np.where(odd_port | (row["reverse_packets"] > 2), 120, 3000)
    )
    return np.asarray(few_flows & (row["pair_short_packet_rate"] < believable))


def _hammering(row: Array) -> Array:
    sustained = row["pair_long_seconds"] >= 3
    # A batch job makes hundreds of requests too, but one after another, and each is served.
    served = (row["pair_long_closed"] >= 0.75) & (row["pair_long_flow_rate"] < 250)
    enough = np.where(served, 1200, np.where(sustained, 60, 150))
    new_connections = (row["pair_long_flows"] >= enough) & (row["pair_long_flow_rate"] >= 20)
    piling_up = (
        sustained & (row["pair_short_connections"] >= 30) & (row["pair_long_slices_per_connection"] >= 1.75)
    )
    kept_alive = sustained & (row["pair_short_packet_rate"] >= 200) & (row["pair_short_connections"] >= 4)
    kept_alive &= row["pair_long_closed"] < 0.75
    together = sustained & (row["service_short_sources"] >= 5) & (row["pair_long_flows"] >= 30)
    together &= row["pair_long_flow_rate"] >= 10
    return np.asarray(new_connections | piling_up | kept_alive | together)
