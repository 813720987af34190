"""Run the pieces of a hop on several threads.

The kernels release the GIL, so Python's own threads do. Numba's ``parallel=True`` is not used:
without TBB, one of its layers aborts in a forked worker and the other when two threads call it.
"""

import os
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

import numba
import numpy as np

from workbench.engine.backends.dispatch import MOST_THREADS
from workbench.graph.arrays import Array

Piece = TypeVar("Piece")


def thread_count() -> int:
    """Follow Numba's setting, which by default counts the cores that this process may use."""
    try:
        numba.threading_layer()
    except ValueError:  # set_num_threads was never called, and asking would start Numba's threads
        return int(numba.config.NUMBA_NUM_THREADS)
    return int(numba.get_num_threads())


@cache
def _helpers(count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(count, thread_name_prefix="workbench")


if hasattr(os, "register_at_fork"):  # a child inherits the pool, but none of its threads
    os.register_at_fork(after_in_child=_helpers.cache_clear)


def in_threads(
    pieces: Sequence[Piece], work: Callable[[Piece], None], then: Callable[[Piece], None]
) -> None:
    """Call ``work`` on each piece in any thread, and ``then`` on each in order, in this thread.

    This thread works too whenever the next piece is not ready, so it never waits for a busy pool.
    """
    if len(pieces) < 2 or (helpers := min(thread_count(), MOST_THREADS.get()) - 1) < 1:
        for piece in pieces:
            work(piece)
            then(piece)
        return
    jobs = [(piece, Future[None]()) for piece in pieces]
    unclaimed = deque(jobs)

    def work_on_next() -> bool:
        try:
            piece, outcome = unclaimed.popleft()
        except IndexError:
            return False
        try:
            work(piece)
            outcome.set_result(None)
        except Exception as error:
            outcome.set_exception(error)
        return True

    def help_out() -> None:
        while work_on_next():
            pass

    try:
        with suppress(RuntimeError):  # a pool takes no more work once the main thread has ended
            for _ in range(min(helpers, len(pieces) - 1)):
                _helpers(helpers).submit(help_out)
        for piece, outcome in jobs:
            while not outcome.done() and work_on_next():
                pass
            outcome.result()
            then(piece)
    finally:
        unclaimed.clear()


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
