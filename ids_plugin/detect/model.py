"""A fitted model as plain arrays, and the checks that make it safe to run without bounds checks."""

from typing import NamedTuple

import numpy as np

from ids_plugin.compiled import Array

NODE = np.dtype([("threshold", "<f4"), ("link", "<u4")])
"""A row goes to the right child if its value is above `threshold`. Siblings are adjacent.

From its low bits up, `link` holds the column, whether NaN goes right, and the distance to the left child.
A leaf's link is 0, and its threshold is a NaN whose payload is a row of `values`. Nothing is above NaN, so
a step from a leaf stays on it, and stepping needs no branch.
"""
MAX_COLUMNS = 1 << 11
NAN_RIGHT_SHIFT = 11
JUMP_SHIFT = 12
MAX_JUMP = 1 << 20
LEAF = 0x7FC00000
MAX_VALUES = 1 << 22
MAX_KINDS = 256

TREE = np.dtype([("root", "<u4"), ("output", "<u2"), ("depth", "<u2")])
"""A tree's nodes run up to the next root. Its leaves add to the outputs from `output` on."""


class Model(NamedTuple):
    """Gives each class a total: its bias, plus a leaf of each tree, plus the linear term for class 1."""

    bias: Array  # one for each class
    averaged: Array  # bool: totals are sums of the trees' probabilities; otherwise they are log-odds
    trees: Array = np.empty(0, TREE)
    nodes: Array = np.empty(0, NODE)
    values: Array = np.empty((0, 1))  # the distinct leaves
    means: Array = np.empty(0, np.float16)  # each node's mean leaf over the training rows, for explanations
    linear: Array = np.empty((0, 4))  # for each column: median, mean, scale, coefficient


def leaf_rows(nodes: Array) -> Array:
    """For each node, its row of `values`. Meaningful for leaves."""
    return nodes["threshold"].view(np.uint32) ^ np.uint32(LEAF)


def check_model(model: Model, columns: int, classes: int) -> None:
    """Raise ValueError unless every walk ends on a leaf and every index is in range."""
    layout = [(array.dtype, array.ndim) for array in model]
    expected = [("f8", 1), ("?", 0), (TREE, 1), (NODE, 1), ("f8", 2), ("f2", 1), ("f8", 2)]
    _require(layout == expected, "an array has the wrong type")
    _require(0 < columns <= MAX_COLUMNS and 0 < classes <= MAX_KINDS, "too many or no columns or kinds")
    _require(len(model.bias) == classes, "the number of classes is wrong")
    _require(model.linear.shape in ((0, 4), (columns, 4)), "the linear term does not fit the columns")
    _require(classes == 2 or not len(model.linear), "a linear term needs two classes")
    numbers = (model.bias, model.values, model.means, model.linear)
    _require(all(np.isfinite(array).all() for array in numbers), "a number is not finite")
    _require(len(model.means) == len(model.nodes), "nodes and means differ in number")
    if len(model.trees) or len(model.nodes) or model.averaged:
        _check_trees(model, columns)


def _check_trees(model: Model, columns: int) -> None:
    bounds = np.append(model.trees["root"].astype(np.int64), len(model.nodes))
    sizes = np.diff(bounds)
    _require(len(sizes) > 0 and bounds[0] == 0 and sizes.min() > 0, "the trees' roots are out of order")
    width = model.values.shape[1]
    _require(0 < width <= len(model.bias) - int(model.trees["output"].max()), "a tree adds to no class")
    _require(len(model.bias) != 2 or (model.trees["output"] == 2 - width).all(), "a tree leaves out class 1")
    link = np.ascontiguousarray(model.nodes["link"])
    jump, is_leaf = link >> JUMP_SHIFT, link == 0
    _require(np.array_equal(jump == 0, is_leaf), "a tree loops")
    _require((link & (MAX_COLUMNS - 1)).max() < columns, "a node reads a column that does not exist")
    right_child = np.arange(len(link)) + jump + ~is_leaf
    inside = np.maximum.reduceat(right_child, bounds[:-1]) < bounds[1:]
    _require(inside.all(), "a child lies outside its tree")
    highest = (leaf_rows(model.nodes) * is_leaf).max()
    _require(highest < min(len(model.values), MAX_VALUES), "a leaf has no value")


def _require(condition: bool | np.bool, fault: str) -> None:
    if not condition:
        raise ValueError(fault)
