"""Options that several commands share. One left out is None, so that it overrides no file's setting."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ids_plugin.errors import UsageError

if TYPE_CHECKING:
    from ids_plugin.settings import Settings

OUTPUT_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)

inputs = click.argument("inputs", nargs=-1, required=True, metavar="INPUT...")
model = click.option(
    "--model", metavar="NAME|DIR", help="A shipped model or a bundle's folder.  [default: probe]"
)
profile = click.option(
    "--profile",
    metavar="NAME",
    help="balanced, recall, quiet, reference or weak-filter.  [default: balanced]",
)
meter = click.option(
    "--meter",
    type=click.Choice(["native", "nfstream"]),
    help="nfstream is slower, and names applications.  [default: native]",
)
event_format = click.option(
    "--format", type=click.Choice(["eve"]), help="How alerts are written.  [default: eve]"
)
identity = click.option(
    "--identity", type=click.Choice(["pseudonym", "clear"]), help="How a SUPI is shown.  [default: pseudonym]"
)


def settings_from(flags: dict[str, Any]) -> "Settings":
    from ids_plugin.settings import Settings

    given = {name: value for name, value in flags.items() if value is not None}
    if "identity" in given:
        given["subscribers"] = {"identity": given.pop("identity")}
    return Settings(**given)


def check_output(path: Path | None, inputs: tuple[str, ...]) -> None:
    """Refuse now what would otherwise fail, or destroy an input, after all the work."""
    if path and not path.parent.is_dir():
        raise UsageError(f"cannot write {path}: its folder does not exist; create it first")
    if path and path.resolve() in (Path(name).resolve() for name in inputs):
        raise UsageError(f"{path} is also an input; name another file")
