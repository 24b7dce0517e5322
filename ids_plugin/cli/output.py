"""Where a replay's alerts go."""

import contextlib
import io
import json
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import click

from ids_plugin.cli.options import check_output
from ids_plugin.errors import UsageError
from ids_plugin.formats.eve import format_alert
from ids_plugin.formats.messages import to_messages
from ids_plugin.incidents.alert import Alert
from ids_plugin.settings import Settings
from ids_plugin.sinks.lines import FileSettings

_AT_ONCE = 256  # Thousands of incidents may close together.


@contextlib.contextmanager
def alert_output(
    settings: Settings, inputs: tuple[str, ...], to_sinks: bool
) -> Iterator[Callable[[list[Alert]], None]]:
    """An old capture must not wake whoever watches a daemon's SIEM, unless that is asked for."""

    def to_stdout(alerts: list[Alert]) -> None:
        for start in range(0, len(alerts), _AT_ONCE):
            messages = to_messages(alerts[start : start + _AT_ONCE], settings.format, settings.host)
            sys.stdout.write("".join(message.text.decode() + "\n" for message in messages))
        sys.stdout.flush()

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # as every format has it, whatever the locale
    if to_sinks and not settings.sinks:
        raise UsageError("--sinks has no sinks to feed; give --config with a file that lists some")
    if not settings.sinks or ((settings.capture.interfaces or settings.exports.live) and not to_sinks):
        if settings.sinks:
            click.echo(
                "This is a live daemon's file, so its sinks are not fed; --sinks feeds them.", err=True
            )
        yield to_stdout
        return
    from ids_plugin.sinks.fanout import Sinks

    for sink in settings.sinks:
        if isinstance(sink, FileSettings) and sink.path.exists():
            check_output(sink.path, inputs)
    click.echo(f"Alerts go to {', '.join(sink.name for sink in settings.sinks)}.", err=True)
    with Sinks(settings.sinks, None, settings.host, wait=True) as sinks:
        yield lambda alerts: sinks.send(to_messages(alerts, settings.format, settings.host))


class Page(NamedTuple):
    emit: Callable[[list[Alert]], None]
    write: Callable[[dict[str, Any]], None]
    """Given the summary."""


@contextlib.contextmanager
def reported(send: Callable[[list[Alert]], None], settings: Settings, out: Path | None) -> Iterator[Page]:
    """Alerts wait in a file for the page, so that a long replay's memory stays flat."""
    if not out:
        yield Page(send, lambda _: None)
        return
    from ids_plugin.report.page import write_report

    with tempfile.TemporaryFile() as kept:

        def emit(alerts: list[Alert]) -> None:
            kept.writelines(format_alert(alert, settings.host) + b"\n" for alert in alerts)
            send(alerts)

        def write(summary: dict[str, Any]) -> None:
            kept.seek(0)
            write_report(map(json.loads, kept), out, summary)
            click.echo(f"Wrote {out}.", err=True)

        yield Page(emit, write)
