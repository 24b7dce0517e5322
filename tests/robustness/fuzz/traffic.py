"""Mutated packets and PFCP, by the thousand.

In a batch, reading past a frame only reaches the next one, which no bounds check sees. So compiled code
first gives each frame to the parsers in a buffer of its own, and then the batch goes through the pipeline.
"""

import itertools

import numpy as np
from scapy.layers.inet import ICMP, TCP, UDP, fragment
from scapy.layers.inet6 import ICMPv6EchoRequest, IPv6ExtHdrDestOpt, IPv6ExtHdrRouting

from ids_plugin.capture.frames import FRAME, RAW, Frames
from ids_plugin.compiled import kernel
from ids_plugin.decode.decoder import MAX_TUNNELS, Decoder, _decode
from ids_plugin.detect.bundle import load_detector
from ids_plugin.features.registry import SCHEMAS
from ids_plugin.features.schema import ExtractorOptions, load_schema
from ids_plugin.flow.detail import DETAIL, observe
from ids_plugin.flow.record import SECOND
from ids_plugin.flow.transactions import number_transactions
from ids_plugin.formats.messages import to_messages
from ids_plugin.formats.registry import FORMATS
from ids_plugin.meters.source import FlowSource
from ids_plugin.pipeline import Pipeline
from ids_plugin.settings import SMALLEST_LIMITS, Settings
from ids_plugin.sinks.message import MAX_TEXT_BYTES
from ids_plugin.subscribers.batch import follow_batch
from tests import packets as build
from tests.decode.fuzz import INNER, RANDOM, TELLING_BYTES
from tests.decode.samples import WRAPPED
from tests.subscribers.probe import Probe
from tests.subscribers.test_fuzz import check_table, exchanges, traffic

SIZE = 4096
_TELLING = np.frombuffer(TELLING_BYTES, np.uint8)
_OPTIONS = [("MSS", 1400), ("NOP", None), ("WScale", 7), ("Timestamp", (1, 2))]
_REPLY = build.ip(build.SERVER, build.UE) / TCP(sport=80, dport=40000, flags="PA")
_DETAILED = [
    build.ip() / TCP(sport=40000, dport=80, options=_OPTIONS),
    build.tcp(flags="PAU") / b"GET / HTTP/1.1\r\nHost: a\r\n\r\n",
    _REPLY / b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nbody",
    *(build.tcp(dport=21, flags="PA") / line for line in (b"USER a\r\n", b"PASS b\r\n")),
    build.tcp(build.SERVER, build.UE, 21, 40000, "PA") / b"230 in\r\n",
    build.udp(dport=53),
    build.ip(build.SERVER, build.UE) / ICMP(type=3, code=3) / bytes(build.udp()),
    build.ip(build.UE6, build.SERVER6) / IPv6ExtHdrRouting() / IPv6ExtHdrDestOpt() / UDP(),
    build.ip(build.UE6, build.SERVER6) / ICMPv6EchoRequest(),
]


class Mutator:
    def __init__(self, seeds):
        """Each seed is a link type and a frame."""
        self.random = np.random.default_rng(RANDOM.getrandbits(64))
        self._links, self._lengths = np.array([(link, len(frame)) for link, frame in seeds]).T
        width = self._lengths.max()
        self._rows = np.array([list(frame.ljust(width, b"\0")) for _, frame in seeds], np.uint8)
        self._now = build.START * SECOND

    def frames(self, chosen, edits):
        """Each has one to `edits` bytes replaced, or is cut. Now and then the clock leaps, either way."""
        random, count = self.random, len(chosen)
        rows, lengths = self._rows[chosen], self._lengths[chosen]
        for edit in range(edits):
            which = np.flatnonzero(random.random(count) < 0.5**edit)
            places = random.integers(lengths[which])
            old = rows[which, places]
            step = random.integers(1, 256, len(which), np.uint8)
            new = np.choose(
                random.integers(3, size=len(which)), [random.choice(_TELLING, len(which)), old + 1, step]
            )
            rows[which, places] = np.where(new == old, old + step, new)
        index = np.zeros(count, FRAME)
        index["at"], index["link"] = np.arange(count) * rows.shape[1], self._links[chosen]
        index["captured"] = np.where(random.random(count) < 0.15, random.integers(lengths), lengths)
        index["length"] = random.choice([0, 100_000, (1 << 32) - 1, *[1] * 30], count)
        index["length"] = np.where(index["length"] == 1, lengths, index["length"])
        self._now = abs(self._now + RANDOM.choice([0] * 20 + [-6, 61, 700, -(10**9), 10**9]) * SECOND)
        index["time"] = self._now + np.cumsum(random.integers(-100, 1000, count)).clip(0)
        self._now = int(index["time"][-1])
        return Frames(rows.ravel(), index)


@kernel
def _decode_alone(data, index, one, fragments, packets, detail):
    for frame in index:
        one[0] = frame
        one[0].at = 0
        own = data[frame.at : frame.at + frame.captured]
        decoded = packets[: _decode(own, one, 0, MAX_TUNNELS, fragments, packets)]
        number_transactions(own, decoded)
        for packet in decoded:
            observe(detail[0], own, packet)


@kernel
def _follow_alone(table, data, packets, trusted, joined):
    for at in range(len(packets)):
        follow_batch(table, data[: packets[at].captured_to], packets[at : at + 1], trusted, joined)


def check_events(alerts):
    for message in to_messages(alerts, RANDOM.choice(list(FORMATS)), "probe"):
        assert len(message.text) <= MAX_TEXT_BYTES and b"\n" not in message.text
        message.text.decode()


def packets(folder):
    """Every link type and wrapper, to alerts in every format and to the rows of every dataset schema."""
    inner = [bytes(packet) for packet in [*INNER, *_DETAILED]]
    seeds = [(link, wrap(packet)) for link, wrap in WRAPPED.values() for packet in inner]
    mutator, decoder = Mutator(seeds), Decoder()
    settings = Settings(limits=SMALLEST_LIMITS, state_dir=folder)
    pipeline = Pipeline(load_detector("probe"), settings)
    mappers = itertools.cycle(
        (FlowSource(settings, schema.cuts, live=False), schema.extractor(ExtractorOptions()))
        for schema in map(load_schema, sorted(set(SCHEMAS) - {"probe"}))
    )
    one, detail, received = np.zeros(1, FRAME), np.zeros(1, DETAIL), 0
    for source, extractor in mappers:
        frames = mutator.frames(mutator.random.integers(len(seeds), size=SIZE), edits=5)
        _decode_alone(frames.data, frames.index, one, decoder._fragments, decoder._packets, detail)
        check_events(pipeline.add(frames))
        for batch in source.add(frames):
            for rows in extractor.add(batch.records):
                assert not np.isinf(rows.values).any()
        received += SIZE
        assert pipeline.counters()["packets"] == received
        yield SIZE


def pfcp(folder):
    """Whole procedures in their order, whole and in fragments, between their subscribers' packets."""
    messages = [message for exchange in exchanges() for message in exchange]
    pieces = [bytes(piece) for piece in fragment(build.IP(messages[2]), 64)]
    seeds = [(RAW, packet) for packet in [*messages, *pieces, *traffic()]]
    mutator, signalling = Mutator(seeds), len(messages) + len(pieces)
    while True:
        probe = Probe(folder, max_sessions=RANDOM.choice([4, 300]), session_expiry=600)
        subscribers, spare = probe.subscribers, Probe(folder, max_sessions=4).subscribers
        for _ in range(25):
            chosen = np.resize(np.arange(len(seeds)), SIZE)
            frames = mutator.frames(chosen, edits=3)
            decoded = probe.decoder.decode(frames)
            spare._grow_index()
            to_port = decoded[(decoded["dst_port"] == 8805) & (decoded["captured_to"] > 0)]
            _follow_alone(spare._table, frames.data, to_port, np.ones(1, bool), spare._joined)
            subscribers.follow(frames.data, decoded)
            for packet in decoded[decoded["session"] != 0][:10]:
                probe.describe(packet)
            yield int((chosen < signalling).sum())
        check_table(probe)
        assert probe.count("sessions_started")
