"""One NFStream worker seen from the parent: packets sent and reports received without blocking."""

import contextlib
import fcntl
import os
import queue
import select
import signal
import subprocess
import sys
import tempfile
import threading
import time

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.errors import IdsError
from ids_plugin.flow.detail import DETAIL
from ids_plugin.meters.nfstream import worker
from ids_plugin.meters.nfstream.stream import PCAP_HEADER

_REPORT = [*worker.REPORT_FIELDS.items(), ("name", f"S{worker.NAME_LENGTH}")]
_PIPE_BYTES = 1 << 20


class WorkerProcess:
    def __init__(self, timeout: int, detailed: bool) -> None:
        self._report = np.dtype([*_REPORT, ("detail", DETAIL)] if detailed else _REPORT)
        self.started = time.monotonic()
        self.ended = False
        self._unread = b""
        self._chunks: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._queued = self._sent = 0
        try:
            self._stderr = tempfile.TemporaryFile()  # noqa: SIM115
            self._process = subprocess.Popen(
                [sys.executable, "-P", worker.__file__, str(timeout), *["detailed"] * detailed],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._stderr,
                process_group=0,
            )
        except OSError as error:
            raise IdsError(f"cannot start NFStream ({error.strerror}); use --meter native") from error
        assert self._process.stdin and self._process.stdout
        self._packets, self._reports = self._process.stdin.fileno(), self._process.stdout.fileno()
        for pipe in (self._packets, self._reports):
            with contextlib.suppress(PermissionError):  # A user's pipes have a quota; a small one is slower.
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        self._readable = select.poll()
        self._readable.register(self._reports, select.POLLIN)
        # A pipe holds only a few milliseconds' work, so a thread keeps it full while the caller is away.
        self._sender = threading.Thread(target=self._send_chunks, name="nfstream-sender", daemon=True)
        self._sender.start()
        self.send(PCAP_HEADER)

    def send(self, chunk: bytes) -> None:
        self._queued += len(chunk)
        self._chunks.put(chunk)

    @property
    def unsent(self) -> int:
        return self._queued - self._sent

    def _send_chunks(self) -> None:
        with contextlib.suppress(BrokenPipeError):
            for chunk in iter(self._chunks.get, None):
                rest = memoryview(chunk)
                while rest:
                    rest = rest[os.write(self._packets, rest) :]
                self._sent += len(chunk)

    def receive(self, wait: float) -> Array:
        """The reports that have come, or that come within `wait` seconds."""
        if self._readable.poll(wait * 1000):
            received = os.read(self._reports, _PIPE_BYTES)
            self.ended = not received
            self._unread += received
        reports = np.frombuffer(self._unread, self._report, len(self._unread) // self._report.itemsize)
        self._unread = self._unread[reports.nbytes :]
        return reports

    def last_words(self) -> str:
        self._stderr.seek(0)
        lines = self._stderr.read().decode(errors="replace").strip().splitlines()
        return lines[-1] if lines else "killed"

    def kill(self) -> None:
        if self._process.returncode is None:  # Until it is waited for, its group's id cannot be reused.
            with self._process, self._stderr:
                os.killpg(self._process.pid, signal.SIGKILL)
                self._chunks.put(None)
                self._sender.join()
