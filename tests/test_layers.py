"""Imports point one way, along the data flow. docs/architecture.md draws it."""

import ast
from pathlib import Path

import ids_plugin

PACKAGE = Path(ids_plugin.__file__).parent

# A module may import from its own layer and from those before it. The longest name that fits counts.
LAYERS = [
    "compiled errors spelling wire",
    "flow",
    # What a setting may say, which every stage needs to know.
    "settings exports.settings subscribers.settings incidents.kinds incidents.policy "
    "meters.registry formats.registry sinks.registry",
    "capture",
    "decode",
    "subscribers",
    "meters",
    "features",
    "exports",
    "detect",
    "incidents",
    "sinks",
    "formats",
    "parallel",
    "judge",
    "pipeline",
    "report.summary",
    "replay",
    "parallel.ray_replay",
    "synthetic",
    "learn",
    "report",
    "config",
    "service",
    "api",
    "cli __init__ __main__",
]
RANKS = {name: rank for rank, names in enumerate(LAYERS) for name in names.split()}


def rank_of(parts):
    return next(RANKS[name] for end in range(len(parts), 0, -1) if (name := ".".join(parts[:end])) in RANKS)


def imported(node):
    """What is imported for type checking alone does not count."""
    if isinstance(node, ast.ImportFrom):
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    elif isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imported(child)


def test_no_module_imports_from_a_later_layer():
    backwards = [
        f"{path.relative_to(PACKAGE)} imports {name}"
        for path in sorted(PACKAGE.rglob("*.py"))
        for name in imported(ast.parse(path.read_text()))
        if name.partition(".")[0] in ("training", "tests", "benchmarks")
        or (
            name.startswith("ids_plugin.")
            and rank_of(name.split(".")[1:]) > rank_of(path.relative_to(PACKAGE).with_suffix("").parts)
        )
    ]
    assert not backwards, "\n".join(backwards)
