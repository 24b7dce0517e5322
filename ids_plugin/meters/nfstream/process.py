"""One NFStream worker seen from the parent: two pipes that never block, and a way to kill it."""

import contextlib
import fcntl
import os
import select
import signal
import subprocess
import sys
import tempfile
import time

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.errors import IdsError
from ids_plugin.meters.nfstream import worker
from ids_plugin.meters.nfstream.stream import PCAP_HEADER

REPORT = np.dtype([*worker.REPORT_FIELDS.items(), ("name", f"S{worker.NAME_LENGTH}")])
_PIPE_BYTES = 1 << 20


class WorkerProcess:
    def __init__(self, timeout: int) -> None:
        self.started = time.monotonic()
        self.unsent = bytearray(PCAP_HEADER)
        self.ended = False
        self._unread = b""
        try:
            self._stderr = tempfile.TemporaryFile()  # noqa: SIM115
            self._process = subprocess.Popen(
                [sys.executable, "-P", worker.__file__, str(timeout)],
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
            os.set_blocking(pipe, False)
            with contextlib.suppress(PermissionError):  # A user's pipes have a quota; a small one is slower.
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)

    def exchange(self, wait: float) -> Array:
        """Send what the pipe takes of `unsent`, and return the REPORT records that have come."""
        pipes = select.poll()
        pipes.register(self._reports, select.POLLIN)
        if self.unsent:
            pipes.register(self._packets, select.POLLOUT)
        ready = dict(pipes.poll(wait * 1000))
        if self._packets in ready:
            with contextlib.suppress(BlockingIOError, BrokenPipeError):
                del self.unsent[: os.write(self._packets, self.unsent)]
        if self._reports in ready:
            received = os.read(self._reports, _PIPE_BYTES)
            self.ended = not received
            self._unread += received
        reports = np.frombuffer(self._unread, REPORT, len(self._unread) // REPORT.itemsize)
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
