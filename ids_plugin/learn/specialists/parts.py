"""The training rows in three parts, and which specialist each row belongs to."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ids_plugin.compiled import Array
from ids_plugin.errors import UsageError
from ids_plugin.learn.datasets import family_of
from ids_plugin.learn.examples import digests
from ids_plugin.learn.specialists.recipe import METHODS, Architecture, EnsembleRecipe
from ids_plugin.learn.table import Table
from ids_plugin.spelling import suggestion

MAX_FAMILIES = 32
CAPTURES = "captures"
_LEAST_NORMAL_ROWS = 10  # in each part
_LEAST_ORIGINS = 6
_FIT, _META, _VALIDATION = range(3)


class Parts(NamedTuple):
    """Indices. Equal rows are never in two parts."""

    fit: Array
    """For the scaling and the specialists. Only these are oversampled."""
    meta: Array
    validation: Array
    """For early stopping, the choice of oversampler, and all thresholds."""


def families_of(table: Table, schema: str) -> tuple[list[str], Array]:
    """The families, and for each row 0 if it is normal or else its family's number from 1."""
    codes, kinds = pd.factorize(table.kinds)
    families = np.array([family_of(kind, schema) for kind in kinds])[codes]
    names = np.unique(families[table.attack])
    if not len(names) or table.attack.all():
        raise UsageError("training needs both benign and attack rows; add data of the missing class")
    if len(names) > MAX_FAMILIES:
        raise UsageError(f"the labels name {len(names)} families; merge them into at most {MAX_FAMILIES}")
    return names.tolist(), (np.searchsorted(names, families) + 1) * table.attack


def architectures(families: list[str], classes: Array, recipe: EnsembleRecipe) -> list[Architecture]:
    named = {name.lower(): network for name, network in recipe.networks.items()}
    for name in recipe.networks:
        if name.lower() not in map(str.lower, families):
            raise UsageError(f"the data has no family {name!r}; {suggestion(name, families)}")
    shares = np.bincount(classes)[1:] / len(classes)
    return [
        named.get(family.lower()) or next(name for name in METHODS if share >= METHODS[name].least_share)
        for family, share in zip(families, shares, strict=True)
    ]


def juries_of(table: Table) -> Array:
    """For each row, the group of normal rows with which it validates as a whole, or "".

    Given enough benign captures, a third of their origins make one such group.
    """
    captured = ~table.attack & (table.origins != "")
    by_size = pd.Series(table.origins[captured]).value_counts().index
    chosen = by_size[2::3] if len(by_size) >= _LEAST_ORIGINS else by_size[:0]
    return np.where(captured & np.isin(table.origins, chosen), CAPTURES, "")


def split(table: Table, rows: Array, juries: Array, recipe: EnsembleRecipe) -> Parts:
    """Each attack name is shared out by distinct row. Given juries, no other benign capture validates."""
    random = np.random.RandomState(recipe.seed)
    _, first, which = np.unique(digests(rows), return_index=True, return_inverse=True)
    types, origins = table.types[first], table.origins[first]
    part = np.full(len(first), _FIT)
    for name in np.unique(types):
        own = random.permutation(np.flatnonzero(types == name))
        meta, validation = (
            max(round(share * len(own)), len(own) >= least)
            for share, least in ((recipe.meta_share, 2), (recipe.validation_share, 3))
        )
        part[own[:meta]], part[own[meta : meta + validation]] = _META, _VALIDATION
    if (sworn := juries[first] != "").any():
        part[~table.attack[first] & (origins != "") & (part == _VALIDATION)] = _FIT
        part[sworn] = _VALIDATION
    parts = Parts(*(_thinned(table, part[which] == each, recipe, random) for each in range(3)))
    attack = table.attack
    if min(np.sum(~attack[each]) for each in parts) < _LEAST_NORMAL_ROWS or not attack[parts.meta].any():
        raise UsageError("there are too few distinct rows to hold some out for the specialists; add data")
    return parts


def _thinned(table: Table, chosen: Array, recipe: EnsembleRecipe, random: np.random.RandomState) -> Array:
    shuffled = random.permutation(np.flatnonzero(chosen))
    place = pd.Series(shuffled).groupby(table.types[shuffled]).cumcount().to_numpy()
    return np.sort(
        shuffled[place < np.where(table.attack[shuffled], recipe.rows_per_type, recipe.normal_rows)]
    )
