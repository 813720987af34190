"""What stands between square brackets, read by NumPy's rules."""

from typing import Any

import numpy as np

from workbench.findings import Report, WorkbenchError, finding
from workbench.findings.words import listing, plural
from workbench.graph.arrays import Array
from workbench.graph.ids import as_array, read_ids

Subscript = range | Array
"""One axis's part of a key: a slice, or positions from 0 up, in an array of any shape."""


class SubscriptError(WorkbenchError, IndexError):
    """A refusal that is also the exception a dense array raises."""


def read_key(key: Any, shape: tuple[int, ...]) -> tuple[list[Subscript], int]:
    """Return a subscript for each axis, and the axis of the result where the arrays' axes go.

    >>> read_key((slice(1, None), [True, False, True]), (4, 3))
    ([range(1, 4), array([0, 2])], 1)
    """
    parts = [
        part if part is ... or isinstance(part, slice) else as_array(part)
        for part in (key if isinstance(key, tuple) else (key,))
    ]
    unnamed = len(shape) - sum(map(_axes_taken, parts))
    if unnamed < 0 or sum(part is ... for part in parts) > 1:
        raise _refuse(f"The index has {plural(len(parts), 'part')}, too many for shape {shape}.")
    if not any(part is ... for part in parts):
        parts.append(...)

    subscripts: list[Subscript] = []
    for part in parts:
        axis = len(subscripts)
        if part is ...:
            subscripts += map(range, shape[axis : axis + unnamed])
        elif isinstance(part, slice):
            subscripts.append(_span(part, shape[axis]))
        elif _is_mask(part):
            if part.shape != (masked := shape[axis : axis + part.ndim]):
                raise _refuse(f"The mask has shape {part.shape}, but must have shape {masked}.")
            subscripts += np.nonzero(part)
        else:
            subscripts.append(_positions(part, axis, shape[axis]))

    arrays = {axis: s.shape for axis, s in enumerate(subscripts) if not isinstance(s, range)}
    try:
        np.broadcast_shapes(*arrays.values())
    except ValueError:
        raise _refuse(
            f"Indices of shapes {listing(arrays.values())} do not pair up.",
            "Two lists name cells, as in NumPy. For a block, write matrix[rows][:, columns].",
        ) from None
    at = [position for position, part in enumerate(parts) if isinstance(part, np.ndarray)]
    side_by_side = bool(at) and at[-1] - at[0] == len(at) - 1
    return subscripts, min(arrays) if side_by_side else 0


def is_mesh(arrays: list[Array]) -> bool:
    """Whether each array runs along an axis of its own, as those of ``np.ix_`` do."""
    return all(a.ndim == len(arrays) and a.size == a.shape[i] for i, a in enumerate(arrays))


def _is_mask(array: Array) -> bool:
    return array.dtype == bool and array.ndim > 0


def _axes_taken(part: Any) -> int:
    return part.ndim if isinstance(part, np.ndarray) and _is_mask(part) else int(part is not ...)


def _span(part: slice, size: int) -> range:
    try:
        return range(size)[part]
    except (TypeError, ValueError):
        raise _refuse(f"{part} needs whole numbers, and a step other than 0.") from None


def _positions(array: Array, axis: int, size: int) -> Array:
    values = read_ids(array.ravel(), "index").values
    if values.size and not -size <= int(values.min()) <= int(values.max()) < size:
        bad = [value for value in values.tolist() if not -size <= value < size]
        valid = f"{-size} to {size - 1}" if size else "no index"
        message = f"The index holds {listing(bad)}, but axis {axis} has size {size}: {valid}."
        raise _refuse(message, code="id-out-of-range")
    values = values.astype(np.int64)
    return np.where(values < 0, values + size, values).reshape(array.shape)


def _refuse(message: str, cause: str = "", code: str = "invalid-argument") -> SubscriptError:
    return SubscriptError(Report([finding(code, message, cause=cause, argument="index")]))
