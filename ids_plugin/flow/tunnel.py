"""What a flow record says about its GTP-U tunnels."""

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.flow.record import DOWNLINK, DST_TUNNEL, SRC_TUNNEL

NO_TEID = -1


def uplink_teid(records: Array) -> Array:
    """The uplink TEID, else the only one seen, else `NO_TEID`. With no direction known, the source's."""
    marks = records["marks"]
    source = np.where(marks & SRC_TUNNEL, records["src_teid"].astype(np.int64), NO_TEID)
    replies = np.where(marks & DST_TUNNEL, records["dst_teid"].astype(np.int64), NO_TEID)
    return np.where((source == NO_TEID) | ((marks & DOWNLINK != 0) & (replies != NO_TEID)), replies, source)
