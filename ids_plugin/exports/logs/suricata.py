"""The flow records of Suricata's EVE log."""

import re

from ids_plugin.exports.logs.cells import ETHERNET_HEADER, Cells, Format, protocol_number
from ids_plugin.exports.logs.values import BAD


def _flags(text: str) -> int:
    return int(text or "0", 16) if re.fullmatch(r"[0-9a-fA-F]{0,2}", text) else BAD


def _read(cells: Cells) -> None:
    records = cells.records
    cells.other = (
        cells.mapped(lambda kind: kind.lower().strip() not in ("flow", ""), "event_type") != 0
    ) & ~cells.bad
    cells.set_endpoints(["src_ip"], ["dest_ip"], cells.mapped(protocol_number, "proto"))
    cells.set_ports("src_port", "dest_port")
    cells.set_icmp(cells.integer("icmp_type"), cells.integer("icmp_code"))
    cells.set_times(cells.time("flow_start"), cells.time("flow_end"))
    for side, way, short in (("src", "toserver", "ts"), ("dst", "toclient", "tc")):
        packets, size = (cells.integer(f"flow_{unit}_{way}", empty=-1) for unit in ("pkts", "bytes"))
        cells.set_counts(side, packets, size, ETHERNET_HEADER)
        records[f"{side}_flags"] = cells.mapped(_flags, f"tcp_tcp_flags_{short}")
    records["two_way"] = 1


FORMAT = Format(
    "Suricata EVE log",
    "timestamp event_type",
    "src_ip dest_ip proto src_port dest_port icmp_type icmp_code flow_start flow_end flow_pkts_toserver "
    "flow_pkts_toclient flow_bytes_toserver flow_bytes_toclient tcp_tcp_flags_ts tcp_tcp_flags_tc",
    _read,
)
