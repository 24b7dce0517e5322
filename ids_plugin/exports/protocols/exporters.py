"""Whose file is this? A file of NetFlow v9 or IPFIX does not name its exporter.

Rotated files of one exporter share its templates, sampling rates and boot time. Those of two must not.
"""

import struct
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from ids_plugin.exports.protocols.streams import Key, Streams
from ids_plugin.exports.protocols.templates import (
    FIRST_DATA_SET,
    IPFIX,
    Definition,
    Malformed,
    Origin,
    Stream,
    definitions,
)

LOOK_AHEAD = 64
"""A file is known by this many of its first messages."""
MAX_EXPORTERS = 256
"""That a later file may go on from. Where each file's numbering begins anew, each is one."""
_HEADERS = {b"\0\x09": struct.Struct(">H6xIII"), b"\0\x0a": struct.Struct(">H2xIII")}
_FLOW_TEMPLATE_SETS = {0, 2}  # in NetFlow v9, and in IPFIX


class Header(NamedTuple):
    version: int = 0
    exported: int = 0
    sequence: int = 0
    domain: int = 0


def header_of(message: bytes) -> Header:
    """All zero for NetFlow v5 and sFlow, whose messages stand alone."""
    layout = _HEADERS.get(message[:2])
    return Header(*layout.unpack_from(message)) if layout and len(message) >= layout.size else Header()


class Exporters:
    """Give it the files in the order of their first messages' times, each once the last has been read."""

    def __init__(self, streams: Streams) -> None:
        self._streams = streams
        self._first_files: dict[Origin, str] = {}
        self._forgotten: dict[Key, Stream] = {}

    def origin_of(self, name: str, first_messages: Sequence[bytes]) -> Origin:
        origin = self._known(first_messages) or Origin("", len(self._first_files) + 1)
        if origin not in self._first_files:
            self._first_files[origin] = name
            self._make_room()
            self._lend_templates(origin, first_messages)
        return origin

    def doubts(self) -> Iterator[str]:
        """A file that is missing from a rotation makes one exporter look like two."""
        sampled, unsampled = {}, defaultdict(list)
        for key, stream in (self._forgotten | self._streams.by_key).items():
            if key.origin in self._first_files:
                if stream.sampling or stream.samplers:
                    sampled[key[1:]] = self._first_files[key.origin]
                else:
                    unsampled[key[1:]].append(self._first_files[key.origin])
        for domain, (first, *others) in unsampled.items():
            if domain in sampled:
                more = f", nor were {len(others):,} more" if others else ""
                yield (
                    f"{first} seems to be from another exporter than {sampled[domain]}, so it was not given "
                    f"that one's sampling rate{more}; if they are from one, join them with cat"
                )

    def _make_room(self) -> None:
        """The exporters that were longest silent go, or their templates would crowd out a new one's."""
        streams = self._streams
        origins = list(dict.fromkeys(key.origin for key in reversed(streams.by_key)))
        while origins and (len(origins) >= MAX_EXPORTERS or streams.half_full):
            oldest = origins.pop()
            self._forgotten |= {key: stream for key, stream in streams.by_key.items() if key.origin == oldest}
            streams.hang_up(oldest)

    def _lend_templates(self, origin: Origin, messages: Sequence[bytes]) -> None:
        """After a lost message, an exporter looks new, and may repeat only some of its templates in time."""
        latest = {key[1:]: stream for key, stream in self._streams.by_key.items()}
        for (version, domain), own in _flow_templates(messages).items():
            templates = latest.get((version, domain), Stream()).templates
            known = {number: template.definition for number, template in templates.items()}
            if own and own.items() <= known.items():
                stream = self._streams.find(Key(origin, version, domain), 0)
                for number, definition in known.items():
                    self._streams.define(stream, number, definition, 0)

    def _known(self, messages: Sequence[bytes]) -> Origin | None:
        """The exporter whose numbering it continues, or else the latest, unless each has templates."""
        version = header_of(messages[0]).version
        if not version:
            return Origin("")
        first_of_domain: dict[int | bytes, bytes] = {
            header_of(message).domain: message for message in reversed(messages)
        }
        streams = [each for each in reversed(self._streams.by_key.items()) if each[0].version == version]
        for (origin, _, domain), stream in streams:
            if domain in first_of_domain and _continues(stream, first_of_domain[domain]):
                return origin
        if not streams:
            return None
        (origin, _, _), latest = streams[0]
        has_templates = any(not template.definition.options for template in latest.templates.values())
        return None if has_templates and _stands_alone(messages) else origin


def _sets(message: bytes) -> Iterator[tuple[int, bytes]]:
    layout = _HEADERS.get(message[:2])
    at = layout.size if layout else len(message)
    while (length := int.from_bytes(message[at + 2 : at + 4])) >= 4:
        yield int.from_bytes(message[at : at + 2]), message[at + 4 : at + length]
        at += length


def _flow_templates(messages: Sequence[bytes]) -> dict[tuple[int, int], dict[int, Definition]]:
    """By version and domain."""
    found: defaultdict[tuple[int, int], dict[int, Definition]] = defaultdict(dict)
    for message in messages:
        version, _, _, domain = header_of(message)
        for number, body in _sets(message):
            if number in _FLOW_TEMPLATE_SETS:
                with suppress(Malformed):  # The collector counts it.
                    found[version, domain].update(definitions(body, version, False))
    return found


def _continues(stream: Stream, message: bytes) -> bool:
    header = header_of(message)
    if stream.sequence is None:
        return False
    gap = (header.sequence - stream.sequence) % (1 << 32)
    if header.version != IPFIX or not gap:
        return not gap
    # Some exporters, softflowd among them, count a message's own records in its number.
    own = [(stream.templates.get(number), body) for number, body in _sets(message)]
    count = sum(template.count(body, 0, len(body))[0] for template, body in own if template)
    return count > 0 and gap == (count - stream.last_count) % (1 << 32)


def _stands_alone(messages: Sequence[bytes]) -> bool:
    """Whether it has data, and templates of flows. A single datagram often has just one of the two."""
    numbers = {number for message in messages for number, _ in _sets(message)}
    return bool(numbers & _FLOW_TEMPLATE_SETS) and max(numbers) >= FIRST_DATA_SET
