"""Smaller versions of an alert, for the rare one that would not fit a syslog message.

Identities and network names come from the wire, so their length must never cost an alert its delivery.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import orjson

from ids_plugin.incidents.alert import Alert

_VOTES = 4


def shorter_versions(alert: Alert, host: str) -> Iterator[tuple[Alert, str]]:
    """The alert and host as they are, and then with less and less. The last always fits."""
    yield alert, host
    alert = replace(alert, samples=[])
    yield alert, host
    yield _with_short_texts(alert, 256), _cut(host, 256)
    alert = replace(alert, row=alert.row[:0], votes=alert.votes[:_VOTES])
    yield _with_short_texts(alert, 256), _cut(host, 256)
    yield _with_short_texts(alert, 48), _cut(host, 48)


def _with_short_texts(alert: Alert, size: int) -> Alert:
    kind = replace(alert.kind, name=_cut(alert.kind.name, size), title=_cut(alert.kind.title, size))
    fields = "reason", "evidence", "votes", "model", "profile", "application", "subscriber"
    return replace(alert, kind=kind, **{name: _cut(getattr(alert, name), size) for name in fields})


def _cut(value: Any, size: int) -> Any:
    """With no text in it that takes more than `size` bytes of JSON, but for the ellipsis that marks a cut."""
    if isinstance(value, dict):
        return {_cut(key, size): _cut(item, size) for key, item in value.items()}
    if isinstance(value, list):
        return [_cut(item, size) for item in value]
    if not isinstance(value, str):
        return value
    kept = value[:size]
    while (excess := len(orjson.dumps(kept)) - len('""') - size) > 0:
        kept = kept[: -max(excess // len(r"\u0000"), 1)]
    return value if kept == value else kept + "…"


def shorter_message(message: str) -> str:
    return str(_cut(message, 1000))
