"""The table on disk: a header, then compressed snapshots of whatever changed since the one before.

A snapshot counts only if it is whole. When most of the file is out of date, a new one is written beside
it, a slab of the table at each save, and renamed over it.
"""

import os
import struct
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np

from ids_plugin.capture.stream import zstd
from ids_plugin.errors import IdsError
from ids_plugin.subscribers.snapshot import Snapshot, merge, take
from ids_plugin.subscribers.table import CLAIM, LEDGER, SESSION, Table

VERSION = 1
"""To be raised with any change to LEDGER, SESSION, CLAIM or how keys are hashed."""
SLAB = 16_384

_MAGIC = b"ids-subscribers\n"
_HEADER = struct.Struct("<16sI")
_SIZES = struct.Struct("<4Q")
_DTYPES = (LEDGER, np.dtype(np.int64), SESSION, CLAIM)
_SNAPSHOT_COST = 100  # what a snapshot's ledger is taken to weigh, in sessions


class Journal:
    def __init__(self, path: Path) -> None:
        self._path, self._draft = path, path.with_suffix(".new")
        self._writer = ThreadPoolExecutor(1, "subscriber-journal")
        self._writing: Future[None] | None = None
        self._appendable = False
        """Whether the file is whole and has every change that was saved."""
        self._rewritten = 0
        """The slots that the draft has so far."""
        self._appended = 0
        self.damaged = False

    def read(self) -> Snapshot | None:
        try:
            content = memoryview(self._path.read_bytes())
        except FileNotFoundError:
            return None
        except OSError as error:
            raise self._failure("read", error) from None
        if len(content) < _HEADER.size or content[: len(_MAGIC)] != _MAGIC:
            raise IdsError(f"{self._path} is not a subscriber table; remove it to start with an empty one")
        if (version := _HEADER.unpack_from(content)[1]) != VERSION:
            raise IdsError(
                f"{self._path} has format {version} and this release reads format {VERSION}; "
                "use the release that wrote it, or remove it to start with an empty table"
            )
        saved = merge(self._newest_first(content))
        self._appendable = not self.damaged
        return saved

    def _newest_first(self, content: memoryview) -> Iterator[Snapshot]:
        found, at = [], _HEADER.size
        while at + _SIZES.size <= len(content):
            ends = list(accumulate(_SIZES.unpack_from(content, at), initial=at + _SIZES.size))
            if ends[-1] > len(content):
                break
            found.append([content[start:end] for start, end in pairwise(ends)])
            at = ends[-1]
        self.damaged = at != len(content)
        for parts in reversed(found):
            try:
                plain = [zstd.decompress(part) for part in parts]
                snapshot = Snapshot(*map(np.frombuffer, plain, _DTYPES))
            except (zstd.ZstdError, ValueError):
                self.damaged = True
                return  # what is older may have been overruled by the lost snapshot
            self._appended += len(snapshot.slots) + _SNAPSHOT_COST
            yield snapshot

    def save(self, table: Table, changed: bool, wait: bool) -> bool:
        """Copy what is to be written and hand it to a thread. Returns False if that is still busy."""
        if wait or (self._writing and self._writing.done()):
            self._finish_writing()
        used = int(table.core["sessions_used"][0]) + 1
        rewriting = not self._appendable or self._rewritten or self._appended > 2 * used + SLAB
        if self._writing or not (changed or (rewriting and used > 1)):
            return not self._writing
        slots = np.flatnonzero(table.unsaved[:used])
        table.unsaved[slots] = False
        self._appended += len(slots) + _SNAPSHOT_COST
        changes, slab, start = take(table, slots), None, self._rewritten
        stop = used if wait and not self._appendable else min(start + SLAB, used)
        if rewriting:
            slab = take(table, np.arange(start, stop))
        self._writing = self._writer.submit(self._write, changes, slab, start == 0, stop == used)
        if rewriting:
            self._rewritten, self._appended = (0, 0) if stop == used else (stop, self._appended)
        if wait:
            self._finish_writing()
        return True

    def _finish_writing(self) -> None:
        writing, self._writing = self._writing, None
        try:
            if writing:
                writing.result()
        except OSError as error:
            self._appendable, self._rewritten = False, 0
            raise self._failure("write", error) from None

    def _write(self, changes: Snapshot, slab: Snapshot | None, first: bool, last: bool) -> None:
        packed = _packed(changes)
        if self._appendable:
            _append(self._path, packed)
        if slab is None:
            return
        if first:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._draft.unlink(missing_ok=True)
            self._draft.touch(0o600, exist_ok=False)
        _append(self._draft, (_HEADER.pack(_MAGIC, VERSION) if first else packed) + _packed(slab))
        if last:
            self._draft.replace(self._path)
            self._appendable = True

    def _failure(self, verb: str, error: OSError) -> IdsError:
        return IdsError(
            f"cannot {verb} the subscriber table {self._path}: {error.strerror}; "
            "check the folder's permissions and free space"
        )


def _packed(snapshot: Snapshot) -> bytes:
    options: dict[int, int] = {
        zstd.CompressionParameter.compression_level: 1,
        zstd.CompressionParameter.checksum_flag: 1,
    }
    parts = [zstd.compress(array.view(np.uint8).data, options=options) for array in snapshot]
    return _SIZES.pack(*map(len, parts)) + b"".join(parts)


def _append(path: Path, content: bytes) -> None:
    with path.open("r+b") as file:
        file.seek(0, os.SEEK_END)
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
