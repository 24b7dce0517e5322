"""Numbered messages in an SQLite table, on disk or in memory."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from ids_plugin.errors import IdsError, UsageError
from ids_plugin.sinks.message import Entry, Message

FORMAT_VERSION = 1
ROW_OVERHEAD = 32

# A commit to the write-ahead log survives kill -9 without waiting for the disk.
_PRAGMAS = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA wal_autocheckpoint = 256;
PRAGMA journal_size_limit = 8388608;
BEGIN EXCLUSIVE;
ROLLBACK;
"""
_SCHEMA = f"""
PRAGMA page_size = 16384;
PRAGMA auto_vacuum = FULL;
BEGIN;
CREATE TABLE messages (
    number INTEGER PRIMARY KEY AUTOINCREMENT, time INTEGER, severity INTEGER, expendable INTEGER, text BLOB
);
CREATE INDEX shedding_order ON messages (expendable DESC, severity DESC, number);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_ODD_ROW = """
SELECT 1 FROM messages INDEXED BY shedding_order
WHERE typeof(number) || typeof(time) || typeof(severity) || typeof(expendable) || typeof(text)
    != 'integerintegerintegerintegerblob'
UNION ALL SELECT 1 FROM sqlite_sequence WHERE typeof(seq) != 'integer'
"""


class Amount(NamedTuple):
    messages: int
    size: int

    @classmethod
    def of(cls, entries: Sequence[Entry]) -> "Amount":
        return cls(len(entries), sum(len(entry.message.text) + ROW_OVERHEAD for entry in entries))


class DamagedStoreError(IdsError):
    """The file is not a whole SQLite database."""


class Store:
    """Each change is one transaction. The caller keeps threads apart."""

    def __init__(self, path: Path | None) -> None:
        self._db = sqlite3.connect(path or ":memory:", timeout=0, check_same_thread=False)
        try:
            self._prepare(path)
        except BaseException:
            self._db.close()
            raise

    @classmethod
    def on_disk(cls, path: Path) -> "Store":
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.touch(mode=0o600)
            path.chmod(0o600)
            return cls(path)
        except OSError as error:
            reason = error.strerror
        except UnicodeDecodeError:
            raise DamagedStoreError("its layout is not text") from None
        except sqlite3.Error as error:
            reason, code = str(error), error.sqlite_errorcode & 0xFF
            if code == sqlite3.SQLITE_BUSY:
                raise UsageError(
                    f"the spool {path} is in use by another process; stop it or use another state directory"
                ) from None
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
                raise DamagedStoreError(reason) from None
        raise IdsError(f"cannot open the spool {path}: {reason}; it needs a writable folder with free space")

    def _prepare(self, path: Path | None) -> None:
        self._db.execute("PRAGMA locking_mode = EXCLUSIVE")  # keeps other processes out, and dies with ours
        (version,) = self._db.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            raise IdsError(
                f"the spool {path} has format {version}, and this release reads up to {FORMAT_VERSION}; "
                "upgrade ids-plugin or move the file away"
            )
        self._db.executescript(_PRAGMAS if version else _SCHEMA + _PRAGMAS)
        if self._db.execute("PRAGMA quick_check(1)").fetchall() != [("ok",)]:
            raise DamagedStoreError("it fails SQLite's check")
        # SQLite takes any column names and types. One row that cannot be sent would hold up all the others.
        if self._db.execute(_ODD_ROW).fetchone():
            raise DamagedStoreError("an event in it has the wrong type")

    def last_number(self) -> int:
        """The highest number ever added, even if its message is gone."""
        return int(self._db.execute("SELECT coalesce(max(seq), 0) FROM sqlite_sequence").fetchone()[0])

    def measure(self, after: int) -> Amount:
        query = "SELECT count(*), coalesce(sum(length(text) + ?), 0) FROM messages WHERE number > ?"
        return Amount(*self._db.execute(query, (ROW_OVERHEAD, after)).fetchone())

    def read(self, after: int, limit: int) -> list[Entry]:
        rows = self._db.execute(
            "SELECT * FROM messages WHERE number > ? ORDER BY number LIMIT ?", (after, limit)
        )
        return [
            Entry(number, Message(text, time, severity, bool(expendable)))
            for number, time, severity, expendable, text in rows
        ]

    def add(self, entries: Sequence[Entry], excess: int = 0, after: int = 0) -> Amount:
        """Adds entries, then sheds `excess` bytes of those numbered above `after`. Returns what was shed."""
        # int() because SQLite would store a NumPy integer as a blob.
        rows = [(n, int(m.time), int(m.severity), bool(m.expendable), m.text) for n, m in entries]
        with self._db:
            self._db.executemany("INSERT INTO messages VALUES (?, ?, ?, ?, ?)", rows)
            return self._shed(excess, after) if excess > 0 else Amount(0, 0)

    def _shed(self, excess: int, after: int) -> Amount:
        numbers, size = [], 0
        query = """SELECT number, length(text) FROM messages INDEXED BY shedding_order
                   WHERE number > ? ORDER BY expendable DESC, severity DESC, number"""
        with closing(self._db.execute(query, (after,))) as candidates:
            for number, length in candidates:
                numbers.append((number,))
                size += length + ROW_OVERHEAD
                if size >= excess:
                    break
        self._db.executemany("DELETE FROM messages WHERE number = ?", numbers)
        return Amount(len(numbers), size)

    def forget(self, through: int) -> None:
        with self._db:
            self._db.execute("DELETE FROM messages WHERE number <= ?", (through,))

    def close(self) -> None:
        self._db.close()
