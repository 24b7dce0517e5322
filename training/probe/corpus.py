"""The training rows, kept apart by the origin of the captures that they were made from.

Lab recordings and made-up scenes have no origin that is ever tested on, so every fold trains on them.
"""

import logging
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.features.probe.extractor import SCHEMA
from ids_plugin.incidents.kinds import BENIGN
from ids_plugin.learn.captures import Capture
from ids_plugin.learn.examples import concatenated, digests, distinct_rows, teachable, thinned
from training.probe import mixes, scenes
from training.probe.dice import Dice
from training.probe.scenes import Scene

Suspicion = Callable[[Array], Array]
"""A rough model's probability for each row, by which the benign rows most worth learning are picked."""

_ROWS_PER_SCENE = 24
_log = logging.getLogger(__name__)


class Corpus(NamedTuple):
    values: Array
    labels: Array
    scenes: Array
    """A number for each row's scene."""
    copies: Array
    """How many rows of its scene were equal to each."""
    peaceful: Array
    """Whether each row's scene is free of attacks, so that an incident in it would be false."""

    def where(self, which: Array) -> "Corpus":
        return Corpus(*(part[which] for part in self))


def united(parts: Sequence[Corpus]) -> Corpus:
    firsts = np.cumsum([0, *(part.scenes.max(initial=-1) + 1 for part in parts)])
    numbered = [part._replace(scenes=part.scenes + first) for part, first in zip(parts, firsts, strict=False)]
    return Corpus(*map(np.concatenate, zip(*numbered, strict=True)))


def sampled(played: Iterable[Scene], suspicion: Suspicion | None, dice: Dice) -> Corpus:
    samples = []
    for scene in played:
        examples = teachable(scenes.examples_of(scene), SCHEMA)
        attack, benign = (examples.where((examples.labels == BENIGN) == side) for side in (False, True))
        share = int(np.clip(len(benign.labels) / 50, _ROWS_PER_SCENE / 2, 10 * _ROWS_PER_SCENE))
        parts = [thinned(attack, 2 * _ROWS_PER_SCENE, dice), thinned(benign, share, dice)]
        if suspicion and len(benign.labels):
            benign = benign.where(distinct_rows(benign.values))
            scores = suspicion(benign.values)
            hardest = np.argsort(-scores)[: min(np.count_nonzero(scores > 0.01), 4 * share)]
            parts.append(thinned(benign.where(hardest), share, dice))
        sample = concatenated(parts, len(SCHEMA.columns))
        sample = sample.where(distinct_rows(sample.values))
        known, counts = np.unique(digests(examples.values), return_counts=True)
        copies = counts[np.searchsorted(known, digests(sample.values))]
        samples.append(
            Corpus(*sample, np.zeros_like(copies), copies, np.full(len(copies), scene.kind == BENIGN))
        )
    return united(samples)


def _staged(originals: Iterable[Scene], backgrounds: Sequence[Scene], dice: Dice) -> Iterator[Scene]:
    for scene in originals:
        if backgrounds and len(scene.packets) and dice.chance(0.25):
            scene = scenes.overlaid(scene, dice.one_of(*backgrounds), dice)
        yield scenes.metered(scenes.mirrored(scene, dice), dice)


def _multiplied(captures: Sequence[Capture], copies: Callable[[Capture], int], dice: Dice) -> Iterator[Scene]:
    for capture in captures:
        scene = scenes.recorded(capture)
        if len(scene.packets):
            yield scene
            yield from (scenes.varied(scene, dice) for _ in range(copies(capture)))


def _crowds(habits: Sequence[Array], count: int, most: int, dice: Dice) -> Iterator[Scene]:
    return (scenes.crowd(dice, habits, most) for _ in range(count))


def common_scenes(lab: Sequence[Capture], rounds: int, dice: Dice) -> Iterator[Scene]:
    backgrounds = list(_crowds([], 2 * rounds, 150, dice))
    yield from _staged(scenes.invented(dice, rounds), backgrounds, dice)
    yield from _staged(_multiplied(lab, lambda _: rounds // 4, dice), backgrounds, dice)
    yield from _staged(_crowds([], 3 * rounds, 10_000, dice), [], dice)
    yield from _staged((scenes.multitude(dice) for _ in range(rounds // 8)), [], dice)


def habits_of(captures: Iterable[Capture]) -> list[Array]:
    benign = (capture for capture in captures if capture.kind == BENIGN)
    return [
        habit for capture in benign if len(habit := mixes.as_subscriber(scenes.recorded(capture).packets))
    ]


def public_scenes(captures: Sequence[Capture], rounds: int, dice: Dice) -> Iterator[Scene]:
    """Scenes that draw on these captures and on no other public one."""
    habits = habits_of(captures)
    backgrounds = list(_crowds(habits, rounds, 100, dice))
    alike = Counter((capture.origin, capture.kind) for capture in captures)

    def copies(capture: Capture) -> int:
        """A hundred similar files of one origin count for more than a single file, but not a hundredfold."""
        return int(max(rounds / 2 / alike[capture.origin, capture.kind] ** 0.5, 3))

    yield from map(scenes.recorded, captures)
    yield from _staged(_multiplied(captures, copies, dice), backgrounds, dice)
    yield from _staged(_crowds(habits, rounds, 2500, dice), [], dice)
    for scene in scenes.invented(dice, 1):
        yield scenes.mirrored(scenes.overlaid(scene, dice.one_of(*backgrounds), dice), dice)


def cached(path: Path, make: Callable[[Dice], Corpus]) -> Corpus:
    """The file's name seeds its rows. Delete it to make them again."""
    if not path.exists():
        _log.info("making %s", path.name)
        corpus = make(Dice(zlib.crc32(path.name.encode())))
        np.savez(draft := path.with_suffix(".draft.npz"), **corpus._asdict())
        draft.replace(path)
    with np.load(path) as arrays:
        return Corpus(**arrays)
