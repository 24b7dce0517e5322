"""Model bundles described for a person."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ids_plugin.detect.manifest import Manifest
from ids_plugin.detect.profile import SPECIALISTS, EnsembleThresholds, Profile


def show_list(manifests: Sequence[Manifest], console: Console) -> None:
    rows = [
        {
            "model": each.name,
            "schema": each.schema,
            "profiles": ", ".join(each.profiles),
            "summary": each.card.get("summary", ""),
        }
        for each in manifests
    ]
    console.print(_table(rows))
    console.print("For a model's card: ids-plugin models NAME")


def show_card(manifest: Manifest, console: Console) -> None:
    card = manifest.card
    profiles = [
        {
            "profile": name,
            "detector": profile.detector,
            "thresholds": _thresholds(profile),
            **profile.settings,
        }
        for name, profile in manifest.profiles.items()
    ]
    # A category's one-hot columns are one feature.
    features = list(dict.fromkeys(name.partition("=")[0] for name in manifest.columns))
    sections = {
        f"{manifest.name} (schema {manifest.schema})": card.get("summary", "No summary."),
        "Adapted": card.get("adapted"),
        "Data and terms": card.get("data"),
        "Kinds": ", ".join(manifest.kinds),
        f"Features ({len(features)})": ", ".join(features),
        "Profiles": profiles,
        **{f"Scores: {heading}": scores for heading, scores in card.get("scores", {}).items()},
        "Blind spots": "\n".join(f"- {spot}" for spot in card.get("blind_spots", ())),
    }
    for heading, content in sections.items():
        if content:
            console.print(Text(heading, style="bold"))
            console.print(_table(content) if isinstance(content, list) else Text(str(content)), end="\n")
            console.print()


def _thresholds(profile: Profile) -> str:
    if profile.detector == SPECIALISTS:
        return ", ".join(
            f"{name} {value:.3g}" for name, value in EnsembleThresholds(*profile.thresholds)._asdict().items()
        )
    return " ".join(f"{value:g}" for value in profile.thresholds)


def _table(rows: Sequence[Mapping[str, Any]]) -> Table:
    names = list(dict.fromkeys(name for row in rows for name in row))
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for name in names:
        table.add_column(Text(name.replace("_", " ")), overflow="fold")
    for row in rows:
        cells = (row.get(name, "") for name in names)
        table.add_row(*(Text(f"{cell:.4g}" if isinstance(cell, float) else str(cell)) for cell in cells))
    return table
