"""Every configured sink behind one `send`."""

import hashlib
import re
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from ids_plugin.errors import IdsError, UsageError
from ids_plugin.sinks.courier import POLL_SECONDS, Courier
from ids_plugin.sinks.message import Message
from ids_plugin.sinks.settings import SinkSettings, SpooledSettings
from ids_plugin.sinks.spool import CHUNK, MEMORY_BYTES, MIB, Counters, Spool
from ids_plugin.sinks.troubles import Trouble, Troubles

CLOSE_SECONDS = 5.0


def spool_path(state_dir: Path, sink_name: str) -> Path:
    """Named after the receiver, so that reordering the sinks never sends a backlog to the wrong one."""
    readable = re.sub(r"[^A-Za-z0-9.]+", "-", sink_name)[:80]
    digest = hashlib.sha256(sink_name.encode(errors="surrogateescape")).hexdigest()[:12]
    return state_dir / "spool" / f"{readable}-{digest}.sqlite"


class Sinks:
    """Sends each message to every sink, in order.

    With no `state_dir`, the spools are in memory. With `wait`, for a producer that can pause, `send` waits
    for room, leaving the `with` block waits for delivery, and both raise IdsError if a sink stays away.
    """

    def __init__(
        self, settings: Sequence[SinkSettings], state_dir: Path | None, host: str, *, wait: bool = False
    ) -> None:
        self._wait = wait
        self._couriers: dict[str, Courier] = {}
        with ExitStack() as undo:
            for sink in settings:
                if sink.name in self._couriers:
                    raise UsageError(f"the sink {sink.name} is listed twice; remove one")
                link, troubles = sink.link(host), Troubles(sink.name)
                if state_dir and isinstance(sink, SpooledSettings):
                    spool = Spool(spool_path(state_dir, sink.name), sink.spool_mb * MIB, troubles)
                else:
                    spool = Spool(None, MEMORY_BYTES, troubles)
                undo.callback(spool.close)
                self._couriers[sink.name] = Courier(link, spool, troubles)
            undo.pop_all()
        for courier in self._couriers.values():
            courier.start()

    def send(self, messages: Sequence[Message]) -> None:
        """Returns once the messages are in every spool."""
        for start in range(0, len(messages), CHUNK):
            for courier in self._couriers.values():
                while self._wait and not courier.spool.wait_for_room(POLL_SECONDS):
                    self._raise_if_abandoned()
                courier.spool.append(messages[start : start + CHUNK], shed=not self._wait)
        if self._wait:
            self._raise_if_abandoned()

    def troubles(self) -> list[Trouble]:
        """What is new since the last call."""
        now = time.monotonic()
        return [trouble for courier in self._couriers.values() for trouble in courier.troubles.take(now)]

    def counters(self) -> dict[str, Counters]:
        """By sink name. Still right after `close`."""
        return {name: courier.spool.counters() for name, courier in self._couriers.items()}

    def close(self, timeout: float = CLOSE_SECONDS) -> None:
        """Delivers what it can in that time. The rest stays in the spools on disk."""
        deadline = time.monotonic() + timeout
        couriers = [courier for courier in self._couriers.values() if not courier.spool.closed]
        for courier in couriers:
            courier.end(keep_trying=False)
        for courier in couriers:
            courier.join(max(0, deadline - time.monotonic()))
            courier.spool.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        try:
            if self._wait and not error_type:
                self._wait_for_delivery()
        finally:
            self.close()

    def _wait_for_delivery(self) -> None:
        for courier in self._couriers.values():
            courier.end(keep_trying=True)
        for name, courier in self._couriers.items():
            while courier.is_alive() and not courier.spool.closed:
                courier.join(POLL_SECONDS)
                _raise_if_abandoned(name, courier)
        for name, courier in self._couriers.items():
            if rejected := courier.spool.counters().dropped["rejected"]:
                raise IdsError(f"{name} refused {rejected:,} of the events for good: {courier.link.refusal}")

    def _raise_if_abandoned(self) -> None:
        for name, courier in self._couriers.items():
            _raise_if_abandoned(name, courier)


def _raise_if_abandoned(name: str, courier: Courier) -> None:
    outage = courier.outage
    if outage and time.monotonic() - outage.since >= courier.link.patience_seconds:
        raise IdsError(
            f"cannot deliver to {name}: {outage.reason}; put that right or remove the sink"
        ) from outage.error
