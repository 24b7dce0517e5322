"""Small servers for which Debian has no handy program. Runs on the test server until the host ends."""

import asyncio
import re
import socket
import struct
from asyncio import StreamReader, StreamWriter
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from functools import partial

from training.lab import site

IP_PKTINFO = 8
REQUESTS_UNTIL_OVERWHELMED = 300
HEADER = struct.Struct("!HH")

Handler = Callable[[StreamReader, StreamWriter], Awaitable[None]]


async def read_http(reader: StreamReader) -> bytes:
    """One whole request or response."""
    head = await reader.readuntil(b"\r\n\r\n")
    length = re.search(rb"Content-Length: (\d+)", head)
    return head + await reader.readexactly(int(length[1]) if length else 0)


class App:
    """Shows its login form again after a wrong password, and stops answering after `capacity` requests."""

    def __init__(self, capacity: float = float("inf")) -> None:
        self.capacity = capacity
        self.overwhelmed = asyncio.Event()

    async def __call__(self, reader: StreamReader, writer: StreamWriter) -> None:
        while True:
            request = await read_http(reader)
            self.capacity -= 1
            if self.capacity < 0:
                self.overwhelmed.set()
                continue
            await asyncio.sleep(0.3 if request.startswith(b"POST /login") else 0.02)
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2200\r\n\r\n" + bytes(2200))
            if b"Connection: close" in request:
                return


async def telnet(failure_delay: float, reader: StreamReader, writer: StreamWriter) -> None:
    """Behaves like login(1): three tries, then a shell that answers each line."""
    writer.write(b"\xff\xfd\x18\xff\xfb\x01Lab router\r\nlogin: ")
    for tries_left in 2, 1, 0:
        writer.write(await reader.readuntil() + b"Password: ")
        if (await reader.readuntil()).strip() == site.PASSWORD.encode():
            writer.write(b"\r\nWelcome\r\n> ")
            while key := await reader.read(100):
                writer.write(key + b"status ok\r\n" * 30 if b"\n" in key else key)
            return
        await asyncio.sleep(failure_delay)
        writer.write(b"\r\nLogin incorrect\r\n" + (b"login: " if tries_left else b""))


async def peer(reader: StreamReader, writer: StreamWriter) -> None:
    while True:
        size, reply = HEADER.unpack(await reader.readexactly(HEADER.size))
        await reader.readexactly(size - HEADER.size)
        writer.write(bytes(reply))


def answer_datagram(listener: socket.socket) -> None:
    # Passing the packet information back makes the reply come from the address that was asked.
    message, packet_info, _, sender = listener.recvmsg(2048, 64)
    if len(message) >= HEADER.size and (reply := HEADER.unpack_from(message)[1]):
        listener.sendmsg([bytes(reply)], packet_info, 0, sender)


def bind_datagrams(port: int) -> socket.socket:
    listener = socket.socket(type=socket.SOCK_DGRAM)
    listener.setsockopt(socket.IPPROTO_IP, IP_PKTINFO, 1)
    listener.bind(("", port))
    return listener


async def listen(port: int, handler: Handler) -> asyncio.Server:
    async def handle(reader: StreamReader, writer: StreamWriter) -> None:
        with closing(writer), suppress(OSError, EOFError):
            await handler(reader, writer)

    return await asyncio.start_server(handle, "0.0.0.0", port)


async def main() -> None:
    loop = asyncio.get_running_loop()
    for port in site.PEER_PORTS:
        await listen(port, peer)
        listener = bind_datagrams(port)
        loop.add_reader(listener, answer_datagram, listener)
    await listen(site.APP, App())
    await listen(site.STALLING_APP, App(REQUESTS_UNTIL_OVERWHELMED))
    deaf_app = App(REQUESTS_UNTIL_OVERWHELMED)
    deaf_server = await listen(site.DEAF_APP, deaf_app)
    with bind_datagrams(site.MEDIA):
        await listen(site.QUICK_TELNET, partial(telnet, 0))
        await listen(23, partial(telnet, 3))  # last, because the lab takes this port to mean "ready"
        await deaf_app.overwhelmed.wait()
        loop.remove_reader(deaf_server.sockets[0].fileno())
        await loop.create_future()


if __name__ == "__main__":
    asyncio.run(main())
