"""A UPF's ordinary day: many subscribers that share one resolver and a few popular servers."""

from collections.abc import Iterator

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.flow.record import ACK, ICMP, PSH, RST, SYN, TCP, UDP
from ids_plugin.synthetic.script import Ends, Script, client_ports, ipv4, joined, scattered

RESOLVER = ipv4("198.51.100.53")


class Crowd:
    """`busy` scales how much each subscriber does. At 1, one sends or receives about ten packets a second."""

    def __init__(self, random: np.random.Generator, subscribers: Array, busy: float = 1) -> None:
        self._random, self.subscribers, self._busy = random, subscribers, busy
        # Content networks put their servers side by side.
        networks = scattered(random, 300) & ~np.uint64(255)
        self.servers = random.choice(networks, 2000) | random.integers(1, 255, 2000).astype(np.uint64)
        self._popularity = _shares(1 / np.arange(1, 2001) ** random.uniform(0.9, 1.6))
        self._appetite = _shares(random.lognormal(0, 1, len(subscribers)))

    def traffic(self, seconds: float) -> Array:
        """What begins between time 0 and `seconds`, cut off at `seconds`."""
        activities = (self._pages, self._pushes, self._streams, self._calls, self._chores)
        packets = joined(script.packets() for activity in activities for script in activity(seconds))
        return packets[: np.searchsorted(packets["time"], seconds * 1e6)]

    def _begin(self, seconds: float, every: float) -> tuple[Array, Array]:
        """When and by whom something is done that the average subscriber does once in `every` seconds."""
        count = self._random.poisson(len(self.subscribers) * self._busy * seconds / every)
        return self._random.uniform(0, seconds, count), self._random.choice(
            self.subscribers, count, p=self._appetite
        )

    def _servers(self, count: int) -> Array:
        return self._random.choice(self.servers, count, p=self._popularity)

    def _script(
        self, starts: Array, clients: Array, servers: Array, port: Array | int, protocol: int
    ) -> Script:
        rtt = 0.005 + servers % np.uint64(97) / 600
        return Script(
            starts, Ends(clients, servers, client_ports(self._random, len(starts)), port, protocol), rtt
        )

    def _pages(self, seconds: float) -> Iterator[Script]:
        random = self._random
        starts, clients = self._begin(seconds, 60)
        page = np.repeat(np.arange(len(starts)), random.geometric(0.2, len(starts)))
        starts, clients, servers = (
            starts[page] + random.exponential(0.5, len(page)),
            clients[page],
            self._servers(len(page)),
        )
        for _record_type in range(2):
            lookups = self._script(starts, clients, RESOLVER, 53, UDP).send(
                random.integers(25, 60, len(page))
            )
            yield lookups.only(random.random(len(page)) < 0.98).reply(random.integers(50, 400, len(page)))
        quic = random.random(len(page)) < 0.3
        for chosen, protocol in ((quic, UDP), (~quic, TCP)):
            host = np.repeat(np.flatnonzero(chosen), np.minimum(random.geometric(0.6, chosen.sum()), 6))
            count = len(host)
            port = np.where(random.random(count) < 0.1 * (protocol == TCP), 80, 443)
            script = self._script(starts[host] + 0.05, clients[host], servers[host], port, protocol)
            script.only(protocol == TCP).handshake().only(True).exchange(
                517 if protocol == TCP else 1250, 4000
            )
            for share in (0.9, 0.4, 0.2):
                sizes = np.minimum(random.lognormal(8.3, 1.3, count), 300_000)
                script.only(random.random(count) < share).exchange(
                    random.integers(100, 1200, count), sizes, 0.05
                )
                script.wait(random.exponential(1.5, count))
            yield script.only(protocol == TCP).wait(random.choice([0, 5, 30, 60], count)).close()

    def _pushes(self, seconds: float) -> Iterator[Script]:
        """Connections from before the capture began, which carry a heartbeat now and then."""
        random, count = self._random, len(self.subscribers)
        for server, port, period in zip(self.servers[:3], (5228, 443, 5222), (90, 45, 30), strict=True):
            script = self._script(random.uniform(0, period, count), self.subscribers, server, port, TCP)
            script.only(random.random(count) < 0.6)
            for _ in range(int(seconds // period) + 1):
                script.exchange(random.integers(2, 60), random.integers(2, 60)).wait(period)
            yield script

    def _streams(self, seconds: float) -> Iterator[Script]:
        for protocol, upload in ((TCP, False), (UDP, False), (TCP, True)):
            starts, clients = self._begin(seconds, 12_000 if upload else 6000)
            script = self._script(starts, clients, self._servers(len(starts)), 443, protocol)
            script.only(protocol == TCP).handshake().only(True).exchange(600, 4000)
            for _segment in range(6):
                sizes = self._random.uniform(1e5, 1.2e6, len(starts))
                script.send(400, PSH | ACK).transfer(sizes, upload=upload, seconds=0.4).wait(4)
            yield script

    def _calls(self, seconds: float) -> Iterator[Script]:
        starts, clients = self._begin(seconds, 6000)
        ports, count = (
            self._random.integers(10_000, 40_000, len(starts)),
            self._random.integers(200, 2000, len(starts)),
        )
        script = self._script(starts, clients, self._servers(len(starts)), ports, UDP)
        yield script.send(90, count=count, gap=0.02).reply(90, count=count, gap=0.02)

    def _chores(self, seconds: float) -> Iterator[Script]:
        starts, clients = self._begin(seconds, 300)
        yield self._script(starts, clients, self.servers[3], 123, UDP).send(48).reply(48)
        starts, clients = self._begin(seconds, 600)
        yield (
            Script(starts, Ends(clients, self.servers[4], protocol=ICMP)).send(56, 0, 4, 1).reply(56, 0, 4, 1)
        )
        starts, clients = self._begin(seconds, 120)  # connectivity checks
        yield self._script(starts, clients, self.servers[5], 80, TCP).handshake().exchange(150, 130).close()
        starts, clients = self._begin(seconds, 400)  # servers that are gone
        script = self._script(starts, clients, self._random.choice(self.servers[-50:], len(starts)), 443, TCP)
        refused = self._random.random(len(starts)) < 0.4
        script.send(flags=SYN).only(refused).reply(flags=RST | ACK).only(~refused)
        yield script.wait(1).send(flags=SYN).wait(2).send(flags=SYN).wait(4).send(flags=SYN)


def _shares(weights: Array) -> Array:
    return np.asarray(weights / weights.sum())
