"""The data sets of many messages, gathered so that each template's are decoded in one call."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from ids_plugin.capture.frames import BATCH, FRAME, Frames
from ids_plugin.compiled import Array
from ids_plugin.decode.decoder import Decoder
from ids_plugin.exports.protocols import elements, sflow
from ids_plugin.exports.protocols.sets import SET, TEMPLATE_RATES, Output, read_sets
from ids_plugin.exports.protocols.templates import Stream, Template
from ids_plugin.exports.record import NO_RECORDS, RECORD, from_packets
from ids_plugin.flow.record import FOREVER, SECOND

FULL_AT = 1 << 19
"""Bytes of sets that are worth decoding."""

_NO_FRAMES = np.empty(0, FRAME)


class Batch:
    def __init__(self, counts: Counter[str], *, sampling: int, tunnels: bool, repeatable: bool) -> None:
        self.size = 0
        self._counts, self._sampling = counts, sampling
        self._tunnels, self._repeatable = tunnels, repeatable
        self._decoder: Decoder | None = None
        self._bodies: list[bytes] = []
        self._sets: defaultdict[tuple[Stream, Template | None], list[int]] = defaultdict(list)
        self._decoded: list[Array] = []

    def add(
        self, stream: Stream, template: Template | None, body: bytes, header: tuple[int, int, int]
    ) -> None:
        """`header` is the time, uptime and sampling rate of the set's message. sFlow has no template."""
        exported, uptime, sampling = header
        end = self.size + len(body)
        self._sets[stream, template] += self.size, end, exported, uptime, stream.shift, sampling
        self._bodies.append(body)
        self.size = end

    def take(self) -> Array:
        """The records of all that was added."""
        self.decode()
        parts, self._decoded = self._decoded, []
        return parts[0] if len(parts) == 1 else np.concatenate([NO_RECORDS, *parts], dtype=RECORD)

    def decode(self) -> None:
        """Decode now, with the sampling rates as they stand."""
        data = np.frombuffer(bytearray().join(self._bodies), np.uint8)
        for (stream, template), numbers in self._sets.items():
            sets = np.array(numbers, np.int64).view(SET)
            own_rate = stream.samplers.get(TEMPLATE_RATES + template.number) if template else None
            sets["sampling"][sets["sampling"] == 0] = own_rate or stream.sampling or self._sampling
            records, frames = (
                _read_sets(data, sets, stream, template) if template else self._read_samples(data, sets)
            )
            self._decoded += self._with_addresses(data, records, frames)
        self._sets.clear()
        self._bodies, self.size = [], 0

    def _read_samples(self, data: Array, sets: Array) -> tuple[Array, Array]:
        most = int((sets["end"] - sets["at"]).sum()) // sflow.SHORTEST_SAMPLE
        out = sflow.Samples(np.zeros(most, RECORD), np.zeros(most, FRAME), np.zeros(3, np.int64))
        count = sflow.read_samples(data, sets, out)
        self._counts.update(dict(zip(sflow.OUTCOMES, out.outcomes.tolist(), strict=True)))
        return out.records[:count], out.frames[:count]

    def _with_addresses(self, data: Array, records: Array, frames: Array) -> Iterator[Array]:
        """A sampled header says more than a record's own fields, since tunnels in it are opened."""
        keep = (records["src_lo"] | records["dst_lo"] | records["src_hi"] | records["dst_hi"]) != 0
        sampled = np.flatnonzero(frames["captured"])
        keep[sampled] = False
        found = int(keep.sum())
        for start in range(0, len(sampled), BATCH):
            which = sampled[start : start + BATCH]
            decoded = self._decode_frames(Frames(data, frames[which]), records["sampling"][which])
            found += int(decoded["src_packets"].sum())
            yield decoded
        self._counts.update(records=found, no_addresses=len(records) - found)
        yield records if keep.all() else records[keep]

    def _decode_frames(self, frames: Frames, rates: Array) -> Array:
        self._decoder = self._decoder or Decoder(repeatable=self._repeatable, tunnels=self._tunnels)
        packets = np.concatenate([self._decoder.decode(frames).copy(), self._decoder.expire(FOREVER)])
        # A fragment whose first was not sampled has lost its place, and takes the last frame's rate.
        return from_packets(packets, rates[frames.index["at"].searchsorted(packets["ip_at"], "right") - 1])


def _read_sets(data: Array, sets: Array, stream: Stream, template: Template) -> tuple[Array, Array]:
    if (unknown := sets["uptime"] < 0).any():
        boot = stream.boot or stream.guessed_boot
        sets["uptime"][unknown] = sets["exported"][unknown] // (SECOND // 1000) - boot
    most = int(((sets["end"] - sets["at"]) // template.shortest).sum())
    frames = np.zeros(most, FRAME) if elements.FRAME_AT in template.has else _NO_FRAMES
    out = Output(np.zeros(most, RECORD), frames, np.zeros(elements.PLACES, np.int64))
    samplers = np.array(sorted(stream.samplers.items()), np.int64).reshape(-1, 2).T.flatten().reshape(2, -1)
    count = read_sets(data, sets, template.steps, template.layout, samplers, out)
    return out.records[:count], frames[:count]
