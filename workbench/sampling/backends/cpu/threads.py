"""Run the pieces of a hop on several threads.

The kernels release the GIL, so Python's own threads do. Numba's ``parallel=True`` is not used:
without TBB, one of its layers aborts in a forked worker and the other when two threads call it.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import numba

Piece = TypeVar("Piece")


def thread_count() -> int:
    """Return ``NUMBA_NUM_THREADS``, which by default counts the cores this process may use."""
    return int(numba.config.NUMBA_NUM_THREADS)


@cache
def _helpers(count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(count, thread_name_prefix="workbench")


if hasattr(os, "register_at_fork"):  # a child inherits the pool, but none of its threads
    os.register_at_fork(after_in_child=_helpers.cache_clear)


def run(
    pieces: Sequence[Piece], work: Callable[[Piece], None], then: Callable[[Piece], None]
) -> None:
    """Call ``work`` on each piece in any thread, and ``then`` on each in order, in this thread.

    This thread works too whenever the next piece is not ready, so it never waits for a busy pool.
    """
    if len(pieces) < 2 or thread_count() < 2:
        for piece in pieces:
            work(piece)
            then(piece)
        return
    helpers = _helpers(thread_count() - 1)
    futures: list[Future[None]] = [helpers.submit(work, piece) for piece in pieces]
    unclaimed = zip(pieces, futures, strict=True)
    try:
        for piece, future in zip(pieces, futures, strict=True):
            while not future.done() and (other := next(unclaimed, None)):
                if other[1].cancel():
                    work(other[0])
            if not future.cancelled():
                future.result()
            then(piece)
    finally:
        for future in futures:
            future.cancel()
