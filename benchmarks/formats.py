"""CPU time to write 10,000 alerts in each format: python benchmarks/formats.py

The peer is the standard library's json.dumps, given the finished EVE objects.
"""

import json
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from ids_plugin.capture.files import Reading
from ids_plugin.detect.bundle import load_detector
from ids_plugin.formats.messages import to_messages
from ids_plugin.formats.registry import FORMATS
from ids_plugin.incidents.alert import Alert
from ids_plugin.replay import replay
from ids_plugin.settings import Settings
from ids_plugin.synthetic.demo import write_demo

COUNT = 10_000


def distinct_alerts() -> list[Alert]:
    """The demo's alerts, each copy with addresses of its own."""
    seeds: list[Alert] = []
    with tempfile.TemporaryDirectory() as folder:
        write_demo(path := Path(folder, "demo.pcap"))
        replay([path], load_detector("probe", "balanced"), Settings(), seeds.extend, Reading())
    alerts = []
    for number in range(COUNT):
        seed = seeds[number % len(seeds)]
        flow, *samples = flows = [each.copy() for each in (seed.flow, *seed.samples)]
        for each in flows:
            each["src_lo"] += number
            each["dst_lo"] += number
        alerts.append(replace(seed, flow=flow, samples=samples))
    return alerts


def best_seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    return min(times)


def main() -> None:
    alerts = distinct_alerts()
    objects = [json.loads(message.text) for message in to_messages(alerts, "eve", "probe-1")]
    peer = best_seconds(lambda: [json.dumps(each) for each in objects])
    print(f"json.dumps {peer:.2f} s")
    for name in FORMATS:
        seconds = best_seconds(partial(to_messages, alerts, name, "probe-1"))
        size = sum(len(message.text) for message in to_messages(alerts[:100], name, "probe-1")) // 100
        print(f"{name:10} {seconds:.2f} s, {seconds / peer:.1f} times the peer, {size:,} bytes an alert")


if __name__ == "__main__":
    main()
