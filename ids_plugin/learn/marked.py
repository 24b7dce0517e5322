"""The feature rows inside alerts that an operator has marked false."""

import re
from pathlib import Path

import numpy as np

from ids_plugin.capture.stream import Damaged, Window
from ids_plugin.compiled import Array
from ids_plugin.detect.detector import Detector
from ids_plugin.errors import IdsError
from ids_plugin.incidents import packed_row

MAX_BYTES = 1 << 28
# `ids.row` looks alike in EVE, ECS and OCSF, even indented, behind a syslog header or quoted in a CSV cell.
_ROW = re.compile(rb'[".]row\\?"+\s*:\s*\\?"+([A-Za-z0-9+/=\\]*?)\\?"')


def marked_rows(path: Path, detector: Detector) -> Array:
    text = _content(path)
    rows = []
    for match in _ROW.finditer(text):
        try:
            rows.append(packed_row.unpack(match[1].replace(b"\\", b"").decode(), len(detector.columns)))
        except ValueError:
            line = text.count(b"\n", 0, match.start()) + 1
            raise IdsError(
                f"{path}, line {line}: not an alert of model {detector.model!r}; name its model with --model"
            ) from None
    if not rows:
        raise IdsError(f"{path} holds no alert with `ids.row`; give EVE, ECS or OCSF alerts in UTF-8")
    return np.array(rows, np.float32)


def _content(path: Path) -> bytes:
    content = bytearray()
    with path.open("rb") as file:
        window = Window(file)
        try:
            while window.require(1):
                content += window.data[window.at :].data
                window.at = len(window.data)
                if len(content) > MAX_BYTES:
                    raise IdsError(f"{path} holds over {MAX_BYTES >> 20} MiB; give only the false alerts")
        except Damaged:
            raise IdsError(f"{path} cannot be decompressed; copy it again") from None
    return bytes(content)
