"""Memory for a batch's large arrays, used again once nothing refers to it.

The allocator would hand freed arrays back to the system, and the next batch would then spend a
fifth of its time on page faults.
"""

import weakref

import numpy as np

from workbench.graph.arrays import Array

SIZES = range(14, 23)
"""Buffers hold 2**size int64 values. Smaller arrays fault little, and larger ones are rare."""

MOST_IDLE = 2**23
"""The most values that wait, in the buffers of one size: 64 MiB."""

_idle: dict[int, list[Array]] = {size: [] for size in SIZES}


def empty(length: int) -> Array:
    """Return an int64 array with any values in it."""
    size = length.bit_length()
    if size not in SIZES:
        return np.empty(length, np.int64)
    try:
        buffer = _idle[size].pop()  # atomic, so there is no lock for a fork to inherit
    except IndexError:
        buffer = np.empty(2**size, np.int64)
    # Through a memoryview, every view made later keeps this array alive, not just the buffer.
    array = np.frombuffer(buffer.data, np.int64, length)
    weakref.finalize(array, _keep, size, buffer).atexit = False
    return array


def _keep(size: int, buffer: Array) -> None:
    if len(_idle[size]) < min(MOST_IDLE >> size, 8):
        _idle[size].append(buffer)
