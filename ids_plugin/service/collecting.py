"""The daemon's input for flow exports and logs."""

import logging
import re
import time
from collections import Counter
from contextlib import ExitStack, closing
from typing import Any

from ids_plugin.capture.clock import SteadyClock
from ids_plugin.compiled import Array
from ids_plugin.errors import IdsError
from ids_plugin.exports.logs.follow import Follower
from ids_plugin.exports.protocols import saved
from ids_plugin.exports.protocols.collector import Collector
from ids_plugin.exports.protocols.listener import Listener
from ids_plugin.flow.record import SECOND
from ids_plugin.incidents.alert import Alert
from ids_plugin.pipeline import Pipeline
from ids_plugin.settings import Settings

_MOST_MESSAGES = 2048
_TIDY_EVERY = 5 * SECOND
_SAVE_EVERY = 300 * SECOND
"""A template that is only repeated is saved again for its date."""
_IN_THE_KERNEL = SECOND // 4
"""How long a datagram may take to reach the queue."""

log = logging.getLogger(__name__)


class Exports:
    def __init__(self, settings: Settings, clock: SteadyClock) -> None:
        self._settings, self._clock = settings.exports, clock
        self._counts: Counter[str] = Counter()
        self._collector = Collector(settings, self._counts, live=True)
        self.complete_to = self._next_tidy = self._saved = clock.now()
        self._unsaved = ""
        # Two daemons cannot have one port, so they cannot have one file.
        ports = [re.sub(r"\W+", "-", each.lower()) for each in sorted(self._settings.listen)]
        self._file = settings.state_dir / f"templates-{ports[-1]}.json" if ports else None
        if self._file and not saved.restore(self._collector.streams, self._file, self._date):
            log.warning("Warning: %s is damaged; records will wait for their templates.", self._file)
        with ExitStack() as stack:
            self._followers = [
                stack.enter_context(closing(Follower(path, self._counts, self._settings.sampling)))
                for path in self._settings.follow
            ]
            self._listener = stack.enter_context(closing(Listener(self._settings, lambda: self._date)))
            self._open = stack.pop_all()
        for address in self._listener.addresses:
            log.info("Collecting on %s", address)
        for path in self._settings.follow:
            log.info("Following %s", path)

    def feed(self, pipeline: Pipeline) -> list[Alert] | None:
        now, queue, messages = self._clock.now(), self._listener.queue, 0
        while queue and messages < _MOST_MESSAGES and not self._collector.full:
            message, messages = self._listener.take(), messages + 1
            if message.content or not message.origin.tcp:
                self._collector.add(*message)
            else:
                self._collector.streams.hang_up(message.origin)
        batches = [self._collector.take()] if messages else []
        batches += [records for follower in self._followers for records in follower.read()]
        if caught_up := all(follower.caught_up for follower in self._followers):
            until = queue[0].arrived - self._clock.offset if queue else now
            self.complete_to = max(self.complete_to, min(until, now) - _IN_THE_KERNEL)
        alerts = [alert for records in batches for alert in pipeline.add_records(self._steady(records), now)]
        return alerts if batches or not caught_up else None

    @property
    def fill_ratio(self) -> float:
        return self._listener.fill_ratio

    def counters(self) -> dict[str, Any]:
        streams = self._collector.streams
        if (now := self._clock.now()) >= self._next_tidy:
            self._next_tidy = now + _TIDY_EVERY
            streams.expire(self._date, self._settings.template_seconds * SECOND)
            if streams.changed or now - self._saved > _SAVE_EVERY:
                self._save()
        missing = [str(follower.path) for follower in self._followers if not follower.is_open]
        return {
            "exports": {**self._counts, **self._listener.counts, **streams.gauges()},
            "export_troubles": {"state_unsaved": self._unsaved, "missing_logs": missing},
        }

    def close(self) -> None:
        self._open.close()
        self._save()
        if self._unsaved:
            log.warning("Warning: %s", self._unsaved)

    @property
    def _date(self) -> int:
        return time.time_ns() // 1000

    def _steady(self, records: Array) -> Array:
        if offset := self._clock.offset:
            for name in ("first", "last"):
                records[name] = (records[name] - offset).clip(0)
        return records

    def _save(self) -> None:
        try:
            streams = self._collector.streams
            if self._file and (streams.changed or streams.gauges()["templates"]):
                saved.save(streams, self._file)
            self._unsaved, self._saved = "", self._clock.now()
        except IdsError as error:
            self._unsaved = str(error)
