"""The login of a bulk sink. No message here quotes a setting: the secret may have been typed into it."""

import base64
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from ids_plugin.errors import UsageError

if TYPE_CHECKING:
    from ids_plugin.sinks.bulk import BulkSettings

SECRET_KEYS = ("password_file", "password_env", "api_key_file", "api_key_env")
_MAX_BYTES = 4096


def authorization(settings: "BulkSettings") -> dict[str, str]:
    """The HTTP header, if there is a login."""
    key = next((key for key in SECRET_KEYS if getattr(settings, key)), None)
    if not key:
        return {}
    secret = _read(key, getattr(settings, key))
    if settings.username:
        return {
            "Authorization": "Basic " + base64.b64encode(f"{settings.username}:{secret}".encode()).decode()
        }
    if not re.fullmatch(r"[A-Za-z0-9+/_=-]+", secret := secret.strip()):
        raise UsageError(f"{key} does not lead to an API key; store the key's `encoded` value alone")
    return {"Authorization": f"ApiKey {secret}"}


def _read(key: str, source: Path | str) -> str:
    if isinstance(source, Path):
        try:
            with source.open("rb") as file:
                raw = file.read(_MAX_BYTES + 1)
        except OSError as error:
            raise UsageError(f"cannot read {key}: {error.strerror}; check its path and permissions") from None
    elif source in os.environ:
        raw = os.fsencode(os.environ[source])
    else:
        raise UsageError(f"the variable that {key} names is not set; set it in the probe's environment")
    # Blank lines go, but spaces may be part of a password.
    secret = "\n".join(filter(str.strip, raw.decode("utf-8-sig", errors="replace").splitlines()))
    if (
        not secret
        or not secret.isprintable()
        or "\N{REPLACEMENT CHARACTER}" in secret
        or len(raw) > _MAX_BYTES
    ):
        raise UsageError(f"{key} must lead to one line of UTF-8, of 1 to {_MAX_BYTES:,} bytes; correct it")
    return secret
