"""The kernel that runs one model over a block of rows.

Totals are added in float64 and in scikit-learn's order, so they equal its own bit for bit.
"""

from typing import Any, NamedTuple

import numpy as np

from ids_plugin.compiled import Array, Record, inline, kernel
from ids_plugin.detect.model import JUMP_SHIFT, LEAF, MAX_COLUMNS, NAN_RIGHT_SHIFT
from ids_plugin.detect.program import Program

BLOCK = 1024
_GROUP = 8  # trees walked together, between two looks at whether a vote is decided
_WALKS = 2048
_FIRST_STEPS, _LATER_STEPS = 8, 4  # steps taken before finished walks are set aside
_LARGEST = float(np.finfo(np.float32).max)
_ABOVE_HALF = float(np.nextafter(0.5, 1))

index = np.uint64  # Numba tests every signed index for being negative

_WALK = np.dtype([("node", "u4"), ("row_at", "u4")])


class Workspace(NamedTuple):
    """The caller fills `chosen` and reads `totals`, which has one line for each chosen row."""

    chosen: Array  # where each row starts in the flat matrix
    totals: Array
    undecided: Array  # positions in `chosen`
    walks: Array  # one for each tree of the group and undecided row
    walk_ids: Array
    leaves: Array  # by walk id


def workspace(program: Program) -> Workspace:
    totals = np.empty((BLOCK, max(2, program.stages["classes"].max())))
    chosen, undecided, walk_ids, leaves = (
        np.empty(size, np.uint32) for size in (BLOCK, BLOCK, _WALKS, _WALKS)
    )
    return Workspace(chosen, totals, undecided, np.empty(_WALKS, _WALK), walk_ids, leaves)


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


@kernel
def add_up(program: Program, number: int, cells: Array, space: Workspace, count: int) -> None:
    """Fill `space.totals` for `count` chosen rows, by stage `number`.

    `cells` is the rows' matrix, flat. A row whose vote is decided early gets an infinite total for attack.
    """
    stage, numbers, totals, undecided = program.stages[number], program.numbers, space.totals, space.undecided
    for i in range(count):
        undecided[i] = i
        for k in range(stage.classes):
            totals[i, k] = numbers[stage.bias_at + k]
        for k in range(stage.linear_columns):
            totals[i, 1] += linear_term(numbers, stage.linear_at + 4 * k, cells[index(space.chosen[i] + k)])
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
                    totals[undecided[i], output] += numbers[values_at + leaf * width]
        first += group
        low, high = program.trees[first - 1].benign_below, program.trees[first - 1].attack_above
        kept = 0
        for i in range(count):
            row = undecided[i]
            total = totals[row, 1]
            benign, attack = total < low, total > high
            totals[row, 1] = -np.inf if benign else np.inf if attack else total
            undecided[index(kept)] = row
            kept += 1 - (benign | attack)
        count = kept
