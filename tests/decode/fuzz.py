"""Feed mutated frames and files to the compiled code. Run with NUMBA_BOUNDSCHECK=1 and a scratch folder."""

import gzip
import random
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from scapy.layers.inet import ICMP, TCP, fragment
from scapy.layers.inet6 import IPv6ExtHdrFragment, IPv6ExtHdrHopByHop

from ids_plugin.capture.files import Reading, read_frames
from ids_plugin.capture.frames import FRAME, Frames
from ids_plugin.decode.decoder import Decoder
from ids_plugin.flow.record import FOREVER, SECOND
from ids_plugin.flow.table import FlowTable
from ids_plugin.flow.transactions import argus_cuts
from ids_plugin.meters.meter import MeterOptions
from ids_plugin.meters.native import NativeMeter
from tests import packets as build
from tests.decode.samples import WRAPPED

RANDOM = random.Random(2152)
TELLING_BYTES = bytes.fromhex("00 01 04 06 11 20 29 2b 2c 2f 3c 45 4f 60 7f 80 85 ff")
INNER = [
    build.tcp(),
    build.ip() / ICMP(),
    build.ip() / ICMP(type=3, code=3) / build.udp(),
    build.udp(dport=53),
    build.ip() / TCP(options=[("NOP", None), ("WScale", 7)]),
    build.tcp(flags="PA") / b"HTTP/1.1 200\r\n\r\n",
    *fragment(build.tcp(), 8)[:2],
    build.ip(build.UE6, build.SERVER6) / IPv6ExtHdrHopByHop() / IPv6ExtHdrFragment(m=1) / TCP(),
    build.gtpu(build.udp(), qfi=1),
]


def mutate(content):
    mutant = bytearray(content)
    for _ in range(RANDOM.randint(1, 4)):
        mutant[RANDOM.randrange(len(mutant))] = RANDOM.choice([*TELLING_BYTES, *RANDOM.randbytes(9)])
    return bytes(mutant[: RANDOM.choice([None, RANDOM.randrange(len(mutant))])])


def alone(frame, link, time=0):
    """A buffer that holds the frame and nothing else, so that any read outside the frame raises."""
    index = np.array([(time, 0, len(frame), len(frame) + RANDOM.choice([0, 0, 100_000]), link)], FRAME)
    return Frames(np.frombuffer(frame, np.uint8).copy(), index)


def check_that_bounds_are_checked():
    lying = alone(bytes(13), 1)
    lying.index["captured"] = 14
    with pytest.raises(IndexError):
        Decoder().decode(lying)


def mutated_frames():
    seeds = [(link, wrap(bytes(packet))) for link, wrap in WRAPPED.values() for packet in INNER]
    for number, (link, seed) in enumerate(seeds):
        for frame in [seed[:length] for length in range(len(seed))] + [mutate(seed) for _ in range(200)]:
            yield alone(frame, link, number * 50_000)


def capture_seeds():
    capture = build.timed(map(build.frame_bytes, INNER[:3]))
    blocks = build.block(3, b"\4\0\0\0data") + build.block(2, bytes(20))
    described = build.interface(options=bytes.fromhex("0900 0100 09000000 0e00 0800") + bytes(8))
    return [
        build.pcap(capture),
        build.pcapng(capture, order=">"),
        build.pcapng(capture) + described + blocks,
    ]


def mutated_files(path):
    seeds = capture_seeds()
    for seed in [*seeds, gzip.compress(seeds[0], mtime=0)]:
        for _ in range(800):
            for frames in read_frames([build.write(path, mutate(seed))], Reading()):
                index = frames.index
                assert (index["at"] >= 0).all() and (index["captured"] >= 0).all()
                assert (index["at"] + index["captured"] <= len(frames.data)).all()
                yield frames


def run(batches):
    decoder, table, flows = Decoder(), FlowTable(build.PROBE_CUTS, capacity=16), []
    detailed = NativeMeter(MeterOptions(argus_cuts(SECOND), capacity=16))
    for frames in batches:
        packets = decoder.decode(frames)
        assert all(0 <= end <= len(frames.data) for end in packets["captured_to"].tolist())
        flows += map(np.copy, table.add(packets))
        for _ in detailed.add(frames.data, packets):
            pass
    flows += [*table.add(decoder.expire(FOREVER)), *table.finish()]
    outcomes = Counter(decoder.ignored)
    outcomes["in_flows"] = sum(int(part["src_packets"].sum() + part["dst_packets"].sum()) for part in flows)
    assert outcomes.total() == decoder.received
    return +outcomes


if __name__ == "__main__":
    check_that_bounds_are_checked()
    print(*run(mutated_frames()), *run(mutated_files(Path(sys.argv[1]) / "mutant")))
