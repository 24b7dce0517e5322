"""Fit a whole ensemble, and describe it on its card."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ids_plugin.compiled import Array
from ids_plugin.detect.bundle import EnsembleBundle
from ids_plugin.detect.manifest import Manifest
from ids_plugin.detect.model import MAX_COLUMNS, Model
from ids_plugin.detect.profile import SPECIALISTS, Profile, Thresholds
from ids_plugin.detect.specialists import panel as names
from ids_plugin.detect.specialists.ensemble import ANOMALY, Gating, fuse
from ids_plugin.detect.specialists.members import Trees
from ids_plugin.detect.specialists.panel import Layout, Panel, member
from ids_plugin.errors import UsageError
from ids_plugin.learn.learners import finite, fit_learner
from ids_plugin.learn.metrics import measure
from ids_plugin.learn.sources import Data
from ids_plugin.learn.specialists import gate
from ids_plugin.learn.specialists.normal import fit_novelty, fit_scaling
from ids_plugin.learn.specialists.parts import CAPTURES, architectures, families_of, juries_of, split
from ids_plugin.learn.specialists.recipe import EnsembleRecipe
from ids_plugin.learn.specialists.specialist import Ingredient, best_f1_threshold, fit_specialist
from ids_plugin.learn.specialists.teach import Course, Lesson, forget
from ids_plugin.learn.train import card_for, extras_for

PROFILES = {"balanced": 1.0, "recall": 2.0, "quiet": 1 / 6}
"""Each one's false alarms, as a multiple of the recipe's."""
_ON_TABLES = {"false_alarms": 0.0175, "meta_part": 0.5}  # from training.specialists.unseen
_ON_CAPTURES = {"false_alarms": 0.01, "meta_part": 0.8}  # on a real link, much that is strange is harmless
_TABLE_GATING = Gating(network_share=0.07, network_reserve=256)
_LINK_GATING = Gating(kind_weight=0.5, network_share=0.02, network_reserve=4096)  # a flood has many rows
_LEAST_META = 0.005
META_FOREST = {"n_estimators": 100, "max_depth": 10, "min_samples_leaf": 3}
_CHECK_ROWS = 16  # of each class
_log = logging.getLogger(__name__)


class Training:
    """Constructing it fits the five specialists and the meta-classifier."""

    def __init__(
        self, data: Data, recipe: EnsembleRecipe, checkpoints: Path, juries: Array | None = None
    ) -> None:
        self._data, table = data, data.table
        self._juries = juries_of(table) if juries is None else juries
        self.families, self._classes = families_of(table, data.schema)
        self.columns = table.model_columns()
        if len(self.columns) > MAX_COLUMNS:
            raise UsageError(f"a model holds at most {MAX_COLUMNS} columns; merge some categories")
        networks = architectures(self.families, self._classes, recipe)
        captured = (table.origins != "").any()
        usual, self._gating = (_ON_CAPTURES, _LINK_GATING) if captured else (_ON_TABLES, _TABLE_GATING)
        settled = {name: getattr(recipe, name) or value for name, value in usual.items()}
        chosen = dict(zip(self.families, networks, strict=True))
        self.recipe = recipe.model_copy(update={"networks": chosen, **settled})
        self._meta_alarms = settled["false_alarms"] * settled["meta_part"]
        self._novelty_alarms = settled["false_alarms"] - self._meta_alarms
        self._rows = finite(table.encoded(self.columns))
        self.parts = fit, meta, validation = split(table, self._rows, self._juries, recipe)
        self.scaling = fit_scaling(self._rows[fit], self.columns)
        self.ingredients = [self._specialist(number, checkpoints) for number in range(len(self.families))]
        self.panel = self._panel()
        _log.info("Fitting the novelty specialist and the meta-classifier")
        normal = self._sequences(fit[self._classes[fit] == 0])
        self.novelty = fit_novelty(normal, recipe.components, recipe.seed)
        self.meta_forest = fit_meta(self.panel(self._sequences(meta)), self._classes[meta])
        self._meta = gate.over_classes(self.meta_forest, len(self.families) + 1)
        self._opinions = self.panel(self._sequences(validation))

    def bundle(self, name: str) -> EnsembleBundle:
        """Sets the thresholds, and fits the gates."""
        table, validation = self._data.table, self.parts.validation
        chance = self.fused(self._opinions)[0]
        novelty = self.novelty.scores(self._sequences(validation))
        limits = {
            profile: (
                max(self._cut(chance, factor * self._meta_alarms), _LEAST_META),
                self._cut(novelty, factor * self._novelty_alarms),
            )
            for profile, factor in PROFILES.items()
        }
        gates, profiles = self._gates(limits)
        kinds, owned, namers = self._kinds()
        thresholds, by_specialist = self._specialists_thresholds()
        layout = self.panel.layout._replace(thresholds=thresholds, kinds=owned)
        fitted: dict[str, Any] = {**gates, **namers, names.META: self._meta, names.NOVELTY: self.novelty}
        fitted |= {names.LAYOUT: layout, names.SCALING: self.scaling}
        parts = {part: arrays._asdict() for part, arrays in fitted.items()}
        members = (each.arrays for blend in self.ingredients for each in blend)
        parts |= zip(layout.members.tolist(), members, strict=True)

        by_profile = [
            {"profile": profile, **_rates(table.attack[validation], (chance > known) | (novelty > strange))}
            for profile, (known, strange) in limits.items()
        ]
        summary = (
            f"{len(self.families) + 1} specialists, fitted on {len(table.types):,} {self._data.schema} rows."
        )
        scores = {
            "validation rows, which set the thresholds": by_profile,
            "each specialist on them": by_specialist,
        }
        card, recipe = card_for(self._data, summary, scores), self.recipe.model_dump()
        manifest = Manifest(name, self._data.schema, self.columns, profiles, card, kinds, recipe)
        return EnsembleBundle(manifest, parts, self._check_rows(), extras_for(self._data, self.columns))

    def _sequences(self, chosen: Array) -> Array:
        return self.scaling(self._rows[chosen])

    def _specialist(self, number: int, checkpoints: Path) -> list[Ingredient]:
        """It sees normal rows and its own family's."""

        def lesson(part: Array) -> Lesson:
            own = part[np.isin(self._classes[part], (0, number + 1))]
            return Lesson(self._sequences(own), self._classes[own] > 0)

        family = self.families[number]
        title = f"{family} ({number + 1} of {len(self.families)})"
        course = Course(
            title, self.recipe.networks[family], lesson(self.parts.fit), lesson(self.parts.validation)
        )
        return fit_specialist(course, self.scaling, self.recipe, checkpoints)

    def _panel(self) -> Panel:
        """Its layout has no thresholds or kinds yet."""
        members = [(number, each) for number, blend in enumerate(self.ingredients) for each in blend]
        layout = Layout(
            np.array(self.families),
            np.array(list(self.recipe.networks.values())),
            np.empty(0),
            np.array([f"specialist-{number}-{each.name}" for number, each in members]),
            np.array([np.eye(len(self.families))[number] * each.weight for number, each in members]),
            np.empty(0),
        )
        return Panel(layout, self.scaling, [member(each.arrays, self.scaling.width) for _, each in members])

    def fused(self, opinions: Array) -> tuple[Array, Array]:
        return fuse(Trees(self._meta, len(self.families), len(self.families) + 1), opinions)

    def _cut(self, scores: Array, share: float) -> float:
        """Normal validation rows stay within `share`: those of tables, of captures, and of each jury."""
        table, validation = self._data.table, self.parts.validation
        sources = np.where(table.origins == "", "tables", CAPTURES)
        names = np.where(self._juries == "", sources, self._juries)[validation]
        normal = ~table.attack[validation]
        groups = pd.Series(scores[normal]).groupby(names[normal])
        return float(groups.quantile(1 - share, interpolation="higher").max())

    def _specialists_thresholds(self) -> tuple[Array, list[dict[str, Any]]]:
        thresholds, lines, classes = [], [], self._classes[self.parts.validation]
        for number, (family, network) in enumerate(self.recipe.networks.items()):
            own = np.isin(classes, (0, number + 1))
            attack, scores = classes[own] > 0, self._opinions[own, number]
            thresholds.append(best_f1_threshold(attack, scores))
            blend = ", ".join(f"{each.weight:g} {each.name}" for each in self.ingredients[number])
            line = {"family": family, "network": network, "blend": blend, "threshold": thresholds[-1]}
            lines.append(line | _rates(attack, scores > thresholds[-1]))
        return np.array(thresholds), lines

    def _kinds(self) -> tuple[tuple[str, ...], Array, dict[str, Model]]:
        """All kinds, which of them each family has, and the models that tell a family's apart."""
        row_kinds = self._data.table.kinds
        kinds = np.union1d(row_kinds[self._classes > 0], [ANOMALY])
        owned, namers = [], {}
        for number in range(len(self.families)):
            own = self._classes == number + 1
            present, classes = np.unique(row_kinds[own], return_inverse=True)
            owned.append(np.isin(kinds, present))
            namers[names.KIND.format(number)] = gate.fit_namer(self._rows[own], classes, len(present))
        return tuple(kinds.tolist()), np.array(owned), namers

    def _gates(self, limits: dict[str, tuple[float, float]]) -> tuple[dict[str, Model], dict[str, Profile]]:
        random, most = np.random.RandomState(self.recipe.seed), self.recipe.gate_rows
        _log.info("Fitting the gates")
        taught, held = (
            gate.with_blends(self._rows[random.permutation(part)[:count]], self.columns, random)
            for part, count in (
                (np.r_[self.parts.fit, self.parts.meta], most),
                (self.parts.validation, most // 4 + 1),
            )
        )
        chance, family = self.fused(self.panel(self.scaling(taught)))
        held_chance = self.fused(self.panel(self.scaling(held)))[0]
        held_novelty = self.novelty.scores(self.scaling(held))
        known = chance > limits["recall"][0]
        models = {names.GATE_FAMILY: gate.fit_namer(taught[known], family[known], len(self.families))}
        profiles = {}
        for profile, (meta, novelty) in limits.items():
            models[names.GATE.format(profile)] = trees = gate.fit_gate(taught, chance > meta)
            doubt = gate.doubt_for(trees, held, held_chance > meta, held_novelty > novelty)
            profiles[profile] = Profile(SPECIALISTS, Thresholds(meta, novelty, doubt), self._gating._asdict())
        return models, profiles

    def _check_rows(self) -> Array:
        """Each cell comes from another training row, since a bundle may go where the data must not."""
        random, places = np.random.RandomState(self.recipe.seed), np.arange(len(self.columns))
        sides = (np.flatnonzero(self._classes == number) for number in range(len(self.families) + 1))
        return np.concatenate(
            [self._rows[random.choice(own, (_CHECK_ROWS, len(places))), places] for own in sides]
        )


def fit_meta(opinions: Array, classes: Array) -> Any:
    """Rare families weigh more, by the square root of their rarity."""
    return fit_learner("RF", META_FOREST, opinions, classes, np.bincount(classes)[classes] ** -0.5)


def train_specialists(recipe: EnsembleRecipe, data: Data, out: Path) -> EnsembleBundle:
    """Checkpoints lie beside `out` until the bundle is saved there."""
    out = out.resolve()
    checkpoints = out.with_name(f"{out.name}.checkpoints")
    bundle = Training(data, recipe, checkpoints).bundle(out.name)
    bundle.save(out)
    forget(checkpoints)
    return bundle


def _rates(attack: Array, flagged: Array) -> dict[str, Any]:
    scores = measure(attack, flagged)
    return {
        "attack_rows": int(attack.sum()),
        "recall": scores.recall,
        "precision": scores.precision,
        "false_alarms": scores.fp / (scores.fp + scores.tn),
    }
