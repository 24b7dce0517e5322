"""Mutated files, opened as `replay` opens them."""

import bz2
import gzip
import lzma

import lz4.frame
from scapy.layers.inet import fragment

from ids_plugin.capture.files import Reading, read_frames
from ids_plugin.capture.stream import zstd
from ids_plugin.decode.decoder import Decoder
from tests import packets as build
from tests.decode.fuzz import RANDOM, capture_seeds, mutate
from tests.exports import build as exported
from tests.exports.samples import LOGS

_COMPRESSORS = (gzip.compress, bz2.compress, lzma.compress, zstd.compress, lz4.frame.compress)


def captures(folder):
    """Sometimes two at once, which are merged by time."""
    plain, decoder = capture_seeds(), Decoder()
    seeds = plain * 5 + [compress(RANDOM.choice(plain)) for compress in _COMPRESSORS]
    while True:
        names = RANDOM.choice(["a", "a", "a", "ab"])
        paths = [build.write(folder / name, mutate(RANDOM.choice(seeds))) for name in names]
        for frames in read_frames(paths, Reading()):
            index = frames.index
            assert (index["at"] >= 0).all() and (index["captured"] >= 0).all() and (index["time"] >= 0).all()
            assert (index["at"] + index["captured"] <= len(frames.data)).all()
            decoder.decode(frames)
        yield len(paths)


def export_files(folder):
    """Messages as a file and inside a capture, and logs, each known by its content."""
    (message,) = exported.scan(ports=2)
    carriers = [build.udp(payload=message), build.tcp(flags="PA") / message]
    seeds = [
        message * 2,
        exported.v5((1, 2)) * 2,
        exported.sflow(build.frame_bytes(build.tcp())),
        *(build.pcap(build.timed(packets)) for packets in (carriers, fragment(carriers[0], 96))),
        *(text.encode() for text in LOGS.values()),
    ]
    while True:
        exported.read(build.write(folder / "file", mutate(RANDOM.choice(seeds))))
        yield 1
