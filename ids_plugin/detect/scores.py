"""One model's full answer: its probabilities for many rows, and its reasons for one."""

import numpy as np

from ids_plugin.compiled import Array, kernel
from ids_plugin.detect.model import LEAF, Model
from ids_plugin.detect.program import Program, Step, assemble
from ids_plugin.detect.sweep import BLOCK
from ids_plugin.detect.trees import (
    Workspace,
    add_up,
    column_of,
    distance_to_child,
    index,
    linear_term,
    probability,
    workspace,
)


def as_rows(rows: Array, columns: int) -> Array:
    """The one array type that the kernels are compiled for, copied only if it must be."""
    if rows.ndim != 2 or rows.shape[1] != columns:
        raise ValueError(f"expected rows of {columns} columns, not an array of shape {rows.shape}")
    if rows.dtype == np.float32 and rows.flags.carray:
        return rows
    with np.errstate(over="ignore"):
        return np.array(rows, np.float32, order="C")


def score_rows(model: Model, rows: Array) -> Array:
    """A binary model's probability of attack for each row. `rows` come from `as_rows`."""
    return score_stage(assemble([Step(model)]), 0, rows)


def score_stage(program: Program, number: int, rows: Array) -> Array:
    """The same for one stage of a program. Every tree is counted, even once a vote is decided."""
    program = program._replace(trees=program.trees.copy())
    program.trees["benign_below"], program.trees["attack_above"] = -np.inf, np.inf
    space, scores = workspace(program), np.empty(len(rows))
    space.chosen[:] = np.arange(BLOCK) * rows.shape[1]
    for start in range(0, len(rows), BLOCK):
        block = rows[start : start + BLOCK]
        add_up(program, number, block.ravel(), space, len(block))
        _probabilities(program, number, space, scores[start : start + BLOCK])
    return scores


@kernel
def _probabilities(program: Program, number: int, space: Workspace, scores: Array) -> None:
    for i in range(len(scores)):
        scores[i] = probability(program.stages[number], space.totals[0, i], space.totals[1, i])


@kernel
def trace_route(program: Program, means: Array, row: Array, scores: Array, weights: Array) -> None:
    """Fill in the score of each binary stage on a row's route. `weights` is two rows of zeros.

    The first gets how far each column moved the stages that said "attack". The second is scratch.
    """
    number, pushes = int(np.int64(0)), weights[1]  # A literal would have trace_row compiled twice.
    while number < len(scores):
        stage = program.stages[number]
        scores[number] = trace_row(program, number, means, row, pushes)
        attack, size = scores[number] > stage.threshold, 0.0
        for k in range(len(pushes)):
            size += abs(pushes[k])
        for k in range(len(pushes)):
            if attack and size:  # Forests push in probability and the others in log-odds.
                weights[0, k] += pushes[k] / size
            pushes[k] = 0
        number = int(np.int64(stage.if_attack if attack else stage.if_benign))


@kernel
def trace_row(program: Program, number: int, means: Array, row: Array, pushes: Array) -> float:
    """A binary stage's probability for one row. Adds to `pushes` how far each column moved the total."""
    stage, numbers = program.stages[number], program.numbers
    benign, attack = numbers[stage.bias_at], numbers[stage.bias_at + 1]
    for k in range(stage.linear_columns):
        term = linear_term(numbers, stage.linear_at + 4 * k, row[k])
        pushes[k] += term
        attack += term
    for tree in range(stage.first_tree, stage.end_tree):
        at = index(program.trees[tree].root)
        while program.nodes[at].link:
            column = column_of(program.nodes[at])
            child = at + distance_to_child(program.nodes[at], row[column], True)
            pushes[column] += means[child] - means[at]
            at = child
        leaf = np.int64(np.float32(program.nodes[at].threshold).view(np.uint32)) ^ LEAF
        values_at = stage.values_at + leaf * stage.width
        benign += numbers[values_at] if stage.width == 2 else 0.0
        attack += numbers[values_at + stage.width - 1]
    return float(probability(stage, benign, attack))
