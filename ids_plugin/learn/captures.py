"""A manifest of labelled captures: a CSV file that says who attacks whom in each."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ids_plugin.capture.files import Reading, opened
from ids_plugin.compiled import Array
from ids_plugin.errors import IdsError
from ids_plugin.exports.files import read_log
from ids_plugin.exports.logs.labels import LABELS
from ids_plugin.exports.logs.reader import HEAD, recognise
from ids_plugin.flow.address import network_range, within
from ids_plugin.incidents.kinds import BENIGN, KINDS, name_for
from ids_plugin.settings import Settings
from ids_plugin.spelling import suggestion

UNLABELLED = ""
MAX_BYTES = 1 << 26
_SEPARATORS = ",;\t|"


@dataclass(frozen=True)
class Capture:
    path: Path
    kind: str = BENIGN
    attackers: tuple[str, ...] = ()
    victims: tuple[str, ...] = ()
    """Addresses or networks. None given means any."""
    mixed: bool = False
    """Whether it holds other traffic, of which nothing is known."""
    origin: str = ""
    labelled: bool = False
    """Whether it is a flow log in which each record has its own label."""

    def is_attack(self, records: Array) -> Array:
        """Which flows or packets go from an attacker to a victim."""
        if self.labelled:
            return np.asarray(records["application"] > LABELS.index(BENIGN))
        if self.kind == BENIGN:
            return np.zeros(len(records), bool)
        return within(records, "src", self.attackers) & within(records, "dst", self.victims)

    def labels(self, records: Array) -> Array:
        if self.labelled:
            return np.asarray(np.array(LABELS)[records["application"]])
        other = UNLABELLED if self.mixed and self.kind != BENIGN else BENIGN
        return np.where(self.is_attack(records), self.kind, other)


def is_labelled_log(path: Path) -> bool:
    if not path.is_file():  # A pipe can be read only once.
        return False
    with opened(str(path), Reading()) as window:
        layout = window and recognise(window.head(HEAD))
    # Argus and nfdump print the column even when it is empty.
    batches = read_log(str(path), Settings(), Reading()) if layout and layout.labelled else ()
    return any(records["application"].any() for records in batches)


def read_captures(manifest: Path) -> list[Capture]:
    """Rows in the group `exports` are left out. A labelled flow log is its own manifest."""
    if is_labelled_log(manifest):
        return [Capture(manifest, "anomaly", origin=manifest.name, labelled=True)]
    captures = []
    for line, row in _rows(manifest):
        if row.get("group", "").lower() != "exports":
            try:
                captures.append(_capture(manifest.parent, row))
            except ValueError as error:
                raise IdsError(f"{manifest}, line {line}: {error}") from None
    if not captures:
        raise IdsError(f"{manifest} lists no captures; add a row for each")
    return captures


def _rows(manifest: Path) -> Iterator[tuple[int, dict[str, str]]]:
    if manifest.stat().st_size > MAX_BYTES:
        raise IdsError(
            f"{manifest} is over {MAX_BYTES >> 20} MiB, too large for a manifest; give the CSV list"
        )
    try:
        text = manifest.read_text(encoding="utf-8-sig")
        for separator in _SEPARATORS:
            reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
            # Whatever stands above the header is a title.
            names = next((names for cells in reader if {"file", "kind"} <= set(names := _names(cells))), None)
            if names:
                for cells in reader:
                    if any(map(str.strip, cells)) and _names(cells) != names:
                        yield reader.line_num, dict(zip(names, map(str.strip, cells), strict=False))
                return
    except (UnicodeDecodeError, csv.Error):
        raise IdsError(f"{manifest} is not UTF-8 text; give a manifest saved as CSV UTF-8") from None
    raise IdsError(f"{manifest} has no header with the columns file and kind; give a manifest of captures")


def _names(cells: list[str]) -> list[str]:
    return [re.sub(r"\W+", "_", cell.strip().lower()) for cell in cells]


def _capture(folder: Path, row: dict[str, str]) -> Capture:
    path, label = folder / row.get("file", ""), row.get("kind", "")
    if not path.is_file():
        raise ValueError(f"there is no file {row.get('file', '')!r}; give a path relative to the manifest")
    kind = name_for(label)
    if kind != BENIGN and kind not in KINDS:
        raise ValueError(f"{label!r} is not a kind; {suggestion(label, [BENIGN, *KINDS])}")
    if kind != BENIGN and not (row.get("attackers") or row.get("victims")):
        raise ValueError("an attack needs attackers or victims; give addresses, or * for any")
    mixed = row.get("mixed", "").lower() not in ("", "no", "n", "false", "0")
    origin = row.get("origin_repo") or row.get("origin") or row["file"]
    return Capture(
        path, kind, _hosts(row.get("attackers", "")), _hosts(row.get("victims", "")), mixed, origin
    )


def _hosts(cell: str) -> tuple[str, ...]:
    hosts = tuple(re.findall(r"[^\s,;]+", cell))
    if "*" in hosts:
        return ()
    for host in hosts:
        network_range(host)
    return hosts
