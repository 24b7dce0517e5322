"""`replay` with one worker and with more: their rates, and whether they find the same.

    .venv/bin/python -m benchmarks.workers [--folder build/bench] [--workers 2 4] [--rounds 5]

The time is the best of several rounds, start-up aside. "Limit" is calculated from CPU time: the speed-up that
these workers would give with a core each, unless the busiest stage, which runs on one at a time, allows less.
"""

import argparse
import functools
import time
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

from benchmarks import inputs
from ids_plugin.capture.files import Reading, read_frames
from ids_plugin.detect.bundle import load_detector
from ids_plugin.detect.detector import Detector
from ids_plugin.formats.messages import to_messages
from ids_plugin.parallel.line import Line
from ids_plugin.pipeline import Pipeline
from ids_plugin.replay import judge_all
from ids_plugin.settings import Settings

INPUTS = {
    "flood": (inputs.syn_flood, 2_000_000, False),
    "rflood": (inputs.random_flood, 2_000_000, False),
    "mixed": (inputs.mixed(100_000), 10_000_000, False),
    "mixed-gtpu": (inputs.mixed(100_000), 10_000_000, True),
}


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    events: list[bytes]
    incidents: set[tuple[str, int, int]]


def run(path: Path, detector: Detector, workers: int) -> Run:
    with Pipeline(detector, Settings(), workers=workers) as pipeline:
        began, cpu_began = time.perf_counter(), time.process_time()
        alerts = [alert for step in judge_all(pipeline, read_frames([path]), (), Reading()) for alert in step]
        seconds, cpu_seconds = time.perf_counter() - began, time.process_time() - cpu_began
    events = [message.text for message in to_messages(alerts, "eve", "bench")]
    return Run(seconds, cpu_seconds, events, {(each.kind.name, each.first, each.last) for each in alerts})


def by_stage(path: Path, detector: Detector, workers: int) -> list[float]:
    """CPU seconds of reading, and of each stage."""
    spent: Counter[int] = Counter()
    step = Line._step

    def timed(line: Line, stage: int) -> None:
        began = time.thread_time_ns()
        step(line, stage)
        spent[stage] += time.thread_time_ns() - began

    with mock.patch.object(Line, "_step", timed):
        total = run(path, detector, workers).cpu_seconds
    return [total - spent.total() / 1e9, *(spent[stage] / 1e9 for stage in sorted(spent))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--folder", type=Path, default=Path("build/bench"), help="where the inputs are kept")
    parser.add_argument("--workers", type=int, nargs="+", default=[2, 4])
    parser.add_argument("--inputs", nargs="+", choices=list(INPUTS), default=list(INPUTS))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--model", default="probe")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    detector = load_detector(options.model)
    print(
        "| Input | Workers | Mpkt/s | Speed-up | Limit | Result | CPU ns a packet: reading, then each stage |"
    )
    print("|---|---|---|---|---|---|---|")
    for name in options.inputs:
        traffic, packets, gtpu = INPUTS[name]
        path = inputs.capture(options.folder / f"{name}.pcap", traffic, packets, gtpu=gtpu)
        once, counts = functools.partial(run, path, detector), [1, *options.workers]
        rounds = [{workers: once(workers) for workers in counts} for _ in range(options.rounds)]
        seconds = {workers: min(each[workers].seconds for each in rounds) for workers in counts}
        cpu = {workers: min(each[workers].cpu_seconds for each in rounds) for workers in counts}
        for workers in counts:
            stages = min((by_stage(path, detector, workers) for _ in range(2)), key=sum)
            serial = stages[:-2] + stages[-1:]  # Verdicts are reached side by side.
            limit = min(cpu[1] / cpu[workers], 1) * min(workers, sum(stages) / max(serial))
            cells: list[Any] = [name, workers, f"{packets / seconds[workers] / 1e6:.2f}"]
            cells += [f"{seconds[1] / seconds[workers]:.2f}", f"{limit:.2f}", _likeness(rounds, workers)]
            cells.append(", ".join(f"{each / packets * 1e9:.0f}" for each in stages))
            print("|", " | ".join(map(str, cells)), "|", flush=True)


def _likeness(rounds: list[dict[int, Run]], workers: int) -> str:
    if all(each[workers].events == each[1].events for each in rounds):
        return "same events"
    return (
        "same incidents"
        if all(each[workers].incidents == each[1].incidents for each in rounds)
        else "DIFFERS"
    )


if __name__ == "__main__":
    main()
