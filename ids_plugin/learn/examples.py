"""Labelled rows, from the same meters and features that detection uses."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ids_plugin.capture.files import Reading
from ids_plugin.compiled import Array
from ids_plugin.errors import IdsError
from ids_plugin.exports.logs.labels import LABELS
from ids_plugin.features.schema import Rows, Schema
from ids_plugin.incidents.kinds import BENIGN
from ids_plugin.learn.captures import UNLABELLED, Capture, is_labelled_log
from ids_plugin.learn.maturity import taught_labels
from ids_plugin.replay import read_rows
from ids_plugin.settings import Settings


class Examples(NamedTuple):
    values: Array
    labels: Array
    """`BENIGN`, or a kind's name."""

    def where(self, which: Array) -> "Examples":
        return Examples(self.values[which], self.labels[which])


def concatenated(parts: Iterable[Examples], width: int) -> Examples:
    nothing = Examples(np.empty((0, width), np.float32), np.empty(0, str))
    return Examples(*map(np.concatenate, zip(nothing, *parts, strict=True)))


def rows_of(capture: Capture, schema: Schema, settings: Settings) -> Iterator[Rows]:
    reading = Reading()
    # A log that is given as benign may have labels that say otherwise.
    sifting = capture.kind == BENIGN and is_labelled_log(capture.path)
    for rows in read_rows([capture.path], schema, settings, reading):
        if not sifting:
            yield rows
        elif (benign := rows.records["application"] == LABELS.index(BENIGN)).any():
            yield Rows(*(part[benign] for part in rows))
    if reading.errors:
        raise IdsError(reading.errors[0])


def teachable(examples: Examples, schema: Schema) -> Examples:
    """The rows that have a label, which for an attack depends on how much of it shows yet."""
    if schema.name == "probe":
        examples = examples._replace(labels=taught_labels(*examples))
    return examples.where(examples.labels != UNLABELLED)


def digests(values: Array) -> Array:
    """A number for each row, which only equal rows share."""
    factors = np.random.default_rng(0).integers(1 << 63, size=values.shape[1], dtype=np.uint64) | np.uint64(1)
    return np.asarray(np.ascontiguousarray(values).view(np.uint32).astype(np.uint64) @ factors)


def distinct_rows(values: Array) -> Array:
    """The index of each distinct row's first occurrence, in order."""
    return np.sort(np.unique(digests(values), return_index=True)[1])


def thinned(examples: Examples, most: int, random: np.random.Generator) -> Examples:
    """At most so many distinct rows of each label, so that one flood does not outweigh all else.

    An attack's early rows are favoured, since they decide how soon it is found.
    """
    examples = examples.where(distinct_rows(examples.values))
    kept = [np.empty(0, np.int64)]
    for label in np.unique(examples.labels):
        rows = np.flatnonzero(examples.labels == label)
        odds = np.ones(len(rows)) if label == BENIGN else 1 / np.sqrt(np.arange(len(rows)) + 10)
        kept.append(random.choice(rows, min(most, len(rows)), replace=False, p=odds / odds.sum()))
    return examples.where(np.sort(np.concatenate(kept)))


def examples_of(capture: Capture, schema: Schema, settings: Settings, most: int) -> Examples:
    """A capture of any size gives at most `most` rows of each label, and takes bounded memory."""
    random, width = np.random.default_rng(0), len(schema.columns)
    parts: list[Examples] = []
    for rows in rows_of(capture, schema, settings):
        parts.append(
            thinned(teachable(Examples(rows.values, capture.labels(rows.records)), schema), most, random)
        )
        if sum(len(part.labels) for part in parts) > 50 * most:
            parts = [thinned(concatenated(parts, width), 25 * most, random)]
    return thinned(concatenated(parts, width), most, random)
