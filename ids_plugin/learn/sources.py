"""What `--data` names, as one table: dataset files and manifests of labelled captures."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd

from ids_plugin.compiled import Array
from ids_plugin.errors import IdsError, UsageError
from ids_plugin.features.registry import SCHEMAS
from ids_plugin.features.schema import Schema, load_schema
from ids_plugin.learn.captures import Capture, is_labelled_log, read_captures
from ids_plugin.learn.datasets import DATASETS
from ids_plugin.learn.examples import concatenated, examples_of
from ids_plugin.learn.sheet import head, plain
from ids_plugin.learn.table import Table, joined, read_table, relabel_floods
from ids_plugin.settings import Settings
from ids_plugin.spelling import suggestion

Result = TypeVar("Result")
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Selection:
    """Which rows and columns to take."""

    leaking: bool = False
    """Keep the leaking columns, as the paper did."""
    mapped_only: bool = False
    """Keep only the columns that packets give. Captures imply it."""
    relabel_floods: bool = False
    rows_per_capture: int = 2000
    """Of each label."""


class Data(NamedTuple):
    schema: str
    table: Table
    credits: Sequence[dict[str, str]] = ()
    """The "name" and "terms" of each source, for the card."""
    keepable: Array | bool = True
    """Which rows a bundle may keep as its sample of attacks. Leave out what is not yours to pass on."""


def distinct_files(paths: Sequence[Path]) -> list[Path]:
    return list({path.resolve(): path for path in paths}.values())


def is_manifest(path: Path) -> bool:
    """A labelled flow log counts as one."""
    if path.is_file() and is_labelled_log(path):
        return True
    return any({"file", "kind"} <= set(map(plain, cells)) for _, lines in head(path) for cells in lines)


def each_readable(
    captures: Sequence[Capture], read: Callable[[Capture], Result]
) -> Iterator[tuple[Capture, Result]]:
    """A capture that cannot be read is named and skipped. It is an error if none can."""
    skipped = 0
    for capture in captures:
        try:
            yield capture, read(capture)
        except UsageError:
            raise
        except IdsError as error:
            _log.warning("Skipped %s", error)
            skipped += 1
    if captures and skipped == len(captures):
        raise IdsError("none of the captures can be read; see the lines above")


def dataset_rows(path: Path, schema: str, names: Sequence[str], *, relabel: bool) -> Table:
    if relabel and schema != "5g-nidd":
        raise UsageError(f"--relabel-floods is for 5g-nidd, not {schema}; leave it out")
    table = read_table(path, schema)
    return (relabel_floods(table) if relabel else table).narrowed(names, path)


def gather(paths: Sequence[Path], schema: str, selection: Selection) -> Data:
    if schema not in (known := [*dict.fromkeys([*SCHEMAS, *DATASETS])]):
        raise UsageError(f"unknown schema {schema!r}; {suggestion(schema, known)}")
    paths = distinct_files(paths)
    manifests = {path: read_captures(path) for path in paths if is_manifest(path)}
    mapped_only = selection.mapped_only or bool(manifests)
    if selection.leaking and mapped_only:
        raise UsageError(
            "the paper's protocol keeps columns that packets do not give; use it on tables alone"
        )
    dataset = DATASETS.get(schema)
    names = dataset.features(leaking=selection.leaking, mapped_only=mapped_only) if dataset else None
    tables, credits = [], []
    for path in sorted(paths, key=manifests.__contains__):  # what fails fast goes first
        if path in manifests:
            table = capture_rows(manifests[path], load_schema(schema), selection.rows_per_capture)
            tables.append(table.narrowed(names, "the packet mapper") if names else table)
            name, terms = "Labelled captures", "Those of each capture's origin."
        else:
            tables.append(dataset_rows(path, schema, names or (), relabel=selection.relabel_floods))
            name, terms = DATASETS[schema].title, DATASETS[schema].terms
            if partition := DATASETS[schema].partitions.get(len(tables[-1].types)):
                name += f", {partition}"
        credits.append({"name": f"{name}: {len(tables[-1].types):,} rows of {path.name}", "terms": terms})
        _log.info("Read %s", credits[-1]["name"])
    return Data(schema, joined(tables), credits)


def capture_rows(captures: Sequence[Capture], schema: Schema, most: int) -> Table:
    settings = Settings()
    _log.info("Reading %d captures", len(captures))
    read = list(each_readable(captures, lambda capture: examples_of(capture, schema, settings, most)))
    values, labels = concatenated((examples for _, examples in read), len(schema.columns))
    origins = np.repeat([each.origin for each, _ in read], [len(examples.labels) for _, examples in read])
    return Table(features_of(values, schema), labels, origins)


def features_of(values: Array, schema: Schema) -> pd.DataFrame:
    """A mapper's rows, with categories as text."""
    features = pd.DataFrame(values, columns=list(schema.names))
    for name, known in schema.categories.items():
        features[name] = np.array([*known, ""])[features[name].fillna(-1).to_numpy(np.intp)]
    return features
