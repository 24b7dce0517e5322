"""The collector's sockets. A thread empties them, since the kernel's buffer may hold only milliseconds."""

import contextlib
import functools
import selectors
import socket
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from ipaddress import ip_address, ip_network

from ids_plugin.capture.stream import Damaged
from ids_plugin.errors import IdsError
from ids_plugin.exports.protocols.messages import MAX_MESSAGE, Message, split_stream
from ids_plugin.exports.protocols.templates import Origin
from ids_plugin.exports.settings import ExportSettings, endpoint

MAX_QUEUED_BYTES = 1 << 27
MAX_CONNECTIONS = 512
_QUEUE_OVERHEAD = 256
_KERNEL_BUFFER = 1 << 25
_SO_RCVBUFFORCE = 33
_BURST = 256
_IDLE_SECONDS = 0.1


def bind(address: str) -> socket.socket:
    scheme, host, port = endpoint(address)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with contextlib.ExitStack() as undo:
            kind = socket.SOCK_STREAM if scheme == "tcp" else socket.SOCK_DGRAM
            bound = undo.enter_context(socket.socket(family, kind))
            bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, scheme == "tcp")
            bound.bind((host, port))
            undo.pop_all()
    except OSError as error:
        raise IdsError(
            f"cannot listen on {address}: {error.strerror}; choose another address or port"
        ) from None
    return bound


class Listener:
    """A message with no content says that its TCP connection has ended."""

    def __init__(self, settings: ExportSettings, now: Callable[[], int]) -> None:
        self.queue: deque[Message] = deque()
        self.counts = Counter(refused=0, dropped=0, connections_broken=0)
        self.addresses: list[str] = []
        self._now, self._networks = now, [ip_network(each) for each in settings.exporters]
        self._listed = functools.lru_cache(4096)(self._listed_address)
        self._bytes_in = self._bytes_out = 0  # Each is written by one thread only.
        self._selector, self._stopping = selectors.DefaultSelector(), False
        self._thread = threading.Thread(target=self._serve, name="exports", daemon=True)
        try:
            for address in settings.listen:
                self._open(address)
        except IdsError:
            self.close()
            raise
        self._thread.start()

    def take(self) -> Message:
        message = self.queue.popleft()
        self._bytes_out += len(message.content) + _QUEUE_OVERHEAD
        return message

    @property
    def fill_ratio(self) -> float:
        return (self._bytes_in - self._bytes_out) / MAX_QUEUED_BYTES

    def close(self) -> None:
        self._stopping = True
        if self._thread.is_alive():
            self._thread.join()
        for key in list(self._selector.get_map().values()):
            key.data.args[0].close()
        self._selector.close()

    def _open(self, address: str) -> None:
        bound, (scheme, host, _) = bind(address), endpoint(address)
        self._watch(self._accept if scheme == "tcp" else self._receive, bound)
        if scheme == "tcp":
            bound.listen()
        else:
            bound.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _KERNEL_BUFFER)
            with contextlib.suppress(PermissionError):  # Without it, net.core.rmem_max is the limit.
                bound.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, _KERNEL_BUFFER)
        self.addresses.append(f"{scheme}://{f'[{host}]' if ':' in host else host}:{bound.getsockname()[1]}")

    def _watch(self, ready: Callable[..., None], watched: socket.socket, *more: object) -> None:
        watched.setblocking(False)
        self._selector.register(watched, selectors.EVENT_READ, functools.partial(ready, watched, *more))

    def _serve(self) -> None:
        while not self._stopping:
            for key, _ in self._selector.select(_IDLE_SECONDS):
                with contextlib.suppress(OSError):  # Mostly, there is nothing more to read.
                    key.data()

    def _listed_address(self, host: str) -> str | None:
        address = ip_address(host.partition("%")[0])
        address = getattr(address, "ipv4_mapped", None) or address
        listed = any(address in network for network in self._networks) if self._networks else True
        return str(address) if listed else None

    def _put(self, message: Message) -> None:
        self._bytes_in += len(message.content) + _QUEUE_OVERHEAD
        self.queue.append(message)

    def _receive(self, bound: socket.socket) -> None:
        now = self._now()
        for _ in range(_BURST):
            content, sender = bound.recvfrom(MAX_MESSAGE)
            if not (address := self._listed(sender[0])):
                self.counts["refused"] += 1
            elif self._bytes_in - self._bytes_out > MAX_QUEUED_BYTES:
                self.counts["dropped"] += 1
            else:
                self._put(Message(content, Origin(address, sender[1]), now))

    def _accept(self, bound: socket.socket) -> None:
        connection, sender = bound.accept()
        if (address := self._listed(sender[0])) and len(self._selector.get_map()) <= MAX_CONNECTIONS:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            self._watch(self._read, connection, Origin(address, sender[1], tcp=True), bytearray())
        else:
            self.counts["refused"] += 1
            connection.close()

    def _read(self, connection: socket.socket, origin: Origin, buffer: bytearray) -> None:
        if self.fill_ratio > 1 / 2:  # TCP can wait, and so lose nothing.
            time.sleep(0.001)
            return
        try:
            buffer += (received := connection.recv(1 << 18))
            now = self._now()
            for content in split_stream(buffer):
                self._put(Message(content, origin, now))
        except BlockingIOError:
            return
        except (OSError, Damaged):  # After a bad header, there is no telling where a message begins.
            received = b""
        if not received:
            self.counts["connections_broken"] += bool(buffer)
            self._selector.unregister(connection)
            connection.close()
            self._put(Message(b"", origin, self._now()))
