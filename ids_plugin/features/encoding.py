"""From a table's columns to a model's: numbers as they are, and categories one-hot.

In a table, a category is an index into that column's list of values, and a blank is NaN. A model's
column is either the name of a table's column, or `name=value`. `name=?` is 1 when the value is none of
that model's other `name=` columns, which covers blanks and values that training never saw.
"""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from ids_plugin.compiled import Array

OTHER = "?"

Categories = Mapping[str, Sequence[str]]


def source_column(column: str) -> str:
    """The table's column that a model's column is made from."""
    return column.partition("=")[0]


def one_hot(name: str, values: Iterable[str]) -> list[str]:
    """The model's columns for a category that took these values in training."""
    return [f"{name}={value}" for value in dict.fromkeys([*values, OTHER])]


def lacking(columns: Iterable[str], names: Iterable[str], categories: Categories) -> list[str]:
    """What a model with these columns needs, and a table with these names and categories does not have."""
    known = set(names)
    needed = ((source_column(column), "=" in column) for column in columns)
    return list(
        dict.fromkeys(name for name, hot in needed if name not in known or (hot and name not in categories))
    )


def phrases(columns: Iterable[str], meanings: Mapping[str, str]) -> dict[str, str]:
    """A phrase for each of a model's columns. A one-hot column's has no `{}`: it is true or false."""
    worded = {}
    for column in columns:
        name, hot, value = column.partition("=")
        shown = {OTHER: "unusual", "-": "unknown"}.get(value, value).replace("{", "(").replace("}", ")")
        worded[column] = meanings[name].format(shown) if hot else meanings[name]
    return worded


class Encoder:
    """Called with a table's float32 rows, it returns a model's. Nothing may be `lacking`."""

    def __init__(self, columns: Sequence[str], names: Sequence[str], categories: Categories) -> None:
        self._same = tuple(columns) == tuple(names)
        self._sources = [list(names).index(source_column(column)) for column in columns]
        self._plain = np.array(["=" not in column for column in columns])
        self._targets: dict[int, Array] = {}
        """For each category, the model's column that each value lights, or -1. A blank's is the last."""
        places = {column: place for place, column in enumerate(columns)}
        for name in dict.fromkeys(source_column(column) for column in columns if "=" in column):
            other = places.get(f"{name}={OTHER}", -1)
            lit = [places.get(f"{name}={value}", other) for value in (*categories[name], "")]
            self._targets[list(names).index(name)] = np.array(lit)

    def __call__(self, values: Array) -> Array:
        if self._same:
            return values
        encoded = values.take(self._sources, axis=1)
        if self._targets:
            np.copyto(encoded, 0, where=~self._plain)
        for source, targets in self._targets.items():
            lit = targets[np.nan_to_num(values[:, source], nan=-1).astype(np.intp)]
            rows = np.flatnonzero(lit >= 0)
            encoded[rows, lit[rows]] = 1
        return encoded
