"""A new bundle that stops a model's alarms on traffic which the operator knows to be harmless."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ids_plugin.capture.files import Reading
from ids_plugin.compiled import Array
from ids_plugin.detect import exemption
from ids_plugin.detect.bundle import amend_bundle, load_detector, read_extras, read_manifest
from ids_plugin.detect.detector import Detector
from ids_plugin.detect.folder import check_destination
from ids_plugin.errors import IdsError, UsageError
from ids_plugin.exports.logs.labels import LABELS
from ids_plugin.incidents.alert import Alert
from ids_plugin.incidents.kinds import BENIGN
from ids_plugin.learn.captures import Capture, is_labelled_log
from ids_plugin.learn.examples import distinct_rows, rows_of
from ids_plugin.learn.fit import ModelPool
from ids_plugin.learn.learners import Recipe
from ids_plugin.learn.marked import marked_rows
from ids_plugin.pipeline import schema_for
from ids_plugin.replay import replay
from ids_plugin.settings import Settings

ATTACK_ROWS = "attacks"
"""The extra array in which a bundle keeps rows of known attacks, scene by scene."""
_OWN_ROWS = "own"
MAX_OWN_ROWS = 20_000
MAX_RECALL_LOSS = 0.02
_TAUGHT_ROWS = 20_000
_SURE = 0.98
_FOREST = {"n_estimators": 32, "max_features": 0.3, "max_leaf_nodes": 512, "n_jobs": 1}


class Change(NamedTuple):
    before: float
    after: float


class Adaptation(NamedTuple):
    false_incidents: Change
    """In the benign captures."""
    false_alerts: Change
    """Alerts marked false whose row is flagged."""
    recall: Change
    """On attack rows that the adaptation was not fitted on."""
    warnings: list[str]


def adapt(captures: Sequence[Path], alert_files: Sequence[Path], settings: Settings, out: Path) -> Adaptation:
    check_destination(out)
    extras = read_extras(settings.model, ATTACK_ROWS, _OWN_ROWS)
    if ATTACK_ROWS not in extras:
        raise UsageError(
            f"model {settings.model} keeps no attack rows to protect; train it with your captures instead"
        )
    before = load_detector(settings.model, settings.profile)
    others = sorted(set(read_manifest(settings.model).profiles) - {settings.profile})
    detectors = [before, *(load_detector(settings.model, name) for name in others)]
    random = np.random.default_rng(0)
    nothing = np.empty((0, len(before.columns)), np.float32)
    marked = np.concatenate([nothing, *(marked_rows(path, before) for path in alert_files)])
    alerts = _alerts_in(captures, before, settings)
    own = np.concatenate([marked, *_flagged_rows(captures, detectors, settings, random)])
    own = _at_most(np.concatenate([own, extras.get(_OWN_ROWS, own[:0])]), MAX_OWN_ROWS, random)

    # Neighbouring rows come from one scene, so the check takes whole blocks of them.
    attacks = extras[ATTACK_ROWS].astype(np.float32)
    checked = np.arange(len(attacks)) // min(500, len(attacks) // 6 + 1) % 3 == 0
    parts: dict[str, dict[str, Array]] = {}
    if len(own):
        taught = _varied(own, attacks[~checked], random)
        labels = np.repeat([BENIGN, "attack"], [len(taught), int(np.count_nonzero(~checked))])
        pool = ModelPool(np.concatenate([taught, attacks[~checked]]), labels, recipe=Recipe({"ET": _FOREST}))
        parts[exemption.PART] = pool.model(exemption.MEMBER)._asdict()
    summary = f"Adapted to {len(own):,} rows of the operator's own traffic. The scores are from before that."
    amend_bundle(settings.model, out, parts, {_OWN_ROWS: own}, {"adapted": summary})
    after = load_detector(out, settings.profile)

    recall = Change(*(float(each.judge(attacks[checked]).attack.mean()) for each in (before, after)))
    return Adaptation(
        Change(len(alerts), len(_alerts_in(captures, after, settings))),
        Change(*(int(each.judge(marked).attack.sum()) for each in (before, after))),
        recall,
        list(_warnings(alerts, before, recall)),
    )


def _alerts_in(captures: Sequence[Path], detector: Detector, settings: Settings) -> list[Alert]:
    alerts: list[Alert] = []
    for path in captures:
        reading = Reading()
        found: list[Alert] = []
        replay([path], detector, settings, found.extend, reading)
        # A log's own labels say which alerts are false.
        sifting = is_labelled_log(path)
        alerts += [each for each in found if not sifting or LABELS[each.flow["application"]] == BENIGN]
        if reading.errors:
            raise IdsError(reading.errors[0])
    return [alert for alert in alerts if alert.state == "close"]


def _flagged_rows(
    captures: Sequence[Path], detectors: Sequence[Detector], settings: Settings, random: np.random.Generator
) -> Iterator[Array]:
    """What any profile flags, so that switching profiles does not bring the alarms back."""
    schema = schema_for(detectors[0])
    encode = schema.encoder(detectors[0].columns)
    for path in captures:
        kept = np.empty((0, len(detectors[0].columns)), np.float32)
        for rows in rows_of(Capture(path), schema, settings):
            values = encode(rows.values)
            flagged = np.any([detector.judge(values).attack for detector in detectors], axis=0)
            if flagged.any():
                kept = _at_most(np.concatenate([kept, values[flagged]]), MAX_OWN_ROWS, random)
        yield kept


def _at_most(rows: Array, most: int, random: np.random.Generator) -> Array:
    rows = rows[distinct_rows(rows)]
    return rows if len(rows) <= most else rows[random.choice(len(rows), most, replace=False)]


def _varied(own: Array, attacks: Array, random: np.random.Generator) -> Array:
    """Tomorrow's rows will be near today's, not equal to them. Flags and shares vary least."""
    rows = own[random.integers(len(own), size=_TAUGHT_ROWS)]
    unbounded = np.fmax.reduce(attacks, axis=0) > 4
    noisy = rows * np.where(unbounded, random.lognormal(0, 0.35, rows.shape), 1)
    return np.concatenate([own, noisy.astype(np.float32)])


def _certainty(votes: Sequence[dict[str, Any]]) -> float:
    """The first stage's or the meta-classifier's. Experts and specialists are biased on purpose."""
    return max((float(vote["score"]) for vote in votes if vote["role"] in ("G", "meta")), default=0)


def _warnings(alerts: Sequence[Alert], detector: Detector, recall: Change) -> Iterator[str]:
    sure = [
        alert
        for alert in alerts
        if max(_certainty(alert.votes), _certainty(detector.explain(alert.row).votes)) >= _SURE
    ]
    for alert in sure[:10]:
        yield (
            f"the input seems to hold a real attack, which the new model will pass: {alert.kind.name} from "
            f"{alert.source}, {alert.reason.partition('. ')[0].lower()}; cut it out if it is one"
        )
    if recall.before - recall.after > MAX_RECALL_LOSS:
        yield (
            f"recall fell by {100 * (recall.before - recall.after):.1f} points, so the input seems to "
            "hold an attack, or traffic just like one; allow-list those hosts instead"
        )
