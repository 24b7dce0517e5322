"""The commands that read or write captures."""

import sys
from pathlib import Path
from typing import Any

import click

from ids_plugin.cli import options
from ids_plugin.features.registry import SCHEMAS


@click.command()
@options.inputs
@options.model
@options.profile
@options.meter
@options.workers
@options.ray
@options.event_format
@options.identity
@options.in_captures
@options.summary
@click.option("--report", "report_file", type=options.OUTPUT_FILE, help="Write the incidents here, as HTML.")
@options.config
@click.option("--sinks", "to_sinks", is_flag=True, help="Feed the sinks even of a live daemon's file.")
def replay(
    inputs: tuple[str, ...], summary_file: Path | None, report_file: Path | None, to_sinks: bool, **flags: Any
) -> None:
    """Name the attacks in captures and flow logs.

    An INPUT is a pcap, pcapng or IPFIX file, or a log of Zeek, Suricata, Argus, nfdump or `flows`. It may be
    compressed, or - for standard input. Alerts go to standard output, one JSON line each, or to the sinks
    of a file that names no live input.
    """
    from ids_plugin import replay as offline
    from ids_plugin.cli import terminal
    from ids_plugin.cli.output import alert_output, reported
    from ids_plugin.detect.bundle import load_detector

    ray = flags.pop("ray")
    settings = options.settings_from(flags)
    detector = load_detector(settings.model, settings.profile)
    named = inputs + options.files_named(flags)
    options.check_output(summary_file, named)
    options.check_output(report_file, named)
    if report_file and summary_file and report_file.resolve() == summary_file.resolve():
        raise click.UsageError("--report and --summary name the same file; give each its own")
    with alert_output(settings, inputs, to_sinks) as send, reported(send, settings, report_file) as page:
        with terminal.reading(inputs) as reading:
            if ray is None:
                summary = offline.replay(inputs, detector, settings, page.emit, reading)
            else:
                from ids_plugin.parallel.ray_replay import replay_on_ray

                summary = replay_on_ray(ray, inputs, settings, page.emit, reading)
        terminal.report_summary(summary, summary_file)
        page.write(summary)
    terminal.report_problems(reading)


@click.command()
@options.inputs
@click.option(
    "--schema",
    default="flow",
    show_default=True,
    metavar="NAME",
    help=f"flow, or a model's rows: {', '.join(SCHEMAS)}.",
)
@options.meter
@options.in_captures
@options.config
def flows(inputs: tuple[str, ...], schema: str, **flags: Any) -> None:
    """Print the flows of captures, exports and logs as CSV."""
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
