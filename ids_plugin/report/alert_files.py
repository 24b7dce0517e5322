"""EVE events out of files as sinks, syslog daemons, logrotate and jq leave them."""

import contextlib
import json
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import orjson

from ids_plugin.capture.files import name_of
from ids_plugin.capture.stream import CutShort, Damaged, Window
from ids_plugin.errors import IdsError
from ids_plugin.report.wording import counted

MAX_EVENT_BYTES = 1 << 24

_DECODER = json.JSONDecoder()
_OPENING = re.compile(r'\{\s*"')
_MAX_SUMMARY_BYTES = 1 << 26  # One lists at most 1,000 incidents.
_MAX_FALSE_STARTS = 100
_REMEDY = "give EVE alerts in UTF-8, as `ids-plugin replay CAPTURE > alerts.json` writes them"


def read_events(names: Sequence[str], problems: list[str]) -> Iterator[dict[str, Any]]:
    """The events of each file, `-` being standard input. What could not be read is added to `problems`."""
    for name in names:
        with contextlib.nullcontext(sys.stdin.buffer) if name == "-" else Path(name).open("rb") as file:
            yield from _events(name_of(name), Window(file), problems)  # type: ignore[arg-type]


def read_json(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            return json.loads(file.read(_MAX_SUMMARY_BYTES))
    except (ValueError, RecursionError):
        raise IdsError(f"{path} is not one JSON object; give the file that replay --summary wrote") from None


def _events(name: str, window: Window, problems: list[str]) -> Iterator[dict[str, Any]]:
    found = unread = first_unread = 0
    try:
        for number, record in _records(_lines(window)):
            events, whole = _parse(record)
            found += len(events)
            yield from events
            if not whole:
                unread, first_unread = unread + 1, first_unread or number
    except Damaged as damage:
        cause = "it is cut short" if isinstance(damage, CutShort) else str(damage)
        if not found:
            raise IdsError(f"{name} cannot be read: {cause}; {_REMEDY}") from None
        problems.append(f"{name} was read only up to byte {window.offset:,}: {cause}.")
    if unread and not found:
        raise IdsError(f"{name} holds no EVE event (a capture, ECS, OCSF and CEF are not read); {_REMEDY}")
    if unread:
        problems.append(
            f"{name}: no whole event in {counted(unread, 'line')}, the first being line {first_unread}."
        )


def _lines(window: Window) -> Iterator[bytes]:
    rest = b""
    while window.require(1):
        *lines, rest = (rest + window.data[window.at :].tobytes()).split(b"\n")
        window.at = len(window.data)
        yield from lines
        if len(rest) > MAX_EVENT_BYTES:
            raise Damaged(f"a line is longer than {MAX_EVENT_BYTES >> 20} MiB")
    yield rest


def _records(lines: Iterator[bytes]) -> Iterator[tuple[int, bytes]]:
    """Each line with its number, except that an indented object is joined up again."""
    held: list[bytes] = []
    first = size = 0
    for number, line in enumerate(lines, 1):
        line = line.removeprefix(b"\xef\xbb\xbf").rstrip()
        if held:
            held.append(line)
            size += len(line) + 1
            if line.rstrip(b",") == held[0][:-1] + b"}" or size > MAX_EVENT_BYTES:
                yield first, b"".join(held)
                held = []
            elif line.startswith(b'{"'):  # what was held was only the stump of a torn line
                yield from enumerate(filter(None, held), first)
                held = []
        elif line.lstrip() == b"{":
            held, first, size = [line], number, 0
        elif line.strip(b"[], \t\0"):
            yield number, line
    if held:
        yield first, b"".join(held)


def _parse(record: bytes) -> tuple[list[dict[str, Any]], bool]:
    """The events in a record, whatever text surrounds them, and whether nothing else was in it."""
    with contextlib.suppress(orjson.JSONDecodeError):
        event = orjson.loads(record[record.find(b"{") :])
        if isinstance(event, dict) and "event_type" in event:
            return [event], True
    text = record.decode(errors="replace")
    events, at, false_starts = [], 0, 0
    while false_starts < _MAX_FALSE_STARTS and (opening := _OPENING.search(text, at)):
        try:
            event, at = _DECODER.raw_decode(text, opening.start())
        except (ValueError, RecursionError):
            event, at = {}, opening.end()
        if "event_type" in event:
            events.append(event)
        else:
            false_starts += 1
    return events, bool(events) and not false_starts
