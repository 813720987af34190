"""Memory for the large arrays of a hop."""

import weakref
from collections import deque
from types import SimpleNamespace

import numpy as np

from workbench.graph.arrays import Array

LEAST_BYTES = 2**16
"""A smaller array faults little."""


class _Loan(weakref.ref[Array]):
    """Watches a lent array. Its callback is no Python code, which could swallow an interrupt."""

    buffer: tuple[Array, int]
    """The memory, and where its first whole line of the cache begins."""


class Buffers:
    """Lends arrays of up to ``most_bytes``. Buffers come in powers of two, and ``idle`` wait.

    A buffer is used again once nothing refers to it. The allocator would hand it back to the
    system, and a batch would spend a fifth of its time on page faults.
    A ``deque`` is atomic, so there is no lock for a fork to inherit.
    """

    def __init__(self, most_bytes: int, idle: int) -> None:
        sizes = range(LEAST_BYTES.bit_length(), most_bytes.bit_length())
        self._ended = {
            size: deque[_Loan](maxlen=min(2 * most_bytes >> size, idle)) for size in sizes
        }

    def empty(self, length: int) -> Array:
        """Return an array of int64 with any values in it."""
        if (ended := self._ended.get(size := (8 * length).bit_length())) is None:
            return np.empty(length, np.int64)
        try:
            buffer = ended.pop().buffer
        except IndexError:
            memory = np.empty(2**size + 64, np.uint8)
            buffer = memory, -(-memory.ctypes.data // 64) * 64
        # Since its owner is no array, every view made later keeps this array alive.
        view = {"shape": (length,), "typestr": "i8", "data": (buffer[1], False), "version": 3}
        array = np.asarray(owner := SimpleNamespace(__array_interface__=view))
        owner.loan = _Loan(array, ended.append)
        owner.loan.buffer = buffer
        return array


empty = Buffers(most_bytes=2**25, idle=8).empty
