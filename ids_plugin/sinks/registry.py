"""The kinds of sink, each by the class of its settings."""

import pkgutil
from typing import TYPE_CHECKING, Annotated, Union

from pydantic import Field

SINKS = (
    "ids_plugin.sinks.lines:StdoutSettings",
    "ids_plugin.sinks.lines:FileSettings",
    "ids_plugin.sinks.syslog:SyslogSettings",
    "ids_plugin.sinks.bulk:BulkSettings",
)

if TYPE_CHECKING:
    from ids_plugin.sinks.settings import SinkSettings

    AnySink = SinkSettings
else:
    AnySink = Annotated[Union[*map(pkgutil.resolve_name, SINKS)], Field(discriminator="type")]
