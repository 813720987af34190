"""The current GPU's memory."""

from functools import cache
from typing import Any

import numpy as np

from workbench.findings.limits import require_memory
from workbench.graph.arrays import Array


def gpu_bytes(xp: Any) -> int | None:
    return None if xp is np else _total_bytes(xp, xp.cuda.runtime.getDevice())


@cache
def _total_bytes(xp: Any, device: int) -> int:
    return int(xp.cuda.runtime.memGetInfo()[1])


def upload(array: Array, xp: Any) -> Array:
    """Copy one of a graph's arrays. ``asarray`` would first copy all of it into pinned memory."""
    what = f"One of the graph's arrays, of {len(array):,} values,"
    require_memory(array.nbytes, what, argument="backend", gpu_bytes=gpu_bytes(xp))
    copy = xp.empty(len(array), dtype=array.dtype)
    copy.set(array)
    xp.cuda.get_current_stream().synchronize()  # a later draw may read it on another stream
    return copy
