"""Alerts, incidents and features from capture files."""

import io
import os
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from ids_plugin.api.session import Event, as_events, settings_from
from ids_plugin.api.tables import incident_table
from ids_plugin.capture.files import Reading
from ids_plugin.detect.bundle import load_detector, read_manifest
from ids_plugin.errors import IdsError, UsageError
from ids_plugin.replay import flows_csv, replay

Captures = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def find_alerts(
    captures: Captures, *, config: str | Path | None = None, **settings: Any
) -> tuple[list[Event], dict[str, Any]]:
    """The EVE alerts and the summary that `ids-plugin replay` would write. No sink is fed.

    `settings` are keys of the configuration file, such as `model`, `profile`, `meter` and `alerts`.
    """
    chosen, reading = settings_from(config, settings), Reading()
    events: list[Event] = []
    detector = load_detector(chosen.model, chosen.profile)
    summary = replay(
        _paths(captures), detector, chosen, lambda alerts: events.extend(as_events(alerts, chosen)), reading
    )
    _complain(reading)
    return events, summary


def find_incidents(captures: Captures, *, config: str | Path | None = None, **settings: Any) -> pd.DataFrame:
    """One row for each incident in one capture or several. The arguments are those of `find_alerts`."""
    return incident_table(find_alerts(captures, config=config, **settings)[0])


def read_features(captures: Captures, *, config: str | Path | None = None, **settings: Any) -> pd.DataFrame:
    """The rows that the model would judge, each after its addresses, ports and protocol."""
    chosen, reading, text = settings_from(config, settings), Reading(), io.BytesIO()
    text.writelines(flows_csv(_paths(captures), read_manifest(chosen.model).schema, chosen, reading))
    _complain(reading)
    text.seek(0)
    return pd.read_csv(text, keep_default_na=False, na_values=["", "nan"], low_memory=False)


def _paths(captures: Captures) -> list[str]:
    paths = [captures] if isinstance(captures, str | os.PathLike) else list(captures)
    if not paths:
        raise UsageError("the list of captures is empty; name at least one file")
    return [str(Path(path).expanduser()) for path in paths]


def _complain(reading: Reading) -> None:
    if reading.errors:
        raise IdsError("; ".join(reading.errors))
    for warning in reading.warnings:
        warnings.warn(warning, stacklevel=3)
