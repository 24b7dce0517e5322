"""Alerts and health events as the messages that sinks carry."""

from collections.abc import Iterable

from ids_plugin.formats.health import HealthEvent
from ids_plugin.formats.registry import load_format
from ids_plugin.incidents.alert import Alert
from ids_plugin.sinks.message import Message


def to_messages(events: Iterable[Alert | HealthEvent], format_name: str, host: str) -> list[Message]:
    form = load_format(format_name)
    return [
        Message(form.format_alert(event, host), event.time, event.kind.severity, event.state == "update")
        if isinstance(event, Alert)
        else Message(form.format_health(event, host), event.time, event.severity, expendable=False)
        for event in events
    ]
