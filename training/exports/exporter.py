"""What a router would export of some packets, and what the collector would make of that."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.exports.record import NO_RECORDS, from_packets
from ids_plugin.exports.source import ExportSource
from ids_plugin.features.probe.extractor import SCHEMA
from ids_plugin.flow.record import ACK, FIN, RST, SECOND, SYN, FlowBatch
from ids_plugin.settings import Limits, Settings
from ids_plugin.subscribers.tracker import Subscribers

_KEY = ("src_hi", "src_lo", "dst_hi", "dst_lo", "src_port", "dst_port", "protocol", "session")
_MILLISECOND = SECOND // 1000


class Exporter(NamedTuple):
    sampling: int = 1
    """One packet in this many, at random."""
    active: float = 60
    inactive: float = 15
    """The timeouts, in seconds."""


def exported_records(packets: Array, exporter: Exporter, random: np.random.Generator) -> Array:
    """One-way RECORD records, from PACKET records in time order. They keep `application` and `marks`."""
    if exporter.sampling > 1:
        packets = packets[random.random(len(packets)) * exporter.sampling < 1]
    if not len(packets):
        return NO_RECORDS
    packets = packets[np.lexsort([packets[name] for name in _KEY])]
    times, flags = packets["time"], packets["tcp_flags"]
    fresh = np.any([packets[name][1:] != packets[name][:-1] for name in _KEY], axis=0)
    fresh |= np.abs(np.diff(times)) > exporter.inactive * SECOND
    fresh |= (flags[1:] & (SYN | ACK) == SYN) & (flags[:-1] & (FIN | RST | ACK) != 0)
    begins = np.append(True, fresh)
    periods = (times - times[begins][begins.cumsum() - 1]) // int(exporter.active * SECOND)
    starts = np.flatnonzero(begins | (np.diff(periods, prepend=0) != 0))
    records = from_packets(packets[starts], exporter.sampling)
    for ours, theirs, combine in (
        ("src_packets", "packets", np.add),
        ("src_bytes", "bytes", np.add),
        ("src_flags", "tcp_flags", np.bitwise_or),
        ("application", "application", np.maximum),
        ("first", "time", np.minimum),
        ("last", "end", np.maximum),
    ):
        records[ours] = combine.reduceat(packets[theirs], starts)
    for name in ("first", "last"):
        records[name] -= records[name] % _MILLISECOND
    return records[np.argsort(records["last"], kind="stable")]


def exported_flows(packets: Array, exporter: Exporter, random: np.random.Generator) -> Iterator[FlowBatch]:
    """The slices that the `probe` schema is given."""
    records = exported_records(packets, exporter, random)
    room = max(2 * len(records), 1 << 14)
    settings = Settings(limits=Limits(flows=room, records=room))
    subscribers = Subscribers(settings.subscribers, live=False, state_dir=settings.state_dir)
    return ExportSource(settings, SCHEMA.cuts, SCHEMA.needs, subscribers, live=False).read([records])
