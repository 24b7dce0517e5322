"""The labels of a folder of recordings."""

import csv
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from training.lab.hosts import CLIENT, SERVER
from training.lab.scenario import Scenario


class Row(NamedTuple):
    file: str
    group: str
    kind: str
    origin_repo: str
    attackers: str
    victims: str
    mixed: str
    licence: str
    notes: str


def label(scenario: Scenario) -> Row:
    attack = scenario.kind != "benign"
    victims = "*" if scenario.kind == "host_sweep" else SERVER
    notes = [
        f"client: {scenario.client}",
        scenario.setup and f"server: {scenario.setup}",
        scenario.mbit and f"link: {scenario.mbit} Mbit/s",
    ]
    return Row(
        file=scenario.file,
        group="attack" if attack else "benign",
        kind=scenario.kind,
        origin_repo="lab",
        attackers=CLIENT if attack else "",
        victims=victims if attack else "",
        mixed="no",
        licence="MIT",
        notes=" | ".join(str(note) for note in notes if note),
    )


def write_manifest(folder: Path, scenarios: Iterable[Scenario]) -> None:
    """List every scenario that has a capture in the folder, from this run or an earlier one."""
    with (folder / "manifest.csv").open("w", newline="") as manifest:
        rows = [label(scenario) for scenario in scenarios if (folder / scenario.file).exists()]
        csv.writer(manifest, lineterminator="\n").writerows([Row._fields, *rows])
