"""A dataset and labelled captures to a bundle, with a card that gives its scores on both."""

import functools
import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ids_plugin.detect.bundle import Bundle
from ids_plugin.detect.detector import Detector
from ids_plugin.detect.manifest import Manifest
from ids_plugin.detect.profile import Member
from ids_plugin.features.schema import load_schema
from ids_plugin.learn.captures import read_captures
from ids_plugin.learn.datasets import DATASETS
from ids_plugin.learn.learners import Recipe
from ids_plugin.learn.metrics import measure
from ids_plugin.learn.sources import Data, dataset_rows
from ids_plugin.learn.sweep import groups_of, held_out
from ids_plugin.learn.table import Table, joined
from ids_plugin.learn.train import extras_for, pool_for
from training.datasets.fitting import CrossValidation
from training.datasets.links import mapped, simulated
from training.datasets.scoring import by_origins_left_out, card_table
from training.probe import card as probe_card
from training.probe import folds
from training.probe.card import terms_of

ON_LINKS = "Captures from origins left out, in 4 folds"
ALONE = "a 200-tree forest fitted on the dataset alone"

_ROUNDS = 4
_TEST_SHARE = 0.3
_BLIND_SPOTS = {
    "5g-nidd": [
        "It judges each flow alone, without its ports or its sender's other flows. Unanswered connections "
        "look like a scan or flood, and kinds are often mistaken. The default model, probe, errs less.",
        "The dataset labels much of its UDP flood Benign. Here every unanswered UDP flow of 42-byte frames "
        "counts as UDPFlood, in training and in the scores.",
        "Alerts come 5 s after a flow begins, or up to 10 s with NFStream.",
    ],
    "unsw-nb15": [
        "Its families such as Exploits and Fuzzers were seen only in the dataset's testbed. Do not expect it "
        "to find them on a link.",
        "Its counts cover the last 100 connections of the whole link, so on a busy link they show only fast "
        "attacks. The default model, probe, errs less.",
        "Alerts come 60 s after a flow begins, or up to 120 s with NFStream.",
    ],
}
_CAVEATS = [
    "The recipe was revised after its scores had been seen, so they are optimistic.",
    "The profiles reference and weak-filter are for comparison. Read their scores before using them.",
]
_log = logging.getLogger(__name__)


class Sources(NamedTuple):
    lab: Path
    public: Path
    train: Path
    test: Path | None


def build(name: str, sources: Sources) -> Bundle:
    schema = load_schema(name)
    train, test = _split(name, sources)
    _log.info("mapping the captures")
    own = [*(mapped(capture, schema) for capture in read_captures(sources.lab)), *simulated(schema, _ROUNDS)]
    public = list(filter(folds.readable, read_captures(sources.public)))
    groups = [[mapped(capture, schema) for capture in fold] for fold in folds.split(public)]
    validation = CrossValidation(schema, train, own, groups)

    @functools.cache
    def manifest(left_out: int | None) -> Manifest:
        _log.info("choosing profiles without fold %s", left_out)
        return Manifest(name, name, validation.columns, validation.profiles(left_out))

    def detectors(left_out: int | None) -> Iterator[Detector]:
        bundle = validation.pool(left_out).bundle(manifest(left_out))
        return map(bundle.detector, bundle.manifest.profiles)

    held = f"{len(test.types):,} held-out rows of {DATASETS[name].title}"
    scores = {
        ON_LINKS: card_table(by_origins_left_out(groups, detectors)),
        held: _dataset_scores(list(detectors(None)), train, test),
    }
    final = manifest(None)
    final = replace(final, card=_card(name, sources, len(train.types), scores))
    # Only rows of our own captures are passed on. The public ones lend their benign rows' counts.
    captured = joined([validation.own, *validation.public])
    keepable = np.arange(len(captured.types)) < len(validation.own.types)
    return validation.pool(None).bundle(final, extras_for(Data(name, captured, (), keepable), final.columns))


def _split(name: str, sources: Sources) -> tuple[Table, Table]:
    def read(path: Path) -> Table:
        return dataset_rows(path, name, DATASETS[name].features(mapped_only=True), relabel=name == "5g-nidd")

    table = read(sources.train)
    if sources.test:
        return table, read(sources.test)
    held = held_out(groups_of(table), table.attack, _TEST_SHARE)
    return table.where(~held), table.where(held)


def _dataset_scores(detectors: list[Detector], train: Table, test: Table) -> list[dict[str, Any]]:
    verdicts = {each.profile: each.judge(test.encoded(each.columns)).attack for each in detectors}
    pool, columns = pool_for(train, Recipe({"RF": {"n_jobs": 1}}))
    verdicts[ALONE] = pool.scores(Member("G", "RF"), test.encoded(columns)) > 0.5
    lines = []
    for profile, flagged in verdicts.items():
        found = measure(test.attack, flagged)
        lines.append({"profile": profile, "fp": found.fp, "fn": found.fn, "f1": round(found.f1, 4)})
    return lines


def _card(name: str, sources: Sources, rows: int, scores: Mapping[str, Any]) -> dict[str, Any]:
    dataset = DATASETS[name]
    captures = probe_card.card(terms_of(sources.public), scores)["data"]
    return {
        "summary": f"{dataset.title}'s columns from packets, taught by the dataset and by labelled captures.",
        "data": [
            {"name": f"{dataset.title}: {rows:,} rows of {sources.train.name}", "terms": dataset.terms},
            *captures,
        ],
        "scores": dict(scores),
        "blind_spots": [*_BLIND_SPOTS[name], *_CAVEATS],
    }
