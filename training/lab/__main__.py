"""python -m training.lab OUT_DIR"""

import os
from concurrent.futures import ThreadPoolExecutor, as_completed
from fnmatch import fnmatch
from pathlib import Path
from subprocess import SubprocessError
from threading import Event

import click

from ids_plugin.errors import IdsError
from training.lab.manifest import write_manifest
from training.lab.packages import missing_packages
from training.lab.record import record
from training.lab.scenario import Scenario
from training.lab.scenarios import SCENARIOS

AT_ONCE = 40  # most scenarios wait rather than compute


def record_all(scenarios: list[Scenario], folder: Path) -> list[str]:
    """Record the longest first, and return the names of those that failed."""
    cancelled, failed = Event(), []
    pool = ThreadPoolExecutor(AT_ONCE)
    try:
        longest_first = sorted(scenarios, key=lambda scenario: -scenario.seconds)
        jobs = {pool.submit(record, scenario, folder, cancelled): scenario.name for scenario in longest_first}
        for job in as_completed(jobs):
            try:
                click.echo(f"{jobs[job]}: {job.result():,} packets", err=True)
            except (IdsError, OSError, SubprocessError) as error:
                click.echo(f"{jobs[job]} failed: {error}", err=True)
                failed.append(jobs[job])
    finally:
        cancelled.set()
        pool.shutdown(cancel_futures=True)
        write_manifest(folder, SCENARIOS)
    return failed


@click.command()
@click.argument("out_dir", type=click.Path(file_okay=False, path_type=Path))
@click.option("--only", default="*", metavar="PATTERN", help="Record the names that hold this shell pattern.")
def main(out_dir: Path, only: str) -> None:
    """Record labelled captures and their manifest.csv into OUT_DIR, between isolated test hosts."""
    chosen = [scenario for scenario in SCENARIOS if fnmatch(scenario.name, f"*{only}*")]
    if not chosen:
        raise click.UsageError(f"no scenario matches {only!r}; names look like {SCENARIOS[0].name}")
    if missing := missing_packages(chosen):
        raise click.ClickException(f"programs are missing; run: apt-get install {' '.join(missing)}")
    if os.geteuid():
        raise click.ClickException("the lab makes network namespaces; run it as root")
    try:
        out_dir.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise click.ClickException(f"cannot make {out_dir}: {error.strerror}; name another folder") from None
    if failed := record_all(chosen, out_dir):
        raise click.ClickException(f"not recorded: {' '.join(failed)}; try each again with --only")


if __name__ == "__main__":
    main()
