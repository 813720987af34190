"""A sparse matrix that is indexed like a dense one, and never becomes one.

What stands between its square brackets is read by NumPy's rules.
"""

from __future__ import annotations

import math
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import coo_array, issparse

from workbench._late import late
from workbench.findings import Report, WorkbenchError, finding, refusal
from workbench.findings.limits import require_memory
from workbench.findings.words import listing, plural
from workbench.graph.arrays import Array
from workbench.graph.ids import as_array, read_ids
from workbench.graph.index import Index, build_index
from workbench.graph.sets import EdgeSet

Subscript = range | Array
"""One axis's part of a key: a slice, or positions from 0 up, in an array of any shape."""


class SubscriptError(WorkbenchError, IndexError):
    """A refusal that is also the exception a dense array raises."""


class Selection(NamedTuple):
    """Where a matrix was taken from: each axis's subscript, and the stored values they kept."""

    source: Any
    subscripts: list[Subscript]
    kept: Array


class SparseMatrix:
    """An immutable sparse array, from scipy, a torch tensor of any layout, or dense values.

    Any subscript gives what it would give on ``toarray()``: lists, arrays, masks and slices, with
    repeats and negatives. Time and memory follow the stored values, whatever the shape.

    >>> matrix = SparseMatrix([[0, 1, 0], [2, 0, 3]])
    >>> matrix[[1, 1, -2]].toarray().tolist()
    [[2, 0, 3], [2, 0, 3], [0, 1, 0]]
    >>> matrix.index_select(1, [2, 0]).toarray().tolist()
    [[0, 0], [3, 2]]
    """

    def __init__(self, source: Any) -> None:
        self._coo = _canonical(_read(source))
        self._selection: Selection | None = None
        self._indexes: dict[int, tuple[Array, Index]] = {}

    @property
    def shape(self) -> tuple[int, ...]:
        return self._coo.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._coo.dtype

    @property
    def nnz(self) -> int:
        """The number of stored values."""
        return self._coo.nnz

    def toarray(self) -> Array:
        """Return the dense array, unless it would pass the memory limit."""
        size = math.prod(self.shape) * self.dtype.itemsize
        require_memory(size, f"A dense array of shape {self.shape}")
        dense = np.zeros(self.shape, self.dtype)
        dense[self._coo.coords] = self._coo.data
        return dense

    def to_scipy(self) -> Any:
        """Return a ``scipy.sparse.coo_array`` in row-major order, with no cell stored twice."""
        return self._coo.copy()

    def index_select(self, dim: int, index: Any) -> SparseMatrix:
        """Return the rows (``dim=0``) or the columns (``dim=1``) at ``index``, as torch would."""
        if not isinstance(dim, Integral) or not -self.ndim <= dim < self.ndim:
            message = f"dim is {dim!r}, but must be from {-self.ndim} to {self.ndim - 1}."
            raise refusal("invalid-argument", message, argument="dim")
        if not isinstance(index, slice) and (index := np.atleast_1d(as_array(index))).ndim != 1:
            message = f"index must be flat, but has shape {index.shape}."
            raise refusal("invalid-argument", message, argument="index")
        return self[(*[slice(None)] * (dim % self.ndim), index)]

    def __getitem__(self, key: Any) -> Any:
        subscripts, place = _read_key(key, self.shape)
        arrays = {axis: s for axis, s in enumerate(subscripts) if not isinstance(s, range)}
        kept, coords, shape = self._gather(arrays)
        for axis, span in enumerate(subscripts):
            if isinstance(span, range):
                steps, rest = np.divmod(self._along(axis, kept) - span.start, span.step)
                inside = (rest == 0) & (steps >= 0) & (steps < len(span))
                at = axis if axis < place else len(shape)
                coords.insert(at, steps)
                shape.insert(at, len(span))
                kept, coords = kept[inside], [along[inside] for along in coords]
        if not shape:
            return self._coo.data[kept].sum(dtype=self.dtype)
        result = SparseMatrix(coo_array((self._coo.data[kept], tuple(coords)), shape=tuple(shape)))
        result._selection = Selection(self._coo, subscripts, kept)
        return result

    def _gather(self, arrays: dict[int, Array]) -> tuple[Array, list[Array], list[int]]:
        """Return the stored values that index arrays pick, their new coordinates and the shape."""
        if not arrays:
            return np.arange(self.nnz), [], []
        shape = np.broadcast_shapes(*(array.shape for array in arrays.values()))
        (first, leading), *others = arrays.items()
        if is_mesh(list(arrays.values())):
            places, kept = _matches(*self._index(first), leading.ravel())
            coords = [places]
            for axis, array in others:
                lookup = _group(array.ravel())
                found, places = _matches(*lookup, self._along(axis, kept))
                kept, coords = kept[found], [*(along[found] for along in coords), places]
            return kept, coords, list(shape)
        require_memory(32 * math.prod(shape), f"An index of shape {shape}", argument="index")
        places, kept = _matches(*self._index(first), np.broadcast_to(leading, shape).ravel())
        for axis, array in others:
            same = self._along(axis, kept) == np.broadcast_to(array, shape).ravel()[places]
            places, kept = places[same], kept[same]
        return kept, list(np.unravel_index(places, shape)) if shape else [], list(shape)

    def _along(self, axis: int, kept: Array) -> Array:
        return self._coo.coords[axis][kept].astype(np.int64)

    def _index(self, axis: int) -> tuple[Array, Index]:
        if axis not in self._indexes:
            self._indexes[axis] = _group(self._coo.coords[axis])
        return self._indexes[axis]

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"SparseMatrix({self.shape}, {self.dtype}, {plural(self.nnz, 'stored value')})"

    def _repr_html_(self) -> str | None:
        return late("views.html:matrix_html")(self._coo, self._selection)


def adjacency(edges: EdgeSet) -> SparseMatrix:
    """Return a matrix whose rows are sources. A cell sums its edges' weights, or counts them."""
    values = np.ones(edges.count, np.int64) if edges.weights is None else edges.weights
    return SparseMatrix(coo_array((_storable(values), (edges.src, edges.dst)), shape=edges.shape))


def _group(values: Array) -> tuple[Array, Index]:
    """Return the distinct values, and compressed rows of where each stands, plus an empty row."""
    distinct, rows = np.unique(values, return_inverse=True)
    return distinct.astype(np.int64), build_index(rows, rows, len(distinct) + 1)


def _matches(distinct: Array, index: Index, wanted: Array) -> tuple[Array, Array]:
    """Join ``wanted`` with grouped values: return the two positions of every equal pair."""
    rows = np.searchsorted(distinct, wanted)
    inside = np.flatnonzero(rows < len(distinct))
    rows[inside[distinct[rows[inside]] != wanted[inside]]] = len(distinct)
    count = int(index.degrees(rows).sum())
    require_memory(64 * count, f"A selection of {plural(count, 'value')}", argument="index")
    places, slots = index.slots(rows)
    return places, index.edge_ids[slots]


def _read(source: Any) -> Any:
    if isinstance(source, SparseMatrix):
        return source._coo
    if issparse(source):
        return source
    if hasattr(source, "to_sparse_coo"):
        return _from_torch(source)
    dense = as_array(source)
    if (dense.dtype.kind not in "biufc" and dense.size) or not dense.ndim:
        raise refusal(
            "invalid-argument",
            f"source is a {type(source).__name__} of {dense.dtype} and shape {dense.shape}, but "
            "must be a scipy matrix, a torch tensor, or rows of numbers that are equally long.",
            argument="source",
        )
    return coo_array(_storable(dense))


def _from_torch(tensor: Any) -> Any:
    tensor = tensor.detach().cpu()
    if tensor.is_floating_point() and tensor.element_size() < 4:
        tensor = tensor.float()
    if str(tensor.layout) == "torch.strided":
        return _read(tensor.numpy())
    tensor = tensor.to_sparse_coo().coalesce()
    coords, values = tensor.indices().numpy(), tensor.values().numpy()
    if values.ndim > 1:  # a hybrid tensor stores a dense block at each coordinate
        stored, *within = np.nonzero(values)
        coords, values = [*coords[:, stored], *within], values[(stored, *within)]
    return coo_array((values, tuple(coords)), shape=tuple(tensor.shape))


def _storable(values: Array) -> Array:
    """scipy has no float16, and an empty list has no dtype of its own."""
    return values.astype({"e": np.float32, "O": np.float64}.get(values.dtype.char, values.dtype))


def _canonical(matrix: Any) -> Any:
    """Return a copy in row-major order, with the values of a repeated cell summed."""
    coo = coo_array(matrix, copy=True)
    if coo.ndim == 2 and coo.shape[0] <= 8 * coo.nnz:  # a counting sort, if its pointers are small
        return coo.tocsr().tocoo()
    coo.sum_duplicates()
    return coo


# Subscripts


def _read_key(key: Any, shape: tuple[int, ...]) -> tuple[list[Subscript], int]:
    """Return a subscript for each axis, and the axis of the result where the arrays' axes go.

    >>> _read_key((slice(1, None), [True, False, True]), (4, 3))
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
