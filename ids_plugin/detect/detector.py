"""What the rest of the pipeline may ask of a detector, whatever its method."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from ids_plugin.compiled import Array


class Verdicts(NamedTuple):
    """One element for each row."""

    attack: Array  # bool
    first_stage: Array  # bool: what the first stage said, before any second opinion
    kind: Array  # uint8: an index into the detector's `kinds`; 0 where `attack` is false


class Explanation(NamedTuple):
    votes: list[dict[str, Any]]
    """Ready for JSON: role, learner, verdict and score of each model consulted, in order."""
    drivers: list[tuple[str, float]]
    """The columns that pushed towards "attack", strongest first. Their weights add up to 1."""


def drivers_from(columns: Sequence[str], pushes: Array) -> list[tuple[str, float]]:
    values = pushes.tolist()
    strongest = sorted(np.nonzero(pushes > 0)[0].tolist(), key=values.__getitem__, reverse=True)
    total = sum([values[k] for k in strongest])
    return [(columns[k], values[k] / total) for k in strongest]


class Detector(Protocol):
    """Judges float32 rows whose columns are `columns`. A verdict depends on its row, unless rationed."""

    model: str
    profile: str
    schema: str
    columns: tuple[str, ...]
    kinds: tuple[str, ...]
    settings: Mapping[str, float]
    """Numbers of the profile that later stages read."""
    usual: Array | None
    """Histograms of the benign training rows, if the bundle has them."""

    def judge(self, rows: Array) -> Verdicts: ...

    def explain(self, row: Array) -> Explanation: ...


def is_rationed(detector: Detector) -> bool:
    """Whether only a share of the rows get its full attention. Batches must then come in order to repeat."""
    return "network_share" in detector.settings
