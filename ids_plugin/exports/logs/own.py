"""What `ids-plugin flows` prints."""

from ids_plugin.exports.logs.cells import Cells, Format, protocol_number
from ids_plugin.exports.record import NO_FLAGS
from ids_plugin.flow.record import HAS_QFI, SRC_TUNNEL

_WORD = (1 << 32) - 1


def _read(cells: Cells) -> None:
    records = cells.records
    cells.set_endpoints(["src_ip"], ["dst_ip"], cells.mapped(protocol_number, "protocol"))
    cells.set_ports("src_port", "dst_port")
    cells.set_times(cells.time("start"), cells.time("end"))
    for side in ("src", "dst"):
        cells.set_counts(
            side, cells.integer(f"{side}_packets", empty=-1), cells.integer(f"{side}_bytes", empty=-1)
        )
        records[f"{side}_flags"] = cells.integer(f"{side}_flags", most=255)
    records["lacks"][~cells.has("src_flags")] |= NO_FLAGS
    records["src_teid"], records["qfi"] = cells.integer("teid", most=_WORD), cells.integer("qfi", most=63)
    records["marks"] = SRC_TUNNEL * cells.has("teid") | HAS_QFI * cells.has("qfi")
    records["session"], records["two_way"] = cells.integer("session", most=_WORD), 1


FORMAT = Format(
    "ids-plugin flows CSV",
    "src_ip dst_ip protocol start end",
    "src_port dst_port src_packets dst_packets src_bytes dst_bytes src_flags dst_flags teid qfi session",
    _read,
)
