"""Memory for a batch's large arrays, used again once nothing refers to it.

The allocator would hand freed arrays back to the system, and the next batch would then spend a
fifth of its time on page faults, or over half when it gathers features.
"""

import weakref
from collections import deque
from typing import Any

import numpy as np

from workbench.graph.arrays import Array

LEAST_BYTES = 2**16
"""A smaller array faults little."""


class Buffers:
    """Lends arrays of up to ``most_bytes``. Buffers come in powers of two, and ``idle`` wait.

    A ``deque`` is atomic, so there is no lock for a fork to inherit.
    """

    def __init__(self, most_bytes: int, idle: int) -> None:
        sizes = range(LEAST_BYTES.bit_length(), most_bytes.bit_length())
        self._idle = {
            size: deque[Array](maxlen=min(2 * most_bytes >> size, idle)) for size in sizes
        }

    def empty(self, length: int, dtype: Any = np.int64) -> Array:
        """Return an array with any values in it."""
        size = (length * np.dtype(dtype).itemsize).bit_length()
        if size not in self._idle:
            return np.empty(length, dtype)
        try:
            buffer = self._idle[size].pop()
        except IndexError:
            buffer = np.empty(2**size + 64, np.uint8)
        # Through a memoryview, every view made later keeps this array alive, not just the buffer.
        array = np.frombuffer(buffer.data, dtype, length, -buffer.ctypes.data % 64)
        weakref.finalize(array, self._idle[size].append, buffer).atexit = False
        return array


empty = Buffers(most_bytes=2**25, idle=8).empty
