import logging
import sys
from itertools import chain
from pathlib import Path

import click

from ids_plugin.errors import IdsError
from ids_plugin.learn.train import recipe_for
from training.study import parts

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.option("--unsw", type=_FILE, nargs=2, help="UNSW-NB15's training and testing sets, in either order.")
@click.option("--nidd", type=_FILE, help="5G-NIDD's Combined.csv.")
@click.option("--set", "changes", multiple=True, help="Depart from the paper, as in RF.n_estimators=20.")
def study(unsw: tuple[Path, Path] | None, nidd: Path | None, changes: tuple[str, ...]) -> None:
    """Print the paper's tables 3 to 7 and A1 to A3 as Markdown, with its figures beside ours."""
    if not (unsw or nidd):
        raise click.UsageError("give --unsw, --nidd or both")
    recipe = recipe_for("unsw-nb15", changes)
    click.echo("# The counter-inspection paper, reproduced\n\nWritten by `python -m training.study`.")
    if changes:
        click.echo(f"\nThese settings are not the paper's: {', '.join(changes)}.")
    for paragraph in chain(
        parts.unsw(unsw, recipe) if unsw else (), parts.nidd(nidd, recipe) if nidd else ()
    ):
        click.echo(f"\n{paragraph}")


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    try:
        study()
    except IdsError as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(error.exit_code)
