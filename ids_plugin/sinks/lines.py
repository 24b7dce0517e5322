"""One event a line: standard output, and a file that may be rotated at any moment."""

import os
import select
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import Field

from ids_plugin.sinks.link import Link
from ids_plugin.sinks.message import Entry
from ids_plugin.sinks.settings import SinkSettings, SpooledSettings

STDOUT = 1
ROTATION_SECONDS = 0.5


class StdoutSettings(SinkSettings):
    """One event a line on standard output."""

    type: Literal["stdout"] = Field(default="stdout", description="Write to standard output.")

    @property
    def name(self) -> str:
        return "stdout"

    def link(self, host: str) -> Link:
        return StdoutLink()


class FileSettings(SpooledSettings):
    """One event a line, appended to a file that logrotate may rotate."""

    type: Literal["file"] = Field(default="file", description="Append to a file.")
    path: Path = Field(description="The file. It is created with mode 0640.")

    @property
    def name(self) -> str:
        return f"file://{self.path.absolute()}"

    def link(self, host: str) -> Link:
        return FileLink(self.path)


class StdoutLink(Link):
    """Uses the descriptor, since a thread stuck inside sys.stdout would hold its lock at exit."""

    patience_seconds = 0.0

    def write(self, entries: Sequence[Entry]) -> int:
        _write_all(STDOUT, _lines(entries))
        return 0


class FileLink(Link):
    """Opens the path anew for each batch, so rotation needs no signal."""

    patience_seconds = 0.0

    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        self._existed = False

    def open(self) -> None:
        self._path.parent.mkdir(mode=0o750, parents=True, exist_ok=True)
        self.write([])

    def write(self, entries: Sequence[Entry]) -> int:
        if self._existed and not self._path.exists():
            # logrotate fails if the new file appears between its rename and its own create.
            time.sleep(ROTATION_SECONDS)
        descriptor = os.open(self._path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o640)
        self._existed = True
        try:
            lines, size = _lines(entries), os.fstat(descriptor).st_size
            if lines and size and os.pread(descriptor, 1, size - 1) != b"\n":
                lines = continuation(os.pread(descriptor, len(lines), max(0, size - len(lines))), lines)
            _write_all(descriptor, lines)
        finally:
            os.close(descriptor)
        return 0


def continuation(tail: bytes, lines: bytes) -> bytes:
    """What to append to a file that ends in mid-line with `tail`.

    If a full disk or a kill cut an earlier try at these lines, it is the rest of them. Truncating instead
    would make log shippers read the whole file again.
    """
    start = 0
    while not lines.startswith(tail[start:]):
        start = tail.find(b"\n", start) + 1
        if not start:
            return b"\n" + lines
    return lines[len(tail) - start :]


def _lines(entries: Sequence[Entry]) -> bytes:
    return b"".join(entry.message.text + b"\n" for entry in entries)


def _write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:  # whoever shares our stdout may have made it non-blocking
            select.select([], [descriptor], [])
