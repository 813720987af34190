"""Compiling with Numba, and the one compiled loop of a graph: the counting sort that indexes it.

Importing this module loads Numba.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache

from workbench.graph.arrays import Array

Function = TypeVar("Function", bound=Callable[..., Any])


class _OptionalCache(FunctionCache):  # type: ignore[misc]
    """A cache only saves time. One that is damaged or full costs a compilation, and no more."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # a damaged pickle may raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, compiled)


def kernel(function: Function) -> Function:
    """Compile on first use and keep the result on disk. No fastmath, so nothing is fused."""
    compiled = numba.njit(function, nogil=True, error_model="numpy")
    with suppress(RuntimeError):  # there is no folder that can be written
        compiled._cache = _OptionalCache(function)
    return cast(Function, compiled)


_BLOCK = 4096


@kernel
def place(
    ids: Array, centers: Array, neighbors: Array, free: Array, placed: Array, placed_ids: Array
) -> None:
    """Put each of the edges ``ids`` in the ``free`` slot of its center, and move that slot on.

    Each kind of random access has its own short loop, in which many can be in flight at once.
    """
    slots = np.empty(_BLOCK, np.uint64)
    for first in range(0, len(ids), _BLOCK):
        block = ids[first : first + _BLOCK]
        for at, edge in enumerate(block):
            slots[at] = free[centers[edge]]
            free[centers[edge]] += 1
        for at, edge in enumerate(block):
            placed[slots[at]], placed_ids[slots[at]] = neighbors[edge], edge
