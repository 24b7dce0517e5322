"""What nfdump prints with `-o csv` and `-o json`."""

import numpy as np

from ids_plugin.exports.logs.cells import Cells, Format, flags_from, protocol_number
from ids_plugin.exports.record import NO_FLAGS
from ids_plugin.flow.record import TCP


def _read_counts(cells: Cells, names: str) -> None:
    """nfdump has scaled them by the sampling rate."""
    records = cells.records
    packets, size, reply_packets, reply_size, flags = names.split()
    cells.set_counts("src", cells.integer(packets, empty=-1), cells.integer(size, empty=-1))
    cells.set_counts("dst", cells.integer(reply_packets), cells.integer(reply_size))
    records["two_way"] = records["dst_packets"] > 0
    records["src_flags"] = cells.mapped(lambda text: flags_from(text.upper()), flags) * (
        records["protocol"] == TCP
    )
    records["lacks"][~cells.has(flags)] |= NO_FLAGS


def _read_csv(cells: Cells) -> None:
    cells.set_endpoints(["sa"], ["da"], cells.mapped(protocol_number, "pr"))
    cells.set_ports("sp", "dp")
    both = cells.integer("dp")
    cells.set_icmp(both >> 8, both & 255)
    first = cells.date("ts")
    cells.set_times(first, first + cells.seconds("td") if cells.has("td").any() else cells.time("te"))
    _read_counts(cells, "ipkt ibyt opkt obyt flg")


def _read_short_csv(cells: Cells) -> None:
    cells.set_endpoints(["srcaddr"], ["dstaddr"], cells.mapped(protocol_number, "proto"))
    cells.set_ports("srcport", "dstport")
    first = cells.date("firstseen")
    cells.set_times(first, first + cells.seconds("duration"))
    _read_counts(cells, "packets bytes outpackets outbytes flags")


def _read_json(cells: Cells) -> None:
    sources, targets = ["src4_addr", "src6_addr"], ["dst4_addr", "dst6_addr"]
    cells.other = ~np.logical_or(cells.has(*sources), cells.bad)
    cells.set_endpoints(sources, targets, cells.mapped(protocol_number, "proto"))
    cells.set_ports("src_port", "dst_port")
    cells.set_icmp(cells.integer("icmp_type"), cells.integer("icmp_code"))
    cells.set_times(cells.time("first", "t_first"), cells.time("last", "t_last"))
    _read_counts(cells, "in_packets in_bytes out_packets out_bytes tcp_flags")


_TRAILER = rb'(?m)^"?(?:Summary|No matching flows|flows\W+bytes|(?:[0-9]+[",;|\t ]+){5}[0-9]+[",;|\t ]*$).*'

CSV = Format("nfdump CSV", "ts sa da pr", "te td sp dp flg ipkt ibyt opkt obyt", _read_csv, _TRAILER)
SHORT_CSV = Format(
    "nfdump CSV",
    "firstseen srcaddr dstaddr proto",
    "duration srcport dstport packets bytes outpackets outbytes flags",
    _read_short_csv,
    _TRAILER,
)
"""As newer versions print it."""
JSON = Format(
    "nfdump JSON",
    "in_packets in_bytes proto",
    "src4_addr src6_addr dst4_addr dst6_addr src_port dst_port icmp_type icmp_code first t_first last t_last "
    "out_packets out_bytes tcp_flags",
    _read_json,
)
