"""Flow records to `probe` rows.

Records are taken in groups that began in the same quarter of a second. A whole group is counted
before any of it is described, so the first flows of a burst are judged knowing of the rest, and rows
that share a window share its values.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ids_plugin.compiled import Array, Record, inline, kernel, prefetch
from ids_plugin.features.probe import windows
from ids_plugin.features.probe.columns import (
    COLUMNS,
    PAIR,
    REACH,
    REVERSE_COLUMN,
    SCOPE_STARTS,
    SCOPES,
    SERVICE,
    SOURCE,
    TARGET,
    TERMS,
)
from ids_plugin.features.probe.flow import (
    ICMP_FAMILY,
    OTHER_FAMILY,
    TCP_FAMILY,
    UDP_FAMILY,
    describe_flow,
    family,
)
from ids_plugin.features.probe.lanes import copier, divider
from ids_plugin.features.schema import ExtractorOptions, Rows, Schema
from ids_plugin.flow.hosts import reverse_ids, source_id, target_id
from ids_plugin.flow.record import FLOW, MAX_LATENESS, NETFLOW_V5_COLUMNS, SECOND, Cuts
from ids_plugin.flow.slots import (
    expect,
    find,
    hash_key,
    keyed_hash,
    likely_slot,
    new_index,
    next_victim,
    occupy,
    resident,
)

TICK = SECOND // 4
_GROUP = 2048
_CROWD = 1 << 15
"""Windows set aside for the peers of very busy hosts, so that a flood cannot push out a quiet attacker's."""
_VERY_BUSY = 4096  # new flows in the short horizon
CHURN, _LIVES = 10 * SECOND, 32
"""While the whole table is replaced within `CHURN`, the windows of one flow in `_LIVES` outlast that many
passes of the hand. A quiet attacker then draws such a flow sooner or later, and is not forgotten again."""
_WIDTH = len(COLUMNS)
_NO_RECORDS = np.empty(0, FLOW)

_CURSORS = ("now", "waiting", "rows", "hand", "crowd_hand", "opened", "replaced_at", "churning")
_STATE = np.dtype([(name, "i8") for name in _CURSORS])
_KEYS = np.dtype(
    [("hashes", "u8", SCOPES), ("items", "u8", (SCOPES, 2)), ("slots", "i8", SCOPES), ("reverse", "u8", 3)]
)
_copy_scope = copier(SCOPE_STARTS)
_describe_scope = divider(SCOPE_STARTS, TERMS, 2 * windows.MEASURES)


class _Tables(NamedTuple):
    windows: Array
    cells: Array
    key: Array
    state: Array
    group: Array
    keys: Array
    scratch: Array


class ProbeExtractor:
    def __init__(self, options: ExtractorOptions) -> None:
        capacity = max(options.capacity, 2 * _CROWD)
        self._tables = _Tables(
            windows=resident(capacity, windows.WINDOW),
            cells=new_index(capacity),
            key=hash_key(options.repeatable),
            state=np.zeros(1, _STATE),
            group=np.zeros(_GROUP, FLOW),
            keys=np.zeros(_GROUP, _KEYS),
            scratch=np.zeros((SCOPES, 2 * windows.MEASURES), np.float32),
        )
        self._tables.state["rows"] = 1  # An unused window's row is 0.
        self._empty, self._out = options.empty, _new_rows(options.empty or np.zeros)

    def add(self, records: Array) -> Iterator[Rows]:
        return self._extract(records, complete_to=0)

    def advance(self, complete_to: int) -> Iterator[Rows]:
        return self._extract(_NO_RECORDS, complete_to)

    def _extract(self, records: Array, complete_to: int) -> Iterator[Rows]:
        while True:
            out = self._out
            used, count = _extract(self._tables, records, complete_to, out)
            if count:
                rows = Rows(out.records[:count], out.values[:count], out.times[:count])
                if self._empty:
                    self._out = _new_rows(self._empty)
                else:
                    _complete(rows)
                yield rows
            if used == len(records):
                return
            records = records[used:]

    def counters(self) -> dict[str, int]:
        limit = len(self._tables.windows) - _CROWD
        opened = int(self._tables.state["opened"][0])
        return {
            "windows": min(opened, limit),
            "windows_limit": limit,
            "windows_reused": max(opened - limit, 0),
        }


def _new_rows(empty: Callable[..., Array]) -> Rows:
    size = 2 * _GROUP
    return Rows(empty((size,), FLOW), empty((size, _WIDTH), np.dtype("f4")), empty((size,), np.dtype("i8")))


def _complete(rows: Rows) -> None:
    _describe_flows(rows.records, rows.values, rows.values.ravel().view(np.uint32))


_CUTS = Cuts(slice=SECOND, idle=120 * SECOND)
SCHEMA = Schema("probe", COLUMNS, NETFLOW_V5_COLUMNS, _CUTS, TICK, ProbeExtractor, complete=_complete)


@kernel
def _extract(tables: _Tables, records: Array, complete_to: int, out: Rows) -> tuple[int, int]:
    """Returns how many records were used and how many rows written."""
    state, count = tables.state[0], 0
    for at in range(len(records) + 1):
        if at < len(records):
            moved = not state.now - MAX_LATENESS <= records[at].first < state.now + TICK
        else:
            moved = complete_to >= state.now + TICK
        if moved or (at < len(records) and state.waiting == _GROUP):
            _count_group(tables)
            _describe_group(tables, out, count)
            count += state.waiting
            state.rows += state.waiting
            state.waiting = 0
        if at < len(records):
            if moved:
                state.now = records[at].first // TICK * TICK
            tables.group[state.waiting] = records[at]
            state.waiting += 1
            if count > _GROUP:  # Another group might not fit.
                break
    return min(at + 1, len(records)), count


@kernel
def _describe_flows(records: Array, values: Array, bits: Array) -> None:
    for row in range(len(records)):
        describe_flow(records[row], values[row])
    _round(bits, len(records))


@inline
def _round(bits: Array, rows: int) -> None:
    """Keep four significant bits. Finer differences are noise, and equal rows are judged only once."""
    for at in range(rows * _WIDTH):
        bits[at] = (bits[at] + np.uint32(0x80000)) & np.uint32(0xFFF00000)


@inline
def _window_hash(key: Array, scope: int, protocols: int, one: np.uint64, other: np.uint64) -> np.uint64:
    return keyed_hash(key, one, other, np.uint64(scope << 2 | protocols))


@inline
def _find_keys(key: Array, flow: Record, keys: Record) -> None:
    """A flow's five windows, and the two things that each of them counts distinct values of."""
    protocols, zero = family(flow), np.uint64(0)
    source, target = source_id(key, flow), target_id(key, flow)
    port = keyed_hash(
        key, np.uint64(flow.protocol if protocols == OTHER_FAMILY else flow.dst_port), zero, zero
    )
    network = keyed_hash(key, flow.dst_hi, flow.dst_lo >> np.uint64(8), zero)
    connection = flow.flow_id << np.uint64(12)
    for scope, one, other, item, other_item in (
        (SOURCE, source, zero, target, network),
        (TARGET, zero, target, source, port),
        (REACH, source, port, target, network),
        (PAIR, source, target, port, connection),
        (SERVICE, port, target, source, connection),
    ):
        keys.hashes[scope] = _window_hash(key, scope, protocols, one, other)
        keys.items[scope, 0], keys.items[scope, 1] = item, other_item
    # ICMP errors are a flow of their own. This links them with the traffic that provoked them, both ways.
    keys.reverse[0] = keys.reverse[1] = 0
    if protocols != TCP_FAMILY:
        source, target = reverse_ids(key, flow)
        if protocols == ICMP_FAMILY:
            for at, other_protocols in enumerate((TCP_FAMILY, UDP_FAMILY, OTHER_FAMILY)):
                keys.reverse[at] = _window_hash(key, PAIR, other_protocols, source, target)
        else:
            keys.reverse[0] = _window_hash(key, PAIR, ICMP_FAMILY, source, target)


@inline
def _count_group(tables: _Tables) -> None:
    state = tables.state[0]
    state.churning &= abs(state.now - state.replaced_at) < CHURN
    for at in range(state.waiting):
        _find_keys(tables.key, tables.group[at], tables.keys[at])
    for at in range(state.waiting):
        flow, keys = tables.group[at], tables.keys[at]
        for scope in range(SCOPES):
            expect(tables.cells, tables.keys[min(at + 8, _GROUP - 1)].hashes[scope])
            _prefetch_window(
                tables, likely_slot(tables.cells, tables.keys[min(at + 4, _GROUP - 1)].hashes[scope])
            )
        crowded = False
        for scope in range(SCOPES):
            slot = keys.slots[scope] = find(tables.cells, tables.windows, keys.hashes[scope])
            if slot >= 0:
                window = tables.windows[slot]
                window.recent = 1
                window.row = window.row if window.row >= state.rows else state.rows + at
                if scope <= TARGET:
                    crowded |= windows.total(window, windows.SHORT, state.now, windows.FLOWS) > _VERY_BUSY
        windows.count_flow(flow, tables.scratch[0])
        for scope in range(SCOPES):
            if keys.slots[scope] < 0:
                keys.slots[scope] = _open_window(tables, keys.hashes[scope], crowded, state.rows + at)
            items = keys.items[scope, 0], keys.items[scope, 1]
            window = tables.windows[keys.slots[scope]]
            windows.add(window, state.now, flow, tables.scratch[0], items)
            if state.churning and not crowded and (window.lives or not flow.flow_id % np.uint64(_LIVES)):
                window.lives = _LIVES


@inline
def _prefetch_window(tables: _Tables, slot: int) -> None:
    for offset in range(0, 448, 64):
        prefetch(tables.windows, slot, offset)


@inline
def _open_window(tables: _Tables, hashed: np.uint64, crowded: bool, row: int) -> int:
    state = tables.state[0]
    slot, start, stop = (
        (state.crowd_hand, 0, _CROWD) if crowded else (state.hand, _CROWD, len(tables.windows))
    )
    while True:
        slot = next_victim(tables.cells, tables.windows, slot, start, stop)
        if state.churning and tables.windows[slot].lives:
            tables.windows[slot].lives -= 1
        elif tables.windows[slot].row < state.rows:  # The group's own windows are still to be read.
            break
    if crowded:
        state.crowd_hand = slot
    else:
        state.hand = slot
        state.opened += 1
        if not state.opened % (stop - start):
            state.churning, state.replaced_at = abs(state.now - state.replaced_at) < CHURN, state.now
    _prefetch_window(tables, slot + 12)
    occupy(tables.cells, tables.windows, slot, hashed)
    tables.windows[slot].row = row
    windows.clear(tables.windows[slot])
    return int(slot)


@inline
def _describe_group(tables: _Tables, out: Rows, first_row: int) -> None:
    state, values, measures = tables.state[0], out.values, tables.scratch
    for at in range(state.waiting):
        row = np.uint64(first_row + at)
        out.records[row], out.times[row] = tables.group[at], state.now
        expect(tables.cells, tables.keys[min(at + 8, _GROUP - 1)].reverse[0])
        values[row, REVERSE_COLUMN] = _reverse_packets(tables, tables.keys[at])
        measured = 0
        for scope in range(SCOPES):
            window = tables.windows[tables.keys[at].slots[scope]]
            described_in = np.uint64(first_row + window.row - state.rows)
            _prefetch_window(tables, tables.keys[min(at + 3, _GROUP - 1)].slots[scope])
            if described_in < row:
                _copy_scope(values[row], values[described_in], scope)
            else:
                windows.measure(window, state.now, measures[scope])
                measured |= 1 << scope
        # A loop of its own, since a vector cannot be loaded until its parts have reached the cache.
        for scope in range(SCOPES):
            if measured >> scope & 1:
                _describe_scope(values[row], measures[scope], scope)


@inline
def _reverse_packets(tables: _Tables, keys: Record) -> float:
    packets = 0.0
    for at in range(len(keys.reverse)):
        if not keys.reverse[at]:
            break
        slot = find(tables.cells, tables.windows, keys.reverse[at])
        if slot >= 0:
            packets += windows.total(tables.windows[slot], windows.LONG, tables.state[0].now, windows.PACKETS)
    return packets
