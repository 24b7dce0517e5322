"""The commands that show a bundle, and that fit one to the operator's network."""

from pathlib import Path
from typing import Any

import click

from ids_plugin.cli import options


@click.command()
@click.argument("name", required=False, metavar="[NAME|DIR]")
def models(name: str | None) -> None:
    """List the shipped models, or show one's card."""
    from rich.console import Console

    from ids_plugin.detect.bundle import read_manifest, shipped_models
    from ids_plugin.report.cards import show_card, show_list

    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = 160
    if name:
        show_card(read_manifest(name), console)
    else:
        show_list([read_manifest(each) for each in shipped_models()], console)


@click.command()
@click.argument("captures", nargs=-1, type=options.INPUT_FILE, metavar="[CAPTURE]...")
@click.option(
    "--false-alerts",
    multiple=True,
    type=options.INPUT_FILE,
    help="Alerts that were false, as EVE, ECS or OCSF. It can be repeated.",
)
@click.option("--out", required=True, type=options.OUTPUT_FOLDER, help="The new bundle's folder.")
@options.model
@options.profile
@options.meter
@options.config
def adapt(captures: tuple[Path, ...], false_alerts: tuple[Path, ...], out: Path, **flags: Any) -> None:
    """Stop a model's alarms on your own traffic.

    Each CAPTURE must be known to be benign. The new bundle keeps every profile.
    """
    if not captures and not false_alerts:
        raise click.UsageError("give benign captures, --false-alerts, or both")
    from ids_plugin.learn import adapt as learn

    result = learn.adapt(captures, false_alerts, options.settings_from(flags), out)
    click.echo(f"{'':42}{'before':>8}{'after':>8}")
    for heading, change, style, shown in (
        ("False alarms: incidents in the captures", result.false_incidents, ",.0f", captures),
        ("False alarms: marked alerts still flagged", result.false_alerts, ",.0f", false_alerts),
        ("Recall on the bundle's attack rows", result.recall, ".1%", True),
    ):
        if shown:
            click.echo(f"{heading:42}{change.before:>8{style}}{change.after:>8{style}}")
    for warning in result.warnings:
        click.echo(f"Warning: {warning}", err=True)
    click.echo(f"Wrote {out}. Use it with --model {out}", err=True)
