"""Arrays on a GPU. CuPy is never imported here: whoever has its arrays has imported it."""

import sys
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any

import numpy as np

from workbench.findings.limits import require_memory

Array = Any


def is_on_gpu(array: object) -> bool:
    return isinstance(array, getattr(sys.modules.get("cupy"), "ndarray", ()))


def is_gpu_vector(array: Any, kinds: str) -> bool:
    """Whether it is a flat CuPy array, with one of these kinds of dtype."""
    return is_on_gpu(array) and array.ndim == 1 and array.dtype.kind in kinds


def array_module(array: object) -> Any:
    """Return ``cupy`` for its arrays, and ``numpy`` for all else."""
    return sys.modules["cupy"] if is_on_gpu(array) else np


def gpu_bytes(xp: Any) -> int | None:
    """Return all the memory of the current GPU, or None for NumPy."""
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
    wait_for(xp)
    return copy


def wait_for(xp: Any) -> None:
    """Wait until what will be kept is written, since it may next be read on another stream."""
    if xp is not np:
        xp.cuda.get_current_stream().synchronize()


class LeftOnGpu(Mapping[str, Array]):
    """Arrays by node type. Looking one up copies it to the host, where ``read`` checks it."""

    def __init__(self, arrays: Mapping[str, Array], read: Callable[[str, Array], Array]) -> None:
        self.arrays, self._read = arrays, read
        self._on_host: dict[str, Array] = {}

    def __getitem__(self, node_type: str) -> Array:
        if node_type not in self._on_host:
            self._on_host[node_type] = self._read(node_type, self.arrays[node_type].get())
        return self._on_host[node_type]

    def __iter__(self) -> Iterator[str]:
        return iter(self.arrays)

    def __len__(self) -> int:
        return len(self.arrays)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def in_place(by_type: Mapping[str, Array]) -> Mapping[str, Array]:
    """Return the arrays wherever they are, with no copy to the host."""
    return by_type.arrays if isinstance(by_type, LeftOnGpu) else by_type
