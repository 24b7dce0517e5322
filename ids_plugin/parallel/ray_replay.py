"""`replay` on a Ray cluster. Many tasks read, one judges, and the driver passes its alerts on."""

import dataclasses
import functools
import socket
from collections.abc import Callable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ids_plugin.capture.files import STDIN, Reading, name_of
from ids_plugin.detect.bundle import find_bundle, load_detector, shipped_models
from ids_plugin.detect.folder import MANIFEST
from ids_plugin.errors import IdsError, UsageError
from ids_plugin.exports.files import Inputs, sort_inputs
from ids_plugin.incidents.alert import Alert
from ids_plugin.parallel.archive import Archive
from ids_plugin.parallel.cluster import as_task, connected, cores, ray
from ids_plugin.pipeline import schema_for
from ids_plugin.replay import Paths, Summary, judge_all, pipeline_for, totals
from ids_plugin.settings import Settings
from ids_plugin.subscribers.identity import load_key, pseudonym

_REPORT_EVERY = 32  # batches
_PERSONAL = ("supi", "gpsi", "pei")


def replay_on_ray(
    address: str, paths: Paths, settings: Settings, emit: Callable[[list[Alert]], None], reading: Reading
) -> dict[str, Any]:
    """As `replay`, with the model that the settings name."""
    summary, disguise = Summary(emit), _disguise(settings)
    inputs = sort_inputs([_shared(str(path)) for path in paths], settings, reading)
    sizes = {path: Path(path).stat().st_size for kind in inputs for path in kind}
    remote = _for_nodes(settings)
    with connected(address):
        # A core is always left for the readers, which the judge waits for.
        judge = as_task(_judge, num_cpus=min(settings.workers, *_room()))
        for report in judge.remote(inputs, sizes, remote, _identity(remote.model), reading):
            alerts, progress, counted = ray.get(report)
            summary.add([disguise(alert) for alert in alerts])
            vars(reading).update(vars(progress))
    return summary.of(counted)


def _judge(
    inputs: Inputs, sizes: dict[str, int], settings: Settings, identity: tuple[str, bytes], reading: Reading
) -> Iterator[tuple[list[Alert], Reading, dict[str, Any]]]:
    """Each report is the same in every attempt, so after a retry Ray can skip those already delivered."""
    if _identity(settings.model) != identity:
        raise IdsError(
            f"the Ray node {socket.gethostname()} has another ids-plugin or another model {settings.model}; "
            "install the same version on every node, and mount the model at the same path"
        )
    detector = load_detector(settings.model, settings.profile)
    headers_only = settings.meter == "native" and not schema_for(detector).cuts.detailed
    archive, held = Archive(inputs, sizes, settings, headers_only), []
    with pipeline_for(inputs, detector, settings) as pipeline:
        steps = judge_all(pipeline, archive.frames(reading), archive.records(reading), reading)
        for number, alerts in enumerate(steps, 1):
            held += alerts
            if number % _REPORT_EVERY == 0:
                yield held + pipeline.flush(), reading, {}
                held = []
        yield held, reading, totals(pipeline, reading)


def _shared(path: str) -> Path:
    if path == STDIN or (Path(path).exists() and not (Path(path).is_file() or Path(path).is_dir())):
        raise UsageError(f"other machines cannot read {name_of(path)}; save it as a file, or leave out --ray")
    return Path(path).absolute()


def _room() -> tuple[int, int]:
    each = cores()
    if not any(each):
        raise IdsError("the Ray cluster has no cores; add a node with `ray start --address`")
    return max(each), sum(each) - 1


def _for_nodes(settings: Settings) -> Settings:
    """The sinks' secrets and the pseudonym key stay with the driver."""
    model = settings.model if settings.model in shipped_models() else str(Path(settings.model).absolute())
    subscribers = settings.subscribers.model_copy(update={"identity": "clear", "key_file": None})
    return settings.model_copy(update={"model": model, "sinks": (), "subscribers": subscribers})


def _identity(model: str) -> tuple[str, bytes]:
    """A manifest holds the checksums of its bundle's parts."""
    try:
        return version("ids-plugin"), (find_bundle(model) / MANIFEST).read_bytes()
    except (IdsError, OSError):
        return "", b""


def _disguise(settings: Settings) -> Callable[[Alert], Alert]:
    key = functools.cache(lambda: load_key(settings.subscribers, settings.state_dir))
    hiding = settings.subscribers.identity == "pseudonym"
    if hiding and settings.subscribers.key_file:
        key()

    def disguise(alert: Alert) -> Alert:
        if not (hiding and (known := alert.subscriber)):
            return alert
        hidden = {name: pseudonym(key(), known[name]) for name in _PERSONAL if name in known}
        return dataclasses.replace(alert, subscriber={**known, **hidden})

    return disguise
