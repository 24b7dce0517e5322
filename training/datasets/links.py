"""Labelled captures as rows of a dataset's schema, to train on beside the dataset itself."""

import io
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ids_plugin.capture.files import read_frames
from ids_plugin.compiled import Array
from ids_plugin.decode.decoder import Decoder
from ids_plugin.features.schema import ExtractorOptions, Schema, extract_all
from ids_plugin.flow.record import ICMP, ICMPV6
from ids_plugin.incidents.kinds import BENIGN
from ids_plugin.learn.captures import UNLABELLED, Capture
from ids_plugin.learn.examples import Examples, concatenated, thinned
from ids_plugin.learn.sources import features_of
from ids_plugin.learn.table import Table
from ids_plugin.meters.meter import MeterOptions
from ids_plugin.meters.native import NativeMeter
from ids_plugin.synthetic.writer import write_pcap
from training.probe import scenes
from training.probe.dice import Dice

SIMULATED = "simulated"
FLOWS = 1 << 16
"""A table that holds the flows of any of these captures."""
_REQUESTS = (8, 128)


class Mapped(NamedTuple):
    capture: Capture
    examples: Examples
    """Every labelled row, in order."""
    one_way: Examples
    """The same without the replies, as a mirror of one direction would see it."""


def mapped(capture: Capture, schema: Schema) -> Mapped:
    def examples(one_way: bool) -> Examples:
        rows = _rows(capture, schema, one_way)
        found = concatenated(
            (Examples(values, capture.labels(flows)) for flows, values in rows), _width(schema)
        )
        return found.where(found.labels != UNLABELLED)

    return Mapped(capture, examples(False), examples(True))


def simulated(schema: Schema, rounds: int) -> Iterator[Mapped]:
    """The made-up attacks, look-alikes and crowds that also train `probe`. Their files are not kept."""
    dice = Dice(0)
    played = [*scenes.invented(dice, rounds), *(scenes.crowd(dice, [], 300) for _ in range(rounds))]
    with tempfile.TemporaryDirectory() as folder:
        for scene in played:
            capture = Capture(Path(folder, "scene.pcap"), scene.kind, origin=SIMULATED)
            write_pcap(content := io.BytesIO(), [scene.packets[:FLOWS]], snap=0)
            capture.path.write_bytes(content.getbuffer())
            attackers = scene.packets["src_lo"][scene.packets["application"] == scenes.ATTACKING]
            other = BENIGN if scene.kind == BENIGN else UNLABELLED
            parts = [
                Examples(values, np.where(np.isin(flows["src_lo"], attackers), scene.kind, other))
                for flows, values in _rows(capture, schema, one_way=False)
            ]
            found = concatenated(parts, _width(schema))
            yield Mapped(capture, found.where(found.labels != UNLABELLED), found.where(np.empty(0, int)))


def teaching_table(captures: Iterable[Mapped], schema: Schema, most: int) -> Table:
    """At most `most` distinct rows of each capture and label, and a quarter as many seen one way.

    Each capture's attack weighs as much as `most` benign rows at most, and a tenth of that at least.
    """
    random = np.random.default_rng(0)
    parts, origins, weights = [], [], [np.empty(0)]
    for each in captures:
        views = [thinned(each.examples, most, random), thinned(each.one_way, most // 4, random)]
        parts.append(part := concatenated(views, _width(schema)))
        attack = part.labels != BENIGN
        weights.append(np.where(attack, max(most / 10 / max(attack.sum(), 1), 1), 1.0))
        origins += [each.capture.origin] * len(attack)
    values, labels = concatenated(parts, _width(schema))
    return Table(features_of(values, schema), labels, np.array(origins, str), np.concatenate(weights))


def benign_values(captures: Sequence[Mapped], schema: Schema) -> Array:
    """Every row of the benign captures."""
    benign = (each.examples for each in captures if each.capture.kind == BENIGN)
    return concatenated(benign, _width(schema)).values


def _width(schema: Schema) -> int:
    return len(schema.columns)


def _rows(capture: Capture, schema: Schema, one_way: bool) -> Iterator[tuple[Array, Array]]:
    extractor = schema.extractor(ExtractorOptions())
    for rows in extract_all(extractor, _flows(capture, schema, one_way)):
        yield rows.records, rows.values.copy()


def _flows(capture: Capture, schema: Schema, one_way: bool) -> Iterator[Array]:
    decoder, meter = Decoder(), NativeMeter(MeterOptions(schema.cuts, capacity=FLOWS))
    for frames in read_frames([capture.path]):
        packets = decoder.decode(frames)
        if one_way:
            packets = packets[_from_client(packets) if capture.kind == BENIGN else capture.is_attack(packets)]
        yield from (batch.records for batch in meter.add(frames.data, packets))
    yield from (batch.records for batch in meter.finish())


def _from_client(packets: Array) -> Array:
    icmp = np.isin(packets["protocol"], (ICMP, ICMPV6))
    return np.where(
        icmp, np.isin(packets["icmp_type"], _REQUESTS), packets["src_port"] >= packets["dst_port"]
    )
