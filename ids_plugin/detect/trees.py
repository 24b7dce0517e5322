"""The kernel that runs one model over a block of rows.

Totals are added in float64 and in scikit-learn's order, so they equal its own bit for bit.
"""

from typing import Any, NamedTuple

import numpy as np

from ids_plugin.compiled import Array, Record, inline, kernel
from ids_plugin.detect.model import JUMP_SHIFT, LEAF, MAX_COLUMNS, NAN_RIGHT_SHIFT
from ids_plugin.detect.program import Program
from ids_plugin.detect.sweep import LANES, sweep_tree

BLOCK = 1024
_GROUP = 8  # trees walked together, between two looks at whether a vote is decided
_WALKS = 2048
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


def workspace(program: Program) -> Workspace:
    totals = np.zeros((max(2, program.stages["classes"].max()), BLOCK))
    chosen, undecided, walk_ids, leaves = (
        np.empty(size, np.uint32) for size in (BLOCK, BLOCK, _WALKS, _WALKS)
    )
    cells = LANES * (program.stages["end_column"] - program.stages["first_column"]).max()
    spare = np.zeros(cells + 16, np.float32)
    tile = spare[-spare.ctypes.data % 64 // 4 :]  # no vector load straddles two cache lines
    return Workspace(chosen, totals, undecided, np.empty(_WALKS, _WALK), walk_ids, leaves, tile)


@inline
def column_of(node: Record) -> Any:
    return node.link & index(MAX_COLUMNS - 1)


@inline
def distance_to_child(node: Record, value: np.float32) -> Any:
    nan_right = index(value != value) & node.link >> index(NAN_RIGHT_SHIFT)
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
def _walk_to_leaves(nodes: Array, cells: Array, space: Workspace, count: int, depth: int) -> None:
    """Step all walks together: they are independent, so the processor overlaps their loads."""
    walks, walk_ids, leaves = space.walks, space.walk_ids, space.leaves
    steps = min(depth, _FIRST_STEPS)
    while count:
        for _ in range(steps):
            for i in range(count):
                walk = walks[i]
                node = nodes[walk.node]
                walk.node += distance_to_child(node, cells[walk.row_at + column_of(node)])
        kept = index(0)
        for i in range(count):
            at, row_at, walk_id = walks[i].node, walks[i].row_at, walk_ids[i]
            leaves[walk_id] = np.float32(nodes[at].threshold).view(np.uint32) ^ np.uint32(LEAF)
            walks[kept].node, walks[kept].row_at, walk_ids[kept] = at, row_at, walk_id
            kept += index(nodes[at].link != 0)
        count, steps = np.int64(kept), _LATER_STEPS  # type: ignore[assignment]


@inline
def _walk(program: Program, stage: Record, cells: Array, space: Workspace, count: int) -> None:
    """Add up the trees for the first `count` rows of `space.undecided`, dropping each once it is decided."""
    totals, undecided = space.totals, space.undecided
    first = stage.first_tree
    while count and first < stage.end_tree:
        group = min(_GROUP, _WALKS // count, stage.end_tree - first)
        depth = 0
        for t in range(group):
            root, depth = program.trees[first + t].root, max(depth, program.trees[first + t].depth)
            for i in range(count):
                walk_id = index(t * count + i)
                space.walks[walk_id].node, space.walks[walk_id].row_at = root, space.chosen[undecided[i]]
                space.walk_ids[walk_id] = walk_id
        _walk_to_leaves(program.nodes, cells, space, group * count, depth)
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
def _sweep(program: Program, stage: Record, cells: Array, space: Workspace, lines: tuple[int, int]) -> None:
    """Add up the trees for one tile of the chosen rows, stopping once all of them are decided."""
    start, count = index(lines[0]), index(lines[1] - lines[0])
    columns, has_nan = program.tile_columns[stage.first_column : stage.end_column], False
    for lane in range(count):
        row_at = space.chosen[start + lane]
        for k in range(len(columns)):
            value = space.tile[index(k * LANES) + lane] = cells[row_at + columns[k]]
            has_nan |= value != value
    for t in range(stage.first_tree, stage.end_tree):
        tree = program.trees[t]
        tests = program.tests[tree.first_test : tree.end_test]
        sweep_tree(tests, space.tile, has_nan, np.uint32(tree.root - stage.first_node), space.leaves)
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


@kernel
def add_up(program: Program, number: int, cells: Array, space: Workspace, count: int) -> None:
    """Fill `space.totals` for `count` chosen rows, by stage `number`.

    `cells` is the rows' matrix, flat. A row whose vote is decided early gets an infinite total for attack.
    """
    stage, numbers = program.stages[number], program.numbers
    for i in range(count):
        for k in range(stage.classes):
            space.totals[k, i] = numbers[stage.bias_at + k]
        for k in range(stage.linear_columns):
            value = cells[index(space.chosen[i] + k)]
            space.totals[1, i] += linear_term(numbers, stage.linear_at + 4 * k, value)
    swept = 0
    while count - swept >= stage.sweep_from:
        lines = swept, min(swept + LANES, count)
        _sweep(program, stage, cells, space, lines)
        swept = lines[1]
    for i in range(count - swept):
        space.undecided[i] = swept + i
    _walk(program, stage, cells, space, count - swept)
