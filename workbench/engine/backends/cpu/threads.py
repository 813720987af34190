"""The threads that run the pieces of a hop or of a gather.

The kernels release the GIL, so any threads do. Numba's ``parallel=True`` is not used: without TBB,
one of its layers aborts in a forked worker and the other when two threads call it.
"""

import ctypes
import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from itertools import pairwise
from threading import Lock
from typing import Any, TypeVar

import numba
import numpy as np

from workbench._forking import is_forked
from workbench.graph.arrays import Array

Piece = TypeVar("Piece")
Task = Callable[[], None]


def pieces_of(work: Array, most: int) -> list[slice]:
    """Split rows into runs of about ``most`` work each, given its running sum."""
    rows = len(work) - 1
    if work[-1] <= most:
        return [slice(0, rows)]
    bounds = np.searchsorted(work, np.arange(0, work[-1], most)).tolist()
    return [slice(*ends) for ends in pairwise(dict.fromkeys([*bounds, rows]))]


class Threads:
    """The calling thread, and a pool of Python's own."""

    def count(self) -> int:
        """Follow Numba's setting, which by default counts the cores that this process may use."""
        try:
            numba.threading_layer()
        except ValueError:  # set_num_threads was never called, and asking would start its threads
            return int(numba.config.NUMBA_NUM_THREADS)
        return int(numba.get_num_threads())

    def run(
        self,
        pieces: Sequence[Piece],
        work: Callable[[Piece], object],
        then: Callable[[Piece], None] = lambda _: None,
        alone: bool = False,
    ) -> None:
        """Call ``work`` on each piece in any thread, and ``then`` on each in order, in this thread.

        This thread works too whenever the next piece is not ready.
        """
        if alone or len(pieces) < 2 or (helpers := min(self.count(), len(pieces)) - 1) < 1:
            for piece in pieces:
                work(piece)
                then(piece)
            return
        jobs = [(piece, Lock()) for piece in pieces]
        for _, unfinished in jobs:
            unfinished.acquire()
        unclaimed, errors = deque(jobs), list[Exception]()

        def work_on_next() -> bool:
            try:
                piece, unfinished = unclaimed.popleft()
            except IndexError:
                return False
            try:
                work(piece)
            except Exception as error:
                errors.append(error)
            unfinished.release()
            return True

        def help_out() -> None:
            while work_on_next():
                pass

        def lead() -> None:
            try:
                for piece, unfinished in jobs:
                    while unfinished.locked() and work_on_next():
                        pass
                    unfinished.acquire()
                    if errors:
                        raise errors[0]
                    then(piece)
            finally:
                unclaimed.clear()

        self.together(lead, help_out, helpers)

    def together(self, lead: Task, help_out: Task, helpers: int) -> None:
        """Call ``lead`` in this thread, and meanwhile ``help_out`` in up to so many others."""
        wanted = [help_out]  # a call that waits for a busy pool must not hold a finished draw

        def help_if_wanted() -> None:
            for task in wanted[:]:
                task()

        try:
            with suppress(RuntimeError):  # a pool takes no more work once the main thread has ended
                pool = _pool(self.count() - 1)
                for _ in range(helpers):
                    pool.submit(help_if_wanted)
            lead()
        finally:
            wanted.clear()


@cache
def _pool(count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(count, thread_name_prefix="workbench")


if hasattr(os, "register_at_fork"):  # a child inherits the pool, but none of its threads
    os.register_at_fork(after_in_child=_pool.cache_clear)


class BorrowedThreads(Threads):
    """The threads of another library: its OpenMP team if it has one, and else as many of our own.

    After each of its operators that team spins on every core, for up to 200 ms, and so takes a
    third of the time from a pool beside it. Given our work, it starts at once. A forked child has
    lost the team, and under GNU's OpenMP would wait for it for ever.
    """

    def __init__(self, library: str, most: Callable[[], int]) -> None:
        self._library, self._most = library, most

    def count(self) -> int:
        return min(super().count(), self._most())

    def together(self, lead: Task, help_out: Task, helpers: int) -> None:
        if is_forked() or (team := _team_of(self._library)) is None:
            super().together(lead, help_out, helpers)
            return
        start, end, enter = team
        arguments = enter.address, (ctypes.c_ssize_t * 2)(id(help_out), helpers), 0
        try:  # no interrupt can come before either call, since neither is Python's
            start(*arguments)
            lead()
        finally:
            end()


@ctypes.CFUNCTYPE(None, ctypes.c_ssize_t)  # type: ignore[untyped-decorator]
def _call(address: int) -> None:
    ctypes.cast(address, ctypes.py_object).value()


@cache
def _team_of(library: str) -> tuple[Any, Any, Any] | None:
    """Return what starts a team, what waits for it, and the code by which its threads enter.

    All of the team wakes, since GNU's OpenMP would end the threads that a smaller one leaves out.
    Those with no work are turned back in compiled code, before they queue for the GIL.
    """
    try:
        openmp = ctypes.CDLL(library)
        start, end = openmp.GOMP_parallel_start, openmp.GOMP_parallel_end
        thread_number = openmp.omp_get_thread_num
    except (OSError, AttributeError):
        return None
    start.argtypes, thread_number.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint], []

    @numba.cfunc("void(CPointer(intp))")  # type: ignore[untyped-decorator]
    def enter(given: Any) -> None:
        if thread_number() <= given[1]:
            _call(given[0])

    return start, end, enter
