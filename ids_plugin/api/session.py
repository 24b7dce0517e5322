"""What every call shares: its settings, and alerts as dictionaries."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import orjson
from pydantic import ValidationError

from ids_plugin.config.loader import read_settings
from ids_plugin.errors import UsageError
from ids_plugin.formats.eve import format_alert
from ids_plugin.incidents.alert import Alert
from ids_plugin.settings import Settings

Event = dict[str, Any]


def settings_from(config: str | Path | None, given: dict[str, Any]) -> Settings:
    """`given` has the keys of the configuration file, and wins over it."""
    if isinstance(given.get("model"), Path):
        given = given | {"model": str(given["model"].absolute())}
    try:
        settings = Settings(**given)
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(map(str, fault["loc"]))
        raise UsageError(f"{key}: {fault['msg']}; see docs/configuration.md for the settings") from None
    return read_settings(Path(config), given) if config else settings


def as_events(alerts: Iterable[Alert], settings: Settings) -> list[Event]:
    return [orjson.loads(format_alert(alert, settings.host)) for alert in alerts]
