"""What a format is given: rows of cells, to be read a whole column at a time."""

import contextlib
import re
import socket
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.exports.logs import values
from ids_plugin.exports.record import LAST_DATE, MAX_COUNT, MAX_SIZE, NO_BYTES, NO_PACKETS, NO_PORTS, RECORD
from ids_plugin.flow.record import HAS_ICMP, ICMP, ICMPV6, SCTP, TCP, UDP

ETHERNET_HEADER = 14
# The names that these tools print. /etc/protocols may be absent, and is asked only about the rest.
_PROTOCOLS = {
    **{"icmp": ICMP, "igmp": 2, "tcp": TCP, "udp": UDP, "rtp": UDP, "rtcp": UDP, "udt": UDP, "ipv6": 41},
    **{"gre": 47, "esp": 50, "ah": 51, "ospf": 89, "pim": 103, "vrrp": 112, "sctp": SCTP},
    **dict.fromkeys(("ipv6-icmp", "icmp6", "icmpv6"), ICMPV6),
    **dict.fromkeys(("ip", "unknown_transport", "unas"), 255),
}


class Cells:
    """A cell that cannot be read spoils its row. Of several names for a column, the first present is used."""

    def __init__(self, data: Array, spans: Array, columns: Mapping[str, int]) -> None:
        self._data, self._spans, self._columns = data, spans, columns
        self.records = np.zeros(spans.shape[1], RECORD)
        self.bad = spans[-1, :, 0] == spans[-1, :, 1]
        self.other = np.zeros(len(self.bad), bool)
        """The rows that are not about IP flows."""
        self._faults: list[tuple[Array, Sequence[str]]] = []

    def has(self, *names: str) -> Array:
        spans = self._column(names)
        return np.asarray(spans[:, 0] < spans[:, 1])

    def text(self, row: int, *names: str) -> str:
        start, end = self._column(names)[row]
        return self._data[start:end].tobytes().decode(errors="replace")

    def integer(self, *names: str, most: int = MAX_SIZE, empty: int = 0) -> Array:
        return self._checked(self._read(names, values.INTEGER), names, most, empty)

    def seconds(self, *names: str) -> Array:
        return self._checked(self._read(names, values.SECONDS), names, LAST_DATE, 0)

    def time(self, *names: str) -> Array:
        return self._checked(self._read(names, values.TIME), names, LAST_DATE, values.BAD)

    def date(self, *names: str) -> Array:
        """For a program that never writes a time as a number. One would be a spreadsheet's count of days."""
        found = self._read(names, values.TIME)
        found[self._read(names, values.SECONDS) >= 0] = values.BAD
        return self._checked(found, names, LAST_DATE, values.BAD)

    def mapped(self, meaning: Callable[[str], int], *names: str) -> Array:
        """`meaning` is called once for each distinct text, and gives `BAD` for one that has none."""
        return self._checked(self._meanings(meaning, names), names, MAX_SIZE, 0)

    def set_endpoints(self, source: Sequence[str], target: Sequence[str], protocols: Array) -> Array:
        """Returns which rows' targets are IP addresses."""
        for side, names in (("src", source), ("dst", target)):
            halves, good = np.zeros((len(self.bad), 2), np.uint64), np.zeros(len(self.bad), bool)
            values.read_addresses(self._data, self._column(names), halves, good)
            self._spoil(~good, names)
            self.records[f"{side}_hi"], self.records[f"{side}_lo"] = halves.T
        self.records["protocol"] = protocols
        return good

    def set_ports(self, source: str, target: str) -> None:
        """Only for the protocols that have them. A service's name will do."""
        wanted = np.isin(self.records["protocol"], (TCP, UDP, SCTP))
        for side, name in (("src", source), ("dst", target)):
            ports = self._read([name], values.INTEGER) * wanted
            if (named := ports == values.BAD).any():
                ports[named] = self._meanings(_service, [name], named)
            self.records["lacks"][ports == values.EMPTY] |= NO_PORTS
            self.records[f"{side}_port"] = self._checked(ports, [name], 65535, 0)

    def set_icmp(self, kinds: Array, codes: Array) -> None:
        icmp = np.isin(self.records["protocol"], (ICMP, ICMPV6))
        self.records["icmp_type"], self.records["icmp_code"] = kinds * icmp, codes * icmp
        self.records["marks"][icmp] |= HAS_ICMP

    def set_times(self, first: Array, last: Array) -> None:
        self.records["first"], self.records["last"] = first, np.clip(last, first, LAST_DATE)

    def set_counts(self, side: str, packets: Array, size: Array, link_header: int = 0) -> None:
        """A count below zero is one that the log lacks."""
        self.records["lacks"] |= (NO_PACKETS * (packets < 0) | NO_BYTES * (size < 0)).astype(np.uint8)
        packets, size = packets.clip(0, MAX_COUNT), size.clip(0)
        self.records[f"{side}_packets"] = packets
        self.records[f"{side}_bytes"] = np.maximum(
            size - link_header * packets, np.minimum(size, 20 * packets)
        )

    def first_fault(self) -> tuple[int, str]:
        """Where the first bad row begins, and what is wrong with it."""
        row = int((self.bad & ~self.other).argmax())
        start, end = self._spans[-1, row]
        names = next((names for rows, names in self._faults if rows[row]), ())
        if start == end or not names:
            return int(start), "it is incomplete"
        name = next((name for name in names if self.text(row, name)), names[-1])
        return int(start), f"{name} is {self.text(row, name)[:40]!r}"

    def _column(self, names: Sequence[str]) -> Array:
        spans, *others = [self._spans[self._columns[name]] for name in names]
        for other in others:
            spans = np.where((spans[:, 0] < spans[:, 1])[:, None], spans, other)
        return np.ascontiguousarray(spans)

    def _read(self, names: Sequence[str], kind: int) -> Array:
        out = np.empty(len(self.bad), np.int64)
        values.read_column(self._data, self._column(names), kind, out)
        return out

    def _meanings(
        self, meaning: Callable[[str], int], names: Sequence[str], only: Array | None = None
    ) -> Array:
        rows = np.arange(len(self.bad)) if only is None else np.flatnonzero(only)
        digests, spans = self._read(names, values.DIGEST)[rows], self._column(names)
        distinct = np.sort(digests)
        distinct = distinct[np.diff(distinct, prepend=values.BAD) != 0]
        places, examples = distinct.searchsorted(digests), np.empty(len(distinct), np.int64)
        examples[places] = rows
        texts = (self._data[start:end].tobytes().decode(errors="replace") for start, end in spans[examples])
        return np.asarray(np.array([meaning(text) for text in texts], np.int64)[places])

    def _checked(self, found: Array, names: Sequence[str], most: int, empty: int) -> Array:
        found[found == values.EMPTY] = empty
        bad = (found == values.BAD) | (found > most)
        self._spoil(bad, names)
        found[bad] = 0
        return found

    def _spoil(self, rows: Array, names: Sequence[str]) -> None:
        self.bad |= rows
        self._faults.append((rows, names))


class Format(NamedTuple):
    """Columns are named in lower case, with an underscore for each dot, space or level of JSON."""

    name: str
    signature: str
    """The columns by which it is known."""
    columns: str
    read: Callable[[Cells], None]
    noise: bytes = b""
    """A pattern for lines that are no rows."""


def protocol_number(name: str) -> int:
    if number := re.fullmatch(r"([0-9]{1,3})(\.0)?", name):
        return int(number[1]) if int(number[1]) < 256 else values.BAD
    with contextlib.suppress(OSError, ValueError):
        return _PROTOCOLS.get(name.lower()) or socket.getprotobyname(name.lower())
    return values.BAD


def flags_from(letters: str) -> int:
    """TCP flags from their initials."""
    return sum(1 << bit for bit, letter in enumerate("FSRPAUEC") if letter in letters)


def _service(name: str) -> int:
    with contextlib.suppress(OSError, ValueError):
        return socket.getservbyname(name)
    return values.BAD
