"""Prints docs/configuration.md."""

from collections.abc import Iterator
from pathlib import Path
from types import NoneType
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from ids_plugin.config.document import alternatives, is_section
from ids_plugin.settings import Settings

_INTRODUCTION = """\
# Configuration

<!-- Generated: python -m ids_plugin.config.reference > docs/configuration.md -->

`run`, `replay`, `flows`, `check` and `pseudonym` take one YAML file with `--config`. Flags override it.
[configs/](../configs) has files to start from.

```yaml
capture:
  interfaces: [eth1, eth2]
alerts:
  allow:
    - sources: 192.0.2.10        # our own scanner
      kinds: [port_scan, host_sweep]
sinks:
  - type: syslog
    address: tls://siem.example.net
```

- Every key is optional, except a sink's `type`, `path` and `url`. Unknown and repeated keys are errors.
- Paths, a model's folder among them, are relative to the file.
- A list of one needs no brackets.
- The file may have 4 MiB, and 500,000 values once its aliases are written out.
- SIGHUP applies `model`, `profile` and `alerts`. The other keys need a restart.
- A file with `capture.interfaces` is a daemon's. `replay` then prints its alerts instead of feeding that
  daemon's sinks, unless it is given `--sinks`. It never applies `capture.filter`.
"""
_NAMES = {str: "text", int: "number", bool: "true or false", Path: "path"}


def reference() -> str:
    return "\n".join([_INTRODUCTION, *_section("Top level", Settings, "")])


def _section(title: str, section: type[BaseModel], prefix: str) -> Iterator[str]:
    yield f"## {title}\n"
    if section.__doc__:
        yield f"{section.__doc__}\n"
    yield "| Key | Value | Default | Meaning |\n|---|---|---|---|"
    for name, field in section.model_fields.items():
        value = _value(field.annotation) + _range(field)
        yield f"| `{name}` | {value} | {_default(field)} | {field.description} |"
    yield ""
    for name, field in section.model_fields.items():
        kinds = alternatives(field.annotation)
        listed = get_origin(kinds[0]) is tuple
        for kind in filter(is_section, alternatives(get_args(kinds[0])[0]) if listed else kinds):
            variant = (
                f" with `type: {kind.model_fields['type'].default}`" if "type" in kind.model_fields else ""
            )
            yield from _section(f"{'Each of ' * listed}`{prefix}{name}`{variant}", kind, f"{prefix}{name}.")


def _value(annotation: Any) -> str:
    kind = next(kind for kind in alternatives(annotation) if kind is not NoneType)
    if get_origin(kind) is tuple:
        return "list"
    if get_origin(kind) is Literal:
        return ", ".join(f"`{choice}`" for choice in get_args(kind))
    return "section" if is_section(kind) else _NAMES[kind]


def _range(field: FieldInfo) -> str:
    return "".join(
        f" {word} {getattr(limit, bound):,}"
        for bound, word in (("ge", "from"), ("le", "to"))
        for limit in field.metadata
        if hasattr(limit, bound)
    )


def _default(field: FieldInfo) -> str:
    if field.is_required() or field.default_factory or field.default in (None, (), ""):
        return ""
    return f"`{str(field.default).lower() if isinstance(field.default, bool) else field.default}`"


if __name__ == "__main__":
    print(reference(), end="")
