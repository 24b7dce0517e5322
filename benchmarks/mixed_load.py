"""A little of everything that a daemon reads, and a syslog receiver, on one test host's loopback interface.

Every address in the packets, the tunnelled ones too, is the host's own.
"""

import contextlib
import json
import re
import select
import socket
import struct
import time
from ipaddress import IPv4Address
from pathlib import Path
from typing import Any

from benchmarks.sessions import FIRST_UE, OWN, datagram, element, set_up
from ids_plugin.flow.record import ACK, PSH, RST, SYN, TCP
from training.lab.hosts import Host

STEP_SECONDS = 0.05
SESSIONS_HELD = 500
SMF, UPF, GNB, SERVER = "192.0.2.1", "192.0.2.2", "192.0.2.9", "203.0.113.7"
SYSLOG, COLLECTOR = ("127.0.0.1", 6514), ("127.0.0.1", 4739)
_NETWORKS = ("192.0.2.0/24", "203.0.113.0/24", "10.0.0.0/8")
_SET_UP, _DELETION = set_up(), [datagram(54), datagram(55, element(19, b"\1"))]
_FIELDS = (8, 4, 12, 4, 7, 2, 11, 2, 4, 1, 6, 1, 2, 4, 1, 4, 152, 8, 153, 8)
_SERVER = IPv4Address(SERVER).packed


def probe_settings(folder: Path, **changes: Any) -> dict[str, Any]:
    """An event is in both spools before it goes to standard output."""
    return {
        "state_dir": str(folder / "state"),
        "capture": {"interfaces": ["lo"]},
        "exports": {"listen": ["udp://{}:{}".format(*COLLECTOR)]},
        "subscribers": {"n4_peers": [SMF, UPF]},
        "sinks": [
            {"type": "syslog", "address": "tcp://{}:{}".format(*SYSLOG)},
            {"type": "file", "path": str(folder / "eve.json")},
            {"type": "stdout"},
        ],
    } | changes


class Load:
    """Each step begins a session, ends an old one, and sends a tunnelled exchange and an IPFIX message."""

    def __init__(self, host: Host) -> None:
        host.run("\n".join(f"ip address add {network} dev lo" for network in _NETWORKS))
        self.steps = 0
        with host.network():
            sockets = [socket.socket(type=socket.SOCK_DGRAM) for _ in range(5)]
        ends = [(SMF, 8805), (UPF, 8805), (GNB, 2152), (UPF, 2152), (SERVER, 9)]
        for each, address in zip(sockets, ends, strict=True):
            each.bind(address)
        self._smf, self._n4, self._gnb, self._n3, self._server = self._sockets = sockets

    def step(self) -> None:
        self.steps += 1
        self._signal(_SET_UP, self.steps)
        if self.steps > SESSIONS_HELD:
            self._signal(_DELETION, self.steps - SESSIONS_HELD)
        opening = [(SYN, 0), (SYN | ACK, 0), (ACK, 0)]
        for turn, (flags, size) in enumerate([*opening, *[(PSH | ACK, 1200), (PSH | ACK, 500)] * 4]):
            self._tunnel(443, flags, size, uplink=turn % 2 == 0)
        self._export()

    def scan(self, ports: int = 200) -> None:
        """By the newest subscriber, so each scan is an incident of its own."""
        for port in range(1, ports + 1):
            self._tunnel(port, SYN, 0, uplink=True)
            self._tunnel(port, RST | ACK, 0, uplink=False)

    def flood(self, packets: int) -> None:
        for _ in range(packets):
            self._gnb.sendto(b"", self._server.getsockname())

    def close(self) -> None:
        for each in self._sockets:
            each.close()

    def _signal(self, messages: list[bytes], session: int) -> None:
        for turn, message in enumerate(messages):
            sender, receiver = (self._n4, SMF) if turn % 2 else (self._smf, UPF)
            sender.sendto(message[8:].replace(OWN, session.to_bytes(3)), (receiver, 8805))

    def _tunnel(self, port: int, flags: int, size: int, *, uplink: bool) -> None:
        order = 1 if uplink else -1
        target = _SERVER[:3] + bytes([1 + self.steps % 251])
        hosts, ports = [(FIRST_UE + self.steps).to_bytes(4), target][::order], [40_000, port][::order]
        inner = struct.pack(">BxH4xBB2x4s4sHH8xBB6x", 0x45, 40 + size, 64, TCP, *hosts, *ports, 0x50, flags)
        header = struct.pack(">BBHI", 0x30, 255, 40 + size, 1 << 24 | self.steps)
        sender, receiver = (self._gnb, self._n3)[::order]
        sender.sendto(header + inner + bytes(size), receiver.getsockname())

    def _export(self) -> None:
        """The template's number changes, so the file of templates keeps being saved."""
        number, now = 256 + self.steps // 20 % 200, time.time_ns() // 1_000_000
        clients = [(FIRST_UE + (1 << 23) + 10 * self.steps + at).to_bytes(4) for at in range(5)]
        records = b"".join(
            struct.pack(">4s4sHHBBIIQQ", *hosts, *ports, TCP, 27, 12, size, now - 900, now)
            for client in clients
            for hosts, ports, size in [
                ((client, _SERVER), (40_000, 443), 2000),
                ((_SERVER, client), (443, 40_000), 9000),
            ]
        )
        sets = struct.pack(">24H", 2, 48, number, 10, *_FIELDS)
        sets += struct.pack(">HH", number, len(records) + 4) + records
        header = struct.pack(">HHIII", 10, len(sets) + 16, now // 1000, 10 * self.steps, 1)
        self._server.sendto(header + sets, COLLECTOR)


class Receiver:
    """Octet-counted syslog over TCP. Going away, it drops what it has not read, as a crashed one would."""

    def __init__(self, host: Host) -> None:
        self.events: dict[int, bytes] = {}
        """By the sender's running number."""
        self._host = host
        self._listener: socket.socket | None = None
        self._unread: dict[socket.socket, bytes] = {}

    def serve(self) -> None:
        """Take what has come, without waiting."""
        if not self._listener:
            with self._host.network():
                self._listener = socket.create_server(SYSLOG)
        for ready in select.select([self._listener, *self._unread], [], [], 0)[0]:
            if ready is self._listener:
                self._unread[ready.accept()[0]] = b""
                continue
            received = b""
            with contextlib.suppress(ConnectionError):
                received = ready.recv(1 << 22)
            self._unread[ready] = self._keep(self._unread[ready] + received)
            if not received:
                del self._unread[ready]
                ready.close()

    def close(self) -> None:
        for each in filter(None, [self._listener, *self._unread]):
            each.close()
        self._listener, self._unread = None, {}

    def _keep(self, stream: bytes) -> bytes:
        """Returns the start of a frame that is not whole yet."""
        at = 0
        while head := re.compile(rb'(\d+) (<.*?sequenceId="(\d+)"\] )').match(stream, at):
            if (end := head.start(2) + int(head[1])) > len(stream):
                break
            event = stream[head.end() : end]
            if self.events.setdefault(int(head[3]), event) != event or "event_type" not in json.loads(event):
                raise ValueError(f"event {head[3]!r} is torn, or its number was used twice")
            at = end
        return stream[at:]
