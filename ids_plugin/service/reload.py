"""What SIGHUP swaps, made ready away from the capture thread."""

import ctypes
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple

from pydantic import BaseModel

from ids_plugin.detect.bundle import load_detector
from ids_plugin.detect.detector import Detector
from ids_plugin.incidents.policy import Policy
from ids_plugin.pipeline import schema_for
from ids_plugin.service.own_traffic import allowing_exports, allowing_own_traffic
from ids_plugin.service.warmup import warm_up
from ids_plugin.settings import Settings

RELOADABLE = ("model", "profile", "alerts")


class Replacement(NamedTuple):
    detector: Detector
    policy: Policy
    need_restart: list[str]
    """The keys that have changed and cannot be applied."""


def start_loading(read_settings: Callable[[], Settings], running: Settings) -> Future[Replacement]:
    """On a daemon thread, so that a file that never ends cannot hold up a stop."""
    future: Future[Replacement] = Future()

    def load() -> None:
        try:
            settings = read_settings()
            detector = load_detector(settings.model, settings.profile)
            schema_for(detector)
            warm_up(detector, running.model_copy(update={"meter": "native"}))
            _give_back_memory()
            policy = allowing_own_traffic(allowing_exports(settings.alerts, running.exports), running.sinks)
            changed = [key for key in _differences(running, settings) if key.split(".")[0] not in RELOADABLE]
            future.set_result(Replacement(detector, policy, changed))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=load, name="reload", daemon=True).start()
    return future


def _give_back_memory() -> None:
    """glibc would keep the rehearsal's freed tables: about 100 MB for each reload."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def _differences(old: BaseModel, new: BaseModel) -> list[str]:
    found = []
    for name, value in old:
        if isinstance(value, BaseModel):
            found += [f"{name}.{key}" for key in _differences(value, getattr(new, name))]
        elif value != getattr(new, name):
            found.append(name)
    return found
