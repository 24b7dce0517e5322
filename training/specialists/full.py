"""Rebuild nsl-kdd-full, and print the paper's tables beside ours.

    python -m training.specialists.full FOLDER CACHE models/nsl-kdd-full

FOLDER holds KDDTrain+, KDDTest+ and KDDTest-21. The test sets are read only once the bundle is complete.
"""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np
from sklearn.ensemble import RandomForestClassifier

from ids_plugin.compiled import Array
from ids_plugin.detect.bundle import EnsembleBundle
from ids_plugin.detect.specialists.ensemble import SpecialistEnsemble
from ids_plugin.learn.display import table as tabulated
from ids_plugin.learn.learners import SEED, fit_learner
from ids_plugin.learn.metrics import measure, roc_auc
from ids_plugin.learn.sources import Selection, gather
from ids_plugin.learn.specialists.recipe import EnsembleRecipe
from ids_plugin.learn.specialists.train import Training
from ids_plugin.learn.table import Table, read_table

Line = dict[str, Any]

_MEASURES = ("accuracy", "precision", "recall", "f1", "roc_auc")
_PAPER = {  # tables III to VI, and VIII
    "DoS": (0.94, 0.96, 0.90, 0.93),
    "Probe": (0.96, 0.88, 0.93, 0.90),
    "R2L": (0.95, 0.85, 0.92, 0.88),
    "U2R": (0.99, 0.50, 0.72, 0.58, 0.9682),
    "KDDTest+": (0.9952, 0.9933, 0.9982, 0.9958, 0.9995),
    "KDDTest-21": (0.9910, 0.9914, 0.9976, 0.9945, 0.9974),
}
_PAPER_COUNTS = {"KDDTest+": (9711, 7460, 2421, 2952), "KDDTest-21": (2152, 4344, 2402, 2952)}  # table VII
_GROUPS = {"normal": ["benign"], "DoS": ["DoS"], "Probe": ["Probe"], "R2L and U2R": ["R2L", "U2R"]}


def file_in(folder: Path, name: str) -> Path:
    for path in sorted(folder.glob(f"{name}.txt*")):
        return path
    raise click.UsageError(f"{folder} has no {name}.txt; download NSL-KDD into it")


def scored(truth: Array, flagged: Array, scores: Array) -> Line:
    line = measure(truth, flagged)._asdict() | {"roc_auc": roc_auc(truth, scores)}
    return {name: line[name] for name in (*_MEASURES, "mcc")} | {
        "false_alarms": float(flagged[~truth].mean())
    }


def _paper(name: str) -> Line:
    return dict(zip(_MEASURES, _PAPER[name], strict=False))


def by_specialist(detector: SpecialistEnsemble, test: Table, opinions: Array) -> Iterator[Line]:
    """Each scores the normal rows and its own family's."""
    layout = detector.panel.layout
    for family, threshold, scores in zip(
        layout.families.tolist(), layout.thresholds, opinions.T, strict=True
    ):
        own = ~test.attack | (test.families == family)
        yield {"family": family, "by": "paper", **_paper(family)}
        yield {
            "family": family,
            "by": "ours",
            **scored(test.attack[own], scores[own] > threshold, scores[own]),
        }


def counts(name: str, test: Table) -> Iterator[Line]:
    ours = [int(np.isin(test.families, families).sum()) for families in _GROUPS.values()]
    for by, numbers in (("paper", _PAPER_COUNTS[name]), ("ours", ours)):
        yield {"set": name, "by": by, **dict(zip(_GROUPS, numbers, strict=True))}


def study(training: Training, bundle: EnsembleBundle, train: Table, folder: Path) -> dict[str, list[Line]]:
    boosted = fit_learner("HGB", {}, train.encoded(training.columns), train.attack)
    tables: dict[str, list[Line]] = {"profiles": [], "table VII": [], "table VIII and the ablation": []}
    for name in _PAPER_COUNTS:
        test = read_table(file_in(folder, name), "nsl-kdd")
        rows, truth, lines = test.encoded(training.columns), test.attack, {"paper": _paper(name)}
        balanced, opinions = bundle.detector(), training.panel(training.scaling(rows))
        chance, alone = training.fused(opinions)[0], boosted.predict_proba(rows)[:, 1]
        lines["one boosted model"] = scored(truth, alone > 0.5, alone)
        lines["four specialists"] = scored(truth, chance > balanced.thresholds.meta, chance)
        for profile in bundle.manifest.profiles:
            scores = bundle.detector(profile).scores(rows)
            tables["profiles"].append(
                {"set": name, "profile": profile, **scored(truth, scores > 0.5, scores)}
            )
            if profile == "balanced":
                lines["all five"], found = scored(truth, scores > 0.5, scores), scores > 0.5
        tables["table VII"] += counts(name, test)
        tables["table VIII and the ablation"] += [
            {"set": name, "by": by, **each} for by, each in lines.items()
        ]
        if name == "KDDTest+":
            tables["tables III to VI"] = list(by_specialist(balanced, test, opinions))
            seen = np.isin(test.types, train.types)
            tables["recall on KDDTest+"] = [
                {"attack names": title, "rows": int(own.sum()), "recall": float(found[own].mean())}
                for title, own in (("in KDDTrain+", truth & seen), ("new", truth & ~seen))
            ]
            leaked = (
                RandomForestClassifier(random_state=SEED).fit(opinions, truth).predict_proba(opinions)[:, 1]
            )
            tables["meta-classifier fitted on KDDTest+ itself: not a result"] = [
                scored(truth, leaked > 0.5, leaked)
            ]
    return tables


def show(tables: dict[str, list[Line]]) -> None:
    for title, lines in tables.items():
        names = list(dict.fromkeys(name for line in lines for name in line))
        click.echo(
            f"{title}\n\n{tabulated(names, ([line.get(name, '') for name in names] for line in lines))}\n"
        )


def carded(
    bundle: EnsembleBundle, summary: str, scores: dict[str, list[Line]], spots: list[str]
) -> EnsembleBundle:
    card = bundle.manifest.card
    changes = {
        "summary": summary,
        "scores": scores | card["scores"],
        "blind_spots": spots + card["blind_spots"],
    }
    return replace(bundle, manifest=replace(bundle.manifest, card={**card, **changes}))


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("cache", type=click.Path(file_okay=False, path_type=Path))
@click.argument("out", type=click.Path(file_okay=False, path_type=Path))
def main(folder: Path, cache: Path, out: Path) -> None:
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    data = gather([file_in(folder, "KDDTrain+")], "nsl-kdd", Selection())._replace(keepable=False)
    training = Training(data, EnsembleRecipe(), cache)
    bundle = training.bundle("nsl-kdd-full")
    show(tables := study(training, bundle, data.table, folder))
    summary = "The specialist ensemble on all 41 columns of NSL-KDD. For tables; on packets use nsl-kdd."
    carded(bundle, summary, {"the test sets, which shaped nothing": tables["profiles"]}, []).save(out)


if __name__ == "__main__":
    main()
