"""Where a tally stands, read in one compiled call. Field by field, NumPy takes ten times as long."""

from typing import NamedTuple

import numpy as np

from ids_plugin.compiled import Array, Record, inline, kernel
from ids_plugin.flow.record import Flow, as_flow
from ids_plugin.incidents.alert import Totals
from ids_plugin.incidents.tally import REGISTERS

_DOMINANT = 0.8
"""A host with this share of an incident's packets is its only source or target, for all that matters."""


class Standing(NamedTuple):
    flow: Flow
    """The busiest party's latest."""
    dominant: bool
    """Whether that party's one address has nearly all the packets."""
    first: int
    last: int
    slices: int
    totals: Totals


class Reader:
    def __init__(self, entries: Array) -> None:
        self._entries = entries
        self._latest, self._samples = entries["parties"]["flow"], entries["samples"]

    def standing(self, slot: int, by_target: bool) -> Standing:
        party, dominant, first, last, slices, totals = _read(self._entries, slot, by_target)
        return Standing(as_flow(self._latest[slot, party]), dominant, first, last, slices, Totals(*totals))

    def sample(self, slot: int, number: int) -> Flow:
        return as_flow(self._samples[slot, number])


@kernel
def _read(entries: Array, slot: int, by_target: bool) -> tuple[int, bool, int, int, int, tuple[int, ...]]:
    tally, busiest = entries[slot], 0
    for at in range(len(tally.parties)):
        if tally.parties[at].packets > tally.parties[busiest].packets:
            busiest = at
    party = tally.parties[busiest]
    dominant = not party.forges and party.packets >= _DOMINANT * tally.src_packets
    return busiest, dominant, tally.first, tally.last, tally.slices, _totals(tally, by_target)


@inline
def _totals(tally: Record, by_target: bool) -> tuple[int, ...]:
    hosts, ports = min(_distinct(tally.hosts), tally.slices), min(_distinct(tally.ports), tally.slices)
    # A flow that was flagged only after its first slice has not been counted as new.
    flows = max(tally.flows, min(_distinct(tally.connections), tally.slices - tally.flows), 1)
    sums = tally.src_packets, tally.dst_packets, tally.src_bytes, tally.dst_bytes
    sources, targets = (hosts, 1) if by_target else (1, hosts)
    return flows, *sums, tally.unanswered, tally.refused, sources, targets, ports


@inline
def _distinct(registers: Array) -> int:
    """A sketch's estimate. Its standard error is about 3%."""
    total, empty = 0, 0
    for at in range(REGISTERS):
        total += (1 << 52) >> min(registers[at], 52)
        empty += registers[at] == 0
    estimate = 0.7205 * REGISTERS**2 * 2.0**52 / total
    if estimate < 2.5 * REGISTERS and empty:
        estimate = REGISTERS * np.log(REGISTERS / empty)
    return round(estimate)
