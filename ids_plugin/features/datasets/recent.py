"""Exact counts over the latest connections, in fixed memory and constant time for each.

A connection is counted under several keys, such as its target or its service. Each key has a tally,
which lives for as long as a connection in the window has that key.
"""

from typing import NamedTuple

import numpy as np

from ids_plugin.compiled import Array, Record, inline
from ids_plugin.flow.record import FOREVER
from ids_plugin.flow.slots import HEADER, find, hash_key, new_index, occupy, release, resident

MAX_KEYS = 7

_TALLY = np.dtype(
    [*HEADER, *((name, "i4") for name in ("connections", "unfinished", "refused", "pairs"))], align=True
)
"""`pairs` counts the distinct third keys among the connections with this first or second key."""
_CONNECTION = np.dtype(
    [("time", "i8"), ("slots", "i4", MAX_KEYS), ("unfinished", "u1"), ("refused", "u1")], align=True
)
_STATE = np.dtype([(name, "i8") for name in ("oldest", "held", "free", "span", "crowded_out")])


class Recent(NamedTuple):
    ring: Array
    tallies: Array
    cells: Array
    free: Array
    state: Array
    key: Array
    hashes: Array
    """The caller writes a connection's keys here before it calls `enter`."""

    @property
    def held(self) -> int:
        return int(self.state["held"][0])

    @property
    def crowded_out(self) -> int:
        """How many connections left a window of time early, for want of room."""
        return int(self.state["crowded_out"][0])


def new_recent(connections: int, keys: int, *, repeatable: bool, span: int = FOREVER) -> Recent:
    """A window of at most so many connections, which began less than `span` microseconds ago."""
    size, state = connections * keys, np.zeros(1, _STATE)
    state["free"], state["span"] = size, span
    return Recent(
        ring=resident(connections, _CONNECTION),
        tallies=resident(size, _TALLY),
        cells=new_index(max(size, 1 << 12)),
        free=np.arange(size, dtype=np.int32),
        state=state,
        key=hash_key(repeatable),
        hashes=np.zeros(keys, np.uint64),
    )


@inline
def enter(window: Recent, now: int, unfinished: bool, refused: bool) -> int:
    """Count a connection. Returns its place in the ring, whose `slots` lead to its keys' tallies."""
    state, size = window.state[0], len(window.ring)
    while state.held:
        oldest = window.ring[state.oldest]
        if 0 <= now - oldest.time < state.span:
            if state.held < size:
                break
            state.crowded_out += state.span != FOREVER
        _count(window, oldest, -1)
        state.oldest = state.oldest + 1 if state.oldest + 1 < size else 0
        state.held -= 1
    tail = state.oldest + state.held
    place = tail if tail < size else tail - size
    new = window.ring[place]
    state.held += 1
    new.time, new.unfinished, new.refused = now, unfinished, refused
    for key in range(len(window.hashes)):
        slot = find(window.cells, window.tallies, window.hashes[key])
        if slot < 0:
            state.free -= 1
            slot = window.free[state.free]
            occupy(window.cells, window.tallies, slot, window.hashes[key])
        new.slots[key] = slot
    _count(window, new, 1)
    return int(place)


@inline
def _count(window: Recent, connection: Record, step: int) -> None:
    state, slots = window.state[0], connection.slots
    if window.tallies[slots[2]].connections == (step < 0):
        window.tallies[slots[0]].pairs += step
        window.tallies[slots[1]].pairs += step
    for key in range(len(window.hashes)):
        tally = window.tallies[slots[key]]
        tally.connections += step
        tally.unfinished += step * connection.unfinished
        tally.refused += step * connection.refused
        if not tally.connections:
            release(window.cells, window.tallies, slots[key])
            window.free[state.free] = slots[key]
            state.free += 1
