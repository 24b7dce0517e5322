"""Alerts and health events as the messages that sinks carry."""

from collections.abc import Iterable

from ids_plugin.formats.health import HealthEvent
from ids_plugin.formats.registry import Format, load_format
from ids_plugin.formats.shorten import shorter_message, shorter_versions
from ids_plugin.incidents.alert import Alert
from ids_plugin.sinks.message import MAX_TEXT_BYTES, Message


def to_messages(events: Iterable[Alert | HealthEvent], format_name: str, host: str) -> list[Message]:
    form = load_format(format_name)
    return [
        _alert(event, form, host) if isinstance(event, Alert) else _health(event, form, host)
        for event in events
    ]


def _alert(alert: Alert, form: Format, host: str) -> Message:
    for version in shorter_versions(alert, host):
        if len(text := form.format_alert(*version)) <= MAX_TEXT_BYTES:
            break
    return Message(text, alert.time, alert.kind.severity, expendable=alert.state == "update")


def _health(event: HealthEvent, form: Format, host: str) -> Message:
    text = form.format_health(event._replace(message=shorter_message(event.message)), host)
    return Message(text, event.time, event.severity, expendable=False)
