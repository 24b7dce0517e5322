"""CPU time of `replay` with each dataset's schema, beside `probe`, model time aside.

    python benchmarks/schemas.py

A stand-in for the model takes every column, with eight values of each category, and flags nothing.
"""

import tempfile
import time
from pathlib import Path
from typing import Any, cast

import numpy as np

from ids_plugin.capture.files import read_frames
from ids_plugin.compiled import Array
from ids_plugin.detect.bundle import load_detector
from ids_plugin.detect.detector import Detector, Verdicts
from ids_plugin.features.encoding import one_hot
from ids_plugin.features.registry import SCHEMAS
from ids_plugin.features.schema import Schema, load_schema
from ids_plugin.flow.address import IPV4_MAPPED
from ids_plugin.flow.record import ACK, PACKET, PSH, SECOND, SYN, TCP
from ids_plugin.pipeline import Pipeline
from ids_plugin.settings import Settings
from ids_plugin.synthetic.writer import write_pcap

PACKETS = 1_000_000
WORKLOADS = {"flood, 1 packet a flow": 1, "bulk, 50 packets a flow": 50}


class Idle:
    def __init__(self, schema: Schema) -> None:
        self._detector, self.schema = load_detector("probe"), schema.name
        hot = [column for name, values in schema.categories.items() for column in one_hot(name, values[:8])]
        self.columns = (*(name for name in schema.names if name not in schema.categories), *hot)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._detector, name)

    def judge(self, rows: Array) -> Verdicts:
        return Verdicts(np.zeros(len(rows), bool), np.zeros(len(rows), bool), np.zeros(len(rows), np.uint8))


def traffic(flow_length: int) -> Array:
    """100,000 packets a second, with 2,000 flows under way at once."""
    packets, number = np.zeros(PACKETS, PACKET), np.arange(PACKETS)
    flow, step = number // (2000 * flow_length) * 2000 + number % 2000, number // 2000 % flow_length
    client, server = (
        IPV4_MAPPED | hosts.astype(np.uint64) for hosts in (0x0A000000 + flow % 5000, 0xC6120000 + flow % 7)
    )
    replies = step % 2 == 1
    for name, one, other in (("lo", client, server), ("port", 1024 + flow // 5000, 443)):
        packets[f"src_{name}"], packets[f"dst_{name}"] = (
            np.where(replies, other, one),
            np.where(replies, one, other),
        )
    packets["time"], packets["protocol"] = 1_767_268_800 * SECOND + 10 * number, TCP
    packets["bytes"] = np.where(step < 2, 52, 700)
    packets["tcp_flags"] = np.select([step == 0, step == 1], [SYN, SYN | ACK], PSH | ACK)
    return packets


def seconds(path: Path, detector: Detector) -> float:
    began = time.process_time()
    with Pipeline(detector, Settings()) as pipeline:
        for frames in read_frames([path]):
            pipeline.add(frames)
        pipeline.finish()
    return time.process_time() - began


def main() -> None:
    detectors = {name: cast(Detector, Idle(load_schema(name))) for name in SCHEMAS}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "traffic.pcap")
        for workload, flow_length in WORKLOADS.items():
            with path.open("wb") as file:
                write_pcap(file, [traffic(flow_length)], snap=0)
            spent = {name: min(seconds(path, each) for _ in range(4)) for name, each in detectors.items()}
            print(workload)
            for name, best in spent.items():
                print(f"  {name:10} {PACKETS / best / 1e6:5.2f} Mpkt/s, time x{best / spent['probe']:.2f}")


if __name__ == "__main__":
    main()
