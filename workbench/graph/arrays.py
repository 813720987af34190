"""Array idioms, arrays that are read on first use, and arrays on a GPU.

A function that takes ``xp`` runs on NumPy and on CuPy. CuPy is never imported here: whoever has its
arrays has imported it.
"""

import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.findings.limits import require_memory

Array = NDArray[Any]

CHUNK = 2**21


def frozen(array: Array, dtype: Any = None) -> Array:
    """Return a read-only view, or a read-only copy where ``dtype`` differs.

    CuPy has no read-only arrays, so its own are only cast.
    """
    if type(array) is not np.ndarray and is_on_gpu(array):
        return array.astype(dtype or array.dtype, copy=False)
    view = np.asarray(array, dtype=dtype).view()
    view.flags.writeable = False
    return view


def compact_dtype(largest: int) -> np.dtype[Any]:
    """Return the dtype that stores values up to ``largest``: 32 bits wherever they fit."""
    return np.dtype(np.int32 if largest < 2**31 else np.int64)


def pointers(counts: Array, xp: Any = np) -> Array:
    """Turn each row's count into row pointers.

    >>> pointers(np.array([2, 0, 1])).tolist()
    [0, 2, 2, 3]
    """
    indptr = xp.zeros(len(counts) + 1, dtype=xp.int64)
    indptr[1:] = xp.cumsum(counts, dtype=xp.int64)
    return indptr


def cells(indptr: Array, xp: Any = np) -> tuple[Array, Array]:
    """Return the row and the column of every value of a ragged array.

    >>> [part.tolist() for part in cells(np.array([0, 2, 2, 3]))]
    [[0, 0, 2], [0, 1, 0]]
    """
    values = xp.arange(int(indptr[-1]), dtype=xp.int64)
    if xp is np:
        rows = np.repeat(np.arange(len(indptr) - 1), np.diff(indptr))
    else:  # CuPy's repeat takes no array of counts
        rows = xp.searchsorted(indptr, values, side="right") - 1
    return rows, values - indptr[rows]


def pair_keys(first: Array, second: Array, width: int) -> Array:
    """Fold pairs with ``0 <= second < width`` into one int64 each, to sort or match them."""
    return first.astype(np.int64) * width + second


def places_in(values: Array, wanted: Array) -> Array:
    """Return where each of ``wanted`` stands in unsorted ``values``; anywhere, if it is absent.

    >>> places_in(np.array([7, 3, 5]), np.array([5, 7])).tolist()
    [2, 0]
    """
    order = np.argsort(values)
    return order.take(values.searchsorted(wanted, sorter=order), mode="clip")


def chunks(count: int, size: int | None = None) -> Iterator[slice]:
    """Cut a large array's range into chunks, which bounds the temporaries of work on it.

    >>> [(part.start, part.stop) for part in chunks(5, 3)]
    [(0, 3), (3, 5)]
    """
    size = size or CHUNK
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


class ReadOnlyFields:
    """For a frozen dataclass: a pickled copy is read-only, and holds nothing it can derive."""

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(read_only(state))


def read_only(value: Any) -> Any:
    """Freeze an array, or those in a dict or a tuple. NumPy unpickles them writable."""
    if type(value) is dict:
        return {key: read_only(item) for key, item in value.items()}
    if type(value) is tuple:
        return tuple(map(read_only, value))
    return frozen(value) if isinstance(value, np.ndarray) else value


# Read on first use


@dataclass(frozen=True, eq=False)
class Deferred:
    """An array that is read on first use, as a store's are."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    read: Callable[[], Array]

    @property
    def ndim(self) -> int:
        return len(self.shape)


Outline = Array | Deferred
"""Good for its ``dtype``, ``shape`` and ``ndim`` alone, so that asking for those reads nothing."""


def read_in(holder: dict[str, Any], name: str) -> Any:
    """Return ``holder[name]``, which from now on is no longer deferred."""
    if isinstance(value := holder[name], Deferred):
        value = holder[name] = value.read()
    return value


def outline_of(owner: object, field: str) -> Outline | None:
    """Return a field of a node set or an edge set without reading it; None if it has none."""
    held = vars(owner).get(field)
    return held if isinstance(held, Deferred) else getattr(owner, field, None)


class OnFirstUse:
    """A field of a dataclass that may be given as ``Deferred``. Its default is None."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, instance: object, owner: type) -> Array | None:
        return None if instance is None else read_in(vars(instance), self.name)

    def __set__(self, instance: object, value: Outline | None) -> None:
        vars(instance)[self.name] = value


# On a GPU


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


def upload(array: Any, xp: Any) -> Any:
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


class LeftOnGpu(Mapping[str, Any]):
    """Arrays by node type. Looking one up copies it to the host, where ``read`` checks it."""

    def __init__(self, arrays: Mapping[str, Any], read: Callable[[str, Any], Any]) -> None:
        self.arrays, self._read = arrays, read
        self._on_host: dict[str, Any] = {}

    def __getitem__(self, node_type: str) -> Any:
        if node_type not in self._on_host:
            self._on_host[node_type] = self._read(node_type, self.arrays[node_type].get())
        return self._on_host[node_type]

    def __iter__(self) -> Iterator[str]:
        return iter(self.arrays)

    def __len__(self) -> int:
        return len(self.arrays)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def in_place(by_type: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the arrays wherever they are, with no copy to the host."""
    return by_type.arrays if isinstance(by_type, LeftOnGpu) else by_type
