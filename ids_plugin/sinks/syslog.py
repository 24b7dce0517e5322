"""Syslog over a local socket, UDP, TCP and TLS."""

import fcntl
import socket
import ssl
import termios
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from ids_plugin.sinks.endpoint import Endpoint
from ids_plugin.sinks.link import Link
from ids_plugin.sinks.message import Entry
from ids_plugin.sinks.settings import NetworkSettings
from ids_plugin.sinks.syslog_format import SyslogFormat
from ids_plugin.sinks.tls import client_context

Header = Literal["rfc5424", "rfc3164"]
Framing = Literal["octet-counting", "line-feed"]
Facility = Literal[
    "user", "daemon", "auth", "authpriv",
    "local0", "local1", "local2", "local3", "local4", "local5", "local6", "local7",
]  # fmt: skip

DEAD_SECONDS = 20
CONNECT_SECONDS = 10
REFUSAL_SECONDS = 0.2
FAREWELL_SECONDS = 1
UDP_GAP_SECONDS = 0.001

_STREAM_OPTIONS = (
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    (socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 5),
    (socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 5),
    # Covers unanswered keep-alives, unacknowledged data and a receiver that has stopped reading.
    (socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, DEAD_SECONDS * 1000),
    # A backlog belongs in the spool, where it is safe, and not in the kernel.
    (socket.SOL_SOCKET, socket.SO_SNDBUF, 128 * 1024),
)


class SyslogSettings(NetworkSettings):
    """A syslog receiver, on this machine or another."""

    type: Literal["syslog"] = Field(default="syslog", description="Send to a syslog receiver.")
    address: str = Field(
        default="unix:///dev/log",
        description="udp://HOST[:514], tcp://HOST[:514], tls://HOST[:6514] or unix:///PATH.",
    )
    header: Header | None = Field(
        default=None, description="Unless set, rfc3164 on a local socket and rfc5424 elsewhere."
    )
    framing: Framing | None = Field(
        default=None,
        description="TCP and TLS only. Unless set, line-feed for rfc3164 over TCP, otherwise octet-counting.",
    )
    facility: Facility = Field(default="local0", description="The syslog facility.")

    @property
    def endpoint(self) -> Endpoint:
        return Endpoint.parse(self.address)

    @property
    def name(self) -> str:
        return str(self.endpoint)

    @field_validator("address")
    @classmethod
    def _address_parses(cls, address: str) -> str:
        Endpoint.parse(address)
        return address

    @model_validator(mode="after")
    def _keys_suit_the_transport(self) -> Self:
        transport = self.endpoint.transport
        if self.framing and transport not in ("tcp", "tls"):
            raise ValueError("framing applies only to a tcp:// or tls:// address; remove it")
        return self

    def link(self, host: str) -> Link:
        kinds = {"unix": LocalLink, "udp": UdpLink, "tcp": TcpLink, "tls": TlsLink}
        return kinds[self.endpoint.transport](self, host)


class _SocketLink(Link):
    def __init__(self, settings: SyslogSettings, host: str) -> None:
        self._settings, self._endpoint = settings, settings.endpoint
        self._format = SyslogFormat(settings, host)
        self._open_socket: socket.socket | None = None

    @property
    def _socket(self) -> socket.socket:
        assert self._open_socket, "the link is not open"
        return self._open_socket

    def write(self, entries: Sequence[Entry]) -> int:
        self._socket.sendall(b"".join(map(self._format.encode, entries)))
        return 0

    def close(self) -> None:
        if self._open_socket:
            self._open_socket.close()
        self._open_socket = None


class LocalLink(_SocketLink):
    batch_size = 1

    def open(self) -> None:
        self._open_socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.settimeout(DEAD_SECONDS)
        self._socket.connect(self._endpoint.host)


class UdpLink(_SocketLink):
    """Connected, so that "port unreachable" is heard and the refused messages wait."""

    batch_size = 1
    resend_seconds = 1.0
    _attempts = 0

    def open(self) -> None:
        choices = socket.getaddrinfo(self._endpoint.host, self._endpoint.port, type=socket.SOCK_DGRAM)
        # Only a refusal shows that an address is the wrong one, so each attempt takes the next.
        family, kind, _, _, address = choices[self._attempts % len(choices)]
        self._attempts += 1
        self._open_socket = socket.socket(family, kind)
        self._socket.connect(address)

    def check(self) -> None:
        # UDP has no flow control: without a gap, a burst overflows the receiver's buffer.
        time.sleep(UDP_GAP_SECONDS)
        with suppress(BlockingIOError):
            self._socket.recv(1, socket.MSG_DONTWAIT)


class TcpLink(_SocketLink):
    """Syslog has no acknowledgements, so the resend window outlasts the time to notice a dead peer."""

    resend_seconds = DEAD_SECONDS + 10.0

    def open(self) -> None:
        self._connect()
        for option in _STREAM_OPTIONS:
            self._socket.setsockopt(*option)
        # A proxy with nothing behind it, or TLS 1.3 with a refused certificate, accepts and then hangs up.
        self._listen(REFUSAL_SECONDS)

    def _connect(self) -> None:
        address = self._endpoint.host, self._endpoint.port
        self._open_socket = socket.create_connection(address, CONNECT_SECONDS)
        if self._socket.getsockname() == self._socket.getpeername():
            raise ConnectionRefusedError("nothing listens there")  # TCP's self-connection on loopback

    def check(self) -> None:
        self._listen(0)

    def _listen(self, seconds: float) -> None:
        self._socket.settimeout(seconds)
        try:
            if not self._socket.recv(4096):
                raise ConnectionError("the receiver closed the connection")
        except (BlockingIOError, ssl.SSLWantReadError):
            pass
        except TimeoutError as error:
            if error.errno:  # the kernel gave up on the peer; our own timeout has no number
                raise
        self._socket.settimeout(None)

    def finish(self) -> bool:
        while any(fcntl.ioctl(self._socket, termios.TIOCOUTQ, bytes(4))):  # bytes not yet acknowledged
            self._listen(0.01)
        self._socket.settimeout(FAREWELL_SECONDS)
        with suppress(OSError):
            self._say_farewell()
        return False

    def _say_farewell(self) -> None:
        self._socket.shutdown(socket.SHUT_WR)
        self._socket.recv(1)


class TlsLink(TcpLink):
    def __init__(self, settings: SyslogSettings, host: str) -> None:
        super().__init__(settings, host)
        client_context(settings)

    def _connect(self) -> None:
        # Loaded for each connection, so that a renewed certificate needs no restart.
        context = client_context(self._settings)
        super()._connect()
        name = self._settings.server_name or self._endpoint.host
        self._open_socket = context.wrap_socket(self._socket, server_hostname=name)

    def _say_farewell(self) -> None:
        assert isinstance(self._socket, ssl.SSLSocket)
        self._socket.unwrap()  # the close_notify that RFC 5425 requires
