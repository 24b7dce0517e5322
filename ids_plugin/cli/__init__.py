"""The command line. It parses and calls, and imports the heavy modules only once a command runs."""

import atexit
import gc
import logging
import os
import sys

import click

from ids_plugin.cli import bundles, captures, daemon, report, training
from ids_plugin.errors import IdsError


@click.group(
    commands=[
        *(captures.replay, captures.flows, captures.demo, report.report),
        *(daemon.run, daemon.check, daemon.pseudonym),
        *(training.train, training.evaluate, training.sweep),
        *(bundles.models, bundles.adapt),
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="ids-plugin")
def cli() -> None:
    """Name the attacks in network traffic, and the subscribers behind them."""


def main() -> None:
    # Detection multiplies no matrices, and BLAS would start a spinning thread on every core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Numba and its kin load very many objects. Searching them for cycles took a quarter of a short run.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("ids_plugin").setLevel(logging.INFO)
    try:
        cli()
    except IdsError as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(error.exit_code)
    except OSError as error:
        click.echo(
            f"Error: {error.filename or 'output'}: {error.strerror}; put that right and try again", err=True
        )
        sys.exit(1)
