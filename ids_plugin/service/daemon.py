"""The working loop: inputs through the pipeline to the sinks, with upkeep twice a second."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ids_plugin.capture.clock import SteadyClock
from ids_plugin.errors import IdsError
from ids_plugin.flow.record import SECOND
from ids_plugin.formats.health import HealthEvent
from ids_plugin.formats.messages import to_messages
from ids_plugin.incidents.alert import Alert
from ids_plugin.pipeline import Pipeline
from ids_plugin.report.summary import IncidentList
from ids_plugin.service.health import Finding, Health
from ids_plugin.service.inputs import Input
from ids_plugin.service.metrics import Metrics
from ids_plugin.service.notify import notify
from ids_plugin.service.reload import Replacement, start_loading
from ids_plugin.settings import Settings
from ids_plugin.sinks.fanout import Sinks

POLL_SECONDS = 0.02
UPKEEP_EVERY = SECOND // 2
DRAIN_FOR = 5 * SECOND
BEHIND_BY, BEHIND_AT_FILL = SECOND, 0.25
SHARE_BY_FILL = (0.4, 0.6, 0.8), (1, 1 / 3, 1 / 32)
"""The fuller a buffer, the fewer flows are judged. It settles where the probe just keeps up."""

log = logging.getLogger(__name__)


@dataclass
class Requests:
    """Set by signal handlers, and acted on between batches."""

    stop: bool = False
    reload: bool = False


class Parts(NamedTuple):
    clock: SteadyClock
    inputs: Sequence[Input]
    pipeline: Pipeline
    sinks: Sinks
    metrics: Metrics


class Daemon:
    def __init__(self, settings: Settings, parts: Parts, read_settings: Callable[[], Settings]) -> None:
        self.incidents = IncidentList()
        self._settings, self._read_settings = settings, read_settings
        self._clock, self._inputs, self._pipeline, self._sinks, self._metrics = parts
        self._health = Health(settings)
        self._loading: Future[Replacement] | None = None
        self._reloads = Counter(applied=0, failed=0)
        self._reload_trouble: list[Finding] = []
        self._next_upkeep = 0

    def run(self, requests: Requests) -> None:
        self._upkeep()
        notify("READY=1", self._status())
        while not requests.stop:
            self._step()
            if self._loading and self._loading.done():
                self._finish_reload(self._loading)
            elif requests.reload and not self._loading:
                requests.reload = False
                notify("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")
                self._loading = start_loading(self._read_settings, self._settings)
        notify("STOPPING=1")
        stopped = self._clock.now()
        while self._complete_to < stopped and self._clock.now() < stopped + DRAIN_FOR:
            self._step()
        self._send_alerts(self._pipeline.finish())
        self._upkeep(last=True)

    def counters(self) -> dict[str, Any]:
        detector = self._pipeline.detector
        return {
            "model": detector.model,
            "profile": detector.profile,
            **{name: value for source in self._inputs for name, value in source.counters().items()},
            "lag_seconds": max(self._clock.now() - self._complete_to, 0) / SECOND,
            **self._pipeline.counters(),
            "sessions_limit": self._settings.subscribers.max_sessions,
            "census": self._pipeline.census(),
            "sinks": {name: asdict(counters) for name, counters in self._sinks.counters().items()},
            "reloads": dict(self._reloads),
        }

    @property
    def _complete_to(self) -> int:
        return min(source.complete_to for source in self._inputs)

    def _step(self) -> None:
        pipeline = self._pipeline
        fed = [alerts for source in self._inputs if (alerts := source.feed(pipeline)) is not None]
        self._send_alerts([alert for alerts in fed for alert in alerts] + pipeline.advance(self._complete_to))
        now = self._clock.now()
        fill = max(source.fill_ratio for source in self._inputs)
        behind = fill > BEHIND_AT_FILL or now - self._complete_to > BEHIND_BY
        pipeline.hurry(behind, float(np.interp(fill, *SHARE_BY_FILL)))
        if now >= self._next_upkeep:
            self._upkeep()
        if not fed:
            time.sleep(POLL_SECONDS)

    def _upkeep(self, *, last: bool = False) -> None:
        now, known = self._clock.now(), list(self._reload_trouble)
        self._next_upkeep = now + UPKEEP_EVERY
        notify("WATCHDOG=1")
        try:
            self._pipeline.source.subscribers.save(wait=last)
        except IdsError as error:
            known.append(Finding("state_unsaved", str(error)))
        counters = self.counters()
        events = self._health.check(now, counters, known) + [
            HealthEvent(now, code, "recovered" if code == "sink_back" else "raised", sentence)
            for code, sentence in self._sinks.troubles()
        ]
        self._metrics.counters = counters | {"health": self._health.active()}
        for event in events:
            where = f" on {event.interface}" if event.interface else ""
            log.warning("Health: %s %s%s: %s", event.code, event.state, where, event.message)
        date = now + self._clock.offset
        self._send([event._replace(time=date, message=_as_text(event.message)) for event in events])

    def _finish_reload(self, loading: Future[Replacement]) -> None:
        self._loading = None
        try:
            detector, policy, need_restart = loading.result()
            alerts = self._pipeline.use(detector, policy)
        except Exception as error:  # Whatever is wrong with the new file or model, the old one still works.
            cause = str(error) if isinstance(error, IdsError) else repr(error)
            log.error("Error: the reload failed, and nothing has changed: %s", cause)
            self._reloads["failed"] += 1
            self._reload_trouble = [Finding("reload_failed", f"the old settings are still in use: {cause}")]
        else:
            self._send_alerts(alerts)
            log.info("Reloaded: judging by %s (%s).", detector.model, detector.profile)
            if need_restart:
                log.warning("Warning: restart to apply the changes to %s.", ", ".join(need_restart))
            self._reloads["applied"] += 1
            self._reload_trouble = []
        notify("READY=1", self._status())

    def _status(self) -> str:
        detector, failed = self._pipeline.detector, "; the last reload failed" * bool(self._reload_trouble)
        return f"STATUS=Judging by {detector.model} ({detector.profile}){failed}"

    def _send_alerts(self, alerts: list[Alert]) -> None:
        dated = [_dated(alert, self._clock.offset) for alert in alerts]
        self.incidents.add(dated)
        self._send(dated)

    def _send(self, events: Sequence[Alert | HealthEvent]) -> None:
        if events:
            self._sinks.send(to_messages(events, self._settings.format, self._settings.host))


def _as_text(message: str) -> str:
    """Messages quote paths and values, which need not be valid text."""
    return message.encode(errors="replace").decode()


def _dated(alert: Alert, offset: int) -> Alert:
    """From the steady clock to the date."""
    flow, *samples = flows = [each.copy() for each in (alert.flow, *alert.samples)]
    for each in flows:
        for name in ("start", "first", "last"):
            each[name] += offset
    time, first, last = alert.time + offset, alert.first + offset, alert.last + offset
    return replace(alert, time=time, first=first, last=last, flow=flow, samples=samples)
