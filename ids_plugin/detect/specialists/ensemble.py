"""The detector: a forest fuses the specialists' scores, and what is merely strange is an anomaly."""

import functools
from typing import Any, NamedTuple

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.detect.detector import Explanation, Verdicts, drivers_from
from ids_plugin.detect.manifest import Manifest
from ids_plugin.detect.model import MAX_KINDS, Model
from ids_plugin.detect.profile import EnsembleThresholds
from ids_plugin.detect.scores import as_rows
from ids_plugin.detect.specialists.allowance import Allowance
from ids_plugin.detect.specialists.members import Trees
from ids_plugin.detect.specialists.novelty import Mixture, Screen
from ids_plugin.detect.specialists.panel import GATE, GATE_FAMILY, KIND, META, NOVELTY, Panel, Reader
from ids_plugin.detect.specialists.repeats import Remembering

ANOMALY = "anomaly"
_TOLERANCE = 2e-3
_EXPLANATIONS = 2048  # remembered, since many hosts that run one tool open their incidents on equal rows


class Gating(NamedTuple):
    """The gate's part of a profile's settings."""

    kind_weight: float = 0
    """What a doubt about the kind counts. At 0 the networks are asked only about verdicts."""
    network_share: float = 1
    network_reserve: float = 0
    """The networks see at most that share of the rows, and so many more in a burst."""


class SpecialistEnsemble:
    """A Detector for one profile. Its first stage is the meta-classifier, and novelty only adds alarms.

    Unless it is `exact`, trees that imitate the first stage settle the rows that they are sure of. Once the
    networks' allowance is spent they settle the least doubtful too, and only then does a verdict depend on
    other rows.
    """

    usual: Array | None = None

    def __init__(self, manifest: Manifest, profile: str, read: Reader, *, exact: bool = False) -> None:
        chosen = manifest.profile(profile)
        self.model, self.profile, self.schema = manifest.name, profile, manifest.schema
        self.columns, self.kinds, self.settings = manifest.columns, manifest.kinds, chosen.settings
        self.thresholds = EnsembleThresholds(*chosen.thresholds)
        self.panel, self.novelty = Panel.read(read), Mixture(**read(NOVELTY))
        layout, width = self.panel.layout, len(self.columns)
        families = len(layout.families)
        self.panel.scaling.check(width)
        if layout.kinds.shape != (families, len(self.kinds)) or len(self.kinds) > MAX_KINDS:
            raise ValueError("the kinds do not fit the families")
        if not len(layout.networks) == len(layout.thresholds) == families:
            raise ValueError("the specialists do not fit the families")
        self._anomaly = self.kinds.index(ANOMALY)
        self.meta = Trees(Model(**read(META)), families, families + 1)
        self._namers = [
            (kinds, Trees(Model(**read(KIND.format(number))), width, len(kinds)))
            for number, kinds in enumerate(map(np.flatnonzero, layout.kinds))
        ]
        self._gate = Trees(Model(**read(GATE.format(profile))), width)
        self._gate_family = Trees(Model(**read(GATE_FAMILY)), width, families)
        self._screen = Screen(self.novelty, self.thresholds.novelty)
        gating = Gating(**{name: self.settings[name] for name in Gating._fields if name in self.settings})
        self._kind_weight = gating.kind_weight
        self._allowance = Allowance(gating.network_share, gating.network_reserve)
        self._remembering = Remembering(self.judge_exactly if exact else self.judge_gated, width)
        self._explained = functools.lru_cache(_EXPLANATIONS)(self._explain)

    def judge(self, rows: Array) -> Verdicts:
        return self._remembering(as_rows(rows, len(self.columns)))

    def judge_exactly(self, rows: Array) -> Verdicts:
        """Every specialist scores every row. Here and in `judge_gated`, `rows` come from `as_rows`."""
        sequences = self.panel.scaling(rows)
        chance, family = fuse(self.meta, self.panel(sequences))
        strange = self.novelty.scores(sequences) > self.thresholds.novelty
        return self._verdicts(rows, chance > self.thresholds.meta, family, strange)

    def judge_gated(self, rows: Array) -> Verdicts:
        sequences, guess = self.panel.scaling(rows), self._gate(rows)
        strange, known = self._screen(sequences), guess > 0.5
        by_family = self._gate_family.totals(rows[known])
        family, sure = np.zeros(len(rows), np.intp), 1 - guess
        family[known], sure[known] = by_family.argmax(axis=1), guess[known] * by_family.max(axis=1)
        # A strange row is an attack whatever the networks would say.
        of_verdict, of_kind = np.minimum(guess, 1 - guess) * ~strange, self._kind_weight * (1 - sure)
        if len(doubtful := self._allowance.granted(of_verdict, of_kind, self.thresholds.doubt)):
            chance, family[doubtful] = fuse(self.meta, self.panel(sequences[doubtful]))
            known[doubtful] = chance > self.thresholds.meta
        return self._verdicts(rows, known, family, strange)

    def scores(self, rows: Array) -> Array:
        """The exact ensemble's, from 0 to 1. Attacks are above 0.5."""
        rows = as_rows(rows, len(self.columns))
        whole = rows.view(f"V{4 * len(self.columns)}").ravel()
        _, distinct, which = np.unique(whole, return_index=True, return_inverse=True)
        sequences = self.panel.scaling(rows[distinct])
        known = _centred(fuse(self.meta, self.panel(sequences))[0], self.thresholds.meta)
        return np.asarray(
            np.maximum(known, _centred(self.novelty.scores(sequences), self.thresholds.novelty))[which]
        )

    def explain(self, row: Array) -> Explanation:
        return self._explained(as_rows(row[np.newaxis], len(self.columns)).tobytes())

    def _explain(self, cells: bytes) -> Explanation:
        rows = np.frombuffer(bytearray(cells), np.float32)[np.newaxis]
        layout, sequences = self.panel.layout, self.panel.scaling(rows)
        opinions = self.panel(sequences)
        specialists = zip(layout.families, layout.networks, opinions[0], layout.thresholds, strict=True)
        novelty = _vote("novelty", "mixture", self.novelty.scores(sequences)[0], self.thresholds.novelty)
        meta = _vote("meta", "RF", fuse(self.meta, opinions)[0][0], self.thresholds.meta)
        if novelty["verdict"] == "attack" and meta["verdict"] == "benign":
            pushes = self.panel.scaling.by_column(self.novelty.pushes(sequences[0]))
        else:
            pushes = self._gate.pushes(rows[0])
        votes = [*(_vote(*each) for each in specialists), novelty, meta]
        return Explanation(votes, drivers_from(self.columns, pushes))

    def answers(self, rows: Array) -> Array:
        """What every model says of each row, for the self-check."""
        sequences = self.panel.scaling(as_rows(rows, len(self.columns)))
        # The meta-classifier gets made-up scores, since a rounding error in real ones could flip a tree.
        made_up = np.random.RandomState(0).random_sample((len(rows), len(self._namers))) ** 2
        trees = (self._gate, self._gate_family, *(namer for _, namer in self._namers))
        smooth = (self.panel(sequences), self.novelty.scores(sequences), self.meta.totals(made_up))
        return np.column_stack([*smooth, *(each.totals(rows) for each in trees)])

    def passes(self, rows: Array, answers: Array) -> bool:
        return bool(len(rows)) and np.allclose(self.answers(rows), answers, rtol=0, atol=_TOLERANCE)

    def _verdicts(self, rows: Array, known: Array, family: Array, strange: Array) -> Verdicts:
        kind = np.where(strange, self._anomaly, 0).astype(np.uint8)
        for number in np.unique(family[known]):
            (kinds, namer), own = self._namers[number], known & (family == number)
            kind[own] = kinds[namer.totals(rows[own]).argmax(axis=1) if len(kinds) > 1 else 0]
        return Verdicts(known | strange, known, kind)


def fuse(meta: Trees, opinions: Array) -> tuple[Array, Array]:
    """The probability of any attack, and the likeliest family."""
    by_family = meta.totals(opinions)[:, 1:]
    return by_family.sum(axis=1).clip(0, 1), by_family.argmax(axis=1)


def _centred(scores: Array, threshold: float) -> Array:
    above = scores > threshold
    return np.asarray(0.5 + (scores - threshold) / np.where(above, 1 - threshold, threshold or 1) / 2)


def _vote(role: str, learner: str, score: float, threshold: float) -> dict[str, Any]:
    verdict = "attack" if score > threshold else "benign"
    return {"role": str(role), "learner": str(learner), "verdict": verdict, "score": float(score)}
