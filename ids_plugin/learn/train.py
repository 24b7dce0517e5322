"""Fit one detector on every row, and describe the result on its card."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.detect import drift
from ids_plugin.detect.bundle import Bundle
from ids_plugin.detect.graph import Graph
from ids_plugin.detect.manifest import Manifest
from ids_plugin.detect.profile import Profile
from ids_plugin.errors import UsageError
from ids_plugin.learn.adapt import ATTACK_ROWS
from ids_plugin.learn.datasets import DATASETS
from ids_plugin.learn.fit import ModelPool
from ids_plugin.learn.learners import SEED, Recipe
from ids_plugin.learn.sources import Data
from ids_plugin.learn.table import Table

_FOREST = {"n_estimators": 24, "max_depth": 10, "min_samples_leaf": 3}
COMPACT = Recipe(
    {
        "DT": {"max_depth": 14, "min_samples_leaf": 3},
        "RF": _FOREST,
        "ET": _FOREST,
        "HGB": {"max_iter": 60, "max_depth": 6, "learning_rate": 0.15, "l2_regularization": 1.0},
    },
    kind_parameters={"max_depth": 14},
)
_FEW_ROWS = 100
_PROTOBUF_BYTES = 1 << 31
_ATTACK_ROWS, _USUAL_ROWS = 12_000, 50_000


def recipe_for(schema: str, changes: Iterable[str] = ()) -> Recipe:
    """The paper's settings for a dataset and compact ones otherwise, with changes like RF.max_depth=8."""
    base = Recipe() if schema in DATASETS else COMPACT
    parameters = {learner: dict(values) for learner, values in base.parameters.items()}
    for change in changes:
        target, _, text = change.partition("=")
        learner, _, name = target.partition(".")
        parameters.setdefault(learner.upper(), {})[name] = _value(text)
        if not name or not text:
            raise UsageError(f"{change!r} is not a setting; write it like RF.n_estimators=50")
    return replace(base, parameters=parameters)


def _value(text: str) -> Any:
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            continue
    return {"none": None, "true": True, "false": False}.get(text.lower(), text)


def read_graph(path: Path, columns: str = "") -> Graph:
    """`columns` are separated by commas."""
    if path.stat().st_size >= _PROTOBUF_BYTES:
        raise UsageError(f"{path} has 2 GiB or more, which no ONNX file has; give the exported classifier")
    names = [name.strip() for name in columns.split(",") if name.strip()]
    return Graph(np.frombuffer(path.read_bytes(), np.uint8), np.array(names, str))


def pool_for(table: Table, recipe: Recipe, graph: Graph | None = None) -> tuple[ModelPool, tuple[str, ...]]:
    """A pool on these rows, and its columns, whose encoding is fitted on the same rows."""
    columns = table.model_columns()
    pool = ModelPool(table.encoded(columns), table.kinds, table.weights, recipe)
    if graph:
        pool.adopt(graph, columns)
    return pool, columns


def train(name: str, data: Data, profile: Profile, recipe: Recipe, graph: Graph | None = None) -> Bundle:
    pool, columns = pool_for(data.table, recipe, graph)
    pool.fit(profile.members)
    summary = f"{profile.detector}, fitted on {len(data.table.types):,} {data.schema} rows."
    scores = {"Held-out rows": "None: every row was used for fitting. Score other data with `evaluate`."}
    manifest = Manifest(name, data.schema, columns, {"balanced": profile}, card_for(data, summary, scores))
    return pool.bundle(manifest, extras_for(data, columns))


def extras_for(data: Data, columns: Sequence[str]) -> dict[str, Array]:
    """For `adapt`, a sample of each kind of attack. For the drift measure, the benign rows' shape."""
    table, random = data.table, np.random.RandomState(SEED)

    def sample(which: Array, most: int) -> Array:
        return np.sort(random.permutation(np.flatnonzero(which))[:most])

    extras = {drift.EXTRA: drift.histograms(table.where(sample(~table.attack, _USUAL_ROWS)).encoded(columns))}
    keepable, kinds = table.attack & data.keepable, table.kinds
    if names := np.unique(kinds[keepable]).tolist():
        kept = [sample(keepable & (kinds == name), _ATTACK_ROWS // len(names)) for name in names]
        extras[ATTACK_ROWS] = table.where(np.sort(np.concatenate(kept))).encoded(columns)
    return extras


def card_for(data: Data, summary: str, scores: Mapping[str, Any]) -> dict[str, Any]:
    table, spots = data.table, []
    if dataset := DATASETS.get(data.schema):
        if unmapped := [name for name in table.features if name not in dataset.features(mapped_only=True)]:
            spots.append(f"It scores tables only: packets do not give {', '.join(map(str, unmapped))}.")
        if set(table.features) - set(dataset.features()):
            spots.append("It uses leaking columns, so its scores say little about any other traffic.")
        if (table.origins == "").all():
            spots.append(f"It has seen only {dataset.title}'s testbed, and will err far more on a real link.")
    kinds, counts = np.unique(table.kinds[table.attack], return_counts=True)
    spots.append(f"It has seen no attacks but these: {', '.join(kinds)}.")
    if rare := kinds[counts < _FEW_ROWS].tolist():
        spots.append(f"It has seen fewer than {_FEW_ROWS} rows of: {', '.join(rare)}.")
    return {"summary": summary, "data": list(data.credits), "scores": dict(scores), "blind_spots": spots}
