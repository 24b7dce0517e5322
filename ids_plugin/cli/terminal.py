"""Progress and problems, on stderr."""

import contextlib
import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click
from rich.console import Console, RenderableType
from rich.progress import DownloadColumn, Progress

from ids_plugin.capture.files import Reading
from ids_plugin.report.summary import show


def console(*, soft_wrap: bool = False) -> Console:
    """Output that goes to a file is not folded to the width of a terminal that is not there."""
    return Console(
        stderr=True, highlight=False, soft_wrap=soft_wrap, width=None if sys.stderr.isatty() else 200
    )


@contextlib.contextmanager
def reading(inputs: Sequence[str]) -> Iterator[Reading]:
    """Show a progress bar on a terminal while the inputs are read."""
    state = Reading()
    with _progress(inputs, state) if sys.stderr.isatty() else contextlib.nullcontext():
        yield state


def report_summary(summary: dict[str, Any], file: Path | None) -> None:
    if file:
        file.write_text(json.dumps(summary, indent=1) + "\n")
    if summary["flows"] or not summary.get("errors"):
        show(summary, console())


def report_problems(state: Reading) -> None:
    for warning in state.warnings:
        click.echo(f"Warning: {warning}", err=True)
    for error in state.errors:
        click.echo(f"Error: {error}", err=True)
    if state.errors:
        sys.exit(1)


@contextlib.contextmanager
def _progress(inputs: Sequence[str], state: Reading) -> Iterator[None]:
    class Polling(Progress):
        def get_renderables(self) -> Iterator[RenderableType]:
            for task in self.task_ids:
                self.update(task, completed=state.bytes_read)
            yield from super().get_renderables()

    sizes = [Path(path).stat().st_size if Path(path).is_file() else 0 for path in inputs]
    columns = (*Progress.get_default_columns(), DownloadColumn())
    # When data goes to the same terminal, it is printed above the bar rather than through it.
    with Polling(
        *columns, console=console(soft_wrap=True), transient=True, redirect_stdout=sys.stdout.isatty()
    ) as progress:
        progress.add_task("Reading", total=sum(sizes) if all(sizes) else None)
        yield
