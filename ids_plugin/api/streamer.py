"""Incidents from the flows of an NFStreamer that someone else runs."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from ids_plugin.api.nflows import numbers_of, runs_of
from ids_plugin.api.session import Event, as_events, settings_from
from ids_plugin.compiled import Array
from ids_plugin.detect.bundle import load_detector
from ids_plugin.errors import IdsError, UsageError
from ids_plugin.features.schema import load_schema
from ids_plugin.flow.record import FOREVER, NETFLOW_V5_COLUMNS, PACKET, SECOND
from ids_plugin.incidents.alert import Alert
from ids_plugin.pipeline import Pipeline

MAX_HELD = 4_000_000
"""Runs that may wait to be put in order, at about 100 bytes each."""

_BATCH = 4096
_SLACK_SECONDS = 5
_IP_BYTES = 1
_NO_PAYLOAD = np.zeros(256, np.uint8)


class _RunPipeline(Pipeline):
    def add_runs(self, runs: Array, complete_to: int) -> list[Alert]:
        self.source.subscribers.follow(_NO_PAYLOAD, runs)
        return self._judge_flows(self.source.meter.add(_NO_PAYLOAD, runs)) + self.advance(complete_to)


class NFStreamJudge:
    """Give it each flow with `add`, and call `finish` at the end. Both return EVE alerts.

    The streamer needs `statistical_analysis=True` and `accounting_mode=1`. It is never changed or iterated.
    Flows arrive as they expire but are judged in the order in which they began, so they are held for `delay`
    seconds of traffic: by default the streamer's two timeouts on an interface, and until `finish` on files.
    `settings` are keys of the configuration file, such as `profile` and `alerts`.
    """

    def __init__(
        self, streamer: Any, *, delay: float | None = None, config: str | Path | None = None, **settings: Any
    ) -> None:
        if not streamer.statistical_analysis or streamer.accounting_mode != _IP_BYTES:
            raise UsageError(
                "the model needs TCP flags and IP bytes; "
                "make the NFStreamer with statistical_analysis=True and accounting_mode=1"
            )
        self._settings = settings_from(config, settings | {"meter": "native"})
        detector = load_detector(self._settings.model, self._settings.profile)
        load_schema(detector.schema).require("an NFStream flow", NETFLOW_V5_COLUMNS)
        self._pipeline = _RunPipeline(detector, self._settings)
        if delay is None and not isinstance(streamer.source, list) and not Path(streamer.source).is_file():
            delay = streamer.active_timeout + streamer.idle_timeout + _SLACK_SECONDS
        self._delay = FOREVER if delay is None else int(delay * SECOND)
        self._fresh: list[tuple[int, ...]] = []
        self._held: list[Array] = [np.empty(0, PACKET)]
        self._held_count = self._judged_to = 0
        self.late_packets = 0
        """Packets that were not judged, because their flow came after their time had been."""

    def add(self, flow: Any) -> list[Event]:
        """Take an NFlow, or a row of `to_pandas().itertuples()`. Returns the alerts that are now due."""
        if self._judged_to == FOREVER:
            raise UsageError("this judge has finished; make another")
        self._fresh.append(numbers_of(flow))
        if len(self._fresh) >= _BATCH:
            self._hold()
        due = flow.bidirectional_last_seen_ms * 1000 - self._delay
        # Each release goes through all that is held, so a long delay is released in long steps.
        if due < self._judged_to + max(SECOND, self._delay // 20):
            return []
        return as_events(self._release(due), self._settings)

    def finish(self) -> list[Event]:
        """Judge all that is held, and close every incident."""
        with self._pipeline:
            return as_events(self._release(FOREVER) + self._pipeline.finish(), self._settings)

    def _hold(self) -> None:
        runs, self._fresh = runs_of(self._fresh), []
        late = runs["time"] < self._judged_to
        if late.any() and not self.late_packets:
            warnings.warn("Some flows came too late to be judged; give a longer delay.", stacklevel=4)
        self.late_packets += int(runs["packets"][late].sum())
        self._held.append(runs[~late])
        self._held_count += len(self._held[-1])
        if self._held_count > MAX_HELD:
            raise IdsError(
                f"more than {MAX_HELD:,} seconds of flows wait to be judged; give the NFStreamer shorter "
                "timeouts and the judge a shorter delay, or use find_incidents on a capture"
            )

    def _release(self, until: int) -> list[Alert]:
        self._hold()
        runs = np.concatenate(self._held, dtype=PACKET)
        due = runs["time"] < until
        self._held, self._held_count, self._judged_to = [runs[~due]], int((~due).sum()), until
        runs = runs[due]
        if until == FOREVER:
            until = int(runs["time"].max(initial=0))
        return self._pipeline.add_runs(runs[np.argsort(runs["time"], kind="stable")], until)
