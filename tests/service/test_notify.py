import contextlib
import os
import socket
import threading

import pytest

from ids_plugin.service import notify as protocol
from ids_plugin.service.notify import notify


@pytest.fixture
def manager(monkeypatch):
    name = f"ids-plugin-test-{os.getpid()}"
    monkeypatch.setenv("NOTIFY_SOCKET", f"@{name}")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(f"\0{name}")
        listener.settimeout(30)
        yield listener


def test_a_status_is_one_line(manager):
    notify("READY=1", "STATUS=a\nSTOPPING=1")
    assert manager.recv(99) == b"READY=1\nSTATUS=a STOPPING=1"


def test_readiness_waits_for_a_busy_manager_and_the_watchdog_does_not(manager, monkeypatch):
    monkeypatch.setattr(protocol, "PATIENCE_SECONDS", 30)
    queued = 0
    with contextlib.suppress(BlockingIOError):
        while True:  # One socket's own buffer would fill before the manager's queue.
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as other:
                queued += other.sendto(b"x", socket.MSG_DONTWAIT, manager.getsockname())
    notify("WATCHDOG=1")
    (ready := threading.Thread(target=notify, args=["READY=1"])).start()
    ready.join(0.1)
    assert [manager.recv(99) for _ in range(queued + 1)][-1] == b"READY=1"
    ready.join()
