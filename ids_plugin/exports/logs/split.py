"""Text cut into cells: for each row and wanted column, where its text begins and ends.

A cell that is absent is empty. A row's last cell spans the whole row, and is empty if the row is broken.
"""

import numpy as np

from ids_plugin.compiled import Array, inline, kernel
from ids_plugin.wire import byte

_NEWLINE, _SPACE, _QUOTE, _BACKSLASH, _COMMENT = b'\n "\\#'
_OPEN, _CLOSE, _OPEN_LIST, _CLOSE_LIST, _COLON, _COMMA, _DOT, _UNDERSCORE = b"{}[]:,._"
_HASH_BITS = (1 << 55) - 1
KEY_TABLE = 1024


@inline
def hashed(so_far: int, character: int) -> int:
    """One step of a key's hash. Python calls this too."""
    return (so_far * 131 + character) & _HASH_BITS


@inline
def _put(cells: Array, column: int, row: int, start: int, end: int) -> None:
    cells[np.uint64(column), np.uint64(row), 0], cells[np.uint64(column), np.uint64(row), 1] = start, end


@inline
def _put_trimmed(data: Array, cells: Array, column: int, row: int, span: tuple[int, int]) -> None:
    start, end = span
    while start < end and (byte(data, start) <= _SPACE or byte(data, start) == _QUOTE):
        start += 1
    while start < end and (byte(data, end - 1) <= _SPACE or byte(data, end - 1) == _QUOTE):
        end -= 1
    _put(cells, column, row, start, end)


@kernel
def split_table(data: Array, separator: int, columns: Array, fewest: int, cells: Array) -> int:
    """`columns` gives each place's column among the cells, or -1. `data` ends with a line feed."""
    at = row = 0
    while at < len(data) and row < cells.shape[1]:
        began, place, filled = at, 0, False
        while True:
            start = at
            if byte(data, at) == _QUOTE:
                at += 1
                while byte(data, at) != _NEWLINE and (
                    byte(data, at) != _QUOTE or byte(data, at + 1) == _QUOTE
                ):
                    at += 1 + (byte(data, at) == _QUOTE)
            while byte(data, at) != separator and byte(data, at) != _NEWLINE:
                at += 1
            column = columns[place] if place < len(columns) else -1
            if column >= 0:
                _put_trimmed(data, cells, column, row, (start, at))
                filled |= cells[column, row, 0] < cells[column, row, 1]
            place, at = place + 1, at + 1
            if byte(data, at - 1) == _NEWLINE:
                break
        while began < at - 1 and (byte(data, began) <= _SPACE or byte(data, began) == _QUOTE):
            began += 1
        if filled and byte(data, began) != _COMMENT:
            _put(cells, len(cells) - 1, row, began, at - 1 if place >= fewest else began)
            row += 1
        else:
            for column in range(len(cells)):
                _put(cells, column, row, 0, 0)
    return row


@inline
def _string_end(data: Array, at: int) -> int:
    """The closing quote, or the line feed that breaks the string."""
    while byte(data, at) != _QUOTE and byte(data, at) != _NEWLINE:
        at += 1 + (byte(data, at) == _BACKSLASH and byte(data, at + 1) != _NEWLINE)
    return at


@inline
def _column_of(data: Array, span: tuple[int, int], parent: int, keys: Array) -> tuple[int, int]:
    """A key's hash under its parent's, and its column or -1. Case is ignored, and a dot is an underscore."""
    key = hashed(parent, _UNDERSCORE) if parent else 0
    for at in range(span[0], span[1]):
        character = byte(data, at)
        upper = ord("A") <= character <= ord("Z")
        key = hashed(key, _UNDERSCORE if character == _DOT else character + 32 * upper)
    slot = key % KEY_TABLE
    while keys[slot, 0] and keys[slot, 0] != key:
        slot = (slot + 1) % KEY_TABLE
    return key, keys[slot, 1]


@kernel
def split_json(data: Array, keys: Array, cells: Array) -> int:
    """Each outermost object is a row, read two levels deep. `data` ends with a line feed.

    A brace that starts a line starts a row, so a broken one spoils no other.
    """
    at = depth = key = parent = 0
    row, column, whole = -1, -1, len(cells) - 1
    while at < len(data):
        character, start = byte(data, at), at
        at += 1
        if character == _OPEN and (not depth or not start or byte(data, start - 1) == _NEWLINE):
            if row + 1 == cells.shape[1]:
                break
            row, depth, parent, column = row + 1, 1, 0, -1
            _put(cells, whole, row, start, start)
        elif not depth:
            if character > _SPACE and character not in (_OPEN_LIST, _CLOSE_LIST, _COMMA):
                if row + 1 < cells.shape[1] and (not start or byte(data, start - 1) == _NEWLINE):
                    row += 1
                    _put(cells, whole, row, start, start)
                while byte(data, at) != _NEWLINE:
                    at += 1
        elif character == _QUOTE:
            end = _string_end(data, at)
            if byte(data, end) == _NEWLINE:
                at, depth = end, 0
                continue
            at = end + 1
            while byte(data, at) == _SPACE:
                at += 1
            if byte(data, at) == _COLON:
                key, column = _column_of(data, (start + 1, end), parent, keys) if depth <= 2 else (0, -1)
                at += 1
            elif column >= 0:
                _put(cells, column, row, start + 1, end)
        elif character in (_OPEN, _OPEN_LIST):
            depth, parent, column = depth + 1, key if depth == 1 else parent, -1
        elif character in (_CLOSE, _CLOSE_LIST):
            depth, column = depth - 1, -1
            parent = parent if depth > 1 else 0
            if not depth:
                cells[whole, row, 1] = at
        elif character > _SPACE and character != _COMMA:
            while byte(data, at) > _SPACE and byte(data, at) not in (_COMMA, _CLOSE, _CLOSE_LIST):
                at += 1
            if column >= 0 and character != ord("n"):  # null
                _put(cells, column, row, start, at)
    return row + 1
