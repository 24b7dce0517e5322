"""What Argus's `ra` prints with a separator, which includes binetflow files."""

import re

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.exports.logs.cells import ETHERNET_HEADER, Cells, Format, flags_from, protocol_number
from ids_plugin.exports.logs.values import BAD
from ids_plugin.exports.record import NO_FLAGS, NO_PACKETS
from ids_plugin.flow.record import ICMP, ICMPV6, TCP

_NOT_FLOWS = {"arp", "rarp", "man"}
_UNKNOWN = 1 << 16


def _flags(state: str) -> int:
    """`ra -Z b` prints both sides' flags. Without it, the state is a word that does not give them."""
    sides = re.fullmatch(r"([A-Z0-9]*)_([A-Z0-9]*)", state.upper())
    return flags_from(sides[1]) | flags_from(sides[2]) << 8 if sides else _UNKNOWN


def _icmp(port: str) -> int:
    """The source port holds the code above the type."""
    return int(port, 0) & 0xFFFF if re.fullmatch(r"0x[0-9a-f]{1,4}|0|[1-9][0-9]{0,4}", port) else 0


def _sides(cells: Cells, unit: str) -> tuple[Array, Array, Array]:
    total, sent, answered = (cells.integer(f"{side}{unit}", empty=-1) for side in ("tot", "src", "dst"))
    sent = np.where((sent < 0) & (answered >= 0), total - answered, sent)
    return total, sent, np.where((answered < 0) & (sent >= 0), total - sent, answered)


def _read(cells: Cells) -> None:
    records = cells.records
    whole, unknown = ~cells.bad, cells.mapped(lambda name: protocol_number(name) == BAD, "proto") != 0
    over_ip = cells.set_endpoints(["srcaddr"], ["dstaddr"], cells.mapped(protocol_number, "proto"))
    # Argus also lists ARP, its own status, and what goes between MAC addresses.
    cells.other = whole & unknown & (~over_ip | (cells.mapped(_NOT_FLOWS.__contains__, "proto") != 0))
    cells.set_ports("sport", "dport")
    if np.isin(records["protocol"], (ICMP, ICMPV6)).any():
        both = cells.mapped(_icmp, "sport")
        cells.set_icmp(both & 255, both >> 8)
    first = cells.time("starttime")
    cells.set_times(
        first,
        first + cells.seconds("dur")
        if cells.has("dur").any() or not cells.has("lasttime").any()
        else cells.time("lasttime"),
    )
    (total, sent, answered), (size, sent_size, answered_size) = _sides(cells, "pkts"), _sides(cells, "bytes")
    # Given only a total, packets are shared out by bytes. That will do for a listing, but not for a model.
    guessed = (sent < 0) & (total >= 0) & (sent_size >= 0)
    share = np.clip(np.rint(total * (sent_size / size.clip(1))), sent_size > 0, total - (answered_size > 0))
    sent = np.where(guessed, share.astype(np.int64), sent)
    cells.set_counts("src", sent, sent_size, ETHERNET_HEADER)
    cells.set_counts("dst", np.where(guessed, total - sent, answered), answered_size, ETHERNET_HEADER)
    flags = cells.mapped(_flags, "state") * (records["protocol"] == TCP)
    records["src_flags"], records["dst_flags"], records["two_way"] = flags & 255, flags >> 8 & 255, 1
    records["lacks"] |= (NO_PACKETS * guessed | NO_FLAGS * (flags == _UNKNOWN)).astype(np.uint8)


FORMAT = Format(
    "Argus CSV",
    "starttime proto srcaddr dstaddr",
    "sport dport dur lasttime state totpkts srcpkts dstpkts totbytes srcbytes dstbytes",
    _read,
)
