"""What every export and log is decoded to."""

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.flow.record import FLOW, SECOND

LACKABLE = ("ports", "protocol", "packets", "bytes", "tcp_flags")
"""The groups of columns that a record may be without, in the order of the bits of `lacks`."""
NO_PORTS, NO_PROTOCOL, NO_PACKETS, NO_BYTES, NO_FLAGS = (1 << bit for bit in range(len(LACKABLE)))

MAX_COUNT = 1 << 40
MAX_SIZE = 1 << 52
MAX_SAMPLING = 1 << 24
MAX_DURATION = 400 * 86_400 * SECOND
LAST_DATE = 7_258_118_400 * SECOND  # the year 2200

RECORD = np.dtype(
    [
        *((name, "u8") for name in ("src_hi", "src_lo", "dst_hi", "dst_lo", "tunnel_hi", "tunnel_lo")),
        *((name, "i8") for name in ("first", "last", "src_packets", "dst_packets", "src_bytes", "dst_bytes")),
        ("imsi", "i8"),  # a 1 and then its digits, so that leading zeros are kept; 0 when unknown
        *((name, "u4") for name in ("session", "src_teid", "dst_teid", "sampling")),
        *((name, "u2") for name in ("src_port", "dst_port", "marks", "application")),
        *((name, "u1") for name in ("protocol", "qfi", "icmp_type", "icmp_code", "src_flags", "dst_flags")),
        ("two_way", "u1"),  # whether the exporter has joined the directions, and the source spoke first
        ("lacks", "u1"),
    ],
    align=True,
)
"""Fields mean what they do in FLOW. Counts are not yet scaled by `sampling`, and `application` is a label.

Decoders keep counts within `MAX_COUNT` and `MAX_SIZE`, and 0 <= `first` <= `last` <= `LAST_DATE`.
"""

NO_RECORDS: Array = np.empty(0, RECORD)


def copy_shared(source: Array, target: Array) -> Array:
    """Copy the fields that two arrays of records have in common."""
    for name in set(source.dtype.names or ()) & set(target.dtype.names or ()):
        target[name] = source[name]
    return target


def from_packets(packets: Array, sampling: Array | int) -> Array:
    """A record for each PACKET record."""
    records = copy_shared(packets, np.zeros(len(packets), RECORD))
    records["first"], records["last"], records["sampling"] = packets["time"], packets["end"], sampling
    records["src_packets"], records["src_bytes"] = packets["packets"], packets["bytes"]
    records["src_flags"], records["src_teid"] = packets["tcp_flags"], packets["teid"]
    return records


def as_flows(records: Array) -> Array:
    """A whole flow for each record, scaled by its sampling."""
    flows = copy_shared(records, np.zeros(len(records), FLOW))
    for name in ("src_packets", "dst_packets", "src_bytes", "dst_bytes"):
        flows[name] = np.minimum(records[name] * records["sampling"].astype(float), MAX_SIZE)
    flows["start"], flows["sampling"] = records["first"], 1
    words = (
        records[name].astype(np.uint64) for name in ("first", "src_lo", "src_port", "dst_lo", "dst_port")
    )
    for word in words:
        flows["flow_id"] = (flows["flow_id"] ^ word) * np.uint64(0x9E3779B97F4A7C15)
    flows["flow_id"] >>= np.uint64(12)
    return flows
