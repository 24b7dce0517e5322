"""Which flows to leave unjudged when there is no time for all: those of the busiest, evenly, and whole.

Every source and every service gets the same allowance, as in a fair queue. A flood is thinned and is still a
flood, a quiet attacker beside it loses nothing, and traffic in which nobody stands out is sampled evenly.
"""

import numpy as np

from ids_plugin.compiled import Array, inline, kernel
from ids_plugin.flow.hosts import source_id, target_id
from ids_plugin.flow.slots import hash_key, keyed_hash

_BUCKETS = 1 << 14
_HIGH_PORTS = 1024  # They are one service, or a flood to random ports would look like many quiet ones.
_HEAVY = 100  # packets. A flood may be one flow, and such slices are too few to cost anything.
_KEY = hash_key(repeatable=False)


def fair_sample(records: Array, wanted: int) -> Array:
    """The indices of about so many FLOW records, in order."""
    count = len(records)
    buckets, loads = np.empty((count, 2), np.int32), np.zeros(_BUCKETS, np.int32)
    by_load, kept = np.zeros(2 * count + 2, np.int32), np.empty(count, np.intp)
    return kept[: _sample(_KEY, records, wanted, (buckets, loads, by_load), kept)]


@kernel
def _sample(key: Array, records: Array, wanted: int, scratch: tuple[Array, Array, Array], kept: Array) -> int:
    buckets, loads, by_load = scratch
    for at in range(len(records)):
        flow = records[at]
        port = np.uint64(min(flow.dst_port, _HIGH_PORTS))
        service = keyed_hash(key, target_id(key, flow), np.uint64(flow.protocol), port)
        for side, hashed in enumerate((source_id(key, flow), service)):
            buckets[at, side] = np.int64(hashed >> np.uint64(32)) % _BUCKETS
            loads[buckets[at, side]] += 1
    for at in range(len(records)):
        by_load[max(loads[buckets[at, 0]], loads[buckets[at, 1]])] += 1
    allowance, count = _allowance(by_load, wanted), 0
    for at in range(len(records)):
        flow, load = records[at], max(loads[buckets[at, 0]], loads[buckets[at, 1]])
        # A flow draws the same lot for each of its slices.
        lot = (keyed_hash(key, flow.flow_id, key[0], key[1]) >> np.uint64(32)) / 2**32
        kept[count] = at
        count += (lot * load < allowance) | (flow.src_packets + flow.dst_packets >= _HEAVY)
    return count


@inline
def _allowance(by_load: Array, wanted: int) -> float:
    """How many records of each bucket to keep. `by_load` counts the records in buckets of each size."""
    buckets = 0.0
    for load in range(1, len(by_load)):
        buckets += by_load[load] / load
    for load in range(1, len(by_load)):
        if buckets * load > wanted:
            return max(wanted / buckets, load - 1)
        wanted -= by_load[load]
        buckets -= by_load[load] / load
    return float(len(by_load))
