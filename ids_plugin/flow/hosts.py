"""Who sent a flow and who received it, as the hashes that windows and incidents are keyed by.

A session belongs to the subscriber's end alone. Equal addresses in two sessions thus stay apart,
while a scanner of many subscribers stays one source.
"""

import numpy as np

from ids_plugin.compiled import Array, Record, inline
from ids_plugin.flow.record import DOWNLINK
from ids_plugin.flow.slots import keyed_hash

_ZERO = np.uint64(0)


@inline
def _sessions(flow: Record) -> tuple[np.uint64, np.uint64]:
    session = np.uint64(flow.session)
    return (_ZERO, session) if flow.marks & DOWNLINK else (session, _ZERO)


@inline
def _sender(key: Array, hi: np.uint64, lo: np.uint64, session: np.uint64) -> np.uint64:
    """An IPv6 sender is its /64, within which a host picks addresses at will."""
    return keyed_hash(key, hi, _ZERO if hi else lo, session)


@inline
def source_id(key: Array, flow: Record) -> np.uint64:
    return _sender(key, flow.src_hi, flow.src_lo, _sessions(flow)[0])


@inline
def target_id(key: Array, flow: Record) -> np.uint64:
    return keyed_hash(key, flow.dst_hi, flow.dst_lo, _sessions(flow)[1])


@inline
def reverse_ids(key: Array, flow: Record) -> tuple[np.uint64, np.uint64]:
    """The source and target of a flow that goes the other way."""
    sessions = _sessions(flow)
    return (
        _sender(key, flow.dst_hi, flow.dst_lo, sessions[1]),
        keyed_hash(key, flow.src_hi, flow.src_lo, sessions[0]),
    )


@inline
def is_land(flow: Record) -> bool:
    """Whether it is sent to its own address and port."""
    return bool(flow.src_hi == flow.dst_hi and flow.src_lo == flow.dst_lo and flow.src_port == flow.dst_port)
