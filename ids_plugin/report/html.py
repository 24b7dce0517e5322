"""Templates rendered to one file that needs no other, and that may load none."""

import base64
import hashlib
from importlib import metadata, resources
from pathlib import Path
from typing import Any

import jinja2

from ids_plugin.report import wording
from ids_plugin.report.events import printable


def write_page(template: str, out: Path, *, script: str = "", **values: Any) -> None:
    """Only the named script can run, whatever the values hold."""
    folder = resources.files(__package__) / "templates"
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {
        "cell": wording.cell,
        "counted": wording.counted,
        "short": wording.short,
        "thousands": "{:,}".format,
        "severity": wording.SEVERITY_NAMES.get,
    }
    code = (folder / script).read_text("utf-8") if script else ""
    page = environment.get_template(template).render(
        style=(folder / "style.css").read_text("utf-8"),
        script=code,
        script_hash=base64.b64encode(hashlib.sha256(code.encode()).digest()).decode(),
        version=metadata.version("ids-plugin"),
        **values,
    )
    out.write_text(page, "utf-8")
