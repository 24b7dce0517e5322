"""The kernel that takes rows from stage to stage, behind an exact cache of verdicts.

A verdict is coded in one integer. While a batch is being judged, a negative code ~i means "as row i".
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numba
import numpy as np

from ids_plugin.compiled import Array, folded_product, inline, kernel
from ids_plugin.detect.detector import Verdicts
from ids_plugin.detect.program import Program
from ids_plugin.detect.sweep import BLOCK
from ids_plugin.detect.trees import Workspace, add_up, bits, index, probability, workspace

MAX_CELLS = 1 << 30  # in one call, since offsets have 32 bits
_CACHE_BYTES = 1 << 21
_MAX_PENDING = 16 * BLOCK  # so that even the last expert, whom few rows reach, gets full blocks
_ATTACK, _FIRST_STAGE, _KIND_SHIFT = 1, 2, 2
_MIXER = np.uint64(0x9E3779B97F4A7C15)

_SLOT = np.dtype([("tag", "u4"), ("code", "i4")])
_PENDING = np.dtype([("row", "u4"), ("slot", "u4"), ("code", "i4"), ("stage", "i4")])


class Cache(NamedTuple):
    """Direct-mapped. A hit compares every bit of the row, so a collision costs only time."""

    slots: Array
    cells: Array  # the slots' rows
    multipliers: Array  # one for each column
    pending: Array  # rows that missed, waiting to be judged together


def empty_cache(columns: int) -> Cache:
    size = 1 << (_CACHE_BYTES // (4 * max(columns, 16))).bit_length() - 1
    multipliers = (np.arange(1, columns + 1, dtype=np.uint64) * _MIXER) ** 3 >> 32 | 1
    cells = np.empty(size * columns, np.float32)
    return Cache(
        np.zeros(size, _SLOT), cells, multipliers.astype(np.uint32), np.empty(_MAX_PENDING, _PENDING)
    )


class Cascade:
    """A program with its cache. The first stage is G, and the last is the kind step, which attacks reach."""

    def __init__(self, program: Program, columns: int) -> None:
        self._program, self._columns = program, columns
        # The kernel writes to its cache, so threads at work each have their own.
        self._idle = [self._runner()]

    def _runner(self) -> Callable[..., None]:
        state = (self._program, empty_cache(self._columns), workspace(self._program))
        example = (*state, np.empty(0, np.float32), _outputs(0))
        # Left to itself, Numba works out the types on every call, which takes ten times as long as the call.
        compiled = cast(Any, _judge_rows).compile(tuple(map(numba.typeof, example)))
        return functools.partial(compiled, *state)

    def judge(self, rows: Array) -> Verdicts:
        """`rows` must come from `as_rows`: nothing checks their type again."""
        if rows.size > MAX_CELLS:
            halves = map(self.judge, np.array_split(rows, 2))
            return Verdicts(*map(np.concatenate, zip(*halves, strict=True)))
        out = _outputs(len(rows))
        try:
            run = self._idle.pop()
        except IndexError:
            run = self._runner()
        run(rows.ravel(), out)
        self._idle.append(run)
        return Verdicts(*out[:3])


def _outputs(count: int) -> tuple[Array, ...]:
    return np.empty(count, bool), np.empty(count, bool), np.empty(count, np.uint8), np.empty(count, np.int32)


@inline
def _same(cells: Array, at: Any, others: Array, other_at: Any, columns: Any) -> Any:
    difference = np.uint32(0)
    for k in range(columns):
        difference = np.uint32(difference | bits(cells[at + k]) ^ bits(others[other_at + k]))
    return difference == 0


@inline
def look_up(cache: Cache, cells: Array, codes: Array, start: int) -> tuple[int, int]:
    """Code rows from `start` until `pending` is full. Returns the next row and the misses."""
    columns, misses = index(len(cache.multipliers)), 0
    for row in range(start, len(codes)):
        at = index(row) * columns
        if row and _same(cells, at, cells, at - columns, columns):
            codes[row] = codes[row - 1]
            continue
        digest = index(0)
        for k in range(columns):
            digest += index(bits(cells[at + k])) * index(cache.multipliers[k])
        digest = folded_product(digest, _MIXER)
        place, tag = digest & index(len(cache.slots) - 1), np.uint32(digest >> index(32) | index(1))
        slot = cache.slots[place]
        if slot.tag != tag or not _same(cells, at, cache.cells, place * columns, columns):
            slot.tag, slot.code = tag, ~row
            for k in range(columns):
                cache.cells[place * columns + k] = cells[at + k]
            miss = cache.pending[misses]
            miss.row, miss.slot, miss.code, miss.stage = row, place, 0, 0
            misses += 1
        codes[row] = slot.code
        if misses == len(cache.pending):
            return row + 1, misses
    return len(codes), misses


@inline
def _best_class(totals: Array, line: int, classes: int, divisor: float) -> int:
    best = 0
    for k in range(1, classes):
        if totals[k, line] / divisor > totals[best, line] / divisor:
            best = k
    return best


@inline
def _run_block(
    program: Program, number: int, cells: Array, space: Workspace, queue: tuple[Array, int]
) -> int:
    """Move on one block of the rows that wait at a stage. Returns how many pending rows it looked at."""
    (pending, columns), stage, seen = queue, program.stages[number], 0
    count: Any = np.int64(0)  # a literal would have add_up compiled twice
    while seen < len(pending) and count < BLOCK:
        space.chosen[count] = pending[seen].row * columns
        count += pending[seen].stage == number
        seen += 1
    if count:
        add_up(program, number, cells, space, count)
    line = 0
    for i in range(seen):
        miss = pending[i]
        if miss.stage != number:
            continue
        if number == len(program.stages) - 1:
            miss.code |= (
                _ATTACK | _best_class(space.totals, line, stage.classes, stage.divisor) << _KIND_SHIFT
            )
        else:
            attack = probability(stage, space.totals[0, line], space.totals[1, line]) > stage.threshold
            miss.stage = stage.if_attack if attack else stage.if_benign
            miss.code |= _FIRST_STAGE * (attack and number == 0)
        line += 1
    return seen


@kernel
def _judge_rows(
    program: Program, cache: Cache, space: Workspace, cells: Array, out: tuple[Array, ...]
) -> None:
    """Fill `out`: the three arrays of Verdicts and, as scratch, the codes."""
    attacks, first_stages, kinds, codes = out
    start, columns = 0, len(cache.multipliers)
    while start < len(codes):
        start, misses = look_up(cache, cells, codes, start)
        for number in range(len(program.stages)):
            done = 0
            while done < misses:
                done += _run_block(program, number, cells, space, (cache.pending[done:misses], columns))
        for i in range(misses):
            miss = cache.pending[i]
            codes[miss.row] = cache.slots[miss.slot].code = miss.code  # in order, so a slot's last row wins
    for row in range(len(codes)):
        code = codes[row] if codes[row] >= 0 else codes[~codes[row]]
        attacks[row], first_stages[row], kinds[row] = code & _ATTACK, code & _FIRST_STAGE, code >> _KIND_SHIFT
