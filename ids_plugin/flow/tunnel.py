"""What a flow record says about its GTP-U tunnels."""

from typing import Any

from ids_plugin.compiled import Array
from ids_plugin.flow.record import DOWNLINK, DST_TUNNEL, SRC_TUNNEL, Flow

NO_TEID = -1


def uplink_teid(flows: Array | Flow) -> Any:
    """The uplink TEID, else the only one seen, else `NO_TEID`. With no direction known, the source's.

    It has no branches, so that it serves a batch of records and one flow alike.
    """
    marks = flows["marks"]
    replies = (marks & DST_TUNNEL != 0) & ((marks & SRC_TUNNEL == 0) | (marks & DOWNLINK != 0))
    source = (marks & SRC_TUNNEL != 0) > replies
    neither = marks & (SRC_TUNNEL | DST_TUNNEL) == 0
    return flows["src_teid"] * source + flows["dst_teid"] * replies + NO_TEID * neither
