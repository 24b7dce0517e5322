"""Models laid end to end in the arrays that the kernels read, with the route from each to the next."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.detect.model import MAX_COLUMNS, Model, leaf_rows
from ids_plugin.detect.sweep import CROWN_FROM, NEVER, break_even, list_crowns, list_tests, no_tests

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
        ("node_values_at", "i8"),  # `values` again, by class and node, for sweeps
        ("first_node", "i8"),
        ("node_count", "i8"),
        ("sweep_from", "i8"),  # the fewest rows that are worth a sweep
        ("first_column", "i8"),  # in `tile_columns`
        ("end_column", "i8"),
        ("tested_columns", "i8"),  # no node reads a column beyond these
        ("divisor", "f8"),
        ("threshold", "f8"),
        ("averaged", "?"),
        ("crowned", "?"),  # its trees' tests are those of their crowns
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
        ("first_test", "u4"),
        ("end_test", "u4"),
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
    tests: Array
    tile_columns: Array


def assemble(steps: Sequence[Step]) -> Program:
    """The models must have passed `check_model`."""
    stages = np.zeros(len(steps), STAGE)
    parts: dict[str, list[Array]] = {name: [] for name in Program._fields}
    parts.update(stages=[stages], tests=[no_tests()], tile_columns=[np.empty(0, np.uint32)])

    def place(name: str, array: Array) -> tuple[int, int]:
        start = sum(map(len, parts[name]))
        parts[name].append(array)
        return start, start + len(array)

    def place_tests(trees: Array, tests: Array, ends: Array) -> None:
        start, _ = place("tests", tests)
        trees["first_test"], trees["end_test"] = start + np.append(0, ends[:-1]), start + ends

    for stage, step in zip(stages, steps, strict=True):
        model = step.model
        stage["first_node"], end_node = place("nodes", model.nodes)
        if end_node >= 1 << 32:
            raise ValueError("too many nodes")
        trees = _place_trees(step, int(stage["first_node"]))
        stage["first_tree"], stage["end_tree"] = place("trees", trees)
        for name in ("bias", "values", "linear"):
            stage[f"{name}_at"], _ = place("numbers", getattr(model, name).ravel())
        stage["classes"], stage["width"] = len(model.bias), model.values.shape[1]
        stage["linear_columns"], stage["node_count"] = len(model.linear), len(model.nodes)
        stage["averaged"], stage["divisor"] = model.averaged, len(model.trees) if model.averaged else 1
        stage["threshold"] = step.threshold or 0
        stage["if_benign"], stage["if_attack"] = step.if_benign, step.if_attack
        stage["tested_columns"] = (model.nodes["link"] & (MAX_COLUMNS - 1)).astype(np.int16).max(
            initial=-1
        ) + 1
        stage["sweep_from"] = break_even(model)
        if stage["sweep_from"] != NEVER:
            tests, ends, columns = list_tests(model)
            place_tests(trees, tests, ends)
            stage["first_column"], stage["end_column"] = place("tile_columns", columns)
            by_node = model.values[leaf_rows(model.nodes) * (model.nodes["link"] == 0)]
            stage["node_values_at"], _ = place("numbers", by_node.T.ravel())
        elif len(trees) >= CROWN_FROM:
            stage["crowned"] = True
            tests, ends = list_crowns(model)
            tests[:, :2] += np.uint32(stage["first_node"])
            place_tests(trees, tests, ends)
    return Program(*map(np.concatenate, parts.values()))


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
    least, most = np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)
    low, high = low - _still_to_come(most), high - _still_to_come(least)
    # A bound that no total can reach yet stays infinite, which saves looking.
    np.copyto(placed["benign_below"], low, where=model.bias[1] + least.cumsum() < low)
    np.copyto(placed["attack_above"], high, where=model.bias[1] + most.cumsum() > high)
    return placed


def _still_to_come(by_tree: Array) -> Array:
    return np.append(np.cumsum(by_tree[:0:-1])[::-1], 0)
