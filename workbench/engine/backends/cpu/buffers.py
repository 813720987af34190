"""Memory for the large arrays of a hop."""

import weakref
from collections import deque
from typing import Any

import numpy as np

from workbench.graph.arrays import Array

LEAST_BYTES = 2**16
"""A smaller array faults little."""


class Buffers:
    """Lends arrays of up to ``most_bytes``. Buffers come in powers of two, and ``idle`` wait.

    A buffer is used again once nothing refers to it. The allocator would hand it back to the
    system, and a batch would spend a fifth of its time on page faults, or half if it has features.
    A ``deque`` is atomic, so there is no lock for a fork to inherit.
    """

    def __init__(self, most_bytes: int, idle: int) -> None:
        sizes = range(LEAST_BYTES.bit_length(), most_bytes.bit_length())
        self._idle = {
            size: deque[memoryview](maxlen=min(2 * most_bytes >> size, idle)) for size in sizes
        }
        self._lent: dict[int, tuple[object, int, memoryview]] = {}

    def empty(self, length: int, dtype: Any = np.int64) -> Array:
        """Return an array with any values in it."""
        size = (length * np.dtype(dtype).itemsize).bit_length()
        if size not in self._idle:
            return np.empty(length, dtype)
        try:
            buffer = self._idle[size].pop()
        except IndexError:
            whole = np.empty(2**size + 64, np.uint8)
            buffer = whole[-whole.ctypes.data % 64 :].data
        # Through a memoryview, every view made later keeps this array alive, not just the buffer.
        array = np.frombuffer(buffer, dtype, length)
        watch = weakref.ref(array, self._take_back)
        self._lent[id(watch)] = watch, size, buffer
        return array

    def _take_back(self, watch: object) -> None:
        _, size, buffer = self._lent.pop(id(watch))
        self._idle[size].append(buffer)


empty = Buffers(most_bytes=2**25, idle=8).empty
