"""The commands that run and look after a live probe."""

import signal
import sys
from pathlib import Path
from typing import Any

import click

from ids_plugin.cli import options
from ids_plugin.errors import UsageError


@click.command()
@options.live_inputs
@options.config
@options.model
@options.profile
@options.meter
@options.workers
@options.event_format
@options.identity
@options.summary
def run(summary_file: Path | None, **flags: Any) -> None:
    """Name the attacks on live interfaces, in flow exports and in growing logs.

    Events go to the configured sinks, or else to standard output. SIGHUP reloads the model, the profile and
    the allow-list. SIGTERM and Ctrl-C report what is still open, and stop.
    """
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # Until the file has been read, there is nothing to reload.
    from ids_plugin.cli import terminal
    from ids_plugin.service import run as service

    options.check_output(summary_file, options.files_named(flags))
    summary = service.run(lambda: options.settings_from(flags))
    terminal.report_summary(summary, summary_file)
    for name, link in summary.get("interfaces", {}).items():
        if link["dropped"]:
            click.echo(f"Warning: the kernel dropped {link['dropped']:,} packets on {name}", err=True)


@click.command()
@options.live_inputs
@options.config
@options.model
@options.profile
def check(**flags: Any) -> None:
    """Check the file, the model, the interfaces and this user's permissions.

    It captures and sends nothing, so it is safe beside a running daemon.
    """
    from ids_plugin.service.check import check as run_checks

    settings, exit_code = options.settings_from(flags), 0
    if flags["config"]:
        click.echo(f"ok       {flags['config']} is valid")
    for result in run_checks(settings):
        click.echo(f"{result.level:8} {result.text}")
        exit_code = max(exit_code, result.exit_code)
    sys.exit(exit_code)


@click.command()
@click.argument("supis", nargs=-1, required=True, metavar="SUPI...")
@options.config
def pseudonym(supis: tuple[str, ...], **flags: Any) -> None:
    """Print what alerts call a known subscriber.

    A SUPI is an IMSI's digits or an NAI. Give the daemon's file, so that the daemon's key is used.
    """
    from ids_plugin.subscribers.identity import pseudonym_of

    settings = options.settings_from(flags)
    # A key made now would match no alert, and might belong to the wrong user.
    if not settings.subscribers.key_file and not (settings.state_dir / "pseudonym.key").exists():
        raise UsageError(
            f"{settings.state_dir} has no pseudonym key yet; give the probe's file with --config"
        )
    for supi in supis:
        click.echo(pseudonym_of(supi, settings.subscribers, settings.state_dir))
