"""A collector on loopback, given more than it will hold."""

import contextlib
import socket

from ids_plugin.exports import listener as listeners
from ids_plugin.exports.listener import Listener
from ids_plugin.exports.settings import ExportSettings, endpoint
from tests.sinks.rsyslog import eventually


@contextlib.contextmanager
def listening(scheme):
    with contextlib.closing(Listener(ExportSettings(listen=(f"{scheme}://:0",)), lambda: 0)) as listener:
        yield listener, tuple(endpoint(listener.addresses[0])[1:])


def test_connections_past_the_limit_are_refused(monkeypatch):
    monkeypatch.setattr(listeners, "MAX_CONNECTIONS", 20)
    with listening("tcp") as (listener, address), contextlib.ExitStack() as held:
        links = [held.enter_context(socket.create_connection(address, 30)) for _ in range(25)]
        assert [link.recv(1) for link in links[20:]] == [b""] * 5
        assert listener.counts["refused"] == 5


def test_a_full_queue_drops_and_counts(monkeypatch):
    monkeypatch.setattr(listeners, "MAX_QUEUED_BYTES", 10_000)
    with listening("udp") as (listener, address), socket.socket(type=socket.SOCK_DGRAM) as sender:
        for _ in range(50):
            sender.sendto(bytes(1000), address)
        eventually(lambda: len(listener.queue) + listener.counts["dropped"] == 50)
        assert len(listener.queue) <= 10
