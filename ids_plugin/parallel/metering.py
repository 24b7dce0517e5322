"""The stages from frames to flows: decoding with PFCP, and then the meter or each of its parts."""

import threading
from collections.abc import Callable, Iterator

from ids_plugin.capture.frames import Frames
from ids_plugin.compiled import Array
from ids_plugin.decode.decoder import NO_DATA
from ids_plugin.flow.record import FOREVER, SECOND, Cuts, Flow, FlowBatch
from ids_plugin.meters.meter import Meter, MeterOptions
from ids_plugin.meters.registry import open_meter
from ids_plugin.meters.source import FlowSource
from ids_plugin.parallel.line import SETTLE, Job, later
from ids_plugin.parallel.pool import Pool
from ids_plugin.parallel.shards import END, NO_PACKETS, Round, ShardedMeter
from ids_plugin.settings import Settings
from ids_plugin.subscribers.networks import PFCP_PORT
from ids_plugin.subscribers.subscriber import Subscriber

Then = Callable[[Iterator[FlowBatch]], Job]
"""Makes the job of the last of these stages, which uses up the flows."""

_MAX_PARTS = 8  # Decoding cannot feed more.
_MAX_LEAD = 10 * SECOND
"""How far PFCP may be followed ahead of the alerts, which read the subscriber table as it then stands."""


class Metering:
    def __init__(self, settings: Settings, cuts: Cuts, workers: int, *, live: bool) -> None:
        self._settings, self._live, self._workers = settings, live, workers
        self._parts = min(max(workers // 2, 1), _MAX_PARTS)
        self._pool = Pool() if workers > 2 else None
        self._following = threading.Lock()
        self._settled = 0
        self.stages = 2 if self._parts == 1 else 2 + self._parts
        self.source = FlowSource(settings, cuts, live=live, opener=self._open)

    @property
    def at_once(self) -> int:
        """The stages that the reader does itself, while it has the bytes. The kernel's ring wants them back.

        Of two workers it also meters: that is half the work, and the packets are still in its core's cache.
        """
        return 1 if self._pool and self._plain else self.stages

    def replace_meter(self, cuts: Cuts) -> Meter:
        """Returns the old one."""
        options = MeterOptions(cuts, self._live, self._settings.limits.flows)
        old, self.source.meter = self.source.meter, self._open(self._settings.meter, options)
        return old

    def add(self, frames: Frames, then: Then) -> Job:
        packets = self.source.decoder.decode(
            frames, self._pool.empty if self._pool and self._parts == 1 else None
        )
        if self._workers > 1 and abs(frames.times[-1] - self._settled) > _MAX_LEAD and _has_pfcp(packets):
            self._settled = frames.times[0]
            yield SETTLE
        yield from self._count(frames.data, packets, then)

    def advance(self, now: int, then: Then) -> Job:
        """To `FOREVER`, it reports all that is still open."""
        yield from self._count(NO_DATA, self.source.decoder.expire(now), then)
        if isinstance(meter := self.source.meter, ShardedMeter):
            for dealt in meter.deal(NO_PACKETS, END if now == FOREVER else now):
                yield _count_parts(meter, dealt, 0, then)
        else:
            yield self.last_stage(then(_let_pass(meter, now)))

    def last_stage(self, job: Job) -> Job:
        """For the first stage to yield."""
        return later(job, self.stages - 2)

    def describe(self, flow: Flow) -> Subscriber | None:
        with self._following:
            return self.source.subscribers.describe(flow)

    def _open(self, name: str, options: MeterOptions) -> Meter:
        plain = name == "native" and not options.cuts.detailed
        meter = ShardedMeter(options, self._parts) if plain and self._parts > 1 else open_meter(name, options)
        self._plain = plain
        return meter

    def _count(self, data: Array, packets: Array, then: Then) -> Job:
        if not len(packets):
            return
        with self._following:
            self.source.subscribers.follow(data, packets)
        if isinstance(meter := self.source.meter, ShardedMeter):
            yield from (_count_parts(meter, dealt, 0, then) for dealt in meter.deal(packets))
        else:
            kept = self._pool.keep(packets) if self._pool and self._plain else packets
            yield self.last_stage(then(meter.add(NO_DATA if self._plain else data, kept)))


def _has_pfcp(packets: Array) -> bool:
    return PFCP_PORT in packets["src_port"] or PFCP_PORT in packets["dst_port"]


def _let_pass(meter: Meter, now: int) -> Iterator[FlowBatch]:
    yield from meter.finish() if now == FOREVER else meter.advance(now)


def _count_parts(meter: ShardedMeter, dealt: Round, part: int, then: Then) -> Job:
    meter.count(dealt, part)
    if part + 1 < len(dealt.packets):
        yield _count_parts(meter, dealt, part + 1, then)
    else:
        yield then(meter.gather(dealt))
