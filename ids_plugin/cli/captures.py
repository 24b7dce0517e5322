"""The commands that read or write captures."""

import json
import sys
from pathlib import Path
from typing import Any

import click

from ids_plugin.cli import options


@click.command()
@options.inputs
@options.model
@options.profile
@options.meter
@options.event_format
@options.identity
@click.option("--summary", "summary_file", type=options.OUTPUT_FILE, help="Write the summary here, as JSON.")
def replay(inputs: tuple[str, ...], summary_file: Path | None, **flags: Any) -> None:
    """Name the attacks in captures.

    An INPUT is a pcap or pcapng file, compressed or not, or - for standard input. Alerts go to standard
    output, one JSON line each.
    """
    from ids_plugin import replay as offline
    from ids_plugin.cli import terminal
    from ids_plugin.detect.bundle import load_detector
    from ids_plugin.formats.eve import format_alert
    from ids_plugin.incidents.alert import Alert
    from ids_plugin.report.summary import show

    settings = options.settings_from(flags)
    detector = load_detector(settings.model, settings.profile)
    options.check_output(summary_file, inputs)

    def emit(alerts: list[Alert]) -> None:
        sys.stdout.write("".join(format_alert(alert, settings.host).decode() + "\n" for alert in alerts))
        sys.stdout.flush()

    with terminal.reading(inputs) as reading:
        summary = offline.replay(inputs, detector, settings, emit, reading)
    if summary_file:
        summary_file.write_text(json.dumps(summary, indent=1) + "\n")
    if summary["flows"] or not reading.errors:
        show(summary, terminal.console())
    terminal.report_problems(reading)


@click.command()
@options.inputs
@click.option(
    "--schema",
    default="flow",
    show_default=True,
    metavar="NAME",
    help="flow, or probe for the default model's rows.",
)
@options.meter
def flows(inputs: tuple[str, ...], schema: str, **flags: Any) -> None:
    """Print the flows of captures as CSV."""
    from ids_plugin.cli import terminal
    from ids_plugin.replay import flows_csv

    with terminal.reading(inputs) as reading:
        for chunk in flows_csv(inputs, schema.lower(), options.settings_from(flags), reading):
            sys.stdout.write(str(chunk, "utf-8"))
        sys.stdout.flush()
    terminal.report_problems(reading)


@click.command()
@click.option(
    "--out", type=options.OUTPUT_FILE, default="demo.pcap", show_default=True, help="The file to write."
)
def demo(out: Path) -> None:
    """Write a made-up GTP-U capture with ordinary traffic and several attacks."""
    from ids_plugin.synthetic.demo import write_demo

    attacks = write_demo(out)
    click.echo(f"Wrote {out}, which holds: {', '.join(attacks)}.\nNow run: ids-plugin replay {out}", err=True)
