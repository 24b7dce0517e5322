"""systemd's notify protocol. Without NOTIFY_SOCKET it does nothing."""

import contextlib
import os
import socket


def notify(*assignments: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        # A manager that is busy or gone must not hold up capture.
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender, contextlib.suppress(OSError):
            target = "\0" + address[1:] if address.startswith("@") else address
            sender.sendto("\n".join(assignments).encode(errors="replace"), socket.MSG_DONTWAIT, target)
