"""The lab's own clients. A visit is one conversation with one address; `Repeat` makes traffic of it."""

import asyncio
import base64
import random
import socket
import ssl
import struct
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass
from functools import cache

from training.lab import site
from training.lab.hosts import SERVER
from training.lab.services import HEADER, read_http

Visit = Callable[[str], Awaitable[None]]

OWN_PEER_PORT = 6881
BROWSER = "User-Agent: Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0\r\n"


@dataclass(frozen=True)
class Repeat:
    """Each of `workers` starts a visit `every` so many seconds, or as soon as its last one is over."""

    visit: Visit
    every: float = 0
    workers: int = 1
    count: int = 3000  # visits in all, at most
    hosts: int = 0  # take turns among this many farm addresses, in place of the server's main one
    jitter: float = 0.1  # the share by which `every` varies
    may_fail: bool = False  # otherwise a failed visit fails the scenario

    async def run(self) -> None:
        turns = iter(range(self.count))
        excused = (OSError, EOFError) if self.may_fail else ()

        async def work(place: int) -> None:
            await asyncio.sleep(self.every * place / self.workers)
            for turn in turns:
                pause = asyncio.create_task(asyncio.sleep(about(self.every, self.jitter)))
                with suppress(*excused):
                    await self.visit(site.farm_address(turn % self.hosts) if self.hosts else SERVER)
                await pause

        await asyncio.gather(*map(work, range(self.workers)))


def about(value: float, spread: float = 0.3) -> float:
    return value * random.uniform(1 - spread, 1 + spread)


def random_word() -> str:
    return random.randbytes(random.randint(3, 6)).hex()


@cache
def _tls() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE  # the lab's certificate is made afresh for each scenario
    return context


@asynccontextmanager
async def connect(
    address: str, port: int, patience: float = 30
) -> AsyncIterator[tuple[asyncio.StreamReader, asyncio.StreamWriter]]:
    opening = asyncio.open_connection(address, port, ssl=_tls() if port == 443 else None)
    reader, writer = await asyncio.wait_for(opening, patience)
    with closing(writer):
        yield reader, writer


@dataclass(frozen=True)
class Connect:
    """A TCP handshake and nothing more."""

    port: int
    patience: float = 3

    async def __call__(self, address: str) -> None:
        async with connect(address, self.port, self.patience):
            pass


@dataclass(frozen=True)
class Http:
    """`requests` on one connection, `gap` seconds apart. Each `*` in the path becomes a random word."""

    path: str
    port: int = 80
    requests: int = 1
    gap: float = 0
    post: int = 0  # bytes
    guess: bool = False  # send a wrong password by basic authentication
    linger: float = 0  # seconds that the connection then stays idle
    patience: float = 30

    async def __call__(self, address: str) -> None:
        async with connect(address, self.port, self.patience) as (reader, writer):
            for _ in range(self.requests):
                writer.write(self._request(address))
                await asyncio.wait_for(read_http(reader), self.patience)
                await asyncio.sleep(about(self.gap))
            await asyncio.sleep(self.linger)

    def _request(self, address: str) -> bytes:
        path = self.path.replace("*", random_word())
        head = f"{'POST' if self.post else 'GET'} {path} HTTP/1.1\r\nHost: {address}\r\n{BROWSER}"
        body = bytes(round(about(self.post, 0.1)))
        if body:
            head += f"Content-Length: {len(body)}\r\n"
        if self.guess:
            credentials = base64.b64encode(f"{site.USER}:{random_word()}".encode())
            head += f"Authorization: Basic {credentials.decode()}\r\n"
        if self.requests == 1 and not self.linger:
            head += "Connection: close\r\n"
        return f"{head}\r\n".encode() + body


@dataclass(frozen=True)
class PageLoad:
    """A browser: a burst of connections to a few servers, some objects on each, then idle keep-alives."""

    connections: int
    hosts: int = 1
    port: int = 443
    linger: float = 15

    async def __call__(self, address: str) -> None:
        async def fetch(place: int) -> None:
            await asyncio.sleep(random.expovariate(3))
            page = random.choice(["/tiny", "/small", "/page", "/page", "/image"])
            objects = Http(page, self.port, random.randint(1, 5), gap=0.05, linger=self.linger)
            await objects(site.farm_address(place % self.hosts))

        await asyncio.gather(*map(fetch, range(self.connections)))


@dataclass(frozen=True)
class Slowloris:
    """A request whose headers never end. It goes on until the server hangs up."""

    gap: float
    port: int = 80

    async def __call__(self, address: str) -> None:
        async with connect(address, self.port) as (reader, writer):
            writer.write(f"GET /?{random_word()} HTTP/1.1\r\n{BROWSER}".encode())
            while not reader.at_eof():
                writer.write(f"X-a: {random.randint(1, 5000)}\r\n".encode())
                await asyncio.sleep(self.gap)


@dataclass(frozen=True)
class Messages:
    """`count` messages of about `size` bytes, each asking for `reply` bytes: heartbeats, media, peers."""

    size: int
    reply: int
    count: int = 1
    gap: float = 0.1
    udp: bool = False
    port: int | None = site.PEER  # None: as among peers, each host keeps to one port of its own

    async def __call__(self, address: str) -> None:
        port = self.port or random.Random(address).choice(site.PEER_PORTS)
        if self.udp:
            with socket.socket(type=socket.SOCK_DGRAM) as sender:
                if not self.port:
                    sender.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                    sender.bind(("", OWN_PEER_PORT))
                for _ in range(self.count):
                    sender.sendto(self._message()[0], (address, port))
                    await asyncio.sleep(self.gap)
            return
        async with connect(address, port, patience=4) as (reader, writer):
            for _ in range(self.count):
                message, reply = self._message()
                writer.write(message)
                await reader.readexactly(reply)
                await asyncio.sleep(self.gap)

    def _message(self) -> tuple[bytes, int]:
        size, reply = (round(about(length, 0.1)) for length in (self.size, self.reply))
        return HEADER.pack(size, reply).ljust(size, b"\0"), reply


@dataclass(frozen=True)
class Lookup:
    """DNS questions from one fresh port; one name in eight does not exist."""

    types: tuple[int, ...] = (1,)
    patience: float = 2

    async def __call__(self, address: str) -> None:
        labels = random_word(), "lab" if random.randrange(8) else "absent", "test", ""
        name = b"".join(bytes([len(label)]) + label.encode() for label in labels)
        with socket.socket(type=socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as asker:
            asker.connect((address, 53))
            for record_type in self.types:
                header = struct.pack("!HHH6x", random.getrandbits(16), 0x0100, 1)
                asker.send(header + name + struct.pack("!HH", record_type, 1))
            for _ in self.types:
                await asyncio.wait_for(asyncio.get_running_loop().sock_recv(asker, 512), self.patience)
