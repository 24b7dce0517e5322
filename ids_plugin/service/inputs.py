"""What the daemon's loop reads from."""

from contextlib import ExitStack, closing
from typing import Any, Protocol

from ids_plugin.capture.clock import SteadyClock
from ids_plugin.capture.live import LiveCapture
from ids_plugin.incidents.alert import Alert
from ids_plugin.pipeline import Pipeline
from ids_plugin.service.collecting import Exports
from ids_plugin.settings import Settings


class Input(Protocol):
    def feed(self, pipeline: Pipeline) -> list[Alert] | None:
        """Pass on a bounded part of what has come, without waiting. Returns None if nothing has."""

    @property
    def complete_to(self) -> int:
        """All from before this time, on the steady clock, has been fed."""

    @property
    def fill_ratio(self) -> float:
        """How full its buffer is, from 0 to 1."""

    def counters(self) -> dict[str, Any]:
        """Called twice a second, which is also its moment for upkeep. The keys are its own."""

    def close(self) -> None: ...


class Packets(LiveCapture):
    def feed(self, pipeline: Pipeline) -> list[Alert] | None:
        batches = [pipeline.add(frames) for frames in self.read()]
        return [alert for alerts in batches for alert in alerts] if batches else None

    def counters(self) -> dict[str, Any]:
        return {"interfaces": self.survey()}


def open_inputs(settings: Settings, clock: SteadyClock) -> list[Input]:
    with ExitStack() as undo:
        inputs: list[Input] = []
        if settings.exports.live:
            inputs.append(undo.enter_context(closing(Exports(settings, clock))))
        if settings.capture.interfaces:
            inputs.append(Packets(settings.capture, clock))
        undo.pop_all()
    return inputs
