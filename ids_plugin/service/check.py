"""Everything that `run` needs, tried without capturing, sending or creating anything."""

import os
import socket
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

import numba
import platformdirs

from ids_plugin.capture.frames import ETHERNET
from ids_plugin.capture.interfaces import Interface, merging_offloads
from ids_plugin.capture.live import check_capture
from ids_plugin.detect.bundle import load_detector
from ids_plugin.errors import IdsError
from ids_plugin.exports.logs.follow import check_log
from ids_plugin.exports.protocols.listener import bind
from ids_plugin.exports.source import require_exportable
from ids_plugin.pipeline import schema_for
from ids_plugin.service.state import keeps_state
from ids_plugin.settings import Settings, host_and_port
from ids_plugin.sinks.lines import FileSettings
from ids_plugin.sinks.settings import SinkSettings
from ids_plugin.subscribers.identity import load_key


class Result(NamedTuple):
    level: Literal["ok", "warning", "error"]
    text: str
    exit_code: int = 0


def check(settings: Settings) -> Iterator[Result]:
    steps: list[Callable[[Settings], Iterator[Result]]] = [
        _model,
        *(partial(_interface, name) for name in settings.capture.interfaces),
        *(partial(_listener, address) for address in settings.exports.listen),
        *(partial(_log, path) for path in settings.exports.follow),
        *(partial(_sink, sink) for sink in settings.sinks),
        *([_state, _metrics] if settings.capture.interfaces or settings.exports.live else []),
        _subscribers,
    ]
    for step in steps:
        try:
            yield from step(settings)
        except IdsError as error:
            yield Result("error", str(error), error.exit_code)
        except OSError as error:
            yield Result(
                "error", f"{error.filename}: {error.strerror}; check as root, or as the daemon's user", 1
            )


def interface_warnings(interface: Interface) -> list[str]:
    # A TUN or loopback device reports GRO as on, but has no driver that would use it.
    if interface.link != ETHERNET or interface.loopback or not (offloads := merging_offloads(interface.name)):
        return []
    return [
        f"{interface.name} merges packets ({', '.join(offloads).upper()}), which distorts counts and sizes; "
        f"run: ethtool -K {interface.name} {' '.join(f'{offload} off' for offload in offloads)}"
    ]


def _model(settings: Settings) -> Iterator[Result]:
    _require_writable(Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir("ids-plugin")))
    detector = load_detector(settings.model, settings.profile)
    schema = schema_for(detector)
    if settings.exports.live:
        require_exportable(schema)
    yield Result("ok", f"model {detector.model} ({detector.profile}) passes its self-check")


def _interface(name: str, settings: Settings) -> Iterator[Result]:
    interface = check_capture(name, settings.capture)
    yield Result("ok", f"{name} can be captured from")
    if not interface.up:
        yield Result("warning", f"{name} is down; check its cable, or run: ip link set {name} up")
    yield from (Result("warning", text) for text in interface_warnings(interface))


def _listener(address: str, settings: Settings) -> Iterator[Result]:
    try:
        bind(address).close()
    except IdsError as error:
        yield Result("warning", f"{error}, unless the daemon is running")
    else:
        yield Result("ok", f"exports can be collected on {address}")


def _log(path: Path, settings: Settings) -> Iterator[Result]:
    check_log(path)
    if path.exists():
        yield Result("ok", f"{path} can be followed")
    else:
        yield Result("warning", f"{path} does not exist; it will be followed once it does")


def _sink(sink: SinkSettings, settings: Settings) -> Iterator[Result]:
    sink.link(settings.host)
    if isinstance(sink, FileSettings):
        if sink.path.is_dir():
            raise IdsError(f"{sink.path} is a folder; name a file in it")
        _require_writable(sink.path)
    yield Result("ok", f"sink {sink.name} is set up correctly")


def _state(settings: Settings) -> Iterator[Result]:
    if keeps_state(settings) or settings.exports.listen:
        _require_writable(settings.state_dir / "spool")
        _require_writable(settings.state_dir)
        yield Result("ok", f"{settings.state_dir} can be written")


def _metrics(settings: Settings) -> Iterator[Result]:
    if not settings.metrics.enabled:
        return
    try:
        family, *_, address = socket.getaddrinfo(*host_and_port(settings.metrics.listen))[0]
        socket.create_server(address, family=family).close()
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        remedy = "unless the daemon is running, change metrics.listen"
        yield Result("warning", f"cannot listen on {settings.metrics.listen}: {cause}; {remedy}")
    else:
        yield Result("ok", f"metrics can be served on {settings.metrics.listen}")


def _subscribers(settings: Settings) -> Iterator[Result]:
    if settings.subscribers.key_file:
        load_key(settings.subscribers, settings.state_dir)
        yield Result("ok", f"{settings.subscribers.key_file} holds a pseudonym key")


def _require_writable(path: Path) -> None:
    """The path itself, or else the nearest folder above it, in which it would be made."""
    nearest = next(each for each in (path, *path.absolute().parents) if os.access(each, os.F_OK))
    if not os.access(nearest, os.W_OK) or not (nearest == path or nearest.is_dir()):
        raise IdsError(f"cannot write {path}; let this user write to {nearest}, or choose another place")
