"""A dataset's CSV file, as downloaded or as a spreadsheet saved it again, read into typed columns."""

import contextlib
import csv
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ids_plugin.capture.stream import Window
from ids_plugin.errors import IdsError

MAX_ROWS = 10_000_000
MAX_LINE = 1 << 20
_SEPARATORS = ",;\t|"
_HEAD_LINES = 100
_CHUNK_ROWS = 100_000
_BLANKS = frozenset({"", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none"})
_HEX = re.compile(r"0x[0-9a-f]+")


class Layout(NamedTuple):
    """What a dataset's files may look like."""

    numbers: Sequence[str]
    texts: Sequence[str]
    orders: Sequence[Sequence[str]]
    """The columns of files without a header, which are told apart by their number."""
    aliases: Mapping[str, str]


class _Start(NamedTuple):
    separator: str
    line: int
    names: list[str]


def plain(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


def head(path: Path) -> list[tuple[str, list[list[str]]]]:
    """The cells of the first lines, under each possible separator."""
    if path.exists() and not path.is_file():  # a pipe would lose the rows that are looked at here
        raise IdsError(f"{path} is not a plain file, and must be read twice; save it to one first")
    with _reading(path):
        with path.open("rb") as file:
            if max(map(len, Window(file).head(4 * MAX_LINE).splitlines()), default=0) > MAX_LINE:
                raise IdsError(f"{path} has a line of over {MAX_LINE >> 20} MiB; give a CSV file")
        whole_lines: dict[str, Any] = {"sep": "\x1f", "quoting": csv.QUOTE_NONE, "names": [0], "usecols": [0]}
        lines = pd.read_csv(
            path, nrows=_HEAD_LINES, dtype=str, na_filter=False, skip_blank_lines=False, **whole_lines
        )[0]
        return [
            (mark, [next(csv.reader([line], delimiter=mark, skipinitialspace=True), []) for line in lines])
            for mark in _SEPARATORS
        ]


def read_sheet(path: Path, layout: Layout) -> pd.DataFrame | None:
    """The layout's columns that the file has, indexed by line; None if it is not of this layout.

    Numbers are float32, and NaN where blank. Texts are stripped.
    """
    start = _find_start(path, layout)
    if not start:
        return None
    places = {
        name: place for place, name in enumerate(start.names) if name in {*layout.numbers, *layout.texts}
    }
    if twice := [name for name in places if start.names.count(name) > 1]:
        raise IdsError(f"{path} has the column {twice[0]} twice; remove one")
    with (
        _reading(path),
        pd.read_csv(
            path,
            sep=start.separator,
            skiprows=start.line,
            names=range(len(start.names)),
            index_col=False,
            dtype={place: str for name, place in places.items() if name in layout.texts},
            keep_default_na=False,
            na_values=[""],
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
            chunksize=_CHUNK_ROWS,
        ) as chunks,
    ):
        parts = []
        for chunk in chunks:
            parts.append(_typed(_data_rows(chunk, places, start), layout, path))
            if sum(map(len, parts)) > MAX_ROWS:
                raise IdsError(f"{path} has over {MAX_ROWS:,} rows; split it, or give a sample")
    if not sum(map(len, parts)):
        raise IdsError(f"{path} has a header and no rows; give the whole file")
    return pd.concat(parts)


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            yield
    except IdsError:
        raise
    except UnicodeDecodeError:
        raise IdsError(
            f"{path} is not UTF-8 text; give a dataset or a manifest as CSV UTF-8, "
            "with the usual ending if it is compressed"
        ) from None
    except Exception as error:  # pandas and each decompressor have their own ways to reject bytes
        cause = getattr(error, "strerror", None) or " ".join(str(error).split()).rpartition("C error: ")[2]
        raise IdsError(f"cannot read {path}: {cause:.200}; give a whole CSV file") from error


def _find_start(path: Path, layout: Layout) -> _Start | None:
    """The header, or failing that the first row. Whatever stands above is a title."""
    known = {plain(name): name for name in (*layout.numbers, *layout.texts)}
    known |= {plain(alias): name for alias, name in layout.aliases.items()}
    orders = {len(order): order for order in layout.orders}
    headerless = None
    for separator, lines in head(path):
        for number, cells in enumerate(lines):
            names = [known.get(plain(cell), "") for cell in cells]
            filled = [cell.strip() for cell in cells if cell.strip()]
            if len(filled) in orders and filled == [*map(str, range(len(filled)))]:  # as pandas numbers them
                names = [orders[len(filled)][int(cell)] if cell.strip() else "" for cell in cells]
            if len(set(names) - {""}) > max(2, len(filled) / 3):
                return _Start(separator, number + 1, names)
            width = len(cells) - next(
                (k for k, cell in enumerate(reversed(cells)) if cell.strip()), len(cells)
            )
            if not headerless and width in orders and sum(cell[0].isdigit() for cell in filled) > width / 3:
                headerless = _Start(separator, number, [*orders[width], *[""] * (len(cells) - width)])
    return headerless


def _data_rows(chunk: pd.DataFrame, places: Mapping[str, int], start: _Start) -> pd.DataFrame:
    """Less the empty rows, and the headers that joining files leaves behind."""
    rows = chunk[list(places.values())].set_axis(list(places), axis=1).dropna(how="all")
    rows.index += start.line + 1
    name = next(iter(places))
    if pd.api.types.is_numeric_dtype(rows[name]):
        return rows
    return rows[
        ~rows[name].isin([cell for cell in rows[name].dropna().unique() if plain(cell) == plain(name)])
    ]


def _typed(rows: pd.DataFrame, layout: Layout, path: Path) -> pd.DataFrame:
    numbers = [name for name in rows.columns if name not in layout.texts]
    as_text = [name for name in numbers if not pd.api.types.is_numeric_dtype(rows[name])]
    # A comma is a decimal mark only where no number has a point, so 1,234 is never guessed at.
    points = any(
        rows[name].astype(str).str.contains(".", regex=False).any()
        if name in as_text
        else (rows[name].abs().lt(np.inf) & rows[name].round().ne(rows[name])).any()
        for name in numbers
        if as_text
    )
    columns: dict[str, Any] = {
        name: rows[name].fillna("").str.strip() for name in rows.columns if name in layout.texts
    }
    for name in numbers:
        column = _parsed(rows[name], "." if points else ",", path) if name in as_text else rows[name]
        with np.errstate(over="ignore"):
            columns[name] = column.astype(np.float32)
    return pd.DataFrame(columns)


def _parsed(cells: "pd.Series[Any]", decimal_mark: str, path: Path) -> "pd.Series[Any]":
    text = cells.fillna("").astype(str).str.strip().str.lower()
    numbers = pd.to_numeric(text.str.replace(decimal_mark, ".", regex=False), errors="coerce").astype(float)
    odd = text[numbers.isna() & ~text.isin(_BLANKS)]
    for line, cell in odd.items():
        if not _HEX.fullmatch(cell):
            raise IdsError(
                f"{path}, line {line}: {cells.name} is {cell[:40]!r}, not a number; "
                "write it like 1234.5, or leave it blank"
            )
    numbers[odd.index] = np.array([int(cell[:18], 16) for cell in odd], float)
    return numbers
