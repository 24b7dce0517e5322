"""NFStream's processes: live traffic, overload, and what happens when one of them or the parent dies."""

import contextlib
import os
import signal
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

from ids_plugin.capture.files import read_frames
from ids_plugin.capture.frames import Frames
from ids_plugin.decode.decoder import Decoder
from ids_plugin.errors import IdsError
from ids_plugin.flow.record import SECOND
from ids_plugin.meters.meter import MeterOptions
from ids_plugin.meters.nfstream import meter as meter_module
from ids_plugin.meters.nfstream.ledger import CAPACITY
from ids_plugin.meters.nfstream.meter import NfstreamMeter
from tests.packets import PROBE_CUTS, SERVER6, START, UE6, tcp, timed, write

PROBES = 100
OUTER, INNER = 0, 1
PARENT = """
import sys
from ids_plugin.flow.record import Cuts
from ids_plugin.meters.meter import MeterOptions
from ids_plugin.meters.nfstream.meter import NfstreamMeter
meter = NfstreamMeter(MeterOptions(Cuts(10**6, 10**8), live=True, capacity=64))
try:
    print(flush=True)
    sys.stdin.read()
except KeyboardInterrupt:
    meter.close()
"""


def until(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def workers_of(parent):
    """The worker and NFStream's metering process, once both run."""

    def both():
        for child in psutil.Process(parent).children():
            if os.getpgid(child.pid) == child.pid and "worker.py" in " ".join(child.cmdline()):
                return child.children() and [child, *child.children()]
        return None

    return until(both)


def gone(processes):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.status() != psutil.STATUS_ZOMBIE:
                return False
    return True


def as_one_batch(path):
    data, index = np.empty(0, np.uint8), []
    for frames in read_frames([path]):
        index.append(frames.index.copy())
        index[-1]["at"] += len(data)
        data = np.concatenate([data, frames.data])
    return Frames(data, np.concatenate(index))


class Link:
    """A meter, a clock that the test moves, and the number of packets reported so far."""

    def __init__(self, path, live):
        self.meter = NfstreamMeter(MeterOptions(PROBE_CUTS, live=live, capacity=4096))
        self.workers = workers_of(os.getpid())
        self.frames = as_one_batch(path)
        self.now, self.reported = START * SECOND, 0

    def take(self, batches):
        self.reported += sum(batch.records["src_packets"].sum() for batch in batches)
        return self.reported

    def scan(self, sources=1):
        packets = np.tile(Decoder().decode(self.frames), sources)
        packets["time"] = packets["end"] = self.now
        packets["session"] = np.arange(len(packets)) // PROBES
        self.take(self.meter.add(self.frames.data, packets))

    def wait(self, seconds=0.0):
        self.now += int(seconds * SECOND)
        return self.take(self.meter.advance(self.now))


@pytest.fixture
def open_link(tmp_path):
    path = write(tmp_path / "scan.pcap", timed([tcp(dport=port) for port in range(PROBES)]))
    with contextlib.ExitStack() as stack:

        def opened(live):
            link = Link(path, live)
            stack.callback(link.meter.close)
            return link

        yield opened


def test_a_scan_is_reported_on_a_silent_link_by_unpinned_workers(open_link, capfd):
    cpus, link = os.sched_getaffinity(0), open_link(live=True)
    for worker in link.workers:
        worker.terminate()  # as a service manager does, before the parent has flushed
    link.scan()
    assert link.wait(0.9) == 0
    link.wait(0.2)
    until(lambda: link.wait() == PROBES)
    assert [os.sched_getaffinity(pid) for pid in (0, *(worker.pid for worker in link.workers))] == [cpus] * 3
    link.scan()
    assert link.take(link.meter.finish()) == 2 * PROBES
    assert link.meter.warnings() == []
    until(lambda: gone(link.workers))
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("which", "number"), [(OUTER, signal.SIGKILL), (INNER, signal.SIGKILL), (INNER, signal.SIGSTOP)]
)
def test_a_dead_or_stuck_worker_is_replaced(open_link, monkeypatch, which, number):
    link = open_link(live=True)
    link.scan()
    link.workers[which].send_signal(number)
    with monkeypatch.context() as patch:
        if number == signal.SIGSTOP:
            patch.setattr(meter_module, "LIVE_PATIENCE", 0.2)
            link.wait(2)
        until(lambda: link.wait() or link.meter.counters()["nfstream_restarts"])
    until(lambda: gone(link.workers))
    link.scan()
    link.wait(2)
    until(lambda: link.wait() == PROBES)
    counters = link.meter.counters()
    assert (counters["nfstream_restarts"], counters["dropped_worker"]) == (1, PROBES)
    assert f"{PROBES} packets are in no flow" in link.meter.warnings()[0]


def test_overload_is_shed_and_finish_does_not_hang(open_link, monkeypatch):
    monkeypatch.setattr(meter_module, "FINISH_SECONDS", 0.2)
    link = open_link(live=True)
    link.workers[INNER].suspend()
    link.scan(sources=1000)
    assert link.meter.counters()["dropped_overload"] == 1000 * PROBES - CAPACITY
    assert link.take(link.meter.finish()) == 0
    assert link.meter.counters()["dropped_worker"] == CAPACITY
    assert "were shed" in link.meter.warnings()[0]
    until(lambda: gone(link.workers))


@pytest.mark.parametrize("which", [OUTER, INNER])
def test_a_dead_worker_fails_a_replay(open_link, which):
    link = open_link(live=False)
    link.scan()
    link.workers[which].kill()
    with pytest.raises(IdsError, match=r"worker died \([Kk]illed\); run again, or use --meter native"):
        link.take(link.meter.finish())


def test_a_broken_installation_is_named(tmp_path, monkeypatch):
    (tmp_path / "nfstream.py").write_text("raise ImportError('no engine')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    (frames,) = read_frames([write(tmp_path / "one.pcap", timed([tcp()]))])
    meter = NfstreamMeter(MeterOptions(PROBE_CUTS, capacity=64))
    with contextlib.closing(meter), pytest.raises(IdsError, match="no engine"):
        [*meter.add(frames.data, Decoder().decode(frames)), *meter.finish()]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_the_parent_leaves_no_orphan_and_no_traceback(number):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    code = f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler){PARENT}"
    with subprocess.Popen([sys.executable, "-c", code], process_group=0, **pipes) as parent:
        parent.stdout.readline()
        workers = workers_of(parent.pid)
        workers[INNER].suspend()
        os.killpg(parent.pid, number)
        until(lambda: gone(workers))
        assert parent.communicate(timeout=120) == (b"", b"")


def test_large_packets_keep_flowing_between_calls_and_are_shed_past_the_buffer(tmp_path):
    jumbo = tcp(UE6, SERVER6, flags="A") / bytes(9000)
    link = Link(write(tmp_path / "bulk.pcap", timed([jumbo] * PROBES)), live=True)
    with contextlib.closing(link.meter):
        inner = link.workers[INNER]
        inner.suspend()
        link.scan(sources=40)
        shed = link.meter.counters()["dropped_overload"]
        assert 0 < shed < 40 * PROBES
        inner.resume()
        until(lambda: inner.io_counters().read_chars > (40 * PROBES - shed) * 9000)
        assert link.take(link.meter.finish()) == 40 * PROBES - shed
