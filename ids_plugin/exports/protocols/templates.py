"""Templates, and all else that is known of one exporter's port and observation domain."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.exports.protocols import elements as e
from ids_plugin.exports.protocols.sets import INTERFACE_RATES, TEMPLATE_RATES, read_values, stated_rate
from ids_plugin.exports.record import MAX_SAMPLING

MAX_FIELDS = 512
MAX_SAMPLERS = 1024
FIRST_DATA_SET = 256
IPFIX = 10

_ONE_ROW = np.zeros((1, e.PLACES), np.int64)


class Malformed(Exception):
    """The rest of a message cannot be read."""


class Origin(NamedTuple):
    """Who sent a message. Over TCP, the port names the connection. Files have no address, only a number."""

    address: str
    port: int = 0
    tcp: bool = False


class Definition(NamedTuple):
    fields: tuple[e.Field, ...]
    """None at all withdraws the template."""
    options: bool = False
    foreign_scopes: int = 0
    """NetFlow v9 numbers its scope fields apart from the elements."""


class Template:
    def __init__(self, definition: Definition, seen: int = 0, number: int = 0) -> None:
        self.definition, self.seen, self.number = definition, seen, number
        self.steps, self.layout = e.plan(definition.fields, definition.foreign_scopes)
        self.shortest = int(self.layout["shortest"][0])
        self.has = frozenset(np.flatnonzero(self.layout["has"][0]).tolist())
        self._fixed = all(length != e.VARIABLE for *_, length in definition.fields)
        self.has_flows = any(
            self.has >= places for places in ({e.SRC4, e.DST4}, {e.SRC6, e.DST6}, {e.FRAME_AT})
        )
        self.needs_boot = e.UPTIME in self.layout["units"][0] and e.BOOT not in self.has

    def count(self, message: bytes, at: int, end: int) -> tuple[int, bool]:
        """The whole records, and whether a field runs past the end."""
        if self._fixed:
            return (end - at) // self.shortest, False
        return read_values(np.frombuffer(message, np.uint8), at, end, self.steps, self.shortest, _ONE_ROW)

    def values(self, message: bytes, at: int, end: int, most: int) -> Array:
        rows = np.zeros((min(self.count(message, at, end)[0], most) + 1, e.PLACES), np.int64)
        read_values(np.frombuffer(message, np.uint8), at, end, self.steps, self.shortest, rows)
        return rows[:-1]


@dataclass(eq=False)
class Stream:
    templates: dict[int, Template] = field(default_factory=dict)
    samplers: dict[int, int] = field(default_factory=dict)
    """Rates by sampler, and by template or interface as `rates_in` numbers them."""
    sampling: int = 0
    """The rate for records that name no known sampler."""
    boot: int = 0
    """When the exporter started, in milliseconds, as its options or its last header said."""
    guessed_boot: int = 0
    uptime: int = 0
    shift: int = 0
    seen: int = 0
    sequence: int | None = None
    """The number that the next message should bear."""
    last_count: int = 0
    missing: int = 0
    may_withdraw: bool = False
    """Over UDP a withdrawal must be ignored (RFC 7011, 8.4), and NetFlow v9 has none."""


def rates_in(template: Template, rows: Array) -> Iterator[tuple[int | None, int]]:
    """The samplers and rates that options records announce. None stands for the whole domain."""
    for values in rows:
        rate = stated_rate(values, e.SPACE in template.has)
        if bits := int(values[e.PROBABILITY]):
            share = float(np.uint32(bits).view(np.float32) if bits >> 32 == 0 else np.int64(bits).view(float))
            rate = round(1 / share) if 1 / MAX_SAMPLING <= share <= 1 else rate
        if rate:
            yield _scope(template, values), rate


def _scope(template: Template, values: Array) -> int | None:
    if e.SAMPLER in template.has:
        return int(values[e.SAMPLER])
    for place, base in ((e.INTERFACE, INTERFACE_RATES), (e.TEMPLATE, TEMPLATE_RATES)):
        if place in template.has:
            return base + (int(values[place]) & 0xFFFFFFFF)
    return None


def definitions(body: bytes, version: int, options: bool) -> Iterator[tuple[int, Definition]]:
    """The templates in a template set, up to its padding."""
    at = 0
    try:
        while any(body[at : at + 4]) and at + 4 <= len(body):
            number, count = struct.unpack_from(">HH", body, at)
            at, scopes = at + 4, 0
            if options and version != IPFIX:  # Both parts are given in bytes.
                scopes, count = count // 4, (count + struct.unpack_from(">H", body, at)[0]) // 4
            at += 2 * (options and (version != IPFIX or count > 0))
            if count > MAX_FIELDS or (count and number < FIRST_DATA_SET):
                raise Malformed
            fields = []
            for _ in range(count):
                element, length = struct.unpack_from(">HH", body, at)
                private = version == IPFIX and element >= 0x8000
                enterprise = struct.unpack_from(">I", body, at + 4)[0] if private else 0
                fields.append((enterprise, element - 0x8000 * private, length))
                at += 8 if private else 4
            yield number, Definition(tuple(fields), options, scopes)
    except struct.error:
        raise Malformed from None
