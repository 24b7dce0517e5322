"""The kernel that runs one model over a block of rows.

Totals are added in float64 and in scikit-learn's order, so they equal its own bit for bit.
"""

from typing import Any, NamedTuple

import numpy as np

from ids_plugin.compiled import Array, Record, inline, kernel, prefetch
from ids_plugin.detect.model import JUMP_SHIFT, LEAF, MAX_COLUMNS, NAN_RIGHT_SHIFT
from ids_plugin.detect.program import Program
from ids_plugin.detect.sweep import LANES, NEVER, sweep_tree

BLOCK = 1024
_GROUP = 8  # trees walked together, between two looks at whether a vote is decided
_WALKS = 2048
_PREFETCH_FROM = 256  # rows: enough to visit much of a tree
_TRANSPOSE_FROM = 16  # trees
_FIRST_STEPS, _LATER_STEPS = 8, 4  # steps taken before finished walks are set aside
_LARGEST = float(np.finfo(np.float32).max)
_ABOVE_HALF = float(np.nextafter(0.5, 1))

index = np.uint64  # Numba tests every signed index for being negative

_WALK = np.dtype([("node", "u4"), ("row_at", "u4")])


class Workspace(NamedTuple):
    """The caller fills `chosen` and reads `totals`, which is by class and chosen row."""

    chosen: Array  # where each row starts in the flat matrix
    totals: Array
    undecided: Array  # positions in `chosen`
    walks: Array  # one for each tree of the group and undecided row
    walk_ids: Array
    leaves: Array  # by walk id, or by lane
    tile: Array
    by_column: Array  # the chosen rows, transposed
    lines: Array  # 0, 1, 2, ...


class _Rows(NamedTuple):
    cells: Array
    starts: Array  # in `cells`, for each chosen row
    stride: int  # from one column to the next
    has_nan: bool


def workspace(program: Program) -> Workspace:
    totals = np.zeros((max(2, program.stages["classes"].max()), BLOCK))
    chosen, undecided, walk_ids, leaves = (
        np.empty(size, np.uint32) for size in (BLOCK, BLOCK, _WALKS, _WALKS)
    )
    cells = LANES * (program.stages["end_column"] - program.stages["first_column"]).max()
    spare = np.zeros(cells + 16, np.float32)
    tile = spare[-spare.ctypes.data % 64 // 4 :]  # no vector load straddles two cache lines
    by_column = np.empty((BLOCK + 16) * program.stages["tested_columns"].max(), np.float32)
    walks, lines = np.empty(_WALKS, _WALK), np.arange(BLOCK, dtype=np.uint32)
    return Workspace(chosen, totals, undecided, walks, walk_ids, leaves, tile, by_column, lines)


@inline
def column_of(node: Record) -> Any:
    return node.link & index(MAX_COLUMNS - 1)


@inline
def distance_to_child(node: Record, value: np.float32, mind_nan: bool) -> Any:
    nan_right = index(mind_nan and value != value) & node.link >> index(NAN_RIGHT_SHIFT)
    return (node.link >> index(JUMP_SHIFT)) + (index(value > node.threshold) | nan_right)


@inline
def linear_term(numbers: Array, at: int, value: float) -> Any:
    """What one column adds to a logistic regression's log-odds."""
    known = numbers[at] if value != value else min(max(value, -_LARGEST), _LARGEST)
    return (known - numbers[at + 1]) / numbers[at + 2] * numbers[at + 3]


@inline
def probability(stage: Record, benign: float, attack: float) -> Any:
    """The probability of attack, from two totals. It is above 0.5 just when scikit-learn predicts attack."""
    benign, attack = benign / stage.divisor, attack / stage.divisor
    score = attack if stage.averaged else 1 / (1 + np.exp(-attack))
    return max(score, _ABOVE_HALF) if attack > benign else min(score, 0.5)


@inline
def _step(nodes: Array, rows: _Rows, walks: Array, mind_nan: bool) -> None:
    """The walks are independent, so the processor overlaps their loads."""
    for i in range(len(walks)):
        node = nodes[walks[i].node]
        value = rows.cells[walks[i].row_at + column_of(node) * index(rows.stride)]
        walks[i].node += distance_to_child(node, value, mind_nan)


@inline
def _walk_to_leaves(nodes: Array, rows: _Rows, space: Workspace, count: int, depth: int) -> None:
    walks, walk_ids, leaves = space.walks, space.walk_ids, space.leaves
    steps = min(depth, _FIRST_STEPS)
    while count:
        for _ in range(steps):
            if rows.has_nan:  # two loops, since minding NaN takes a third of a step's instructions
                _step(nodes, rows, walks[:count], True)
            else:
                _step(nodes, rows, walks[:count], False)
        kept = index(0)
        for i in range(count):
            at, row_at, walk_id = walks[i].node, walks[i].row_at, walk_ids[i]
            leaves[walk_id] = np.float32(nodes[at].threshold).view(np.uint32) ^ np.uint32(LEAF)
            walks[kept].node, walks[kept].row_at, walk_ids[kept] = at, row_at, walk_id
            kept += index(nodes[at].link != 0)
        count, steps = np.int64(kept), _LATER_STEPS  # type: ignore[assignment]


@inline
def _walk(program: Program, stage: Record, rows: _Rows, space: Workspace, count: int) -> None:
    """Add up the trees for the first `count` rows of `space.undecided`, dropping each once it is decided."""
    totals, undecided = space.totals, space.undecided
    first = stage.first_tree
    while count and first < stage.end_tree:
        group = min(_GROUP, _WALKS // count, stage.end_tree - first)
        depth = 0
        if count > _PREFETCH_FROM and first + group < stage.end_tree:
            for at in range(np.int64(program.trees[first].root), program.trees[first + group].root, 8):
                prefetch(program.nodes, at)
        for t in range(group):
            root, depth = program.trees[first + t].root, max(depth, program.trees[first + t].depth)
            for i in range(count):
                walk_id = index(t * count + i)
                space.walks[walk_id].node, space.walks[walk_id].row_at = root, rows.starts[undecided[i]]
                space.walk_ids[walk_id] = walk_id
        _walk_to_leaves(program.nodes, rows, space, group * count, depth)
        width = index(stage.width)
        for t in range(group):
            for k in range(stage.width):
                output, values_at = index(program.trees[first + t].output + k), index(stage.values_at + k)
                for i in range(count):
                    leaf = space.leaves[index(t * count + i)]
                    totals[output, undecided[i]] += program.numbers[values_at + leaf * width]
        first += group
        low, high = program.trees[first - 1].benign_below, program.trees[first - 1].attack_above
        kept = 0
        for i in range(count):
            row = undecided[i]
            total = totals[1, row]
            benign, attack = total < low, total > high
            totals[1, row] = -np.inf if benign else np.inf if attack else total
            undecided[index(kept)] = row
            kept += 1 - (benign | attack)
        count = kept


@inline
def _sweep(program: Program, stage: Record, rows: _Rows, space: Workspace, lines: tuple[int, int]) -> None:
    """Add up the trees for one tile of the chosen rows, stopping once all of them are decided."""
    start, count = index(lines[0]), index(lines[1] - lines[0])
    columns = program.tile_columns[stage.first_column : stage.end_column]
    for lane in range(count):
        row_at = space.chosen[start + lane]
        for k in range(len(columns)):
            space.tile[index(k * LANES) + lane] = rows.cells[row_at + columns[k]]
    for t in range(stage.first_tree, stage.end_tree):
        tree = program.trees[t]
        tests = program.tests[tree.first_test : tree.end_test]
        sweep_tree(tests, space.tile, rows.has_nan, np.uint32(tree.root - stage.first_node), space.leaves)
        for k in range(stage.width):
            output, values_at = index(tree.output + k), index(stage.node_values_at + k * stage.node_count)
            for lane in range(count):
                space.totals[output, start + lane] += program.numbers[values_at + space.leaves[lane]]
        if t % _GROUP == 0:
            decided = True
            for line in range(start, start + count):
                decided &= (space.totals[1, line] < tree.benign_below) | (
                    space.totals[1, line] > tree.attack_above
                )
            if decided:
                for line in range(start, start + count):
                    space.totals[1, line] = np.inf if space.totals[1, line] > tree.attack_above else -np.inf
                return


@inline
def _transposed(rows: _Rows, space: Workspace, count: int, columns: int) -> _Rows:
    """Column by column, the few columns that a forest keeps testing stay in the processor's cache."""
    stride = (count + 15) // 16 * 16 | 16  # an odd number of cache lines, which spreads over the sets
    for i in range(count):
        for k in range(columns):
            space.by_column[index(k * stride + i)] = rows.cells[index(rows.starts[i] + k)]
    return _Rows(space.by_column, space.lines, stride, rows.has_nan)


@kernel
def add_up(program: Program, number: int, cells: Array, space: Workspace, count: int) -> None:
    """Fill `space.totals` for `count` chosen rows, by stage `number`.

    `cells` is the rows' matrix, flat. A row whose vote is decided early gets an infinite total for attack.
    """
    stage, numbers = program.stages[number], program.numbers
    has_nan = False
    for i in range(count):
        row_at = space.chosen[i]
        for column in range(index(stage.tested_columns)):
            has_nan |= cells[row_at + column] != cells[row_at + column]
        for k in range(stage.classes):
            space.totals[k, i] = numbers[stage.bias_at + k]
        for k in range(stage.linear_columns):
            value = cells[index(row_at + k)]
            space.totals[1, i] += linear_term(numbers, stage.linear_at + 4 * k, value)
    rows, swept = _Rows(cells, space.chosen, 1, has_nan), 0
    while count - swept >= stage.sweep_from:
        lines = swept, min(swept + LANES, count)
        _sweep(program, stage, rows, space, lines)
        swept = lines[1]
    if stage.sweep_from == NEVER and stage.end_tree - stage.first_tree >= _TRANSPOSE_FROM and count > LANES:
        rows = _transposed(rows, space, count, stage.tested_columns)
    for i in range(count - swept):
        space.undecided[i] = swept + i
    _walk(program, stage, rows, space, count - swept)
