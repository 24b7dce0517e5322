"""What a bundle says about itself."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ids_plugin.detect.profile import Profile, Thresholds
from ids_plugin.errors import UsageError


@dataclass(frozen=True)
class Manifest:
    name: str
    schema: str
    columns: tuple[str, ...]
    profiles: Mapping[str, Profile]
    card: Mapping[str, Any] = field(default_factory=dict)
    """Free-form JSON: data, terms, scores, blind spots."""
    kinds: tuple[str, ...] = ()
    """Filled in by fitting, as is `recipe`."""
    recipe: Mapping[str, Any] = field(default_factory=dict)
    """The learners' parameters: `Recipe(**recipe)` fits the same models again."""

    def profile(self, name: str) -> Profile:
        if name not in self.profiles:
            known = ", ".join(self.profiles)
            raise UsageError(f"model {self.name!r} has no profile {name!r}; choose one of: {known}")
        return self.profiles[name]


def manifest_from_json(document: Mapping[str, Any]) -> Manifest:
    try:
        profiles = {
            name: Profile(entry["detector"], Thresholds(*entry["thresholds"]), dict(entry["settings"]))
            for name, entry in document["profiles"].items()
        }
    except UsageError as error:
        raise ValueError("a profile is not valid") from error
    name, schema, columns, kinds = (document[key] for key in ("name", "schema", "columns", "kinds"))
    if not all(isinstance(text, str) for text in [name, schema, *columns, *kinds]):
        raise ValueError("a name is not text")
    if not all(
        isinstance(value, int | float) for each in profiles.values() for value in each.settings.values()
    ):
        raise ValueError("a setting is not a number")
    card, recipe = dict(document["card"]), dict(document["recipe"])
    return Manifest(name, schema, tuple(columns), profiles, card, tuple(kinds), recipe)
