"""A feature row as short text. Alerts carry one, so that `adapt` can learn from an alert alone."""

import base64
import zlib

import numpy as np

from ids_plugin.compiled import Array


def pack(row: Array) -> str:
    return base64.b64encode(zlib.compress(row.astype("<f4").tobytes())).decode()


def unpack(text: str, columns: int) -> Array:
    """Raises ValueError unless the text holds a row of this many columns."""
    try:
        raw = zlib.decompressobj().decompress(base64.b64decode(text, validate=True), 4 * columns + 1)
    except zlib.error as error:
        raise ValueError(str(error)) from error
    return np.frombuffer(raw, "<f4").reshape(columns)
