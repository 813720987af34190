"""Memory for the large arrays of a hop."""

import weakref
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from workbench.graph.arrays import Array

LEAST_BYTES = 2**16
"""A smaller array faults little."""


class _Loan(weakref.ref[Any]):
    """Watches a ``_Base``. Its callback is no Python code, which could swallow an interrupt."""

    buffer: Array


class _Base:
    """The base of a lent array, which lives as long as that array or any view of it."""

    def __init__(self, buffer: Array, length: int, end: Callable[[_Loan], None]) -> None:
        self.__array_interface__ = buffer[:length].__array_interface__
        self.loan = _Loan(self, end)
        self.loan.buffer = buffer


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
            memory = np.empty(2**size // 8 + 8, np.int64)
            buffer = memory[-memory.ctypes.data % 64 // 8 :]
        return np.asarray(_Base(buffer, length, ended.append))


empty = Buffers(most_bytes=2**25, idle=8).empty
