"""The bytes of a capture, decompressed, as a window that slides over them."""

import bz2
import gzip
import io
import lzma
import sys
import zlib
from collections.abc import Callable
from typing import Any

import lz4.frame
import numpy as np

from ids_plugin.compiled import Array

if sys.version_info >= (3, 14):
    from compression import zstd as zstd
else:
    from backports import zstd as zstd

_CHUNK = 1 << 21

_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zX": lzma.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
    b"\x50\x2a\x4d\x18": zstd.open,  # pzstd begins with a skippable frame
    b"\x04\x22\x4d\x18": lz4.frame.open,
}


class Damaged(Exception):
    """The capture cannot be read from the window's position on."""


class CutShort(Damaged):
    """The capture ends in mid-record, as it does when its writer is killed."""


class _Rewound(io.RawIOBase):
    """A stream with the bytes that were taken to recognise it put back. A pipe cannot seek."""

    def __init__(self, head: bytes, rest: io.BufferedIOBase) -> None:
        self._head, self._rest = io.BytesIO(head), rest
        self.bytes_read = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._head.readinto(buffer) or self._rest.readinto1(buffer)
        self.bytes_read += count
        return count


class Window:
    """`data[at:]` is what has been read and not yet used. A buffer is never written again once shown."""

    def __init__(self, file: io.BufferedIOBase) -> None:
        # Empty the file's buffer, or `readinto1` would sit on those bytes while it waits for a pipe.
        head = file.read(4) + file.read1()
        self.file = _Rewound(head, file)
        opener = next((opener for magic, opener in _DECOMPRESSORS.items() if head.startswith(magic)), None)
        self._compressed = io.BufferedReader(self.file) if opener else None
        self._read = opener(self._compressed).readinto1 if opener else self.file.readinto
        self._failure: Damaged | None = None
        self._passed = 0
        self.data: Array = np.empty(0, np.uint8)
        self.at = 0

    @property
    def offset(self) -> int:
        """The position in the decompressed capture."""
        return self._passed + self.at

    def peek(self, count: int) -> bytes:
        if not self.require(count):
            raise CutShort
        return self.data[self.at : self.at + count].tobytes()

    def head(self, most: int) -> bytes:
        """So many of the next bytes, or all that there are."""
        if len(self.data) - self.at < most:
            self._refill(most)
        return self.data[self.at : self.at + most].tobytes()

    def require(self, count: int) -> bool:
        """Make this many bytes available. False at a clean end; `CutShort` when there are only some."""
        if len(self.data) - self.at < count:
            self._refill(count)
        if len(self.data) - self.at >= count:
            return True
        if self._failure or self.at < len(self.data):
            raise self._failure or CutShort
        return False

    def _refill(self, count: int) -> None:
        buffer = np.empty(max(count, _CHUNK), np.uint8)
        filled = len(self.data) - self.at
        buffer[:filled] = self.data[self.at :]
        # A plain pipe is judged as it arrives. Decompressors return little at a time, so they fill a chunk.
        wanted = len(buffer) if self._compressed else count
        try:
            while not self._failure and filled < wanted:
                if not (received := self._read(buffer[filled:].data)):
                    # bz2 and xz take a member whose beginning is damaged for the end of the file.
                    if self._compressed and self._compressed.peek(1):
                        self._failure = Damaged("the rest cannot be decompressed")
                    break
                filled += received
        except EOFError:
            self._failure = CutShort()
        except (OSError, RuntimeError, lzma.LZMAError, zlib.error, zstd.ZstdError) as error:
            self._failure = Damaged(str(error))
        self._passed += self.at
        self.data, self.at = buffer[:filled], 0
