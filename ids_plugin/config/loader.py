"""A file and flags to checked settings. Every complaint names the file, the line and the key."""

from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ids_plugin.config.document import Document
from ids_plugin.detect.bundle import read_manifest, shipped_models
from ids_plugin.errors import UsageError
from ids_plugin.incidents.kinds import KINDS
from ids_plugin.settings import Settings
from ids_plugin.spelling import suggestion


def read_settings(path: Path, flags: dict[str, Any]) -> Settings:
    """`flags` has the shape of the file, and wins over it."""
    document = Document(path, Settings)
    data = document.data
    if "model" in data and "model" not in flags and data["model"] not in (shipped := shipped_models()):
        if not (folder := document.resolve(data["model"])).is_dir():
            problem = f"{data['model']!r} is neither a folder nor a shipped model"
            raise document.error(("model",), f"{problem}; {suggestion(data['model'], shipped)}")
        data["model"] = str(folder)
    for name, value in flags.items():
        data[name] = data.get(name, {}) | value if isinstance(value, dict) else value
    try:
        settings = Settings(**data)
    except ValidationError as errors:
        raise _explained(errors, document) from None
    _check_names(settings, document, check_profile="profile" in data and "profile" not in flags)
    return settings


def _explained(errors: ValidationError, document: Document) -> UsageError:
    error = errors.errors()[0]
    key = error["loc"]
    if key[0] == "sinks":
        key = key[:2] + key[3:]  # Pydantic puts the sink's type in between.
    if error["type"] == "value_error":
        return document.error(key, str(error["ctx"]["error"]))
    if error["type"] == "missing":
        return document.error(key, "is missing; add it")
    wanted = {"bool_parsing": "write true or false", "int_parsing": "write a whole number, in digits only"}
    remedy = wanted.get(error["type"]) or "it " + error["msg"].partition(" ")[2]
    return document.error(key, f"{error['input']!r:.80} will not do; {remedy}")


def _check_names(settings: Settings, document: Document, *, check_profile: bool) -> None:
    """Profiles, and kinds beyond the built-in ones, are the model's to name."""
    manifest = read_manifest(settings.model)
    if check_profile and settings.profile not in manifest.profiles:
        remedy = suggestion(settings.profile, manifest.profiles)
        raise document.error(("profile",), f"the model has no profile {settings.profile!r}; {remedy}")
    known = list(dict.fromkeys([*KINDS, *manifest.kinds]))
    for number, rule in enumerate(settings.alerts.allow):
        for at, kind in enumerate(rule.kinds):
            if kind not in known:
                key = ("alerts", "allow", number, "kinds", at)
                raise document.error(key, f"{kind!r} is not a kind of attack; {suggestion(kind, known)}")
    names = [sink.name for sink in settings.sinks]
    for number, name in enumerate(names):
        if name in names[:number]:
            raise document.error(("sinks", number), f"{name} is listed twice; remove one")
