"""The IMSIs that flow exports name, each under a number that fits a flow's `session`."""

from typing import NamedTuple

import numpy as np

from ids_plugin.compiled import Array, kernel
from ids_plugin.flow.record import DOWNLINK, UPLINK
from ids_plugin.flow.slots import HEADER, find, hash_key, keyed_hash, new_index, next_victim, occupy

_SLOT_BITS = 20
_CAPACITY = 1 << _SLOT_BITS
_ENTRY = np.dtype([*HEADER, ("number", "u4"), ("imsi", "i8")], align=True)


class _Table(NamedTuple):
    entries: Array
    cells: Array
    key: Array
    hand: Array


class Imsis:
    """An IMSI is a 1 and then its digits. One that has given way to another is unknown, never mistaken."""

    def __init__(self, *, repeatable: bool) -> None:
        entries, hand = np.zeros(_CAPACITY, _ENTRY), np.zeros(1, np.int64)
        self._table = _Table(entries, new_index(_CAPACITY), hash_key(repeatable), hand)

    def number(self, records: Array) -> None:
        """Where the networks have not said which side is the subscriber, it is taken to be the client."""
        _number(self._table, records)

    def supi(self, number: int) -> str | None:
        entry = self._table.entries[number % _CAPACITY]
        return f"imsi-{str(entry['imsi'])[1:]}" if number and entry["number"] == number else None


@kernel
def _number(table: _Table, records: Array) -> None:
    for record in records:
        if not record.imsi:
            continue
        hashed = keyed_hash(table.key, np.uint64(record.imsi), np.uint64(0), np.uint64(0))
        slot = find(table.cells, table.entries, hashed)
        if slot < 0:
            slot = table.hand[0] = next_victim(table.cells, table.entries, table.hand[0], 1, _CAPACITY)
            occupy(table.cells, table.entries, slot, hashed)
            entry = table.entries[slot]
            entry.imsi, entry.number = record.imsi, ((entry.number >> _SLOT_BITS) + 1) << _SLOT_BITS | slot
        table.entries[slot].recent = 1
        record.session = table.entries[slot].number
        if not record.marks & (UPLINK | DOWNLINK):
            record.marks |= UPLINK if record.two_way or record.src_port >= record.dst_port else DOWNLINK
