"""An archive of compressed captures, replayed by one process and by a Ray cluster of two test hosts.

    sudo .venv/bin/python -m benchmarks.cluster [--folder build/bench] [--files 16]

Both nodes share this machine's cores, so the wall time shows Ray's overhead, not what more machines gain.
That is bounded by the share of the work that the readers take, which is measured in CPU time.
"""

import argparse
import gzip
import io
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks import inputs
from ids_plugin.capture.files import Reading, read_frames
from ids_plugin.detect.bundle import load_detector
from ids_plugin.flow.record import SECOND
from ids_plugin.replay import replay
from ids_plugin.settings import Settings
from ids_plugin.synthetic.demo import START
from ids_plugin.synthetic.writer import write_pcap
from training.lab.ray_cluster import two_nodes

PACKETS = 500_000  # in a file


def archive(folder: Path, files: int, snap: int) -> list[Path]:
    paths, random, now = (
        [folder / f"{number}.pcap.gz" for number in range(files)],
        np.random.default_rng(1),
        START,
    )
    if not paths[-1].exists():
        folder.mkdir(parents=True, exist_ok=True)
        for number, path in enumerate(paths):
            packets = (inputs.syn_flood if number == 1 else inputs.mixed(10_000))(random)[:PACKETS]
            packets["time"] += now
            now = int(packets["time"][-1]) + SECOND // 1000
            write_pcap(file := io.BytesIO(), [packets], snap=snap)
            path.write_bytes(gzip.compress(file.getbuffer(), 1))
    return paths


def reading_share(paths: list[Path]) -> float:
    detector = load_detector("probe")
    replay(paths[:1], detector, Settings(), lambda _: None, Reading())
    began = time.process_time()
    for _ in read_frames(paths):
        pass
    read = time.process_time()
    replay(paths, detector, Settings(), lambda _: None, Reading())
    return (read - began) / (time.process_time() - read)


def timed(name: str, process: subprocess.Popen[str]) -> str:
    began = time.monotonic()
    assert process.stdout
    with process.stdout as stdout:
        events: str = stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    seconds, cpu_seconds = time.monotonic() - began, usage.ru_utime + usage.ru_stime
    print(f"  {name}: {seconds:.1f} s, with {cpu_seconds:.1f} s of its own CPU")
    return events


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--folder", type=Path, default=Path("build/bench"), help="where the inputs are kept")
    parser.add_argument("--files", type=int, default=16)
    options = parser.parse_args()
    with two_nodes((2, 1)) as cluster:
        for name, snap in ("headers", 128), ("whole packets", 1600):
            paths = archive(options.folder / f"archive-{snap}", options.files, snap)
            print(f"{name}: reading is {reading_share(paths):.0%} of one process's work", flush=True)
            command = [sys.executable, "-m", "ids_plugin", "replay", *map(str, paths)]
            quiet = subprocess.DEVNULL
            alone = timed(
                "one process", subprocess.Popen(command, stdout=subprocess.PIPE, stderr=quiet, text=True)
            )
            spread = timed("Ray's driver", cluster.command("replay", *paths, stderr=quiet))
            print("  the same events" if alone and alone == spread else "  THE EVENTS DIFFER")


if __name__ == "__main__":
    main()
