"""nDPI's application names. It sees each slice afresh, so a flow's best name so far is remembered."""

from typing import NamedTuple

import numpy as np

from ids_plugin.compiled import Array, Record, inline
from ids_plugin.flow.slots import HEADER, find, new_index, next_victim, occupy, release

_GUESSED, _INSPECTED = 0, 1
_MOST_NAMES = 1 << 16
_NAMED = np.dtype([*HEADER, ("rank", "u1"), ("application", "u2"), ("seen", "i8")], align=True)


class Applications:
    """Numbers the names. Number 0 is "", for what nDPI does not know."""

    def __init__(self) -> None:
        self.names: tuple[str, ...] = ("",)
        self._numbers = {b"Unknown": 0}

    def number(self, name: bytes) -> int:
        if name not in self._numbers and len(self.names) < _MOST_NAMES:
            self._numbers[name] = len(self.names)
            self.names += (name.decode(errors="replace"),)
        return self._numbers.get(name, 0)


def ranks(reports: Array) -> Array:
    """A name read from the payload beats a guess, and "TLS.Google" beats "TLS"."""
    return np.where(reports["inspected"], _INSPECTED + (np.strings.find(reports["name"], b".") > 0), _GUESSED)


class BestNames(NamedTuple):
    flows: Array
    """Only those whose name was read from the payload, so that a flood displaces none."""
    cells: Array
    hand: Array
    idle: int


def new_best_names(capacity: int, idle: int) -> BestNames:
    return BestNames(np.zeros(capacity, _NAMED), new_index(capacity), np.zeros(1, np.int64), idle)


@inline
def best_name(best: BestNames, entry: Record, end: int) -> int:
    """The name for a ledger entry whose last packet came at `end`. Of equal names, the first stays."""
    slot = find(best.cells, best.flows, entry.flow)
    if slot >= 0 and (entry.connects or abs(entry.began - best.flows[slot].seen) >= best.idle):
        release(best.cells, best.flows, slot)
        slot = -1
    if slot < 0:
        if entry.rank == _GUESSED:
            return int(entry.application)
        slot = best.hand[0] = next_victim(best.cells, best.flows, best.hand[0], 0, len(best.flows))
        occupy(best.cells, best.flows, slot, entry.flow)
        best.flows[slot].rank = _GUESSED
    flow = best.flows[slot]
    flow.recent, flow.seen = 1, end
    if entry.rank > flow.rank:
        flow.rank, flow.application = entry.rank, entry.application
    return int(flow.application)
