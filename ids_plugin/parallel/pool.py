"""Arrays that cross from one worker to another. Fresh memory would cost a page fault for every 4 KiB."""

import math
import weakref
from collections import defaultdict

import numpy as np

from ids_plugin.compiled import Array


class Pool:
    """An array's memory is used again once nothing refers to the array or to a view of it."""

    def __init__(self) -> None:
        self._idle: defaultdict[int, list[memoryview]] = defaultdict(list)
        self._lent: weakref.WeakValueDictionary[int, Array] = weakref.WeakValueDictionary()

    def empty(self, shape: tuple[int, ...], dtype: np.dtype) -> Array:
        """Call it from one thread at a time."""
        count = math.prod(shape)
        size = 1 << (count * dtype.itemsize).bit_length()
        idle = self._idle[size]
        memory = idle.pop() if idle else np.empty(size, np.uint8).data
        array = np.frombuffer(memory, dtype, count)
        self._lent[id(array)] = array
        weakref.finalize(array, idle.append, memory)
        return array.reshape(shape)

    def keep(self, array: Array) -> Array:
        """A copy, unless it lies in this pool already."""
        if id(array.base) in self._lent:
            return array
        copy = self.empty(array.shape, array.dtype)
        whole(copy)[:] = whole(array)
        return copy


def whole(records: Array) -> Array:
    """The same memory without fields, which NumPy would copy one by one, several times slower."""
    return records.view(f"V{records.itemsize}") if records.dtype.names else records
