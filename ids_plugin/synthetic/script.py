"""Conversations acted out by many flows at once, as PACKET records.

Wherever a number is asked for, an array with one value for each flow will do. Times are in seconds.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.flow.address import IPV4_MAPPED, halves
from ids_plugin.flow.record import ACK, FIN, HAS_ICMP, ICMP, PACKET, PSH, SECOND, SYN, TCP

Numbers = Any
SEGMENT = 1340
_OPAQUE = np.dtype((np.void, PACKET.itemsize))  # NumPy copies these whole, and records field by field.


def ipv4(address: str, offsets: Numbers = 0) -> Array:
    """An address, or those at some offsets from it, as the lower half that records hold."""
    return np.asarray(np.uint64(halves(address)[1]) + np.asarray(offsets, np.uint64))


def scattered(random: np.random.Generator, count: int) -> Array:
    """Unicast addresses from all over the internet, clear of the private ranges."""
    first = random.choice([*range(11, 100), *range(128, 169), *range(173, 192), *range(200, 224)], count)
    return np.asarray(IPV4_MAPPED | (first << 24 | random.integers(1 << 24, size=count)).astype(np.uint64))


def client_ports(random: np.random.Generator, count: int) -> Array:
    return (random.integers(28000) + np.arange(count) * 7) % 28001 + 32768


def joined(parts: Iterable[Array]) -> Array:
    """The packets of all the parts, in time order."""
    packets = np.concatenate([np.empty(0, _OPAQUE), *(part.view(_OPAQUE) for part in parts)])
    return packets[packets.view(PACKET)["time"].argsort(kind="stable")].view(PACKET)


def picked(packets: Array, which: Array) -> Array:
    """`packets[which]`, faster."""
    return packets.view(_OPAQUE)[which].view(PACKET)


class Ends(NamedTuple):
    src: Numbers
    dst: Numbers
    src_port: Numbers = 0
    dst_port: Numbers = 0
    protocol: Numbers = TCP


class Script:
    """Each step adds packets at the flows' own clocks. `rtt` passes between a question and its answer."""

    def __init__(self, starts: Numbers, ends: Ends, rtt: Numbers = 0.02, tcp_header: int = 32) -> None:
        starts, *fields = np.broadcast_arrays(np.atleast_1d(starts), *ends)
        self._clock, self._rtt = starts.astype(np.float64), rtt
        self._active = np.ones(len(starts), bool)
        self._parts: list[Array] = []
        self._sides = [_template(Ends(*fields)), _template(Ends(*(fields[at] for at in (1, 0, 3, 2, 4))))]
        self._sides[0]["icmp_type"] = np.where(fields[4] == ICMP, 8, 0)
        self._headers = 20 + np.where(fields[4] == TCP, tcp_header, 8)

    def only(self, flows: Numbers) -> Self:
        """Play the next steps in these flows alone."""
        self._active = np.broadcast_to(flows, self._clock.shape)
        return self

    def wait(self, seconds: Numbers) -> Self:
        self._clock = self._clock + np.where(self._active, seconds, 0)
        return self

    def send(self, payload: Numbers = 0, flags: Numbers = 0, count: Numbers = 1, gap: Numbers = 0) -> Self:
        return self._emit(0, payload, flags, count, gap)

    def reply(self, payload: Numbers = 0, flags: Numbers = 0, count: Numbers = 1, gap: Numbers = 0) -> Self:
        return self.wait(self._rtt)._emit(1, payload, flags, count, gap)

    def handshake(self) -> Self:
        return self.send(flags=SYN).reply(flags=SYN | ACK).send(flags=ACK)

    def close(self) -> Self:
        return self.send(flags=FIN | ACK).reply(flags=FIN | ACK).send(flags=ACK)

    def transfer(self, size: Numbers, *, upload: bool, seconds: Numbers = 0.002) -> Self:
        """Data in full segments, of which the receiver acknowledges every second one."""
        count = np.maximum(np.ceil(size / SEGMENT), 1).astype(np.int64)
        acknowledgements, side = (count + 1) // 2, 0 if upload else 1
        self.wait(0 if upload else self._rtt)._emit(side, size // count, PSH | ACK, count, seconds / count)
        payload = np.where(self._sides[0]["protocol"] == TCP, 0, 32)
        self.wait(1e-4)._emit(1 - side, payload, ACK, acknowledgements, seconds / acknowledgements)
        return self.wait(seconds)

    def exchange(self, request: Numbers, response: Numbers, seconds: Numbers = 0.002) -> Self:
        return self.send(request, PSH | ACK).transfer(response, upload=False, seconds=seconds)

    def packets(self) -> Array:
        return joined(self._parts)

    def _emit(self, side: int, payload: Numbers, flags: Numbers, count: Numbers, gap: Numbers) -> Self:
        counts = np.where(self._active, count, 0).astype(np.int64)
        flow = np.repeat(np.arange(len(counts)), counts)
        place = np.arange(len(flow)) - (np.cumsum(counts) - counts)[flow]
        clock, gap, size, flags = (
            np.broadcast_to(value, counts.shape)[flow]
            for value in (self._clock, gap, self._headers + payload, flags)
        )
        packets = picked(self._sides[side], flow)
        packets["time"] = packets["end"] = (clock + place * gap) * SECOND
        is_tcp = packets["protocol"] == TCP
        packets["tcp_flags"] = np.where(is_tcp, flags, 0)
        packets["bytes"] = size
        self._parts.append(packets)
        return self


def _template(ends: Ends) -> Array:
    packets = np.zeros(len(ends.src), PACKET)
    for name, values in zip(("src_lo", "dst_lo", "src_port", "dst_port", "protocol"), ends, strict=True):
        packets[name] = values
    packets["packets"] = 1
    packets["marks"] = np.where(ends.protocol == ICMP, HAS_ICMP, 0)
    return packets
