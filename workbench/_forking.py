"""Keep a forked child from inheriting a lock whose thread it does not have.

A loader forks its workers whenever an epoch starts, and another thread may be sampling just then.
"""

import concurrent.futures.thread  # noqa: F401  (its own fork handlers must come before ours)
import functools
import os
import sys
from threading import RLock
from typing import TYPE_CHECKING, Any

__all__ = ["IMPORTING", "cached_property"]

IMPORTING = RLock()
"""Held around the slow imports in the middle of a draw. A fork waits for it."""

if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property  # noqa: TID251
else:

    class cached_property(functools.cached_property):  # noqa: TID251
        """Python 3.11's holds one lock for all instances while it computes. This takes none."""

        def __get__(self, instance: Any, owner: type | None = None) -> Any:
            if instance is None:
                return self
            return vars(instance).setdefault(self.attrname, self.func(instance))


_held: list[Any] = []


def _wait_for_compiler() -> None:
    IMPORTING.acquire()
    _held.append(IMPORTING)
    if compiler := getattr(
        sys.modules.get("numba.core.compiler_lock"), "global_compiler_lock", None
    ):
        compiler.acquire()
        _held.append(compiler)


def _release() -> None:
    locks, _held[:] = _held[::-1], []
    for lock in locks:
        lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_wait_for_compiler, after_in_parent=_release, after_in_child=_release
    )
