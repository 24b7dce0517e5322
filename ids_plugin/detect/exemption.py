"""What `adapt` adds to a bundle: a last look at flagged rows, which clears those like the operator's own.

It can only take alarms away, and it leaves the model beneath as it was, whatever its method or profile.
"""

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.detect.detector import Detector, Explanation, Verdicts
from ids_plugin.detect.inspection import CounterInspection
from ids_plugin.detect.manifest import Manifest
from ids_plugin.detect.model import Model
from ids_plugin.detect.profile import KIND_MODEL, Member, Profile

PART = "exemption"
MEMBER = Member("G", "ET")


class Exempting:
    """`model` tells attacks from the operator's traffic."""

    def __init__(self, base: Detector, model: Model) -> None:
        self._base = base
        self.model, self.profile, self.schema, self.usual = base.model, base.profile, base.schema, base.usual
        self.columns, self.kinds, self.settings = base.columns, base.kinds, base.settings
        manifest = Manifest(PART, base.schema, base.columns, {PART: Profile(MEMBER.learner)}, kinds=(PART,))
        one_kind = Model(np.zeros(1), np.array(False))
        self._last_look = CounterInspection(manifest, PART, {MEMBER.name: model, KIND_MODEL: one_kind})

    def judge(self, rows: Array) -> Verdicts:
        verdicts = self._base.judge(rows)
        if len(flagged := np.flatnonzero(verdicts.attack)):
            cleared = flagged[~self._last_look.judge(rows[flagged]).attack]
            verdicts.attack[cleared] = verdicts.kind[cleared] = 0
        return verdicts

    def scores(self, rows: Array) -> Array:
        """Attacks are above 0.5. A flagged row takes the last look's score if that is lower."""
        scores: Array = self._base.scores(rows)  # type: ignore[attr-defined]
        flagged = scores > 0.5
        scores[flagged] = np.minimum(scores[flagged], self._last_look.scores(rows[flagged]))
        return scores

    def explain(self, row: Array) -> Explanation:
        votes, drivers = self._base.explain(row)
        return Explanation([*votes, self._last_look.explain(row).votes[0] | {"role": PART}], drivers)
