"""`kill -9` at random moments, under load: `sudo .venv/bin/python -m tests.robustness.kills [KILLS [SEED]]`.

Each daemon is `ids-plugin run`, forked from a process that has done the imports. One kill in five falls
while it starts. The receiver is away for half of the lives, so the spool has a backlog.
"""

import json
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

import ids_plugin.service.run  # noqa: F401
from benchmarks.mixed_load import STEP_SECONDS, Load, Receiver, probe_settings
from ids_plugin.cli import main as cli
from ids_plugin.detect.bundle import load_detector
from ids_plugin.service.warmup import warm_up
from ids_plugin.settings import SMALLEST_LIMITS, Settings
from training.lab.daemon import START_SECONDS
from training.lab.hosts import isolated_host

LONGEST_LIFE = 6  # seconds; the first alert takes one and a half, and templates are saved after five


class Trial:
    def __init__(self, folder, host, load, receiver):
        self.folder, self.host, self.load, self.receiver = folder, host, load, receiver
        self.printed, self.logs = [], ""
        settings = probe_settings(folder, limits=SMALLEST_LIMITS.model_dump())
        (folder / "probe.yaml").write_text(json.dumps(settings))
        warm_up(load_detector("probe"), Settings(**settings))

    def _run(self):
        for descriptor, name in ((1, "stdout"), (2, "stderr")):
            os.dup2(os.open(self.folder / name, os.O_WRONLY), descriptor)
        sys.argv[1:] = ["run", f"--config={self.folder}/probe.yaml", f"--summary={self.folder}/summary.json"]
        cli()

    @contextmanager
    def daemon(self):
        for name in ("stdout", "stderr"):
            (self.folder / name).write_bytes(b"")
        process = multiprocessing.get_context("fork").Process(target=self._run)
        with self.host.network():
            process.start()
        try:
            yield process
        finally:
            process.kill()
            process.join()
            self.printed += (self.folder / "stdout").read_bytes().split(b"\n")[:-1]
            self.logs += self.log()
            self.receiver.close()

    def log(self):
        return (self.folder / "stderr").read_text()

    def until(self, condition, *, serving=False):
        """Returns how long it took."""
        began = time.monotonic()
        while not condition():
            assert time.monotonic() < began + START_SECONDS and "Error" not in self.log(), self.log()
            if serving:
                self.receiver.serve()
            time.sleep(0.01)
        return time.monotonic() - began

    def started(self):
        return self.until(lambda: "Capturing on" in self.log())

    def live(self, seconds, serving):
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            self.load.step()
            self.load.scan(ports=60)
            if serving:
                self.receiver.serve()
            time.sleep(min(left, STEP_SECONDS))

    def has_used_every_file(self):
        return b'"alert"' in (self.folder / "stdout").read_bytes() and any(self.folder.glob("state/*.json"))

    def kill_often(self, kills, dice):
        start_takes = 0
        for number in range(kills):
            with self.daemon() as process:
                if number % 5 == 1:
                    time.sleep(dice.uniform(0, start_takes))
                else:
                    start_takes = self.started()
                    while not number and not self.has_used_every_file():
                        self.live(STEP_SECONDS, serving=False)
                        assert process.is_alive() and self.load.steps < 2000, self.log()
                    self.live(dice.uniform(0, LONGEST_LIFE), serving=dice.random() < 0.5)
            assert process.exitcode == -signal.SIGKILL, self.log()

    def recover(self):
        """One more start, which delivers the backlog and stops cleanly. Returns its summary."""
        with self.daemon() as process:
            self.started()
            self.until(lambda: set(self.printed) <= set(self.receiver.events.values()), serving=True)
            process.terminate()
            self.until(lambda: not process.is_alive(), serving=True)
            self.receiver.serve()
        assert process.exitcode == 0, self.log()
        return json.loads((self.folder / "summary.json").read_text())


def main(kills=100, seed=9):
    with (
        tempfile.TemporaryDirectory() as name,
        isolated_host() as host,
        closing(Load(host)) as load,
        closing(Receiver(host)) as receiver,
    ):
        tempfile.tempdir = name  # for what the killed leave behind
        trial = Trial(folder := Path(name), host, load, receiver)
        trial.kill_often(kills, random.Random(seed))
        summary, logged = trial.recover(), (folder / "eve.json").read_bytes().splitlines()
    assert all(json.loads(line)["event_type"] for line in logged)
    assert set(trial.printed) <= set(logged) <= set(receiver.events.values())
    assert sorted(receiver.events) == list(range(1, len(receiver.events) + 1))
    assert summary["subscribers"]["sessions_restored"] and summary["exports"]["templates"]
    assert "Traceback" not in trial.logs and "spool_damaged" not in trial.logs
    print(
        f"{kills} kills; {len(receiver.events):,} events, none lost or torn; "
        f"{len(logged) - len(set(logged))} lines repeated in the file; "
        f"{trial.logs.count('damaged')} starts found a state file cut short"
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
