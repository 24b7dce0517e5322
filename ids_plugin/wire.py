"""Integers read from a byte buffer by compiled code. The caller has checked that the bytes are there."""

import numpy as np

from ids_plugin.compiled import Array, inline


@inline
def byte(data: Array, at: int) -> int:
    # An unsigned index spares the test for a negative one, and lets LLVM merge neighbouring loads.
    return int(np.int64(data[np.uint64(at)]))


@inline
def be16(data: Array, at: int) -> int:
    return byte(data, at) << 8 | byte(data, at + 1)


@inline
def be32(data: Array, at: int) -> int:
    return be16(data, at) << 16 | be16(data, at + 2)


@inline
def be64(data: Array, at: int) -> np.uint64:
    return np.uint64(be32(data, at) << 32 | be32(data, at + 4))


@inline
def ordered16(data: Array, at: int, big_endian: bool) -> int:
    return be16(data, at) if big_endian else byte(data, at + 1) << 8 | byte(data, at)


@inline
def ordered32(data: Array, at: int, big_endian: bool) -> int:
    if big_endian:
        return be32(data, at)
    return ordered16(data, at + 2, False) << 16 | ordered16(data, at, False)
