"""How a detector of any dataset's schema does on captures whose origins it never trained on."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ids_plugin.capture.files import Reading
from ids_plugin.detect.detector import Detector
from ids_plugin.incidents.alert import Alert
from ids_plugin.incidents.kinds import BENIGN
from ids_plugin.learn.outcome import Outcome, outcome_of
from ids_plugin.pipeline import schema_for
from ids_plugin.replay import replay
from ids_plugin.settings import Limits, Settings
from training.datasets.links import FLOWS, Mapped, benign_values

_SETTINGS = Settings(limits=Limits(flows=FLOWS))


class LinkScore(NamedTuple):
    benign_flows: int
    flagged: int
    attacks: list[Outcome]
    """An attack capture is found when `replay` opens an incident on its hosts."""


def link_score(detector: Detector, captures: Sequence[Mapped]) -> LinkScore:
    schema = schema_for(detector)
    benign = schema.encoder(detector.columns)(benign_values(captures, schema))
    attacks = []
    for capture in (each.capture for each in captures if each.capture.kind != BENIGN):
        alerts: list[Alert] = []
        replay([capture.path], detector, _SETTINGS, alerts.extend, Reading())
        attacks.append(outcome_of(capture, alerts))
    return LinkScore(len(benign), int(detector.judge(benign).attack.sum()), attacks)


def by_origins_left_out(
    folds: Sequence[Sequence[Mapped]], detectors_without: Callable[[int], Iterable[Detector]]
) -> dict[str, LinkScore]:
    """By profile. `detectors_without` gives one for each profile, made without the fold of that number."""
    totals: dict[str, LinkScore] = {}
    for number, fold in enumerate(folds):
        for detector in detectors_without(number):
            before, new = totals.get(detector.profile, LinkScore(0, 0, [])), link_score(detector, fold)
            totals[detector.profile] = LinkScore(
                before.benign_flows + new.benign_flows,
                before.flagged + new.flagged,
                before.attacks + new.attacks,
            )
    return totals


def card_table(scores: Mapping[str, LinkScore]) -> list[dict[str, Any]]:
    return [
        {
            "profile": profile,
            "benign flows flagged": f"{score.flagged / score.benign_flows:.2%} of {score.benign_flows:,}",
            "attack captures found": f"{sum(each.found for each in score.attacks)} of {len(score.attacks)}",
            "named rightly": sum(each.named for each in score.attacks),
        }
        for profile, score in scores.items()
    ]
