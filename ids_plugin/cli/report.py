"""The command that turns alerts into a page."""

from pathlib import Path

import click

from ids_plugin.cli import options


@click.command()
@click.argument("alerts", nargs=-1, required=True, metavar="ALERTS...")
@click.option(
    "--out", type=options.OUTPUT_FILE, default="report.html", show_default=True, help="The page to write."
)
@click.option(
    "--summary",
    type=click.Path(dir_okay=False, path_type=Path),
    help="What replay --summary wrote. It adds the traffic rate, and what was dropped.",
)
def report(alerts: tuple[str, ...], out: Path, summary: Path | None) -> None:
    """Write alerts as one HTML page that works offline.

    ALERTS are files of EVE lines, compressed or not, or - for standard input. Syslog headers, repeats and
    other programs' events do no harm.
    """
    from ids_plugin.report.page import report_on_files

    options.check_output(out, (*alerts, str(summary or "")))
    headline, problems = report_on_files(alerts, out, summary)
    for problem in problems:
        click.echo(f"Warning: {problem}", err=True)
    click.echo(f"{headline}. Wrote {click.format_filename(out)}.", err=True)
