"""Several interfaces as one stream of frames in time order, through their going and coming."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, suppress

from ids_plugin.capture import bpf, interfaces
from ids_plugin.capture.clock import SteadyClock
from ids_plugin.capture.frames import Frames
from ids_plugin.capture.interfaces import Interface
from ids_plugin.capture.ring import Ring
from ids_plugin.capture.timeline import merge
from ids_plugin.errors import IdsError
from ids_plugin.settings import CaptureSettings


def check_capture(name: str, settings: CaptureSettings) -> Interface:
    """Raises what opening a ring would, and captures nothing."""
    interface = interfaces.require(name)
    program = _program(interface, settings)
    with interfaces.packet_socket(interface.link) as receiver:
        if program:
            bpf.attach(receiver, program)
    return interface


def _program(interface: Interface, settings: CaptureSettings) -> bytes:
    return bpf.compile_filter(settings.filter, interface.link) if settings.filter else b""


class LiveCapture:
    def __init__(self, settings: CaptureSettings, clock: SteadyClock) -> None:
        self._settings, self._clock = settings, clock
        self._rings: dict[str, Ring] = {}
        self._totals = {name: Counter(received=0, dropped=0) for name in settings.interfaces}
        with ExitStack() as undo:
            undo.callback(self.close)
            for name in self._totals:
                self._rings[name] = self._open(interfaces.require(name))
            undo.pop_all()
        self.complete_to = min(ring.complete_to for ring in self._rings.values())
        """Every frame from before this time has been given out."""

    def read(self) -> Iterator[Frames]:
        """At most a batch from each interface, without waiting. They are valid until the next call."""
        for ring in self._rings.values():
            ring.fill()
        until = min(ring.complete_to for ring in self._rings.values())
        parts = [frames for ring in self._rings.values() if (frames := ring.take(until))]
        yield from merge((0, iter([frames])) for frames in parts) if len(parts) > 1 else parts
        self.complete_to = max(until, self.complete_to)

    @property
    def fill_ratio(self) -> float:
        return max(ring.fill_ratio for ring in self._rings.values())

    def survey(self) -> dict[str, dict[str, float]]:
        """Each interface's state and totals. One that was deleted and is back gets a new ring."""
        report = {}
        for name, totals in self._totals.items():
            ring, found = self._rings[name], interfaces.look_up(name)
            received, dropped = ring.statistics()
            totals.update(received=received, dropped=dropped)
            capturing = found is not None and ring.attached and found.number == ring.interface.number
            if found and not capturing and ring.empty:
                with suppress(IdsError):  # It stays reported as down, and is tried again.
                    self._rings[name], capturing = self._open(found), True
                    ring.close()
            up = bool(found and found.up and capturing)
            report[name] = {**totals, "up": int(up), "ring_fill": self._rings[name].fill_ratio}
        return report

    def close(self) -> None:
        while self._rings:
            self._rings.popitem()[1].close()

    def _open(self, interface: Interface) -> Ring:
        return Ring(interface, self._settings, _program(interface, self._settings), self._clock)
