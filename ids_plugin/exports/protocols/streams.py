"""What a collector remembers between messages, within fixed limits."""

from collections import Counter
from typing import NamedTuple

from ids_plugin.exports.protocols.templates import IPFIX, Definition, Origin, Stream, Template
from ids_plugin.flow.record import SECOND

MAX_STREAMS = 16_384
MAX_TEMPLATES = 1024
"""Of one stream."""
MAX_FIELDS_IN_ALL = 1 << 19
MAX_HELD_BYTES = 1 << 24
HOLD_FOR = 1800 * SECOND
_HELD_OVERHEAD = 400
_TEMPLATE_OVERHEAD = 16  # fields' worth of memory
_LARGEST_GAP = 1 << 20
_LARGEST_REORDERING = 1000
_LOST = {5: "lost_records", IPFIX: "lost_records"}


class Key(NamedTuple):
    origin: Origin
    version: int
    domain: int | bytes


class Held(NamedTuple):
    """A data set that came before its template."""

    body: bytes
    header: tuple[int, int, int]
    arrived: int


class Streams:
    def __init__(self, counts: Counter[str]) -> None:
        self.by_key: dict[Key, Stream] = {}
        self.changed = False
        """Whether there is something new to save."""
        self._counts = counts
        self._held: dict[tuple[Stream, int], list[Held]] = {}
        self._held_bytes = self._fields = 0

    @property
    def half_full(self) -> bool:
        return 2 * self._fields > MAX_FIELDS_IN_ALL

    def find(self, key: Key, now: int) -> Stream:
        """The stream that was longest silent gives way to a new one."""
        stream = self.by_key.pop(key, None) or Stream()
        if len(self.by_key) >= MAX_STREAMS:
            self.forget(next(iter(self.by_key)))
            self._counts["streams_evicted"] += 1
        self.by_key[key], stream.seen = stream, now
        return stream

    def forget(self, key: Key) -> None:
        self._settle(key)
        self.withdraw_all(self.by_key.pop(key))

    def hang_up(self, origin: Origin) -> None:
        """Templates end with their TCP connection."""
        for key in [key for key in self.by_key if key.origin == origin]:
            self.forget(key)

    def define(self, stream: Stream, number: int, definition: Definition, now: int) -> list[Held]:
        """Returns the sets that were waiting for this template."""
        if (known := stream.templates.get(number)) and known.definition == definition:
            known.seen = now
            return []
        self.withdraw(stream, number)
        if not any(length for *_, length in definition.fields):
            return []
        if len(stream.templates) >= MAX_TEMPLATES or self._fields >= MAX_FIELDS_IN_ALL:
            self._counts["templates_refused"] += 1
            return []
        stream.templates[number], self.changed = Template(definition, now, number), True
        self._fields += len(definition.fields) + _TEMPLATE_OVERHEAD
        return self._let_go((stream, number))

    def withdraw(self, stream: Stream, number: int) -> None:
        if template := stream.templates.pop(number, None):
            self._fields -= len(template.definition.fields) + _TEMPLATE_OVERHEAD
            self.changed = True

    def withdraw_all(self, stream: Stream, kinds: tuple[bool, ...] = (False, True)) -> None:
        """`kinds` are values of `Definition.options`."""
        for number, template in list(stream.templates.items()):
            if template.definition.options in kinds:
                self.withdraw(stream, number)

    def hold(self, stream: Stream, number: int, held: Held) -> None:
        self._held.setdefault((stream, number), []).append(held)
        self._held_bytes += len(held.body) + _HELD_OVERHEAD
        while self._held_bytes > MAX_HELD_BYTES:
            self._give_up(next(iter(self._held)))

    def count_gap(self, stream: Stream, sequence: int, count: int | None) -> None:
        """`count` is what this message adds to the sequence, if that is known."""
        gap = (
            0 if stream.sequence is None else (sequence - stream.sequence + (1 << 31)) % (1 << 32) - (1 << 31)
        )
        # Some exporters, softflowd among them, count a message's own records in its number.
        if count is not None and gap == count - stream.last_count:
            gap = 0
        if count and -_LARGEST_REORDERING < gap < 0 and stream.missing >= count:
            stream.missing -= count  # It was only overtaken.
            return
        stream.missing += gap if 0 < gap < _LARGEST_GAP else 0
        stream.sequence, stream.last_count = None if count is None else sequence + count, count or 0

    def expire(self, now: int, lifetime: int) -> None:
        """Drop what is too old, and count the gaps that no late message has filled."""
        for key, stream in list(self.by_key.items()):
            self._settle(key)
            for number, template in list(stream.templates.items()):
                if now - template.seen > lifetime and not key.origin.tcp:
                    self.withdraw(stream, number)
                    self._counts["templates_expired"] += 1
            if now - stream.seen > lifetime and not stream.templates:
                self.forget(key)
        for waiting in [key for key, held in self._held.items() if now - held[0].arrived > HOLD_FOR]:
            self._give_up(waiting)

    def finish(self) -> None:
        for key in self.by_key:
            self._settle(key)
        for waiting in list(self._held):
            self._give_up(waiting)

    def gauges(self) -> dict[str, int]:
        return {
            "streams": len(self.by_key),
            "templates": sum(len(stream.templates) for stream in self.by_key.values()),
            "sets_held": sum(map(len, self._held.values())),
        }

    def _settle(self, key: Key) -> None:
        stream = self.by_key[key]
        self._counts[_LOST.get(key.version, "lost_datagrams")] += stream.missing
        stream.missing = 0

    def _let_go(self, key: tuple[Stream, int]) -> list[Held]:
        held = self._held.pop(key, [])
        self._held_bytes -= sum(len(each.body) + _HELD_OVERHEAD for each in held)
        return held

    def _give_up(self, key: tuple[Stream, int]) -> None:
        self._counts["no_template"] += len(self._let_go(key))
