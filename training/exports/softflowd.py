"""Real softflowd, made to export a capture file to a port on loopback."""

import contextlib
import socket
import subprocess
import tempfile
import time
from pathlib import Path

from ids_plugin.exports.protocols.listener import Listener
from ids_plugin.exports.protocols.messages import Message
from ids_plugin.exports.settings import ExportSettings, endpoint


def export(capture: Path, port: int, *options: str) -> None:
    """It keeps its own timeouts, by which a file's flows come in one flush. `-a` dates them by the file."""
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "input").symlink_to(capture.resolve())
        # Its control socket would make it wait for ever, and a long path overruns its buffer.
        command = ["softflowd", "-d", "-r", "input", "-c", "none", "-p", "pid", "-m", "1000000"]
        subprocess.run(
            [*command, "-n", f"127.0.0.1:{port}", *options],
            cwd=folder,
            check=True,
            capture_output=True,
            timeout=120,
        )


def messages_of(capture: Path, *options: str) -> list[Message]:
    with contextlib.closing(Listener(ExportSettings(listen=("udp://:0",)), lambda: 0)) as listener:
        port = endpoint(listener.addresses[0]).port
        export(capture, port, *options)
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
            sender.sendto(b"", ("127.0.0.1", port))
        deadline = time.monotonic() + 60
        while not (listener.queue and not listener.queue[-1].content) and time.monotonic() < deadline:
            time.sleep(0.005)
    return list(listener.queue)[:-1]
