"""Counter-inspection: a first stage whose verdict stands unless three experts all dissent."""

import math
from collections.abc import Mapping

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.detect.cascade import Cascade
from ids_plugin.detect.detector import Explanation, Verdicts, drivers_from
from ids_plugin.detect.graph import Graph, GraphScorer
from ids_plugin.detect.manifest import Manifest
from ids_plugin.detect.model import JUMP_SHIFT, LEAF, MAX_COLUMNS, NODE, TREE, Model, check_model
from ids_plugin.detect.profile import FRACTIONS, KIND_MODEL, Profile
from ids_plugin.detect.program import DONE, Step, assemble
from ids_plugin.detect.scores import as_rows, score_stage, trace_route
from ids_plugin.errors import IdsError


class CounterInspection:
    """A Detector for one profile. Raises ValueError for a model that is unsafe to run."""

    usual: Array | None = None

    def __init__(self, manifest: Manifest, profile: str, models: Mapping[str, Model | Graph]) -> None:
        chosen = manifest.profile(profile)
        self.model, self.profile, self.schema = manifest.name, profile, manifest.schema
        self.columns, self.kinds, self.settings = manifest.columns, manifest.kinds, chosen.settings
        # A graph's verdict joins the row as one more column, and a stump stands in for it in the kernel.
        first = models[chosen.members[0].name]
        self._graph = GraphScorer(first, self.columns) if isinstance(first, Graph) else None
        width = len(self.columns) + isinstance(first, Graph)
        if width > MAX_COLUMNS:
            raise ValueError("too many columns")
        arrays = {
            name: _stump(width - 1) if isinstance(model := models[name], Graph) else model
            for name in chosen.model_names
        }
        for name, each in arrays.items():
            if each is models[name]:
                check_model(each, len(self.columns), len(self.kinds) if name == KIND_MODEL else 2)
        steps = _route(chosen, arrays)
        self._members = [member._asdict() for member in chosen.members]
        self._thresholds = [chosen.threshold(member) for member in chosen.members]
        self._program = assemble(steps)
        self._means = np.concatenate([step.model.means for step in steps], dtype=np.float32)
        self._cascade = Cascade(self._program, width)

    def judge(self, rows: Array) -> Verdicts:
        return self._cascade.judge(self._for_kernel(rows)[0])

    def scores(self, rows: Array) -> Array:
        """Ranks rows by verdict, then by the mean probability of all members. Attacks are above 0.5."""
        rows = as_rows(rows, len(self.columns))
        probabilities = (
            self._graph_scores(self._graph, rows)
            if self._graph and number == 0
            else score_stage(self._program, number, rows)
            for number in range(len(self._members))
        )
        return np.asarray(self.judge(rows).attack + sum(probabilities) / len(self._members)) / 2

    def explain(self, row: Array) -> Explanation:
        rows, by_graph = self._for_kernel(row[np.newaxis])
        scores, weights = np.full(len(self._members), np.nan), np.zeros((2, len(self.columns) + 1))
        trace_route(self._program, self._means, rows[0], scores, weights)
        if by_graph is not None:
            scores[0] = by_graph[0]
        votes = [
            {**member, "verdict": "attack" if score > threshold else "benign", "score": score}
            for member, threshold, score in zip(self._members, self._thresholds, scores.tolist(), strict=True)
            if not math.isnan(score)
        ]
        return Explanation(votes, drivers_from(self.columns, weights[0]))

    def _for_kernel(self, rows: Array) -> tuple[Array, Array | None]:
        """The rows as the kernel reads them, and a graph's scores if the first stage is one."""
        rows = as_rows(rows, len(self.columns))
        if not self._graph:
            return rows, None
        scores = self._graph_scores(self._graph, rows)
        return as_rows(np.column_stack([rows, scores > self._thresholds[0]]), len(self.columns) + 1), scores

    def _graph_scores(self, graph: GraphScorer, rows: Array) -> Array:
        try:
            return graph(rows)
        except ValueError as error:
            raise IdsError(f"the first stage of {self.model!r} failed: {error}; replace it") from error


def _stump(column: int) -> Model:
    """Says "attack" when the column is 1."""
    nodes = np.array([(0.5, 1 << JUMP_SHIFT | column), (0, 0), (0, 0)], NODE)
    nodes["threshold"].view(np.uint32)[1:] = LEAF, LEAF | 1
    return Model(
        np.zeros(2), np.array(True), np.array([(0, 0, 1)], TREE), nodes, np.eye(2), np.zeros(3, "f2")
    )


def _route(profile: Profile, models: Mapping[str, Model]) -> list[Step]:
    """A row leaves its branch at the first expert who agrees with G. Attacks end at the kind step."""
    members = profile.members
    kind_step = len(members)
    steps = []
    for number, member in enumerate(members):
        if_benign, if_attack = DONE, kind_step
        if member.role == "G" and len(members) > 1:
            if_benign, if_attack = 1, 1 + len(FRACTIONS)
        elif member.role == "EM" and member.fraction != FRACTIONS[-1]:
            if_attack = number + 1
        elif member.role == "EB" and member.fraction != FRACTIONS[-1]:
            if_benign = number + 1
        steps.append(Step(models[member.name], profile.threshold(member), if_benign, if_attack))
    return [*steps, Step(models[KIND_MODEL])]
