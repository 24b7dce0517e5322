"""The bounded, ordered queue between the detector and one receiver."""

import sqlite3
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from ids_plugin.sinks.message import MAX_TEXT_BYTES, Entry, Message
from ids_plugin.sinks.store import Amount, DamagedStoreError, Store
from ids_plugin.sinks.troubles import Troubles

MIB = 1 << 20
MEMORY_BYTES = 16 * MIB
WINDOW_BYTES = 16 * MIB
CHUNK = 128
DROP_REASONS = ("spool_full", "disk_full", "invalid", "rejected", "closed")


@dataclass(slots=True)
class Counters:
    """Messages since the start: recovered + accepted + resent = sent + all dropped + depth."""

    recovered: int = 0
    """Found in the spool at the start."""
    accepted: int = 0
    resent: int = 0
    """Sent, then put back in line because the connection broke soon after."""
    sent: int = 0
    """Handed to the receiver, repeats included."""
    dropped: dict[str, int] = field(default_factory=lambda: dict.fromkeys(DROP_REASONS, 0))
    depth: int = 0
    """Waiting now."""


class _SentBatch(NamedTuple):
    time: float
    last_number: int
    amount: Amount


class Spool:
    """A message waits, is taken, is sent, and stays in the resend window until it is settled.

    Memory holds whatever the disk cannot, so a full disk does not keep alerts from a healthy receiver.
    Every number in memory is above every number on disk. One thread appends while another delivers.
    """

    def __init__(self, path: Path | None, capacity: int, troubles: Troubles) -> None:
        self._capacity, self._troubles = capacity, troubles
        self._changed = threading.Condition()
        self._disk = _open_or_replace(path, troubles) if path else None
        self._memory = Store(None)
        self._stores = [self._disk, self._memory] if self._disk else [self._memory]
        found = self._stores[0].measure(after=0)
        self._counters = Counters(recovered=found.messages, depth=found.messages)
        self._waiting_bytes = found.size
        self._window: deque[_SentBatch] = deque()
        self._window_bytes = self._taken_bytes = 0
        # Running numbers, in rising order.
        self._settled = self._sent = self._taken = 0
        self._newest = self._stores[0].last_number()
        self._overflowing = self._disk_failing = self.closed = False

    def append(self, messages: Sequence[Message], shed: bool = True) -> None:
        """Stores up to CHUNK messages. With `shed` false, the caller has waited for room."""
        valid = [m for m in messages if 0 < len(m.text) <= MAX_TEXT_BYTES and b"\n" not in m.text]
        with self._changed:
            self._counters.accepted += len(messages)
            if len(valid) < len(messages):
                self._counters.dropped["invalid"] += len(messages) - len(valid)
                self._troubles.note(
                    "message_invalid",
                    f"dropped an event that is not one line of 1 to {MAX_TEXT_BYTES} bytes; report this bug",
                )
            if self.closed:
                self._counters.dropped["closed"] += len(valid)
            elif valid:
                self._add([Entry(n, m) for n, m in enumerate(valid, self._newest + 1)], shed)
                self._changed.notify_all()

    def _add(self, entries: list[Entry], shed: bool) -> None:
        added = Amount.of(entries)
        excess = self._waiting_bytes + added.size - self._capacity if shed else 0
        lost, reason = self._add_to_disk(entries, excess), "spool_full"
        if lost is None:
            if self._disk and shed:
                excess = self._memory.measure(self._taken).size + added.size - MEMORY_BYTES
                reason = "disk_full"
            lost = self._memory.add(entries, excess, self._taken)
        self._newest = entries[-1].number
        self._waiting_bytes += added.size - lost.size
        self._counters.depth += added.messages - lost.messages
        self._counters.dropped[reason] += lost.messages
        # Once an overflow: otherwise the health event would push out an alert, and so cause the next.
        if lost.messages and not self._overflowing:
            self._overflowing = True
            self._troubles.note(
                "spool_full", "the spool is full and is dropping events, updates first; check the receiver"
            )

    def _add_to_disk(self, entries: list[Entry], excess: int) -> Amount | None:
        """Writes what memory holds, then the entries. Returns what was shed, or None if it could not."""
        if not self._disk:
            return None
        try:
            while self._disk_failing and (held := self._memory.read(after=0, limit=CHUNK)):
                self._disk.add(held)
                self._memory.forget(held[-1].number)
            lost = self._disk.add(entries, excess, self._taken)
        except sqlite3.Error as error:
            if not self._disk_failing:
                self._troubles.note(
                    "disk_full",
                    f"cannot write the spool ({error}), so events wait in memory; free some space",
                )
            self._disk_failing = True
            return None
        if entries:
            self._disk_failing = False
        return lost

    def wait_for_room(self, timeout: float) -> bool:
        """True once any chunk would fit."""
        limit = min(self._capacity, MEMORY_BYTES) - MIB
        with self._changed:
            return self._changed.wait_for(lambda: self._waiting_bytes <= limit or self.closed, timeout)

    def take(self, limit: int, timeout: float) -> list[Entry]:
        """The oldest waiting entries. Follow with `mark_sent` or `rewind`."""
        with self._changed:
            if not self._counters.depth:
                self._changed.wait(timeout)
            entries: list[Entry] = []
            for store in [] if self.closed else self._stores:
                entries += store.read(self._taken, limit - len(entries))
            if entries:
                self._taken, self._taken_bytes = entries[-1].number, Amount.of(entries).size
                self._waiting_bytes -= self._taken_bytes
                self._changed.notify_all()
            return entries

    def mark_sent(self, entries: Sequence[Entry], rejected: int, now: float) -> None:
        with self._changed:
            if self.closed:
                return
            self._window.append(_SentBatch(now, self._taken, Amount(len(entries), self._taken_bytes)))
            self._window_bytes += self._taken_bytes
            self._sent, self._taken_bytes = self._taken, 0
            self._counters.depth -= len(entries)
            self._counters.sent += len(entries) - rejected
            self._counters.dropped["rejected"] += rejected
            if not self._counters.depth:
                self._overflowing = False

    def settle(self, sent_by: float) -> None:
        """Forgets what was sent by that time, and whatever overfills the resend window."""
        with self._changed:
            before = self._settled
            while self._window and (self._window[0].time <= sent_by or self._window_bytes > WINDOW_BYTES):
                batch = self._window.popleft()
                self._window_bytes -= batch.amount.size
                self._settled = batch.last_number
            if self._settled > before and not self.closed:
                self._forget_settled()

    def _forget_settled(self) -> None:
        for store in self._stores:
            # A full disk may refuse even this. The rows are never read again, and go with the next try.
            with suppress(sqlite3.OperationalError):
                store.forget(self._settled)

    def rewind(self) -> None:
        """Puts all that is not settled back in line."""
        with self._changed:
            if self.closed:
                return
            repeats = sum(batch.amount.messages for batch in self._window)
            self._counters.resent += repeats
            self._counters.depth += repeats
            self._waiting_bytes += self._window_bytes + self._taken_bytes
            self._window.clear()
            self._window_bytes = self._taken_bytes = 0
            self._sent = self._taken = self._settled
            self._add_to_disk([], 0)

    def wake(self) -> None:
        """Ends the wait in `take`."""
        with self._changed:
            self._changed.notify_all()

    def counters(self) -> Counters:
        with self._changed:
            return replace(self._counters, dropped=dict(self._counters.dropped))

    def close(self) -> None:
        with self._changed:
            if self.closed:
                return
            self.closed = True
            self._forget_settled()
            self._add_to_disk([], 0)
            unsaved = self._memory.measure(after=self._sent).messages
            self._counters.dropped["closed"] += unsaved
            self._counters.depth -= unsaved
            for store in self._stores:
                store.close()
            self._changed.notify_all()


def _open_or_replace(path: Path, troubles: Troubles) -> Store:
    """A damaged spool must not keep the probe from starting."""
    try:
        return Store.on_disk(path)
    except DamagedStoreError as error:
        kept = path.replace(path.with_suffix(".damaged"))
        troubles.note("spool_damaged", f"the spool was damaged ({error}); it is kept, unsent, as {kept}")
        return Store.on_disk(path)
