"""Small array idioms. Those that take ``xp`` run on NumPy and on CuPy."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.graph.gpu import is_on_gpu

Array = NDArray[Any]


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
