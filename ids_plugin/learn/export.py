"""Fitted scikit-learn estimators, turned into the arrays that detection runs."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.detect.model import JUMP_SHIFT, LEAF, MAX_JUMP, MAX_VALUES, NAN_RIGHT_SHIFT, NODE, TREE, Model
from ids_plugin.errors import UsageError


class _Tree(NamedTuple):
    """By node, in scikit-learn's order."""

    is_leaf: Array
    children: Array
    column: Array
    threshold: Array
    nan_left: Array
    values: Array
    weight: Array
    rows: Array
    output: int = 0


def export(estimator: Any) -> Model:
    if hasattr(estimator, "steps"):
        impute, scale, logistic = (step for _, step in estimator.steps[-3:])
        linear = np.column_stack([impute.statistics_, scale.mean_, scale.scale_, logistic.coef_[0]])
        return Model(np.append(0.0, logistic.intercept_), np.array(False), linear=linear)
    classes = len(estimator.classes_)
    if hasattr(estimator, "_predictors"):
        skipped = (
            classes - estimator.n_trees_per_iteration_
        )  # two classes share one tree, which scores class 1
        rounds = estimator._predictors
        trees = (_boosted(tree.nodes, k) for each in rounds for k, tree in enumerate(each, skipped))
        bias = np.append(np.zeros(skipped), estimator._baseline_prediction)
        return Model(bias, np.array(False), *_pack(trees))
    trees = (_grown(each.tree_) for each in getattr(estimator, "estimators_", [estimator]))
    return Model(np.zeros(classes), np.array(True), *_pack(trees))


def _grown(tree: Any) -> _Tree:
    children = np.column_stack([tree.children_left, tree.children_right])
    split = (tree.feature, tree.threshold, tree.missing_go_to_left)
    sizes = (tree.weighted_n_node_samples, tree.n_node_samples)
    return _Tree(tree.children_left < 0, children, *split, tree.value[:, 0], *sizes)


def _boosted(nodes: Array, output: int) -> _Tree:
    if nodes["is_categorical"].any():
        raise UsageError("categorical splits cannot be exported; encode such columns as numbers")
    children = np.column_stack([nodes["left"], nodes["right"]]).astype(np.int64)
    split = (nodes["feature_idx"], nodes["num_threshold"], nodes["missing_go_to_left"])
    sizes = (nodes["count"], nodes["count"])
    return _Tree(nodes["is_leaf"] != 0, children, *split, nodes["value"][:, None], *sizes, output)


def _pack(trees: Iterable[_Tree]) -> tuple[Array, Array, Array, Array]:
    table, all_nodes, all_values, means, root = [], [], [], [], 0
    for tree in trees:
        levels = [np.zeros(1, np.int64)]
        while len(parents := levels[-1][~tree.is_leaf[levels[-1]]]):
            levels.append(tree.children[parents].ravel())
        inner = _busiest_first(tree, levels)
        order = np.append(0, tree.children[inner])
        all_nodes.append(_nodes(tree, order, inner))
        all_values.append(tree.values[order[tree.is_leaf[order]]])
        means.append(_means(tree, levels)[order].clip(-6e4, 6e4).astype(np.float16))
        table.append((root, tree.output, min(len(levels) - 1, 0xFFFF)))
        root += len(order)
    nodes, leaves = np.concatenate(all_nodes), np.concatenate(all_values)
    # Rows as single items, which sort many times faster than with axis=0.
    distinct, rows = np.unique(leaves.view(f"V{leaves[0].nbytes}").ravel(), return_inverse=True)
    _limit(len(distinct), MAX_VALUES)
    nodes["threshold"].view(np.uint32)[nodes["link"] == 0] = LEAF | rows
    values = distinct.view(np.float64).reshape(len(distinct), -1)
    return np.array(table, TREE), nodes, values, np.concatenate(means)


def _busiest_first(tree: _Tree, levels: list[Array]) -> Array:
    """The inner nodes, parents first. What most rows pass through then lies together, as the tree's crown."""
    inner = np.concatenate(levels)
    inner = inner[~tree.is_leaf[inner]]
    return np.asarray(inner[np.argsort(-tree.rows[inner].astype(np.int64), kind="stable")])


def _nodes(tree: _Tree, order: Array, inner: Array) -> Array:
    """The children of the k-th of `inner` are at 2k + 1 and 2k + 2."""
    place_of = np.empty(len(tree.is_leaf), np.int64)
    place_of[order] = np.arange(len(order))
    places = place_of[inner]
    jump = 2 * np.arange(len(inner)) + 1 - places
    _limit(jump.max(initial=0), MAX_JUMP)
    nodes = np.zeros(len(order), NODE)
    nan_right = (tree.nan_left[inner] == 0).astype(np.int64)
    nodes["link"][places] = jump << JUMP_SHIFT | nan_right << NAN_RIGHT_SHIFT | tree.column[inner]
    nodes["threshold"][places] = _round_down(tree.threshold[inner])
    return nodes


def _round_down(thresholds: Array) -> Array:
    """A float32 is above a float64 just when it is above the largest float32 not above that one."""
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(np.float32)
        return np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)


def _means(tree: _Tree, levels: list[Array]) -> Array:
    means = tree.values[:, -1].copy()
    for level in reversed(levels[:-1]):
        parents = level[~tree.is_leaf[level]]
        children = tree.children[parents]
        weights = np.maximum(tree.weight[children], 1e-300)
        means[parents] = (means[children] * weights).sum(axis=1) / weights.sum(axis=1)
    return means


def _limit(size: int, limit: int) -> None:
    if size >= limit:
        raise UsageError("the trees are too large for a bundle; set max_depth or min_samples_leaf")
