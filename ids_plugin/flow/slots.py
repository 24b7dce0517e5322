"""A fixed-size hash table for compiled code, shared by every table that traffic can fill.

Entries live in an array of records that have the fields of `HEADER`. An open-addressing index finds
them by a keyed 64-bit hash. A clock hand picks the entry to reuse, sparing those in recent use.

A replay's hashes can be foreseen, so each index places them by a secret of its own. No result depends on
those places, and a crafted file cannot pile its flows up in one.
"""

import secrets

import numpy as np

from ids_plugin.compiled import Array, folded_product, inline, prefetch

HEADER = [("hash", "u8"), ("recent", "u1")]
"""`hash` is 0 in an empty entry. `recent` spares the entry from one pass of the hand."""

_HALF = np.uint64(32)
_SLOT_BITS = np.uint64(0xFFFFFFFF)


def hash_key(repeatable: bool) -> Array:
    """A key for `keyed_hash`: fixed, so that a replay repeats, or secret, so that none can foresee it."""
    return np.random.default_rng(2152 if repeatable else secrets.randbits(128)).integers(
        1 << 63, size=4, dtype=np.uint64
    ) | np.uint64(1 << 63 | 1)


def resident(length: int, dtype: np.dtype) -> Array:
    """Zeroed records whose memory is claimed now, so that the process does not grow as a table fills."""
    return np.full(length * dtype.itemsize, 0, np.uint8).view(dtype)


def new_index(capacity: int) -> Array:
    """An index for so many entries, at most half full. A cell is a tag and a slot plus one, or the secret."""
    index = resident((2 << (capacity - 1).bit_length()) + 1, np.dtype(np.uint64))
    index[-1] = hash_key(repeatable=False)[0]
    return index


@inline
def keyed_hash(key: Array, first: np.uint64, second: np.uint64, third: np.uint64) -> np.uint64:
    """Mix three words into one that is never 0."""
    mixed = folded_product(first ^ key[0], second ^ key[1])
    mixed = folded_product(mixed ^ key[2], third ^ key[3])
    return np.uint64(folded_product(mixed, key[0]) | np.uint64(1))


@inline
def _tag(index: Array, hashed: np.uint64) -> np.uint64:
    return np.uint64(folded_product(hashed, index[np.uint64(len(index) - 1)]) & ~_SLOT_BITS)


@inline
def _mask(index: Array) -> int:
    return len(index) - 2


@inline
def _home(index: Array, tag: np.uint64) -> int:
    return int(np.int64(tag >> _HALF) & _mask(index))


@inline
def expect(index: Array, hashed: np.uint64) -> None:
    """Hide the cache miss of a look-up that will come soon."""
    prefetch(index, _home(index, _tag(index, hashed)))


@inline
def likely_slot(index: Array, hashed: np.uint64) -> int:
    """A guess at `find` that reads no entry, for prefetching."""
    tag = _tag(index, hashed)
    differs = index[_home(index, tag)] ^ tag
    return int(np.int64(differs) - 1 if differs <= _SLOT_BITS else -1)


@inline
def find(index: Array, entries: Array, hashed: np.uint64) -> int:
    """The slot of the entry with this hash, or -1."""
    tag = _tag(index, hashed)
    at = _home(index, tag)
    while index[at]:
        if index[at] & ~_SLOT_BITS == tag:
            slot = np.int64(index[at] & _SLOT_BITS) - 1
            if entries[slot].hash == hashed:
                return int(slot)
        at = (at + 1) & _mask(index)
    return -1


@inline
def next_victim(index: Array, entries: Array, hand: int, start: int, stop: int) -> int:
    """Move the hand round slots `start` to `stop`, to the next entry that is not in recent use."""
    while True:
        hand = hand + 1 if start <= hand + 1 < stop else start
        if hand + 8 < stop:
            expect(index, entries[hand + 8].hash)
        if not entries[hand].recent:
            return hand
        entries[hand].recent = 0


@inline
def release(index: Array, entries: Array, slot: int) -> None:
    """Empty a slot, closing the gap in the index so that it needs no tombstones."""
    if not entries[slot].hash:
        return
    mask = _mask(index)
    gap = _home(index, _tag(index, entries[slot].hash))
    while np.int64(index[gap] & _SLOT_BITS) != slot + 1:
        gap = (gap + 1) & mask
    at = (gap + 1) & mask
    while index[at]:
        if (at - _home(index, index[at])) & mask >= (at - gap) & mask:
            index[gap] = index[at]
            gap = at
        at = (at + 1) & mask
    index[gap] = 0
    entries[slot].hash = 0
    entries[slot].recent = 0


@inline
def occupy(index: Array, entries: Array, slot: int, hashed: np.uint64) -> None:
    """Give a slot to a hash that is not in the table. The caller resets the entry's other fields."""
    release(index, entries, slot)
    tag = _tag(index, hashed)
    at = home = _home(index, tag)
    while index[at]:
        at = (at + 1) & _mask(index)
    # The newest entry is the likeliest to be looked up, so it gets the cell that is tried first.
    index[at] = index[home]
    index[home] = tag | np.uint64(slot + 1)
    entries[slot].hash = hashed
