"""Columns of cells read as numbers, times and addresses. No read passes the end of its cell."""

import numpy as np

from ids_plugin.compiled import Array, inline, kernel
from ids_plugin.exports.logs.split import hashed
from ids_plugin.flow.address import IPV4_MAPPED
from ids_plugin.flow.record import SECOND
from ids_plugin.wire import byte

EMPTY, BAD = -1, -2
INTEGER, SECONDS, TIME, DIGEST = range(4)

_DOT, _COMMA, _COLON, _MINUS, _PLUS, _SLASH, _SPACE, _ZERO = b".,:-+/ 0"
_LARGEST = 4e18
_MILLISECONDS_FROM = 10**11 * SECOND


@inline
def _span(cells: Array, row: int) -> tuple[int, int]:
    return int(np.int64(cells[row, 0])), int(np.int64(cells[row, 1]))


@inline
def _peek(data: Array, at: int, end: int) -> int:
    return byte(data, at) if at < end else 0


@inline
def _digits(data: Array, at: int, end: int, base: int) -> tuple[int, int]:
    """The number that begins here, of at most 15 digits, and where it ends."""
    number, end = 0, min(end, at + 15)
    while at < end:
        digit = byte(data, at) - _ZERO
        if not 0 <= digit <= 9:
            digit = (byte(data, at) | 32) - ord("a") + 10
            if not 10 <= digit < base:
                break
        number, at = number * base + digit, at + 1
    return number, at


@inline
def _fraction(data: Array, at: int, end: int) -> tuple[float, int]:
    """What follows a decimal point or comma, if one is here."""
    if _peek(data, at, end) not in (_DOT, _COMMA):
        return 0.0, at
    number, scale, at = 0.0, 1.0, at + 1
    while _ZERO <= _peek(data, at, end) <= _ZERO + 9:
        if scale < 1e15:
            number, scale = number * 10 + (byte(data, at) - _ZERO), scale * 10
        at += 1
    return number / scale, at


@inline
def _integer(data: Array, start: int, end: int) -> int:
    hexadecimal = end - start > 2 and byte(data, start) == _ZERO and byte(data, start + 1) | 32 == ord("x")
    number, at = _digits(data, start + 2, end, 16) if hexadecimal else _digits(data, start, end, 10)
    if at + 2 == end and at > start and byte(data, at) in (_DOT, _COMMA) and byte(data, at + 1) == _ZERO:
        return number  # as a data frame writes a column with gaps
    return number if at == end else BAD


@inline
def _seconds(data: Array, start: int, end: int) -> int:
    whole, at = _digits(data, start, end, 10)
    fraction, at = _fraction(data, at, end)
    if at == end and whole < _LARGEST / SECOND:
        return int(whole * SECOND + np.int64(fraction * SECOND + 0.5))
    if at == start or _peek(data, at, end) | 32 != ord("e"):
        return BAD
    sign = _peek(data, at + 1, end)
    exponent, at = _digits(data, at + 1 + (sign in (_MINUS, _PLUS)), end, 10)
    value = (whole + fraction) * SECOND * 10.0 ** np.float64(-exponent if sign == _MINUS else exponent)
    return int(np.int64(value + 0.5)) if at == end and value < _LARGEST else BAD


@inline
def _days(year: int, month: int, day: int) -> int:
    """Since 1970. Years are counted from March, so that a leap day comes last."""
    year, month = year - (month <= 2), (month + 9) % 12
    return year * 365 + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 + day - 719_469


@inline
def _time(data: Array, start: int, end: int) -> int:
    """Seconds or milliseconds since 1970; or a time of day, after a date with its year first."""
    year, at = _digits(data, start, end, 10)
    days = 0
    if at == start + 4 and _peek(data, at, end) in (_MINUS, _SLASH):
        month, at = _digits(data, at + 1, end, 10)
        day, at = _digits(data, at + 1, end, 10)
        if not (year >= 1970 and 1 <= month <= 12 and 1 <= day <= 31):
            return BAD
        days, start = _days(year, month, day), at + 1
    elif _peek(data, at, end) != _COLON:
        time = _seconds(data, start, end)
        return time // 1000 if time >= _MILLISECONDS_FROM else time
    hour, at = _digits(data, start, end, 10)
    if _peek(data, at, end) != _COLON:
        return BAD
    minute, at = _digits(data, at + 1, end, 10)
    if _peek(data, at, end) != _COLON:
        return BAD
    second, at = _digits(data, at + 1, end, 10)
    fraction, at = _fraction(data, at, end)
    at += _peek(data, at, end) == _SPACE
    offset, sign = 0, _peek(data, at, end)
    if sign in (_PLUS, _MINUS):
        hours, at = _digits(data, at + 1, min(at + 3, end), 10)
        at += _peek(data, at, end) == _COLON
        minutes, at = _digits(data, at, min(at + 2, end), 10)
        offset = (hours * 60 + minutes) * (1 if sign == _PLUS else -1)
    if at + (sign | 32 == ord("z")) != end or hour > 23 or minute > 59 or second > 60:
        return BAD
    return int(
        max(((days * 24 + hour) * 60 + minute - offset) * 60 + second, 0) * SECOND
        + np.int64(fraction * SECOND + 0.5)
    )


@kernel
def read_column(data: Array, cells: Array, kind: int, out: Array) -> None:
    """A dash is how Zeek writes an empty cell."""
    for row in range(len(cells)):
        start, end = _span(cells, row)
        if start >= end or (start + 1 == end and byte(data, start) == _MINUS):
            out[row] = EMPTY
        elif kind == INTEGER:
            out[row] = _integer(data, start, end)
        elif kind == SECONDS:
            out[row] = _seconds(data, start, end)
        elif kind == TIME:
            out[row] = _time(data, start, end)
        else:
            digest = 1
            for at in range(start, end):
                digest = hashed(digest, byte(data, at))
            out[row] = digest


@inline
def _ipv4(data: Array, at: int, end: int) -> int:
    address = 0
    for part in range(4):
        number, after = _digits(data, at, end, 10)
        if after == at or number > 255 or (after != end if part == 3 else _peek(data, after, end) != _DOT):
            return BAD
        address, at = address << 8 | number, after + 1
    return address


@inline
def _ipv6(data: Array, at: int, end: int, halves: Array) -> bool:
    """Groups are shifted in from the right. Those before a double colon are then moved to the left."""
    groups, before_gap, hi, lo, head_hi, head_lo = 0, -1, 0, 0, 0, 0
    at += _peek(data, at, end) == _COLON and _peek(data, at + 1, end) == _COLON
    while at < end:
        if byte(data, at) == _COLON and before_gap < 0 and (groups or byte(data, at - (at > 0)) == _COLON):
            before_gap, head_hi, head_lo, hi, lo, at = groups, hi, lo, 0, 0, at + 1
            continue
        number, after = _digits(data, at, min(at + 4, end), 16)
        bits = 16
        if _peek(data, after, end) == _DOT:
            number, after, bits = _ipv4(data, at, end), end, 32
        if after == at or number < 0 or (after < end and (byte(data, after) != _COLON or after + 1 == end)):
            return False
        hi, lo = hi << bits | lo >> (64 - bits) & (1 << bits) - 1, lo << bits | number
        groups, at = groups + bits // 16, after + 1
    for _ in range(8 - before_gap):
        head_hi, head_lo = head_hi << 16 | head_lo >> 48 & 0xFFFF, head_lo << 16
    halves[0], halves[1] = hi | head_hi, lo | head_lo
    return groups == 8 if before_gap < 0 else groups < 8


@kernel
def read_addresses(data: Array, cells: Array, halves: Array, good: Array) -> None:
    for row in range(len(cells)):
        start, end = _span(cells, row)
        address = _ipv4(data, start, end)
        halves[row, 0], halves[row, 1] = 0, IPV4_MAPPED | np.uint64(address)
        good[row] = address >= 0 or _ipv6(data, start, end, halves[row])
