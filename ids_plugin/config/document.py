"""YAML to plain data, guided by the settings' types.

Every scalar stays text until pydantic converts it. YAML's own guesses would turn the host `no` into false,
the port 022 into 18, and an IPv6 address of digits into a number in base 60.
"""

from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import yaml
from pydantic import BaseModel

from ids_plugin.errors import UsageError
from ids_plugin.spelling import suggestion

Key = tuple[str | int, ...]
MAX_BYTES = 1 << 22
MAX_VALUES = 500_000
"""With aliases written out, since a few of them can stand for billions."""
_NULL, _MERGE = "tag:yaml.org,2002:null", "tag:yaml.org,2002:merge"


def alternatives(annotation: Any) -> list[Any]:
    """The types that a setting can have, without their constraints."""
    if get_origin(annotation) is Annotated:
        return alternatives(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return [each for member in get_args(annotation) for each in alternatives(member)]
    return [annotation]


def is_section(kind: Any) -> bool:
    return get_origin(kind) is None and issubclass(kind, BaseModel)


class Document:
    def __init__(self, path: Path, root: type[BaseModel]) -> None:
        self.path, self._root = path, root
        self._lines: dict[Key, int] = {}
        self._values = 0
        try:
            with path.open("rb") as file:
                text = file.read(MAX_BYTES + 1)
            if len(text) > MAX_BYTES:
                raise UsageError(f"{path} is over {MAX_BYTES >> 20} MiB; give the YAML file of settings")
            node = yaml.compose(text, yaml.SafeLoader)
            self.data: dict[str, Any] = self._convert(node, root, ()) if node else {}
        except OSError as error:
            raise UsageError(f"cannot read {path}: {error.strerror}; check the path") from None
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise UsageError(
                f"{path}:{line}: not valid YAML ({error.problem}); "
                "indent with spaces, and quote a value that has any of :[]{}*&!%@#"
            ) from None
        except (yaml.YAMLError, RecursionError):
            raise UsageError(f"{path} is not YAML text; save it as UTF-8") from None

    def error(self, key: Key, problem: str) -> UsageError:
        line = next((self._lines[key[:n]] for n in range(len(key), 0, -1) if key[:n] in self._lines), 1)
        name = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in key).lstrip(".")
        return UsageError(f"{self.path}:{line}: {name}{': ' * bool(name)}{problem}")

    def resolve(self, text: str) -> Path:
        """A path in the file is relative to the file."""
        try:
            return self.path.absolute().parent / Path(text).expanduser()
        except RuntimeError:
            raise UsageError(
                f"{self.path}: {text} is in the home of no known user; write it in full"
            ) from None

    def _count(self, values: int, key: Key) -> None:
        self._values += values
        if self._values > MAX_VALUES:
            raise self.error(key, f"the file has over {MAX_VALUES:,} values; list networks, not addresses")

    def _convert(self, node: yaml.Node, annotation: Any, key: Key) -> Any:
        self._count(1, key)
        self._lines.setdefault(key, node.start_mark.line + 1)
        kinds = alternatives(annotation)
        if get_origin(kinds[0]) is tuple:
            item = get_args(kinds[0])[0]
            return [self._convert(each, item, (*key, at)) for at, each in enumerate(_items(node))]
        if is_section(kinds[0]):
            return self._section(node, kinds, key)
        if node.tag == _NULL and NoneType in kinds:
            return None
        if node.tag == _NULL or not isinstance(node, yaml.ScalarNode):
            raise self.error(key, "needs one value; give it one, or remove the key")
        text = node.value.strip()
        if not " ".join(text.split()).isprintable():
            raise self.error(key, f"{text!r} has an invisible character; type it again")
        if get_origin(kinds[0]) is Literal:
            return self._choice(text, get_args(kinds[0]), key)
        return self.resolve(text) if Path in kinds else text

    def _choice(self, text: str, choices: tuple[str, ...], key: Key) -> str:
        if text.lower() not in choices:
            raise self.error(key, f"{text!r} is not a choice; {suggestion(text, choices)}")
        return text.lower()

    def _section(self, node: yaml.Node, kinds: list[type[BaseModel]], key: Key) -> dict[str, Any]:
        entries, section = self._entries(node, key), kinds[0]
        if len(kinds) > 1:
            by_type = {kind.model_fields["type"].default: kind for kind in kinds}
            if "type" not in entries:
                raise self.error(key, f"has no type; add `type:` with one of: {', '.join(by_type)}")
            typed = self._convert(entries["type"], str, (*key, "type"))
            section = by_type[self._choice(typed, tuple(by_type), (*key, "type"))]
        fields = section.model_fields
        for name in entries:
            if name not in fields:
                raise self.error((*key, name), f"unknown key; {self._remedy(name, section)}")
        return {name: self._convert(entries[name], fields[name].annotation, (*key, name)) for name in entries}

    def _entries(self, node: yaml.Node, key: Key) -> dict[str, yaml.Node]:
        self._count(1, key)
        if node.tag == _NULL:
            return {}
        if not isinstance(node, yaml.MappingNode) or not all(
            isinstance(name, yaml.ScalarNode) for name, _ in node.value
        ):
            raise self.error(key, "needs lines of `key: value`, with a space after each colon")
        self._count(len(node.value), key)
        own: dict[str, yaml.Node] = {}
        merged: dict[str, yaml.Node] = {}
        for name_node, value in node.value:
            name = " ".join(str(name_node.value).split())
            first = self._lines.get((*key, name))
            self._lines[*key, name] = name_node.start_mark.line + 1
            if name_node.tag == _MERGE:
                for other in _items(value):
                    merged = self._entries(other, key) | merged
            elif name in own:
                raise self.error((*key, name), f"is also on line {first}; join the two, or remove one")
            else:
                own[name] = value
        return merged | own

    def _remedy(self, name: str, section: type[BaseModel]) -> str:
        """A key that is right but for its indentation is told where it belongs."""
        homes = {"at the top, not indented": self._root} | {
            f"under {parent}:": kind
            for parent, field in self._root.model_fields.items()
            if is_section(kind := alternatives(field.annotation)[0])
        }
        home = next((place for place, kind in homes.items() if name in kind.model_fields), None)
        return f"it belongs {home}" if home else suggestion(name, section.model_fields)


def _items(node: yaml.Node) -> list[yaml.Node]:
    """Where a list is wanted, one item will do, and so will several with commas between them."""
    if isinstance(node, yaml.SequenceNode):
        return list(node.value)
    if not isinstance(node, yaml.ScalarNode):
        return [node]
    parts = [] if node.tag == _NULL else node.value.split(",")
    return [yaml.ScalarNode(node.tag, part, node.start_mark) for part in parts if part.strip()]
