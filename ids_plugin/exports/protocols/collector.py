"""Messages of NetFlow v5 and v9, IPFIX and sFlow v5 in, records out. It does no I/O and reads no clock.

Python reads each message's header and finds its sets. Compiled code reads the records.
"""

import struct
from collections import Counter
from collections.abc import Callable

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.exports.protocols import elements as e
from ids_plugin.exports.protocols.batch import FULL_AT, Batch
from ids_plugin.exports.protocols.streams import Held, Key, Streams
from ids_plugin.exports.protocols.templates import (
    FIRST_DATA_SET,
    IPFIX,
    MAX_SAMPLERS,
    Definition,
    Malformed,
    Origin,
    Stream,
    Template,
    definitions,
    rates_in,
)
from ids_plugin.flow.record import SECOND
from ids_plugin.settings import Settings

SFLOW = 0
"""Its version has four bytes, so the first two read as 0."""
V5_HEADER, V5_RECORD = 24, 48

MAX_SKEW = 30 * SECOND
_YEAR_2000 = 946_684_800 * SECOND
_HOUR_MS = 3_600_000
_V5_ELEMENTS = 8, 12, 0, 2, 1, 22, 21, 7, 11, 0, 6, 4, 0
_V5_LENGTHS = 4, 4, 8, 4, 4, 4, 4, 2, 2, 1, 1, 1, 9
_V5 = Template(Definition(tuple((0, *field) for field in zip(_V5_ELEMENTS, _V5_LENGTHS, strict=True))))
_TEMPLATE_SETS = {(9, 0): False, (9, 1): True, (IPFIX, 2): False, (IPFIX, 3): True}
_OPTIONS_OF_USE = {e.INTERVAL, e.SPACE, e.POPULATION, e.PROBABILITY, e.BOOT}
_COUNTERS = (
    "messages",
    "records",
    "malformed",
    "no_template",
    "no_addresses",
    "lost_records",
    "lost_datagrams",
)
_SET_HEADER = struct.Struct(">HH").unpack_from


class Collector:
    def __init__(self, settings: Settings, counts: Counter[str], *, live: bool) -> None:
        counts.update(dict.fromkeys(_COUNTERS, 0))
        self.streams = Streams(counts)
        self._counts, self._live = counts, live
        self._batch = Batch(
            counts, sampling=settings.exports.sampling, tunnels=settings.tunnels, repeatable=not live
        )

    def add(self, message: bytes, origin: Origin, arrived: int = 0) -> None:
        """`arrived` is the date at which it came, if that is known. What precedes a fault is kept."""
        self._counts["messages"] += 1
        try:
            _READERS.get(message[:2], _unknown)(self, message, origin, arrived)
        except (Malformed, struct.error):
            self._counts["malformed"] += 1

    @property
    def full(self) -> bool:
        return self._batch.size >= FULL_AT

    def take(self) -> Array:
        """The records since the last call."""
        return self._batch.take()

    def _stream(self, key: Key, exported: int, arrived: int) -> Stream:
        """An exporter's clock is corrected if it is unset or, when live, wrong. A correction stays steady."""
        stream = self.streams.find(key, arrived)
        skew = arrived - exported
        if abs(skew) <= MAX_SKEW or not (self._live or exported < _YEAR_2000 < arrived):
            stream.shift = 0
        elif not stream.shift or not -86_400 * SECOND < skew - stream.shift <= MAX_SKEW:
            stream.shift = skew
        return stream

    def _read_v5(self, message: bytes, origin: Origin, arrived: int) -> None:
        count, uptime, seconds, nanoseconds, sequence, engine, rate = struct.unpack_from(
            ">2xHIIIIHH", message
        )
        exported = seconds * SECOND + nanoseconds // 1000
        stream = self._stream(Key(origin, 5, engine), exported, arrived)
        self.streams.count_gap(stream, sequence, count)
        end = V5_HEADER + count * V5_RECORD
        self._batch.add(stream, _V5, message[V5_HEADER:end], (exported, uptime, rate & 0x3FFF))
        if end > len(message):
            raise Malformed

    def _read_v9(self, message: bytes, origin: Origin, arrived: int) -> None:
        uptime, seconds, sequence, domain = struct.unpack_from(">4xIIII", message)
        stream = self._stream(Key(origin, 9, domain), seconds * SECOND, arrived)
        boot = seconds * 1000 - uptime
        moved = abs((boot - stream.boot + (1 << 31)) % (1 << 32) - (1 << 31))  # A wrap moves it by 2^32.
        if self._live and uptime < stream.uptime - 60_000 and moved > 60_000:
            # After a restart, an old number may mean a new layout.
            self.streams.withdraw_all(stream)
            stream.sequence = None
        stream.boot, stream.uptime = boot, uptime
        self.streams.count_gap(stream, sequence, 1)
        self._read_sets(stream, message, 9, (seconds * SECOND, uptime, 0))

    def _read_ipfix(self, message: bytes, origin: Origin, arrived: int) -> None:
        length, seconds, sequence, domain = struct.unpack_from(">2xHIII", message)
        stream, count = self._stream(Key(origin, IPFIX, domain), seconds * SECOND, arrived), None
        stream.may_withdraw = origin.tcp or not origin.address
        try:
            count = self._read_sets(stream, message[:length], IPFIX, (seconds * SECOND, -1, 0))
        finally:
            self.streams.count_gap(stream, sequence, count)
        if not 16 <= length <= len(message):
            raise Malformed

    def _read_sflow(self, message: bytes, origin: Origin, arrived: int) -> None:
        version, family = struct.unpack_from(">II", message)
        if version != 5 or family > 2:
            raise Malformed
        at = 12 + (0, 4, 16)[family]
        sequence, uptime, _ = struct.unpack_from(">III", message, at)
        stream = self.streams.find(Key(origin, SFLOW, message[8:at]), arrived)
        self.streams.count_gap(stream, sequence, 1)
        self._batch.add(stream, None, message[at + 8 :], (arrived or uptime * 1000, uptime, 0))

    def _read_sets(
        self, stream: Stream, message: bytes, version: int, header: tuple[int, int, int]
    ) -> int | None:
        """Returns the number of data records, unless a template is missing."""
        at, count, counted = 16 if version == IPFIX else 20, 0, True
        while at + 4 <= len(message):
            number, length = _SET_HEADER(message, at)
            if length < 4 or at + length > len(message):
                if any(message[at:]):
                    raise Malformed
                break
            body, at = message[at + 4 : at + length], at + length
            if template := stream.templates.get(number):
                count += self._read_data(stream, template, body, header)
            elif number >= FIRST_DATA_SET:
                self.streams.hold(stream, number, Held(body, header, stream.seen))
                counted = False
            elif (options := _TEMPLATE_SETS.get((version, number))) is not None:
                self._read_templates(stream, body, version, options)
        return count if counted else None

    def _read_templates(self, stream: Stream, body: bytes, version: int, options: bool) -> None:
        try:
            for number, definition in definitions(body, version, options):
                if not (definition.fields or stream.may_withdraw):
                    continue
                if number < FIRST_DATA_SET and (version, number) in _TEMPLATE_SETS:
                    self.streams.withdraw_all(stream, (options,))
                for held in self.streams.define(stream, number, definition, stream.seen):
                    self._read_data(stream, stream.templates[number], held.body, held.header)
        except Malformed:  # The sets after it have lengths of their own, and are still good.
            self._counts["malformed"] += 1

    def _read_data(
        self, stream: Stream, template: Template, body: bytes, header: tuple[int, int, int]
    ) -> int:
        count, overruns = template.count(body, 0, len(body))
        self._counts["malformed"] += overruns
        if template.definition.options:
            self._counts["options"] += count
            if template.has & _OPTIONS_OF_USE:
                self._read_options(stream, template, template.values(body, 0, len(body), MAX_SAMPLERS))
        elif not template.has_flows:
            self._counts["no_addresses"] += count
        elif count:
            if template.needs_boot and header[1] < 0 and not stream.boot:
                _guess_boot(stream, template.values(body, 0, len(body), count), header[0])
            self._batch.add(stream, template, body, header)
        return count

    def _read_options(self, stream: Stream, template: Template, rows: Array) -> None:
        """What came before a change is decoded first. What came before the first word profits from it."""
        if len(rows) and (boot := int(rows[-1, e.BOOT]) & (1 << 43) - 1) and boot != stream.boot:
            if stream.boot:
                self._batch.decode()
            stream.boot, self.streams.changed = boot, True
        for sampler, rate in rates_in(template, rows):
            known = stream.sampling if sampler is None else stream.samplers.get(sampler)
            if known and known != rate:
                self._batch.decode()
            if sampler is not None and (known or len(stream.samplers) < MAX_SAMPLERS):
                stream.samplers[sampler] = rate
            if sampler is None or len(stream.samplers) == 1:
                stream.sampling = rate
            self.streams.changed |= known != rate


def _guess_boot(stream: Stream, rows: Array, exported: int) -> None:
    """IPFIX has no uptime in its header. Until options give it, the freshest flow is taken to be new."""
    boot = exported // 1000 - int(np.max(rows[:, e.START : e.END + 1] & 0xFFFFFFFF))
    if not stream.guessed_boot or not 0 <= boot - stream.guessed_boot < _HOUR_MS:
        stream.guessed_boot = boot


def _unknown(collector: Collector, message: bytes, origin: Origin, arrived: int) -> None:
    raise Malformed


# Bound methods would make a cycle, which would keep a rehearsal's tables in memory.
_READERS: dict[bytes, Callable[[Collector, bytes, Origin, int], None]] = {
    b"\0\5": Collector._read_v5,
    b"\0\x09": Collector._read_v9,
    b"\0\x0a": Collector._read_ipfix,
    b"\0\0": Collector._read_sflow,
}
