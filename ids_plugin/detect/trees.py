"""The kernel that runs one model over a block of rows.

Totals are added in float64 and in scikit-learn's order, so they equal its own bit for bit.
"""

from typing import Any, NamedTuple

import numpy as np

from ids_plugin.compiled import Array, Record, inline, kernel, prefetch
from ids_plugin.detect.model import JUMP_SHIFT, LEAF, MAX_COLUMNS, NAN_RIGHT_SHIFT
from ids_plugin.detect.program import Program
from ids_plugin.detect.sweep import BLOCK as BLOCK
from ids_plugin.detect.sweep import LANES, STRIDE, sweep_tree

_GROUP = 8  # trees walked together, between two looks at whether a vote is decided
_WALKS = 2 * BLOCK
_CROWN_WORTH = 4  # crowns are swept while one row in so many is undecided
_FIRST_STEPS, _LATER_STEPS = 8, 4  # steps taken before finished walks are set aside
_LARGEST = float(np.finfo(np.float32).max)
_NO_SIGN, _INFINITY = 0x7FFFFFFF, 0x7F800000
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
    places: Array  # the node on which each chosen row leaves a crown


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
    tile = _aligned(LANES * (program.stages["end_column"] - program.stages["first_column"]).max())
    by_column = _aligned(STRIDE * program.stages["tested_columns"].max())
    walks, lines = np.empty(_WALKS, _WALK), np.arange(BLOCK, dtype=np.uint32)
    return Workspace(chosen, totals, undecided, walks, walk_ids, leaves, tile, by_column, lines, lines.copy())


def _aligned(cells: int) -> Array:
    """So that no vector load straddles two cache lines."""
    spare = np.zeros(cells + 16, np.float32)
    return spare[-spare.ctypes.data % 64 // 4 :]


@inline
def bits(value: np.float32) -> Any:
    return np.float32(value).view(np.uint32)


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
    """The walks are independent, so the processor overlaps their loads. Forests outgrow its caches."""
    for i in range(len(walks)):
        node = nodes[walks[i].node]
        value = rows.cells[walks[i].row_at + column_of(node) * index(rows.stride)]
        walks[i].node += distance_to_child(node, value, mind_nan)
        prefetch(nodes, np.int64(walks[i].node))  # type: ignore[arg-type]


@inline
def _leaf_row(node: Record) -> Any:
    return bits(node.threshold) ^ np.uint32(LEAF)


@inline
def _walk_to_leaves(nodes: Array, rows: _Rows, space: Workspace, count: int, steps: int) -> None:
    walks, walk_ids, leaves = space.walks, space.walk_ids, space.leaves
    while count:
        for _ in range(steps):
            if rows.has_nan:  # two loops, since minding NaN takes a third of a step's instructions
                _step(nodes, rows, walks[:count], True)
            else:
                _step(nodes, rows, walks[:count], False)
        kept = index(0)
        for i in range(count):
            at, row_at, walk_id = walks[i].node, walks[i].row_at, walk_ids[i]
            leaves[walk_id] = _leaf_row(nodes[at])
            walks[kept].node, walks[kept].row_at, walk_ids[kept] = at, row_at, walk_id
            kept += index(nodes[at].link != 0)
        count, steps = np.int64(kept), _LATER_STEPS  # type: ignore[assignment]


@inline
def _from_roots(program: Program, rows: _Rows, space: Workspace, trees: Array, count: int) -> None:
    """Fill `space.leaves`, by tree and undecided row."""
    depth = 0
    for t in range(len(trees)):
        root, depth = trees[t].root, max(depth, trees[t].depth)
        for i in range(count):
            walk_id = index(t * count + i)
            space.walks[walk_id].node, space.walks[walk_id].row_at = root, rows.starts[space.undecided[i]]
            space.walk_ids[walk_id] = walk_id
    _walk_to_leaves(program.nodes, rows, space, len(trees) * count, min(depth, _FIRST_STEPS))


@inline
def _from_crowns(program: Program, rows: _Rows, space: Workspace, trees: Array, count: int) -> None:
    """The same for transposed rows. About half of them reach a leaf within the crown, and never walk."""
    walks, nodes, kept = space.walks, program.nodes, index(0)
    for t in range(len(trees)):
        tests, root = program.tests[trees[t].first_test : trees[t].end_test], trees[t].root
        for line in range(0, space.undecided[count - 1] + 1, LANES):
            sweep_tree(tests, rows.cells[line:], rows.has_nan, root, space.places[line:])
        for i in range(count):
            walk_id, row = index(t * count + i), space.undecided[i]
            at = space.places[row]
            space.leaves[walk_id] = _leaf_row(nodes[at])
            walks[kept].node, walks[kept].row_at, space.walk_ids[kept] = at, row, walk_id
            kept += index(nodes[at].link != 0)
    _walk_to_leaves(nodes, rows, space, np.int64(kept), _LATER_STEPS)  # type: ignore[arg-type]


@inline
def _drop_decided(tree: Record, space: Workspace, count: int) -> int:
    """Returns how many rows are still undecided after this tree."""
    low, high, kept = tree.benign_below, tree.attack_above, 0
    if low == -np.inf and high == np.inf:
        return count
    for i in range(count):
        row = space.undecided[i]
        total = space.totals[1, row]
        benign, attack = total < low, total > high
        space.totals[1, row] = -np.inf if benign else np.inf if attack else total
        space.undecided[index(kept)] = row
        kept += 1 - (benign | attack)
    return kept


@inline
def _walk(program: Program, stage: Record, rows: _Rows, space: Workspace, count: int) -> None:
    """Add up the trees for the first `count` rows of `space.undecided`, dropping each once it is decided."""
    totals, undecided, width = space.totals, space.undecided, index(stage.width)
    first = stage.first_tree
    while count and first < stage.end_tree:
        trees = program.trees[first : min(first + min(_GROUP, _WALKS // count), stage.end_tree)]
        if rows.stride == STRIDE and _CROWN_WORTH * count > undecided[count - 1] + LANES:
            _from_crowns(program, rows, space, trees, count)
        else:
            _from_roots(program, rows, space, trees, count)
        for t in range(len(trees)):
            for k in range(stage.width):
                sums, values = totals[trees[t].output + k], program.numbers[stage.values_at + k :]
                leaves = space.leaves[t * count :]
                for i in range(count):
                    sums[undecided[i]] += values[leaves[i] * width]
        first += len(trees)
        count = _drop_decided(trees[-1], space, count)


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
    for i in range(count):
        for k in range(columns):
            space.by_column[index(k * STRIDE + i)] = rows.cells[index(rows.starts[i] + k)]
    return _Rows(space.by_column, space.lines, STRIDE, rows.has_nan)


@kernel
def add_up(program: Program, number: int, cells: Array, space: Workspace, count: int) -> None:
    """Fill `space.totals` for `count` chosen rows, by stage `number`.

    `cells` is the rows' matrix, flat. A row whose vote is decided early gets an infinite total for attack.
    """
    stage, numbers = program.stages[number], program.numbers
    largest = np.uint32(0)  # as bits without the sign, among which NaN is above infinity
    for i in range(count):
        row_at = space.chosen[i]
        for column in range(index(stage.tested_columns)):
            largest = max(largest, np.uint32(bits(cells[row_at + column]) & np.uint32(_NO_SIGN)))
        for k in range(stage.classes):
            space.totals[k, i] = numbers[stage.bias_at + k]
        for k in range(stage.linear_columns):
            value = cells[index(row_at + k)]
            space.totals[1, i] += linear_term(numbers, stage.linear_at + 4 * k, value)
    rows, swept = _Rows(cells, space.chosen, 1, bool(largest > _INFINITY)), 0
    while count - swept >= stage.sweep_from:
        lines = swept, min(swept + LANES, count)
        _sweep(program, stage, rows, space, lines)
        swept = lines[1]
    if stage.crowned and count > LANES:
        rows = _transposed(rows, space, count, stage.tested_columns)
    for i in range(count - swept):
        space.undecided[i] = swept + i
    _walk(program, stage, rows, space, count - swept)
