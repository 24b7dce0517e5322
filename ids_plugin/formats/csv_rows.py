"""Columns of numbers, times, addresses and names as CSV, written by compiled code."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ids_plugin.compiled import Array, inline, kernel
from ids_plugin.flow.address import is_ipv4

_INTEGER, _MILLIONTHS, _ADDRESS, _NAME = range(4)
_WIDEST = 40  # an IPv6 address and its comma
_COMMA, _NEWLINE, _DOT, _COLON, _MINUS, _ZERO = b",\n.:-0"
_HEX = np.frombuffer(b"0123456789abcdef", np.uint8)
_BLANK = np.iinfo(np.int64).min


class Column(NamedTuple):
    style: int
    words: list[Array]
    names: Sequence[str] = ()


def integers(values: Array, blank: int | None = None) -> Column:
    """Counts, where the value `blank` is an empty cell."""
    return Column(_INTEGER, [values if blank is None else np.where(values == blank, _BLANK, values)])


def seconds(microseconds: Array) -> Column:
    return Column(_MILLIONTHS, [microseconds])


def decimals(values: Array) -> Column:
    """To six places. NaN is an empty cell."""
    millionths = np.nan_to_num(np.clip(values.astype(np.float64) * 1e6, -9e18, 9e18).round(), nan=_BLANK)
    return Column(_MILLIONTHS, [millionths])


def addresses(hi: Array, lo: Array) -> Column:
    return Column(_ADDRESS, [hi, lo])


def names(indexes: Array, table: Sequence[str]) -> Column:
    """The names must need no quoting."""
    return Column(_NAME, [indexes], table)


def lines(columns: Sequence[Column]) -> memoryview:
    table: list[bytes] = []
    words: list[Array] = []
    for column in columns:
        words += [column.words[0].astype(np.int64) + len(table)] if column.style == _NAME else column.words
        table += map(str.encode, column.names)
    matrix = np.array([word.astype(np.int64) for word in words]).T.copy()
    styles = np.array([column.style for column in columns])
    starts = np.cumsum([0, *map(len, table)])
    widest = max([_WIDEST, *(len(name) + 1 for name in table)])
    out = np.empty(len(matrix) * len(columns) * widest, np.uint8)
    return out[: _write(matrix, styles, np.frombuffer(b"".join(table), np.uint8), starts, out)].data


@kernel
def _write(matrix: Array, styles: Array, text: Array, starts: Array, out: Array) -> int:
    at = 0
    for row in range(len(matrix)):
        word = 0
        for style in styles:
            value = matrix[row, word]
            word += 1
            if style == _ADDRESS:
                at = _address(out, at, value, matrix[row, word])
                word += 1
            elif style == _NAME:
                for letter in range(starts[value], starts[value + 1]):
                    at = _put(out, at, text[letter])
            elif value != _BLANK:
                at = _put(out, at, _MINUS) if value < 0 else at
                at = _digits(out, at, abs(value), 1) if style == _INTEGER else _decimal(out, at, abs(value))
            at = _put(out, at, _COMMA)
        out[at - 1] = _NEWLINE
    return at


@inline
def _put(out: Array, at: int, letter: int) -> int:
    out[np.uint64(at)] = letter
    return at + 1


@inline
def _digits(out: Array, at: int, value: int, least: int) -> int:
    rest, ten, count = np.uint64(value), np.uint64(10), 0
    while rest:
        rest, count = rest // ten, count + 1
    rest, count = np.uint64(value), max(count, least)
    for place in range(at + count - 1, at - 1, -1):
        out[np.uint64(place)], rest = _ZERO + np.int64(rest % ten), rest // ten
    return at + count


@inline
def _decimal(out: Array, at: int, millionths: int) -> int:
    at = _digits(out, at, millionths // 1_000_000, 1)
    if millionths % 1_000_000:
        at = _digits(out, _put(out, at, _DOT), millionths % 1_000_000, 6)
        while out[at - 1] == _ZERO:
            at -= 1
    return at


@inline
def _group(hi: int, lo: int, number: int) -> int:
    return (hi if number < 4 else lo) >> (48 - number % 4 * 16) & 0xFFFF


@inline
def _address(out: Array, at: int, hi: int, lo: int) -> int:
    """As RFC 5952 has it: the first of the longest runs of zero groups becomes `::`."""
    if is_ipv4(np.uint64(hi), np.uint64(lo)):
        for shift in (24, 16, 8, 0):
            at = _put(out, _digits(out, at, lo >> shift & 255, 1), _DOT)
        return at - 1
    gap, gap_length, run = 8, 1, 0
    for number in range(8):
        run = 0 if _group(hi, lo, number) else run + 1
        if run > gap_length:
            gap, gap_length = number + 1 - run, run
    for number in range(8):
        if number == gap:
            at = _put(out, _put(out, at, _COLON), _COLON)
        elif not gap < number < gap + gap_length:
            at = _put(out, at, _COLON) if number and number != gap + gap_length else at
            group = _group(hi, lo, number)
            for shift in (12, 8, 4, 0):
                if group >> shift or not shift:
                    at = _put(out, at, _HEX[group >> shift & 15])
    return at
