"""Where a replay's alerts go."""

import contextlib
import sys
from collections.abc import Callable, Iterator

import click

from ids_plugin.cli.options import check_output
from ids_plugin.errors import UsageError
from ids_plugin.formats.messages import to_messages
from ids_plugin.incidents.alert import Alert
from ids_plugin.settings import Settings
from ids_plugin.sinks.settings import FileSettings


@contextlib.contextmanager
def alert_output(
    settings: Settings, inputs: tuple[str, ...], to_sinks: bool
) -> Iterator[Callable[[list[Alert]], None]]:
    """An old capture must not wake whoever watches a daemon's SIEM, unless that is asked for."""

    def to_stdout(alerts: list[Alert]) -> None:
        messages = to_messages(alerts, settings.format, settings.host)
        sys.stdout.write("".join(message.text.decode() + "\n" for message in messages))
        sys.stdout.flush()

    if to_sinks and not settings.sinks:
        raise UsageError("--sinks has no sinks to feed; give --config with a file that lists some")
    if not settings.sinks or (settings.capture.interfaces and not to_sinks):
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
