"""Personal identifiers: reading them from a User ID, and hiding them behind keyed pseudonyms."""

import contextlib
import hmac
import os
import re
import secrets
import tempfile
from pathlib import Path

from ids_plugin.errors import IdsError, UsageError
from ids_plugin.subscribers.settings import SubscriberSettings

_MIN_KEY_BYTES, _MAX_KEY_BYTES = 32, 1 << 16
# The parts of a User ID in the order of their flags (TS 29.244, 8.2.101), with the prefixes of TS 29.571.
_PARTS = (
    ("supi", "imsi-"),
    ("pei", "imei-"),
    ("gpsi", "msisdn-"),
    ("supi", "nai-"),
    ("supi", ""),
    ("gpsi", ""),
    ("pei", ""),
)
_PARTS_IN_DIGITS = 3


def identifiers(user_id: bytes) -> dict[str, str]:
    """The `supi`, `gpsi` and `pei` in a User ID's value. A part that is cut short is left out."""
    found: dict[str, str] = {}
    at = 1
    for bit, (name, prefix) in enumerate(_PARTS):
        if at >= len(user_id) or not user_id[0] >> bit & 1:
            continue
        value = user_id[at + 1 : at + 1 + user_id[at]]
        at += 1 + user_id[at]
        if not value or at > len(user_id):
            continue
        if bit < _PARTS_IN_DIGITS:
            text = value[::-1].hex()[::-1].rstrip("f")  # two digits a byte, the low half first
            prefix = "imeisv-" if name == "pei" and len(text) == 16 else prefix
        else:
            text = value.decode(errors="backslashreplace")
        found.setdefault(name, prefix + text)
    if "supi" in found:
        found["supi"] = _canonical_supi(found["supi"]) or found["supi"]
    return found


def _canonical_supi(typed: str) -> str | None:
    text = typed.strip()
    if imsi := re.fullmatch(r"(?:imsi)?([0-9]{5,15})", re.sub(r"[\s:-]", "", text.lower())):
        return f"imsi-{imsi[1]}"
    if other := re.fullmatch(r"(nai|gci|gli)-(.+)", text, re.IGNORECASE):
        return f"{other[1].lower()}-{other[2]}"
    return f"nai-{text}" if "@" in text else None


def pseudonym(key: bytes, identifier: str) -> str:
    return "anon-" + hmac.digest(key, identifier.encode(errors="backslashreplace"), "sha256")[:16].hex()


def pseudonym_of(supi: str, settings: SubscriberSettings, state_dir: Path) -> str:
    """What alerts call a known subscriber, given as `imsi-001010000000001`, bare digits or an NAI."""
    canonical = _canonical_supi(supi)
    if canonical is None:
        raise UsageError("that is not a SUPI; give an IMSI of up to 15 digits, or an NAI like user@realm")
    return pseudonym(load_key(settings, state_dir), canonical)


def load_key(settings: SubscriberSettings, state_dir: Path) -> bytes:
    """The shared key if one is named, or else this probe's own, which is made on first use."""
    path = settings.key_file or state_dir / "pseudonym.key"
    error_type = UsageError if settings.key_file else IdsError
    try:
        if not settings.key_file and not path.exists():
            _create_key(path)
        with path.open("rb") as file:
            content = file.read(_MAX_KEY_BYTES + 1)
    except OSError as error:
        raise error_type(
            f"cannot use the pseudonym key {path}: {error.strerror}; check the path and its permissions"
        ) from None
    # A key that went through an editor or a secret store must give the same pseudonyms.
    key = content.removeprefix(b"\xef\xbb\xbf").strip()
    if len(key) < _MIN_KEY_BYTES or len(content) > _MAX_KEY_BYTES:
        raise error_type(
            f"the pseudonym key {path} has under {_MIN_KEY_BYTES} bytes or over {_MAX_KEY_BYTES >> 10} KiB; "
            "make one with `openssl rand -hex 32`"
        )
    return key


def _create_key(path: Path) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
        print(secrets.token_hex(32), file=draft, flush=True)
        os.fsync(draft.fileno())
        # A link appears whole and replaces nothing, so racing processes all end up with the first key.
        with contextlib.suppress(FileExistsError):
            path.hardlink_to(draft.name)
