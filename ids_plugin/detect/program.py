"""Models laid end to end in the arrays that the kernels read, with the route from each to the next."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.detect.model import Model, leaf_rows

DONE = 255
_ROUNDING = 1e-9  # a vote closer than this to its threshold is counted to the last tree

STAGE = np.dtype(
    [
        ("first_tree", "i8"),
        ("end_tree", "i8"),
        ("classes", "i8"),
        ("width", "i8"),  # values in a leaf
        ("bias_at", "i8"),  # offsets into `numbers`
        ("values_at", "i8"),
        ("linear_at", "i8"),
        ("linear_columns", "i8"),
        ("divisor", "f8"),
        ("threshold", "f8"),
        ("averaged", "?"),
        ("if_benign", "u1"),  # the stage that a row goes to next
        ("if_attack", "u1"),
    ],
    align=True,
)

PLACED_TREE = np.dtype(
    [
        ("root", "u4"),
        ("output", "u2"),
        ("depth", "u2"),
        ("benign_below", "f8"),  # after this tree, a total beyond these cannot cross the threshold again
        ("attack_above", "f8"),
    ]
)


class Step(NamedTuple):
    """A model and its place on the route. Without a threshold, every tree is counted for every row."""

    model: Model
    threshold: float | None = None
    if_benign: int = DONE
    if_attack: int = DONE


class Program(NamedTuple):
    stages: Array
    trees: Array
    nodes: Array
    numbers: Array


def assemble(steps: Sequence[Step]) -> Program:
    """The models must have passed `check_model`."""
    stages = np.zeros(len(steps), STAGE)
    trees: list[Array] = []
    numbers: list[Array] = []
    node_count = 0
    for stage, step in zip(stages, steps, strict=True):
        model = step.model
        stage["first_tree"] = sum(map(len, trees))
        stage["end_tree"] = stage["first_tree"] + len(model.trees)
        trees.append(_place_trees(step, node_count))
        node_count += len(model.nodes)
        for name in ("bias", "values", "linear"):
            stage[f"{name}_at"] = sum(map(len, numbers))
            numbers.append(getattr(model, name).ravel())
        stage["classes"], stage["width"] = len(model.bias), model.values.shape[1]
        stage["linear_columns"] = len(model.linear)
        stage["averaged"], stage["divisor"] = model.averaged, len(model.trees) if model.averaged else 1
        stage["threshold"] = step.threshold or 0
        stage["if_benign"], stage["if_attack"] = step.if_benign, step.if_attack
    if node_count >= 1 << 32:
        raise ValueError("too many nodes")
    nodes = np.concatenate([step.model.nodes for step in steps])
    return Program(stages, np.concatenate(trees), nodes, np.concatenate(numbers))


def _place_trees(step: Step, first_node: int) -> Array:
    model = step.model
    placed = np.zeros(len(model.trees), PLACED_TREE)
    placed[["root", "output", "depth"]] = model.trees
    placed["root"] += first_node
    placed["benign_below"], placed["attack_above"] = -np.inf, np.inf
    if step.threshold is None or not len(placed):
        return placed
    cuts = np.clip([step.threshold - _ROUNDING, step.threshold + _ROUNDING], 0, 1)
    with np.errstate(divide="ignore"):
        low, high = cuts * len(placed) if model.averaged else np.log(cuts / (1 - cuts))
    leaves = np.flatnonzero(model.nodes["link"] == 0)
    values = model.values[leaf_rows(model.nodes)[leaves], -1]
    starts = np.searchsorted(leaves, model.trees["root"])
    placed["benign_below"] = low - _still_to_come(np.maximum.reduceat(values, starts))
    placed["attack_above"] = high - _still_to_come(np.minimum.reduceat(values, starts))
    return placed


def _still_to_come(by_tree: Array) -> Array:
    return np.append(np.cumsum(by_tree[:0:-1])[::-1], 0)
