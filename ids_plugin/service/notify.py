"""systemd's notify protocol. Without NOTIFY_SOCKET it does nothing."""

import contextlib
import os
import socket

PATIENCE_SECONDS = 1.0
"""For a busy manager. It ends the service if READY=1 is lost, whereas the next WATCHDOG=1 comes soon."""


def notify(*assignments: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        # A status quotes a model's name, and a line feed in it would begin another assignment.
        message = "\n".join(each.replace("\n", " ") for each in assignments)
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.settimeout(0 if message == "WATCHDOG=1" else PATIENCE_SECONDS)
            sender.connect("\0" + address[1:] if address.startswith("@") else address)
            sender.send(message.encode(errors="replace"))
