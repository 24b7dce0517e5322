"""The formats of logs. Each may be written as a table with a header, or as JSON."""

import pkgutil

from ids_plugin.exports.logs.cells import Format

FORMATS: list[Format] = [
    pkgutil.resolve_name(f"ids_plugin.exports.logs.{name}")
    for name in (
        "zeek:FORMAT",
        "suricata:FORMAT",
        "argus:FORMAT",
        "nfdump:CSV",
        "nfdump:SHORT_CSV",
        "nfdump:JSON",
        "own:FORMAT",
    )
]
