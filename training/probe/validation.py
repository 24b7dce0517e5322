"""Nested cross-validation: a fold's profiles are chosen on the other folds, and only then tried on it."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.detect.bundle import Bundle, load_detector
from ids_plugin.detect.detector import Detector
from ids_plugin.detect.manifest import Manifest
from ids_plugin.detect.profile import Profile
from ids_plugin.features.probe.extractor import SCHEMA
from ids_plugin.learn.captures import Capture
from ids_plugin.learn.fit import ModelPool
from training.probe import trials
from training.probe.baseline import FixedThresholds
from training.probe.corpus import united
from training.probe.dice import Dice
from training.probe.fitting import Corpora
from training.probe.selection import FIRST_STAGE, WISHES, choose, errors_of

_log = logging.getLogger(__name__)


class CrossValidation:
    def __init__(self, lab: Sequence[Capture], folds: Sequence[Sequence[Capture]], work: Path) -> None:
        work.mkdir(parents=True, exist_ok=True)
        self.corpora = Corpora(lab, folds, work)
        self._folds, self._work = folds, work
        self._pool: tuple[frozenset[int], ModelPool] | None = None

    def trials(self, fold: int) -> Iterator[trials.Result]:
        captures, scratch, folder = self._folds[fold], self._work / "trial.pcap", self.fold_bundle(fold)
        detectors: list[Detector] = [load_detector(folder, name) for name in WISHES]
        detectors.append(FixedThresholds(self.corpora.training(self._others(fold))))
        _log.info("trying fold %d", fold)
        for trial in trials.plain(captures):
            yield from (trials.run(trial, detector) for detector in detectors)
        for setting in (
            trials.in_tunnels(captures, scratch),
            trials.in_a_crowd(captures, scratch, Dice(fold)),
            trials.plain(captures, "nfstream"),
        ):
            yield from (trials.run(trial, detectors[0]) for trial in setting)

    def fold_bundle(self, fold: int) -> Path:
        """A bundle that neither its fitting nor its choice of profiles has shown this fold to."""
        if not (folder := self._work / f"without-{fold}").exists():
            profiles = choose(sum((self._errors(inner, fold) for inner in self._others(fold)), np.zeros(2)))
            self._errors(fold)
            self._pool_without(fold).bundle(_manifest(profiles, {})).save(folder)
        return folder

    def final_bundle(self, card: Mapping[str, Any], extras: Mapping[str, Array]) -> Bundle:
        profiles = choose(sum(map(self._errors, self._others()), np.zeros(2)))
        del profiles[FIRST_STAGE]
        return self._pool_without().bundle(_manifest(profiles, card), extras)

    def _others(self, *left_out: int) -> list[int]:
        return [fold for fold in range(len(self._folds)) if fold not in left_out]

    def _pool_without(self, *left_out: int) -> ModelPool:
        if not self._pool or self._pool[0] != frozenset(left_out):
            _log.info("fitting on folds %s", self._others(*left_out))
            self._pool = frozenset(left_out), self.corpora.pool(self._others(*left_out))
        return self._pool[1]

    def _errors(self, fold: int, *also_out: int) -> Array:
        """The candidates' errors on a fold. One pool serves each fold that it leaves out."""
        left_out = sorted([fold, *also_out])
        names = "".join(map(str, left_out))
        paths = {each: self._work / f"errors-{each}-without-{names}.npy" for each in left_out}
        if not paths[fold].exists():
            for each in left_out:
                rows = united([self.corpora.public(each), self.corpora.unseen])
                np.save(paths[each], errors_of(self._pool_without(*left_out), rows))
        return np.asarray(np.load(paths[fold]))


def _manifest(profiles: Mapping[str, Profile], card: Mapping[str, Any]) -> Manifest:
    return Manifest("probe", SCHEMA.name, SCHEMA.names, profiles, card)
