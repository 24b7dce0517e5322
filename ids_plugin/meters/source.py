"""Frames in, flow batches out: the decoder, the subscriber table and a meter, in a row."""

import contextlib
from collections.abc import Callable, Iterable, Iterator

from ids_plugin.capture.frames import Frames
from ids_plugin.compiled import Array
from ids_plugin.decode.decoder import NO_DATA, Decoder
from ids_plugin.flow.record import FOREVER, Cuts, FlowBatch
from ids_plugin.meters.meter import Meter, MeterOptions
from ids_plugin.meters.registry import open_meter
from ids_plugin.settings import Settings
from ids_plugin.subscribers.tracker import Subscribers

_BLIND_SPOTS = {
    "truncated": "were captured too short to show addresses and ports; use a snap length of 256 or more",
    "malformed": "have an impossible IP or GTP-U header; check the mirror port",
}


class FlowSource:
    """Each iterator must be used up before the next call."""

    def __init__(
        self,
        settings: Settings,
        cuts: Cuts,
        *,
        live: bool,
        opener: Callable[[str, MeterOptions], Meter] = open_meter,
    ) -> None:
        self.decoder = Decoder(repeatable=not live, tunnels=settings.tunnels)
        self.subscribers = Subscribers(settings.subscribers, live=live, state_dir=settings.state_dir)
        self.meter = opener(settings.meter, MeterOptions(cuts, live, settings.limits.flows))

    def add(self, frames: Frames) -> Iterator[FlowBatch]:
        return self._meter(frames.data, self.decoder.decode(frames))

    def finish(self) -> Iterator[FlowBatch]:
        yield from self._meter(NO_DATA, self.decoder.expire(FOREVER))
        yield from self.meter.finish()

    def read(self, batches: Iterable[Frames]) -> Iterator[FlowBatch]:
        """All the flows of a finite input."""
        with contextlib.closing(self.meter):
            for frames in batches:
                yield from self.add(frames)
            yield from self.finish()

    def _meter(self, data: Array, packets: Array) -> Iterator[FlowBatch]:
        if not len(packets):
            return iter(())
        self.subscribers.follow(data, packets)
        return self.meter.add(data, packets)

    @property
    def packets(self) -> int:
        return self.decoder.received

    @property
    def ignored(self) -> dict[str, int]:
        return self.decoder.ignored

    def warnings(self) -> list[str]:
        """Traffic that went unjudged although it may have mattered."""
        ignored = self.ignored
        unread = [
            f"{ignored[reason]:,} of {self.packets:,} packets {text}"
            for reason, text in _BLIND_SPOTS.items()
            if ignored[reason]
        ]
        return unread + self.meter.warnings()
