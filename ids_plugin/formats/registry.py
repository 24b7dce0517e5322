"""The output formats by name. Each is a module, imported only when it is used."""

import importlib
from typing import TYPE_CHECKING, Protocol, cast

if TYPE_CHECKING:
    from ids_plugin.formats.health import HealthEvent
    from ids_plugin.incidents.alert import Alert

FORMATS = {name: f"ids_plugin.formats.{name}" for name in ("eve", "ecs", "ocsf", "cef")}


class Format(Protocol):
    """Each function returns one line of UTF-8, without its line end."""

    def format_alert(self, alert: "Alert", host: str) -> bytes: ...

    def format_health(self, event: "HealthEvent", host: str) -> bytes: ...


def load_format(name: str) -> Format:
    return cast(Format, importlib.import_module(FORMATS[name]))
