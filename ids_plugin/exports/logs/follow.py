"""A log read as it grows, through its being renamed, replaced or emptied."""

import contextlib
import os
import stat
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from ids_plugin.compiled import Array
from ids_plugin.errors import IdsError
from ids_plugin.exports.logs.reader import HEAD, MAX_LINE, LogReader, recognise

_CHUNK = 1 << 20
_FINGERPRINT = 64


def check_log(path: Path) -> None:
    """It need not exist yet."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise IdsError(f"cannot follow {path}: it is not a plain file; name the log itself")
        with path.open("rb") as file:
            head = file.read(HEAD)
    except FileNotFoundError:
        return
    except OSError as error:
        raise IdsError(f"cannot follow {path}: {error.strerror}; let this user read it") from None
    if len(head) == HEAD and not recognise(head):
        raise IdsError(f"cannot follow {path}: it is no flow log in a known format; see docs/exports.md")


class Follower:
    """It begins at the present end. A file that appears later is read from its start."""

    def __init__(self, path: Path, counts: Counter[str], sampling: int) -> None:
        check_log(path)
        self.path, self._counts, self._sampling = path, counts, sampling
        self.caught_up = True
        self._file: BinaryIO | None = None
        self._reader, self._latest = LogReader(counts, sampling), b""
        if file := self._open():
            self._reader.layout = recognise(file.read(HEAD))
            size = os.fstat(file.fileno()).st_size
            start = file.seek(max(size - MAX_LINE, 0))
            file.seek(start + file.read(size - start).rfind(b"\n") + 1 if self._reader.layout else 0)

    @property
    def is_open(self) -> bool:
        return self._file is not None

    def read(self) -> Iterator[Array]:
        """A bounded part of what is new, without waiting."""
        if not (file := self._file or self._open()):
            return
        replaced = self._is_replaced(file)  # Asked first, so that the old file's last lines are not missed.
        emptied = self._is_emptied(file)
        text = b"" if emptied else file.read(_CHUNK)
        self.caught_up = len(text) < _CHUNK and not (replaced or emptied)
        if text and file.tell() == len(text):
            self._reader.layout = recognise(text[: text.rfind(b"\n") + 1]) or self._reader.layout
        if text:
            self._latest = (self._latest + text[-_FINGERPRINT:])[-_FINGERPRINT:]
            yield from self._reader.add(text)
        elif replaced or emptied:
            yield from self._reader.finish()
            self.close()

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file = None

    def _open(self) -> BinaryIO | None:
        with contextlib.suppress(OSError):  # It is tried again, and meanwhile reported.
            if self.path.is_file():
                self._file, layout = self.path.open("rb", buffering=0), self._reader.layout
                self._reader, self._latest = LogReader(self._counts, self._sampling), b""
                self._reader.layout = layout  # A file that was emptied may not get its header again.
        return self._file

    def _is_replaced(self, file: BinaryIO) -> bool:
        """Until the new file has something in it, the writer may still be using the old one."""
        try:
            present = self.path.stat()
        except OSError:
            return False
        return bool(present.st_size) and not os.path.samestat(present, os.fstat(file.fileno()))

    def _is_emptied(self, file: BinaryIO) -> bool:
        """It may already have grown past its old size, so what was last read must still be there."""
        at, length = file.tell(), len(self._latest)
        return (
            os.fstat(file.fileno()).st_size < at
            or os.pread(file.fileno(), length, at - length) != self._latest
        )
