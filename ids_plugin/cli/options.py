"""Options that several commands share. One left out is None, so that it overrides no file's setting."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ids_plugin.errors import UsageError
from ids_plugin.formats.registry import FORMATS
from ids_plugin.meters.registry import METERS

if TYPE_CHECKING:
    from ids_plugin.settings import Settings

INPUT_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT_FOLDER = click.Path(file_okay=False, path_type=Path)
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
    type=click.Choice(list(METERS)),
    help="nfstream is slower, and names applications.  [default: native]",
)
workers = click.option(
    "--workers", type=click.IntRange(1, 64), metavar="N", help="How many cores to use.  [default: 1]"
)
ray = click.option("--ray", metavar="ADDRESS", help="Work on the Ray cluster at this HOST:PORT, or auto.")
event_format = click.option(
    "--format", type=click.Choice(list(FORMATS)), help="How alerts are written.  [default: eve]"
)
identity = click.option(
    "--identity", type=click.Choice(["pseudonym", "clear"]), help="How a SUPI is shown.  [default: pseudonym]"
)
config = click.option(
    "--config", type=click.Path(path_type=Path), metavar="FILE", help="A YAML file. Flags override it."
)
summary = click.option("--summary", "summary_file", type=OUTPUT_FILE, help="Write the summary here, as JSON.")
interfaces = click.option(
    "--interface", "-i", "interfaces", multiple=True, metavar="IF", help="Capture here. It can be repeated."
)
capture_filter = click.option("--filter", metavar="BPF", help="Only packets that match, as in tcpdump.")
in_captures = click.option(
    "--exports",
    "in_captures",
    is_flag=True,
    default=None,
    help="Read the NetFlow, IPFIX and sFlow inside a capture, instead of metering it.",
)
listen = click.option(
    "--listen",
    multiple=True,
    metavar="udp://HOST:PORT",
    help="Collect flow exports here. tcp:// takes IPFIX.",
)
exporters = click.option(
    "--exporter",
    "exporters",
    multiple=True,
    metavar="NETWORK",
    help="Who may export. Needed beyond loopback.",
)
follow = click.option("--follow", multiple=True, metavar="LOG", help="Read this flow log as it grows.")

_SECTIONS = {
    "identity": "subscribers",
    **dict.fromkeys(("interfaces", "filter"), "capture"),
    **dict.fromkeys(("in_captures", "listen", "exporters", "follow"), "exports"),
}


def live_inputs(command: Callable[..., None]) -> Callable[..., None]:
    return interfaces(capture_filter(listen(exporters(follow(command)))))


def settings_from(flags: dict[str, Any]) -> "Settings":
    given: dict[str, Any] = {}
    for name, value in flags.items():
        if name != "config" and value not in (None, ()):
            (given.setdefault(_SECTIONS[name], {}) if name in _SECTIONS else given)[name] = value
    if flags.get("config"):
        from ids_plugin.config.loader import read_settings

        return read_settings(flags["config"], given)
    from pydantic import ValidationError

    from ids_plugin.settings import Settings

    try:
        return Settings(**given)
    except ValidationError as error:
        raise UsageError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None


def files_named(flags: dict[str, Any]) -> tuple[str, ...]:
    return (str(flags["config"]),) if flags["config"] else ()


def check_output(path: Path | None, inputs: tuple[str, ...]) -> None:
    """Refuse now what would otherwise fail, or destroy an input, after all the work."""
    if path and not path.parent.is_dir():
        raise UsageError(f"cannot write {path}: its folder does not exist; create it first")
    if path and path.resolve() in (Path(name).resolve() for name in inputs):
        raise UsageError(f"{path} is also an input; name another file")
