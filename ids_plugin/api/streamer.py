"""Incidents from the flows of an NFStreamer that someone else runs. They are judged as exports are."""

import functools
import operator
from pathlib import Path
from typing import Any

import numpy as np

from ids_plugin.api.session import Event, as_events, settings_from
from ids_plugin.compiled import Array
from ids_plugin.detect.bundle import load_detector
from ids_plugin.errors import UsageError
from ids_plugin.exports.record import RECORD
from ids_plugin.flow.address import halves
from ids_plugin.flow.record import ACK, FIN, PSH, RST, SECOND, SYN, URG
from ids_plugin.incidents.alert import Alert
from ids_plugin.pipeline import Pipeline

_BATCH = 4096
_SLACK_SECONDS = 3
_IP_BYTES = 1
_FLAGS = {"fin": FIN, "syn": SYN, "rst": RST, "psh": PSH, "ack": ACK, "urg": URG}
_WAYS = {"src": "src2dst", "dst": "dst2src"}
_FIELDS = {
    **{name: name for name in ("protocol", "src_port", "dst_port")},
    **{end: f"bidirectional_{end}_seen_ms" for end in ("first", "last")},
    **{f"{side}_{name}": f"{way}_{name}" for side, way in _WAYS.items() for name in ("packets", "bytes")},
}
_numbers_of = operator.attrgetter(
    *_FIELDS.values(), *(f"{way}_{flag}_packets" for way in _WAYS.values() for flag in _FLAGS)
)
_halves = functools.lru_cache(1 << 16)(halves)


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
        if delay is None and not isinstance(streamer.source, list) and not Path(streamer.source).is_file():
            delay = streamer.active_timeout + streamer.idle_timeout + _SLACK_SECONDS
        self._delay = None if delay is None else int(delay * SECOND)
        chosen = settings_from(config, settings)
        self._settings = chosen.model_copy(
            update={
                # The delay is known, so none is learnt; and a daemon's saved sessions are left alone.
                "exports": chosen.exports.model_copy(update={"wait_seconds": 0}),
                "subscribers": chosen.subscribers.model_copy(update={"n4_peers": ()}),
            }
        )
        detector = load_detector(chosen.model, chosen.profile)
        self._pipeline = Pipeline(
            detector, self._settings, live=delay is not None, packets=False, exports=True
        )
        self._fresh: list[tuple[int, ...]] = []
        self._now = self._passed_on_at = 0
        self._finished = False

    def add(self, flow: Any) -> list[Event]:
        """Take an NFlow, or a row of `to_pandas().itertuples()`. Returns the alerts that are now due."""
        if self._finished:
            raise UsageError("this judge has finished; make another")
        self._fresh.append((*_halves(flow.src_ip), *_halves(flow.dst_ip), *_numbers_of(flow)))
        self._now = max(self._now, flow.bidirectional_last_seen_ms * 1000)
        if len(self._fresh) < _BATCH and self._now < self._passed_on_at + SECOND:
            return []
        alerts = self._pass_on()
        if self._delay is not None:
            alerts += self._pipeline.advance(self._now - self._delay)
        return as_events(alerts, self._settings)

    def finish(self) -> list[Event]:
        """Judge all that is held, and close every incident."""
        self._finished = True
        with self._pipeline:
            return as_events(self._pass_on() + self._pipeline.finish(), self._settings)

    @property
    def late_flows(self) -> int:
        """Flows that came after their time had been judged. They were judged apart from the others."""
        return int(self._pipeline.counters()["records"]["strays"])

    def _pass_on(self) -> list[Alert]:
        fresh, self._fresh, self._passed_on_at = self._fresh, [], self._now
        return self._pipeline.add_records(_records(fresh), self._now) if fresh else []


def _records(flows: list[tuple[int, ...]]) -> Array:
    columns = iter(np.array(flows, np.uint64).T)
    records = np.zeros(len(flows), RECORD)
    for name in ("src_hi", "src_lo", "dst_hi", "dst_lo", *_FIELDS):
        records[name] = next(columns)
    for side in _WAYS:
        records[f"{side}_flags"] = sum(bit * (next(columns) > 0) for bit in _FLAGS.values())
    records["first"] *= 1000
    records["last"] *= 1000
    records["sampling"] = records["two_way"] = 1
    return records
