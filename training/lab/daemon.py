"""`ids-plugin run` on a test host, watched as systemd and Prometheus would watch it."""

import contextlib
import json
import os
import re
import secrets
import signal
import socket
import sys
import time
import urllib.request
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

from prometheus_client.parser import text_string_to_metric_families

from ids_plugin.errors import IdsError
from training.lab.hosts import Host

Result = TypeVar("Result")

START_SECONDS = 300  # enough for a first compile on a busy machine


class Daemon:
    """Entering waits until it is ready. Its output goes to files in `folder`. A `prefix` must exec."""

    def __init__(self, host: Host, folder: Path, *arguments: str | Path, prefix: Sequence[str] = ()) -> None:
        folder.mkdir(exist_ok=True)
        self._host, self._events, self._log = host, folder / "stdout", folder / "stderr"
        self._notices: list[str] = []
        name = secrets.token_hex(8)
        with host.network():
            self._manager = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        self._manager.bind(f"\0{name}")
        environment = os.environ | {"NOTIFY_SOCKET": f"@{name}", "XDG_STATE_HOME": str(folder)}
        command = [*prefix, sys.executable, "-m", "ids_plugin", "run", *arguments]
        with self._events.open("w") as stdout, self._log.open("w") as stderr:
            self.process = host.start(command, stdout=stdout, stderr=stderr, env=environment)

    def __enter__(self) -> Self:
        try:
            self.until(lambda: "READY=1" in self.notices(), START_SECONDS)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
        self._manager.close()

    def until(self, condition: Callable[[], Result], seconds: float = 60) -> Result:
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise IdsError(f"waited for the daemon in vain; its log: {self.log()}")
            self.notices()
            time.sleep(0.01)
        return result

    def notices(self) -> list[str]:
        """Every line that it has sent to its manager. The kernel queues only a few, so ask often."""
        with contextlib.suppress(BlockingIOError):
            while True:
                self._notices += self._manager.recv(4096).decode().splitlines()
        return self._notices

    def log(self) -> str:
        return self._log.read_text()

    def events(self, event_type: str) -> list[dict[str, Any]]:
        events = map(json.loads, self._events.read_text().split("\n")[:-1])
        return [event for event in events if event["event_type"] == event_type]

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the samples that have these labels."""
        (url,) = re.findall(r"Metrics are at (\S+)", self.log())
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with self._host.network(), direct.open(url, timeout=30) as response:
            families = text_string_to_metric_families(response.read().decode())
        return sum(
            sample.value
            for family in families
            for sample in family.samples
            if sample.name == f"ids_plugin_{name}" and labels.items() <= sample.labels.items()
        )

    def reload(self) -> None:
        """Returns once it is ready again."""
        before = self.notices().count("READY=1")
        self.process.send_signal(signal.SIGHUP)
        self.until(lambda: self.notices().count("READY=1") > before)

    def stop(self) -> int:
        self.notices()
        self.process.terminate()
        return self.process.wait(60)
