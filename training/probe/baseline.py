"""The baseline that needs no model: for each kind, fixed thresholds on up to three of the same columns."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from ids_plugin.compiled import Array
from ids_plugin.detect.detector import Explanation, Verdicts
from ids_plugin.features.probe.extractor import SCHEMA
from ids_plugin.incidents.kinds import BENIGN
from training.probe.corpus import Corpus
from training.probe.selection import ALARM_COST, MINIMUMS, scene_errors

Rule = tuple[tuple[int, float, bool], ...]
"""Each condition is a column, a threshold, and whether the value must be above it."""

_ROWS = 40_000


class FixedThresholds:
    """A Detector. Its rules and minimums are those that cost least on the training scenes."""

    model = profile = "fixed thresholds"
    schema, columns = SCHEMA.name, SCHEMA.names
    usual: Array | None = None

    def __init__(self, rows: Corpus) -> None:
        self.kinds: tuple[str, ...] = tuple(np.setdiff1d(rows.labels, [BENIGN]).tolist())
        self._rules = [_best_rule(rows, kind) for kind in self.kinds]
        costs = _costs(rows, self.judge(rows.values).attack)
        self.settings: Any = MINIMUMS[costs.argmin()]

    def judge(self, rows: Array) -> Verdicts:
        met = np.array([_meets(rows, rule) for rule in self._rules])
        attack = np.asarray(met.any(axis=0))
        return Verdicts(attack, attack, met.argmax(axis=0).astype(np.uint8))

    def explain(self, row: Array) -> Explanation:
        return Explanation([], [])


def _meets(rows: Array, rule: Rule) -> Array:
    return np.asarray(np.all([(rows[:, column] > limit) == above for column, limit, above in rule], axis=0))


def _best_rule(rows: Corpus, kind: str) -> Rule:
    """Shallow trees, each more afraid of false alarms than the last, propose the rules."""
    rows = rows.where(np.isin(rows.labels, [kind, BENIGN]))
    sample = rows.where(np.arange(0, len(rows.labels), len(rows.labels) // _ROWS + 1))
    rules = [
        rule
        for fear in (0.2, 2, 20)
        for rule in _paths(
            DecisionTreeClassifier(max_depth=3, class_weight={0: fear, 1: 1}, random_state=0)
            .fit(sample.values, sample.labels == kind)
            .tree_
        )
    ]
    return min(rules, key=lambda rule: _costs(rows, _meets(rows.values, rule)).min())


def _costs(rows: Corpus, flagged: Array) -> Array:
    return np.asarray(np.array(scene_errors(rows, flagged)) @ (1, ALARM_COST))


def _paths(tree: Any, node: int = 0, rule: Rule = ()) -> Iterator[Rule]:
    if rule and tree.value[node, 0, 1] > 0.2:
        yield rule
    if tree.children_left[node] >= 0:
        for child, above in ((tree.children_left[node], False), (tree.children_right[node], True)):
            yield from _paths(tree, child, (*rule, (tree.feature[node], tree.threshold[node], above)))
