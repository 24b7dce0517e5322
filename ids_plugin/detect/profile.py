"""A profile: which detector a bundle runs, and at what thresholds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.errors import UsageError

TREE_LEARNERS = ("DT", "RF", "ET", "HGB")
LEARNERS = (*TREE_LEARNERS, "LR")
ONNX = "ONNX"  # a first stage that was fitted elsewhere
ROLES = ("G", "EM", "EB")  # first stage, malicious-biased experts, benign-biased experts
FRACTIONS = (0.1, 0.2, 0.3)
KIND_MODEL = "kind"
SPECIALISTS = "specialists"


class Member(NamedTuple):
    """One binary model of a pool. `fraction` is the share of the opposite class that it was fitted on."""

    role: str
    learner: str
    fraction: float = 1.0

    @property
    def name(self) -> str:
        return f"{self.role}-{self.learner}-{self.fraction:.0%}".removesuffix("%")


class Thresholds(NamedTuple):
    """By role. A model says "attack" when its probability is above the threshold."""

    g: float = 0.5
    em: float = 0.5
    eb: float = 0.5


class EnsembleThresholds(NamedTuple):
    """What the three thresholds mean to the specialist ensemble."""

    meta: float
    novelty: float
    doubt: float
    """The gate settles a row if the probability of its being wrong is below this."""


@dataclass(frozen=True)
class Profile:
    detector: str
    """Learners as G-EM-EB, or G for the first stage alone. Given in any case, and kept in capitals.

    Or `SPECIALISTS`, which has no `members`.
    """
    thresholds: Thresholds = field(default_factory=Thresholds)
    settings: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        first, *experts = learners = [part.strip() for part in self.detector.upper().split("-")]
        if learners == [SPECIALISTS.upper()]:
            learners = [SPECIALISTS]
        elif first not in (*LEARNERS, ONNX) or len(experts) not in (0, 2) or set(experts) - {*TREE_LEARNERS}:
            raise UsageError(
                f"{self.detector!r} is not a detector; write G-EM-EB or G alone, such as DT-RF-HGB, "
                f"from {', '.join(TREE_LEARNERS)}, with LR or ONNX allowed as G; or {SPECIALISTS}"
            )
        if not all(0 <= threshold <= 1 for threshold in self.thresholds):
            raise UsageError(f"thresholds are probabilities; give 0 to 1, not {tuple(self.thresholds)}")
        object.__setattr__(self, "detector", "-".join(learners))
        object.__setattr__(self, "thresholds", Thresholds(*map(float, self.thresholds)))

    @property
    def members(self) -> list[Member]:
        """The first stage, then the EM experts, then the EB experts."""
        first, *experts = self.detector.split("-")
        branches = zip(ROLES[1:], experts, strict=False)
        return [Member("G", first), *(Member(*branch, share) for branch in branches for share in FRACTIONS)]

    @property
    def model_names(self) -> list[str]:
        return [*(member.name for member in self.members), KIND_MODEL]

    def threshold(self, member: Member) -> float:
        return self.thresholds[ROLES.index(member.role)]

    def decide(self, scores: Callable[[Member], Array]) -> tuple[Array, Array]:
        """The final and the first-stage verdicts, by the plain formula over every member's scores."""
        first, *experts = (scores(member) > self.threshold(member) for member in self.members)
        if not experts:
            return first, first
        malicious, benign = experts[: len(FRACTIONS)], experts[len(FRACTIONS) :]
        return first & np.any(benign, axis=0) | ~first & np.all(malicious, axis=0), first
