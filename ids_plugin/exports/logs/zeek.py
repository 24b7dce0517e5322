"""Zeek's conn.log."""

import numpy as np

from ids_plugin.exports.logs.cells import Cells, Format, protocol_number
from ids_plugin.exports.record import NO_FLAGS
from ids_plugin.flow.record import ACK, FIN, ICMP, ICMPV6, PSH, RST, SYN, TCP

_HISTORY = {"s": SYN, "h": SYN | ACK, "a": ACK, "d": PSH | ACK, "f": FIN, "r": RST, "i": FIN | RST, "q": SYN}


def _flags(history: str) -> int:
    """The originator's, which are in upper case, and above them the responder's. A refusal has ACK too."""
    sent, answered = (
        sum({1 << bit for letter in letters for bit in range(5) if _HISTORY.get(letter, 0) >> bit & 1})
        for letters in (history.swapcase(), history)
    )
    return sent | (answered | ACK * bool(answered & RST and sent & SYN)) << 8


def _read(cells: Cells) -> None:
    records = cells.records
    cells.set_endpoints(["id_orig_h"], ["id_resp_h"], cells.mapped(protocol_number, "ip_proto", "proto"))
    records["protocol"][(records["protocol"] == ICMP) & ((records["src_hi"] | records["dst_hi"]) != 0)] = (
        ICMPV6
    )
    cells.set_ports("id_orig_p", "id_resp_p")
    cells.set_icmp(cells.integer("id_orig_p"), np.zeros(len(records), int))
    first = cells.time("ts")
    cells.set_times(first, first + cells.seconds("duration"))
    for side, role in (("src", "orig"), ("dst", "resp")):
        cells.set_counts(
            side, cells.integer(f"{role}_pkts", empty=-1), cells.integer(f"{role}_ip_bytes", empty=-1)
        )
    flags = cells.mapped(_flags, "history") * (records["protocol"] == TCP)
    records["src_flags"], records["dst_flags"], records["two_way"] = flags & 255, flags >> 8, 1
    records["lacks"][~cells.has("history")] |= NO_FLAGS


FORMAT = Format(
    "Zeek conn.log",
    "ts id_orig_h id_resp_h proto conn_state",
    "id_orig_p id_resp_p ip_proto duration history orig_pkts orig_ip_bytes resp_pkts resp_ip_bytes",
    _read,
)
