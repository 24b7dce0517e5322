"""A bundle's files: manifest.json, and archives of arrays named after their checksums."""

import hashlib
import io
import json
import os
import re
import tempfile
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.errors import IdsError, UsageError

FORMAT = 1
MANIFEST = "manifest.json"
MAX_MANIFEST_BYTES = 1 << 24
MAX_ARCHIVE_BYTES = 1 << 32  # packed or unpacked
_ARCHIVE = re.compile(r"\w[\w-]*\.[0-9a-f]{12}\.npz")


def read_document(folder: Path) -> dict[str, Any]:
    document: dict[str, Any] = json.loads(_read(folder, MANIFEST, MAX_MANIFEST_BYTES))
    if document["format"] > FORMAT:
        raise IdsError(
            f"model {folder} has format {document['format']} and this release reads up to {FORMAT}; "
            "upgrade ids-plugin"
        )
    if document.pop("checksum") != _checksum(document):
        raise ValueError(f"{MANIFEST} does not match its checksum")
    return document


def read_archive(folder: Path, document: Mapping[str, Any], part: str) -> dict[str, Array]:
    digest = document["parts"][part]
    name = _file_name(part, digest)
    packed = _read(folder, name, MAX_ARCHIVE_BYTES)
    if hashlib.sha256(packed).hexdigest() != digest:
        raise ValueError(f"{name} does not match its checksum")
    with zipfile.ZipFile(io.BytesIO(packed)) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_ARCHIVE_BYTES:
            raise ValueError(f"{name} unpacks to an absurd size")
        arrays = {}
        for entry in archive.namelist():
            with archive.open(entry) as stream:
                arrays[entry.removesuffix(".npy")] = np.lib.format.read_array(stream, allow_pickle=False)
        return arrays


def check_destination(folder: Path) -> None:
    """Refuse to write over anything but a bundle. Call it before a long fit, too."""
    try:
        if not folder.exists() or not any(folder.iterdir()):
            return
        if {"format", "parts", "checksum"} <= set(json.loads(_read(folder, MANIFEST, MAX_MANIFEST_BYTES))):
            return
    except (OSError, ValueError, TypeError):
        pass
    raise UsageError(f"{folder} exists and is not a model bundle; name a new or empty folder")


def write_folder(folder: Path, document: Mapping[str, Any], parts: Mapping[str, Mapping[str, Any]]) -> None:
    """One rename puts the new bundle in place. Until then no file of an old one changes."""
    check_destination(folder)
    replacing = (folder / MANIFEST).exists()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(
        prefix=".writing-", dir=folder if replacing else folder.parent
    ) as scratch:
        staged = Path(scratch, "bundle")
        staged.mkdir()
        digests = {part: _write_archive(staged, part, arrays) for part, arrays in parts.items()}
        whole = json.loads(json.dumps({"format": FORMAT, **document, "parts": digests}, default=_plain))
        whole["checksum"] = _checksum(whole)
        _write(staged / MANIFEST, json.dumps(whole, indent=1).encode() + b"\n", MAX_MANIFEST_BYTES)
        if not replacing:
            staged.replace(folder)
            return
        names = [_file_name(part, digest) for part, digest in digests.items()]
        for name in [*names, MANIFEST]:
            (staged / name).replace(folder / name)
    for path in folder.iterdir():
        if _ARCHIVE.fullmatch(path.name) and path.name not in names:
            path.unlink()


def _write_archive(folder: Path, part: str, arrays: Mapping[str, Any]) -> str:
    packed = io.BytesIO()
    np.savez_compressed(packed, allow_pickle=False, **arrays)
    digest = hashlib.sha256(packed.getbuffer()).hexdigest()
    if sum(array.nbytes for array in arrays.values()) > MAX_ARCHIVE_BYTES:
        raise ValueError(f"{part} is too large")
    _write(folder / _file_name(part, digest), packed.getvalue(), MAX_ARCHIVE_BYTES)
    return digest


def _file_name(part: str, digest: str) -> str:
    name = f"{part}.{digest[:12]}.npz"
    if not _ARCHIVE.fullmatch(name):
        raise ValueError(f"{name!r} is not a plain file name")
    return name


def _read(folder: Path, name: str, limit: int) -> bytes:
    path = (folder / name).resolve()
    if not path.is_relative_to(folder.resolve()):
        raise ValueError(f"{name} leads outside the folder")
    if not path.is_file():
        raise ValueError(f"{name} is missing")
    if path.stat().st_size > limit:
        raise ValueError(f"{name} has an absurd size")
    return path.read_bytes()


def _write(path: Path, content: bytes, limit: int) -> None:
    if len(content) > limit:
        raise ValueError(f"{path.name} is too large")
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _checksum(document: Mapping[str, Any]) -> str:
    """Of the content, so that a change of line ends or indentation is not damage."""
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else dict(value)
