"""Keep a forked child from inheriting a lock whose thread it does not have.

A loader forks its workers whenever an epoch starts, and another thread may be sampling just then.
"""

import concurrent.futures.thread  # noqa: F401  (its own fork handlers must come before ours)
import functools
import gc
import os
import sys
import threading
import time
from itertools import dropwhile
from traceback import walk_stack
from types import FrameType
from typing import TYPE_CHECKING, Any

__all__ = ["cached_property", "is_forked"]

MOST_WAIT = 30
"""The seconds that a fork waits for another thread's import."""

if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property  # noqa: TID251
else:

    class cached_property(functools.cached_property):  # noqa: TID251
        """Python 3.11's holds one lock for all instances while it computes. This takes none."""

        def __get__(self, instance: Any, owner: type | None = None) -> Any:
            if instance is None:
                return self
            return vars(instance).setdefault(self.attrname, self.func(instance))


_IMPORTED_IN = os.getpid()


def is_forked() -> bool:
    """Whether this process is a fork of another, before or after the workbench was imported."""
    processes = sys.modules.get("multiprocessing")
    is_child = processes and processes.parent_process()
    method = processes and is_child and processes.get_start_method(allow_none=True)
    return os.getpid() != _IMPORTED_IN or method == "fork"


_held: list[Any] = []


def _imports_for_us(frame: FrameType) -> bool:
    """Whether a thread, given by its innermost frame, is in an import that our code began."""
    packages = (str(f.f_globals.get("__name__")).partition(".")[0] for f, _ in walk_stack(frame))
    callers = dropwhile(lambda package: package not in ("importlib", "_frozen_importlib"), packages)
    return not {"workbench", "lazy_loader"}.isdisjoint(callers)


def _another_thread_imports() -> bool:
    """A collection could let the thread end a frame that is being read, and crash Python 3.11."""
    collects, own = gc.isenabled(), threading.get_ident()
    gc.disable()
    try:
        return any(_imports_for_us(f) for ident, f in sys._current_frames().items() if ident != own)
    finally:
        if collects:
            gc.enable()


def _wait_for_other_threads() -> None:
    """A module that is half imported stays locked in the child, and so does Numba's compiler."""
    deadline = time.monotonic() + MOST_WAIT
    while time.monotonic() < deadline and _another_thread_imports():
        time.sleep(0.01)
    if lock := getattr(sys.modules.get("numba.core.compiler_lock"), "global_compiler_lock", None):
        lock.acquire()
        _held.append(lock)


def _release() -> None:
    if _held:
        _held.pop().release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_wait_for_other_threads, after_in_parent=_release, after_in_child=_release
    )
