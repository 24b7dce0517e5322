"""Starting and stopping the daemon. What can fail quickly is tried first, and capture opens last."""

import gc
import logging
import signal
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import Any

from ids_plugin.capture.clock import SteadyClock
from ids_plugin.capture.live import check_capture
from ids_plugin.detect.bundle import load_detector
from ids_plugin.errors import UsageError
from ids_plugin.pipeline import Pipeline
from ids_plugin.service.check import interface_warnings
from ids_plugin.service.daemon import Daemon, Parts, Requests
from ids_plugin.service.inputs import open_inputs
from ids_plugin.service.metrics import Metrics, serving
from ids_plugin.service.own_traffic import allowing_exports, allowing_own_traffic
from ids_plugin.service.state import locked_state
from ids_plugin.service.warmup import warm_up
from ids_plugin.settings import Settings
from ids_plugin.sinks.fanout import Sinks
from ids_plugin.sinks.lines import StdoutSettings

log = logging.getLogger(__name__)


def run(read_settings: Callable[[], Settings]) -> dict[str, Any]:
    """Runs until SIGTERM or SIGINT, and returns the summary."""
    requests = Requests()
    signal.signal(signal.SIGHUP, lambda *_: setattr(requests, "reload", True))
    settings = read_settings()
    if not (settings.capture.interfaces or settings.exports.live):
        raise UsageError(
            "there is nothing to capture from; give --interface, --listen or --follow, or a file with them"
        )
    for name in settings.capture.interfaces:
        for warning in interface_warnings(check_capture(name, settings.capture)):
            log.warning("Warning: %s", warning)
    with ExitStack() as stack:
        daemon = Daemon(settings, _assemble(settings, stack), read_settings)
        # Each return from compiled code must win Python's lock back from a reload or a sink.
        sys.setswitchinterval(0.0002)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: setattr(requests, "stop", True))
        if settings.capture.interfaces:
            log.info("Capturing on %s.", ", ".join(settings.capture.interfaces))
        began = time.monotonic()
        daemon.run(requests)
        counters = daemon.counters()
    return counters | {
        "seconds": round(time.monotonic() - began, 3),
        "flows": counters["meter"]["flows"],
        "incidents_by_kind": dict(daemon.incidents.by_kind),
        "incidents": daemon.incidents.in_order(),
    }


def _assemble(settings: Settings, stack: ExitStack) -> Parts:
    metrics = Metrics()
    stack.enter_context(locked_state(settings))
    if settings.metrics.enabled:
        stack.enter_context(serving(metrics, settings.metrics))
    sinks = stack.enter_context(
        Sinks(settings.sinks or [StdoutSettings()], settings.state_dir, settings.host)
    )
    detector = load_detector(settings.model, settings.profile)
    warm_up(detector, settings)
    policy = allowing_own_traffic(allowing_exports(settings.alerts, settings.exports), settings.sinks)
    pipeline = stack.enter_context(
        Pipeline(
            detector,
            settings.model_copy(update={"alerts": policy}),
            live=True,
            packets=bool(settings.capture.interfaces),
            exports=settings.exports.live,
            workers=settings.workers,
        )
    )
    if pipeline.counters()["subscribers"]["state_damaged"]:
        log.warning(
            "Warning: the saved subscriber table was damaged; some sessions are unknown until renewed."
        )
    # A full collection would pause capture to look through the compiler's objects, again and again.
    gc.collect()
    gc.freeze()
    clock = SteadyClock()
    inputs = [stack.enter_context(closing(source)) for source in open_inputs(settings, clock)]
    return Parts(clock, inputs, pipeline, sinks, metrics)
