"""A log's text in, in pieces of any size, and records out. The format is known from the content."""

import codecs
import functools
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.exports.logs import labels, split
from ids_plugin.exports.logs.cells import Cells, Format
from ids_plugin.exports.logs.registry import FORMATS

HEAD = 1 << 16
"""A log is known by this many of its first bytes."""
MAX_LINE = 1 << 20
_MAX_ROWS = 1 << 16
_TITLE_LINES = 50
_SEPARATORS = b"\t,;|"
_LONE_BRACE = re.compile(rb" *\{\n")
_ZEEK_HEADER = b"#fields"


class Layout(NamedTuple):
    format: Format
    names: dict[str, int]
    header: bytes = b""
    """Empty for JSON."""
    separator: int = 0
    places: tuple[str, ...] = ()
    labelled: bool = False


def recognise(head: bytes) -> Layout | None:
    lines = head.removeprefix(codecs.BOM_UTF8).splitlines()
    for line in [line for line in lines if line.strip()][:_TITLE_LINES]:
        if line.lstrip(b"[ \t").startswith(b"{"):
            return _json_layout(b"\n".join(lines) + b"\n")
        if layout := _table_layout(line):
            return layout
    return None


def _names(log: Format) -> dict[str, int]:
    return {
        name: at for at, name in enumerate([*log.signature.split(), *log.columns.split(), *labels.COLUMNS])
    }


def _table_layout(header: bytes) -> Layout | None:
    for separator in _SEPARATORS:
        cells = header.removeprefix(_ZEEK_HEADER + bytes([separator])).lower().split(bytes([separator]))
        places = tuple("_".join(re.findall(r"[a-z0-9]+", cell.decode(errors="replace"))) for cell in cells)
        labelled = any("label" in place.split("_") for place in places)
        places = tuple(re.sub(r"^tunnel_parents_label.*", "tunnel_parents", place) for place in places)
        for log in FORMATS:
            if set(log.signature.split()) <= set(places):
                return Layout(log, _names(log), header, separator, places, labelled)
    return None


def _json_layout(text: bytes) -> Layout | None:
    for log in FORMATS:
        cells = _cells(layout := Layout(log, _names(log)), text[:HEAD] + b"\n")
        if np.all([cells.has(name) for name in log.signature.split()], axis=0).any():
            return layout._replace(labelled=bool(cells.has("label").any()))
    return None


@functools.cache
def _key_table(names: tuple[str, ...]) -> Array:
    table = np.tile([0, -1], (split.KEY_TABLE, 1))
    for column, name in enumerate(names):
        key = functools.reduce(split.hashed, name.encode(), 0)
        slot = key % split.KEY_TABLE
        while table[slot, 0]:
            slot = (slot + 1) % split.KEY_TABLE
        table[slot] = key, column
    return table


def _cells(layout: Layout, text: bytes) -> Cells:
    data, names = np.frombuffer(text, np.uint8), layout.names
    most = int(np.count_nonzero(data == ord("\n")))
    if not layout.header:  # One line may hold a whole list.
        most += len(re.findall(rb"\}[ ,]*\{", text))
    spans = np.zeros((len(names) + 1, most, 2), np.int32)
    if layout.header:
        wanted = [name if layout.labelled or name not in labels.COLUMNS else "" for name in layout.places]
        columns = np.array([names.get(name, -1) for name in wanted])
        fewest = 1 + max(at for at, name in enumerate(wanted) if name in names and name not in labels.COLUMNS)
        count = split.split_table(data, layout.separator, columns, fewest, spans)
    else:
        count = split.split_json(data, _key_table(tuple(names)), spans)
    return Cells(data, spans[:, :count], names)


class LogReader:
    """A line that cannot be read is counted and skipped."""

    def __init__(self, counts: Counter[str], sampling: int = 1) -> None:
        counts.update(records=0, bad_lines=0)
        self.layout: Layout | None = None
        self.good = self.bad = 0
        self._counts, self._sampling = counts, sampling
        self._rest, self._lines, self._fault = b"", 0, ""
        self._in_long_line = False

    def add(self, text: bytes) -> Iterator[Array]:
        text = self._rest + text
        if b"\r" in text:  # The last one may be half of a line end.
            text = re.sub(rb"\r\n|\r(?!\Z)", b"\n", text)
        if self._in_long_line:
            self._in_long_line = (end := text.find(b"\n")) < 0
            text = b"" if self._in_long_line else text[end:]
        if not self._lines:
            text = text.removeprefix(codecs.BOM_UTF8)
        self.layout = self.layout or recognise(text[: text.rfind(b"\n") + 1])
        end = self._whole_rows(text, len(text)) if self.layout else 0
        text, self._rest = text[:end], text[end:]
        if len(self._rest) > MAX_LINE:
            self._rest, self._in_long_line = b"", True
            self._skip(
                1, f"it is over {MAX_LINE >> 20} MiB long" if self.layout else "the format is unknown", 0
            )
        yield from self._read(text)

    def finish(self) -> Iterator[Array]:
        text, self._rest = self._rest.rstrip(b"\r") + b"\n", b""
        self.layout = self.layout or recognise(text)
        if self.layout:
            yield from self._read(text)

    def problem(self) -> str:
        if not self.bad:
            return ""
        return (
            f"skipped {self.bad:,} of {self.bad + self.good:,} records; the first is {self._fault}; "
            "give the log as its program wrote it"
        )

    def _whole_rows(self, text: bytes, before: int) -> int:
        """An object that is spread over lines is whole once the next begins."""
        if self.layout and not self.layout.header:
            start = max(text.rfind(b"\n" + indent + b"{", 0, before) for indent in (b"", b"  ")) + 1
            if _LONE_BRACE.match(text, start):
                return start
        return text.rfind(b"\n", 0, before) + 1

    def _read(self, text: bytes) -> Iterator[Array]:
        # Logs that were joined end to end may differ in their columns.
        while text and self.layout:
            if text.startswith(_ZEEK_HEADER):
                self.layout = _table_layout(text[: text.find(b"\n")]) or self.layout
            end = text.find(b"\n" + _ZEEK_HEADER) + 1 if b"#" in text else 0
            end = end or len(text)
            lines = int(np.count_nonzero(np.frombuffer(text, np.uint8, end) == ord("\n")))
            while lines > _MAX_ROWS:
                end = self._whole_rows(text, end // 2) or text.find(b"\n") + 1
                lines = text.count(b"\n", 0, end)
            if len(records := self._records(self.layout, text[:end])):
                yield records
            text, self._lines = text[end:], self._lines + lines

    def _records(self, layout: Layout, text: bytes) -> Array:
        if layout.header and (at := text.find(layout.header)) >= 0:
            title = 0 if self.good or self.bad else at
            text = b"\n" * text.count(b"\n", 0, title) + text[title:].replace(layout.header, b"")
        if layout.format.noise:
            text = re.sub(layout.format.noise, b"", text)
        cells = _cells(layout, text if text.endswith(b"\n") else text + b"\n")
        layout.format.read(cells)
        records = cells.records
        if layout.labelled:
            in_last_column = bool(layout.header) and "label" not in layout.places
            records["application"] = labels.read_labels(cells, in_last_column=in_last_column)
        records["sampling"] = self._sampling
        if bad := int(np.count_nonzero(cells.bad & ~cells.other)):
            at, fault = cells.first_fault()
            self._skip(bad, fault, text.count(b"\n", 0, at))
        if (unwanted := cells.bad | cells.other).any():
            records = records[~unwanted]
        self.good += len(records)
        self._counts.update(records=len(records), other_lines=int(np.count_nonzero(cells.other)))
        return records

    def _skip(self, count: int, fault: str, line: int) -> None:
        self.bad += count
        self._counts["bad_lines"] += count
        self._fault = self._fault or f"on line {self._lines + line + 1:,}, where {fault}"
