"""Whether memory, lag and descriptors stay flat.

    sudo .venv/bin/python -m benchmarks.soak live [MINUTES]    30 by default
    .venv/bin/python -m benchmarks.soak replay [HOURS]         48 by default

Each prints the median and the highest value in every sixth of the run, and fails if an event went missing.
"""

import argparse
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks.mixed_load import STEP_SECONDS, Load, Receiver, probe_settings
from ids_plugin.compiled import Array
from ids_plugin.flow.record import SECOND
from ids_plugin.synthetic.crowd import Crowd
from ids_plugin.synthetic.demo import START, attacks
from ids_plugin.synthetic.script import ipv4, joined
from ids_plugin.synthetic.writer import tunnelled, write_pcap
from training.lab.daemon import Daemon
from training.lab.hosts import isolated_host

SAMPLE_EVERY, SCAN_EVERY, FLOOD_EVERY, RELOAD_EVERY, OUTAGE_EVERY = 2, 3, 150, 60, 150  # seconds
FLOOD_LASTS, OUTAGE_LASTS = 5, 40
PROFILES = ("balanced", "quiet", "recall")
HOUR = 3600

Sample = dict[str, float]


def usage_of(pid: int) -> Sample:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return {
        "Memory, MiB": int(fields[21]) * os.sysconf("SC_PAGESIZE") / (1 << 20),
        "Descriptors": len(list(Path(f"/proc/{pid}/fd").iterdir())),
        "Threads": int(fields[17]),
        "CPU, s": (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK"),
    }


def show(samples: list[Sample]) -> None:
    """The first sample only starts the CPU's clock."""
    for name in samples[0]:
        values = np.array([sample[name] for sample in samples])
        parts = np.array_split(np.diff(values) if name == "CPU, s" else values[1:], 6)
        cells = (f"{statistics.median(part):.4g} / {max(part):.4g}" for part in parts)
        print(f"| {name} | {' | '.join(cells)} |")


def live(folder: Path, minutes: int) -> bool:
    config, summary_file, samples = folder / "probe.yaml", folder / "summary.json", []
    config.write_text(json.dumps(probe_settings(folder)))
    with (
        isolated_host() as host,
        closing(Load(host)) as load,
        closing(Receiver(host)) as receiver,
        Daemon(host, folder, "--config", config, "--summary", summary_file) as daemon,
    ):
        began, scans = time.monotonic(), 0
        for step in range(round(minutes * 60 / STEP_SECONDS)):
            time.sleep(max(began + step * STEP_SECONDS - time.monotonic(), 0))
            second, part = divmod(step, round(1 / STEP_SECONDS))
            load.step()
            load.flood(500 if second % FLOOD_EVERY < FLOOD_LASTS else 0)
            away = OUTAGE_LASTS <= second % OUTAGE_EVERY < 2 * OUTAGE_LASTS
            (receiver.close if away else receiver.serve)()
            daemon.notices()
            if not part and second % SCAN_EVERY == 0:
                load.scan()
                scans += 1
            if not part and second % RELOAD_EVERY == RELOAD_EVERY // 2:
                profile = PROFILES[second // RELOAD_EVERY % len(PROFILES)]
                config.write_text(json.dumps(probe_settings(folder, profile=profile)))
                daemon.process.send_signal(signal.SIGHUP)
            if not part and second % SAMPLE_EVERY == 0:
                samples.append(usage_of(daemon.process.pid) | {"Lag, s": daemon.metric("lag_seconds")})
        daemon.process.terminate()
        while daemon.process.poll() is None and time.monotonic() < began + minutes * 60 + 60:
            receiver.serve()
            daemon.notices()
            time.sleep(STEP_SECONDS)
        receiver.serve()
        health = Counter(each["health"]["code"] for each in daemon.events("health"))
    summary, logged = json.loads(summary_file.read_text()), (folder / "eve.json").read_bytes().splitlines()
    missing = len(set(logged) - set(receiver.events.values()))
    show(samples)
    for name in ("interfaces", "records", "verdicts", "reloads", "subscribers", "incidents_by_kind"):
        print(f"{name}: {summary[name]}")
    print(f"health: {dict(health)}\n{scans} scans; {len(logged)} events logged; {missing} not received")
    return not missing and summary["incidents_by_kind"]["port_scan"] >= scans


def hours_of_traffic(hours: int) -> Iterator[Array]:
    """One hour of 200 quiet subscribers and the demo's six attacks, repeated with ever new subscribers."""
    random, subscribers = np.random.default_rng(5), ipv4("10.0.0.1", np.arange(200))
    hour = joined([*attacks(random, subscribers).values(), Crowd(random, subscribers, 0.05).traffic(HOUR)])
    hour = tunnelled(hour, subscribers)
    hour["time"] += START
    own = {side: np.isin(hour[side], subscribers) * np.uint64(256) for side in ("src_lo", "dst_lo")}
    for _ in range(hours):
        yield hour
        hour["time"] += HOUR * SECOND
        hour["teid"] += 256
        for side, step in own.items():
            hour[side] += step


def replay(folder: Path, hours: int) -> bool:
    summary_file, samples = folder / "summary.json", []
    command = [sys.executable, "-m", "ids_plugin", "replay", "-", "--summary", str(summary_file)]
    with (
        (folder / "output").open("wb") as output,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, stderr=output) as process,
    ):

        def sampled() -> Iterator[Array]:
            for hour in hours_of_traffic(hours):
                yield hour
                samples.append(usage_of(process.pid))

        assert process.stdin
        write_pcap(process.stdin, sampled())  # type: ignore[arg-type]
    summary = json.loads(summary_file.read_text())
    show(samples)
    print(f"{summary['packets']:,} packets; {summary['flows']:,} flows; {summary['incidents_by_kind']}")
    return list(summary["incidents_by_kind"].values()) == [hours] * 6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("how", choices=["live", "replay"])
    parser.add_argument("length", type=int, nargs="?", help="minutes live, or hours of capture")
    options = parser.parse_args()
    soak, length = (live, 30) if options.how == "live" else (replay, 48)
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not soak(Path(folder), options.length or length))


if __name__ == "__main__":
    main()
