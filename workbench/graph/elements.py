"""``Nodes`` and ``Edges``: arrays of ids that look their attributes up on first use.

``SparseNodes`` and ``SparseEdges`` hold rows of unequal length, flat and with no padding. A
``Traversal`` is one epoch over a graph's nodes or edges, in batches.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from workbench._forking import cached_property
from workbench._late import late
from workbench.findings import one_of, refusal
from workbench.findings.limits import require_memory
from workbench.graph.arrays import Array, ReadOnlyFields, cells, frozen, pointers
from workbench.graph.attributes import no_time, take
from workbench.graph.ids import EdgeType
from workbench.graph.randomness import Purpose, below, permutation, read_whole, stream
from workbench.graph.sets import EdgeSet, NodeSet

if TYPE_CHECKING:
    from workbench.graph.core import Graph


Item = TypeVar("Item")

_ORDERS = ("by_order", "shuffle", "random")


class Elements(ReadOnlyFields):
    """What nodes and edges share. Each attribute is None where the graph has none."""

    mask: Array
    """True for real values, false for padding."""

    @property
    def _rows(self) -> tuple[NodeSet | EdgeSet, Array]:
        """The set that holds the attributes, and the rows of it to read."""
        raise NotImplementedError

    @property
    def shape(self) -> tuple[int, ...]:
        return self.mask.shape

    @cached_property
    def int_attrs(self) -> Array | None:
        """int64, of shape ``shape + (number of integer attributes,)``; 0 in padding."""
        owner, ids = self._rows
        return owner.data.gather("int", ids)

    @cached_property
    def float_attrs(self) -> Array | None:
        """float32, of shape ``shape + (number of float attributes,)``; 0 in padding."""
        owner, ids = self._rows
        return owner.data.gather("float", ids)

    @cached_property
    def string_attrs(self) -> Array | None:
        """Strings, of shape ``shape + (number of string attributes,)``; empty in padding."""
        owner, ids = self._rows
        return owner.data.gather("string", ids)

    @cached_property
    def weights(self) -> Array | None:
        """float32; 0 in padding."""
        owner, ids = self._rows
        return None if owner.weights is None else frozen(take(owner.weights, ids, 0), np.float32)

    @cached_property
    def labels(self) -> Array | None:
        """int32; -1 in padding."""
        owner, ids = self._rows
        if (name := owner.data.label_name) is None:
            return None
        known = take(np.broadcast_to(True, owner.count), ids, False)
        return frozen(np.where(known, take(owner.data[name], ids, 0).astype(np.int32), -1))

    def __len__(self) -> int:
        return len(self.mask)

    def _counts(self) -> Array:
        """Return the real values in each row; a flat array has one value a row."""
        return frozen(self.mask.sum(axis=1) if self.mask.ndim > 1 else self.mask, np.int64)

    def _repr_html_(self) -> str:
        return late("views.html:elements_html")(self)


@dataclass(frozen=True, eq=False, repr=False)
class Nodes(Elements):
    """Nodes of one type: ``(batch,)`` from a traversal, ``(rows, fanout)`` from a sample."""

    graph: Graph
    type: str
    ids: Array
    mask: Array

    @property
    def _rows(self) -> tuple[NodeSet, Array]:
        return self.graph.node_set(self.type), self.ids

    def to_sparse(self) -> SparseNodes:
        """Return the same rows without their padding."""
        real = self._select(self.mask)
        return SparseNodes(self.graph, self.type, real.ids, real.mask, self._counts())

    def _select(self, key: Any) -> Nodes:
        return Nodes(self.graph, self.type, frozen(self.ids[key]), frozen(self.mask[key]))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.ids, dtype=dtype) if copy else np.asarray(self.ids, dtype=dtype)

    def __repr__(self) -> str:
        return f"{type(self).__name__} {self.shape} {self.ids.dtype}\n{self.ids}"


@dataclass(frozen=True, eq=False, repr=False)
class Edges(Elements):
    """Edges of one type, ``src_ids -> dst_ids``. An edge id is -1 in padding or where unknown."""

    graph: Graph
    type: EdgeType
    src_ids: Array
    dst_ids: Array
    edge_ids: Array
    mask: Array

    @property
    def _rows(self) -> tuple[EdgeSet, Array]:
        return self.graph.edge_set(self.type), self.edge_ids

    @cached_property
    def times(self) -> Array | None:
        """In the graph's own dtype; 0 or NaT in padding."""
        times = self.graph.edge_set(self.type).times
        return None if times is None else frozen(take(times, self.edge_ids, no_time(times)))

    @cached_property
    def src_nodes(self) -> Nodes:
        return Nodes(self.graph, self.type.src, self.src_ids, self.mask)

    @cached_property
    def dst_nodes(self) -> Nodes:
        return Nodes(self.graph, self.type.dst, self.dst_ids, self.mask)

    def to_sparse(self) -> SparseEdges:
        """Return the same rows without their padding."""
        real = self._select(self.mask)
        ids = real.src_ids, real.dst_ids, real.edge_ids
        return SparseEdges(self.graph, self.type, *ids, real.mask, self._counts())

    def _select(self, key: Any) -> Edges:
        arrays = (self.src_ids, self.dst_ids, self.edge_ids, self.mask)
        return Edges(self.graph, self.type, *(frozen(array[key]) for array in arrays))

    def __repr__(self) -> str:
        heading = f"{type(self).__name__} {self.shape} {self.src_ids.dtype}"
        parts = [f"{n}\n{getattr(self, n)}" for n in ("src_ids", "dst_ids", "edge_ids")]
        return "\n".join([heading, *parts])


class Ragged(Generic[Item]):
    """The row structure that both sparse classes share."""

    offsets: Array
    """Each row's count, as in GraphLearn: not a prefix sum."""
    _select: Callable[[Any], Item]

    @cached_property
    def indices(self) -> Array:
        """One ``[row, column]`` for each value."""
        return frozen(np.stack(cells(pointers(self.offsets)), axis=1))

    @property
    def dense_shape(self) -> tuple[int, int]:
        """The number of rows, and the length of the longest."""
        return len(self.offsets), int(self.offsets.max(initial=0))

    def __iter__(self) -> Iterator[Item]:
        return (self._select(slice(*span)) for span in pairwise(pointers(self.offsets)))

    def next(self) -> Item:
        """Return the next row, as ``next()`` does. A ``for`` loop always starts from the first."""
        return next(self._cursor)

    __next__ = next

    @cached_property
    def _cursor(self) -> Iterator[Item]:
        return iter(self)

    def _counts(self) -> Array:
        return self.offsets

    def __repr__(self) -> str:
        return f"{super().__repr__()}\noffsets {self.offsets}"

    def _dense_mask(self, width: int | None) -> Array:
        longest = self.dense_shape[1]
        if width is not None and width < longest:
            message = f"width is {width}, but the longest row has {longest} values."
            raise refusal("invalid-argument", message, argument="width")
        return dense_mask(self.offsets, longest if width is None else width)


@dataclass(frozen=True, eq=False, repr=False)
class SparseNodes(Ragged[Nodes], Nodes):
    """The members of ``Nodes``, flat. Iterating gives one ``Nodes`` per row, empty rows too."""

    offsets: Array

    def to_dense(self, *, width: int | None = None) -> Nodes:
        """Return the rows padded with -1 to ``width``, by default the longest row's."""
        mask = self._dense_mask(width)
        return Nodes(self.graph, self.type, _padded(self.ids, mask), mask)


@dataclass(frozen=True, eq=False, repr=False)
class SparseEdges(Ragged[Edges], Edges):
    """The members of ``Edges``, flat. Iterating gives one ``Edges`` per row, empty rows too."""

    offsets: Array

    def to_dense(self, *, width: int | None = None) -> Edges:
        """Return the rows padded with -1 to ``width``, by default the longest row's."""
        mask = self._dense_mask(width)
        src, dst, ids = (_padded(a, mask) for a in (self.src_ids, self.dst_ids, self.edge_ids))
        return Edges(self.graph, self.type, src, dst, ids, mask)


def dense_mask(counts: Array, width: int) -> Array:
    """Return which cells of a ``(rows, width)`` table are real, if it is small enough to build."""
    require_memory(32 * len(counts) * width, f"A dense table of shape {(len(counts), width)}")
    return frozen(np.arange(width) < counts[:, None])


def _padded(values: Array, mask: Array) -> Array:
    table = np.full(mask.shape, -1, dtype=values.dtype)
    table[mask] = values
    return frozen(table)


@dataclass
class Traversal(Generic[Item]):
    """Batches of ``Nodes`` or ``Edges``. Every loop over it is the same epoch, from the start."""

    count: int
    size: int
    order: str
    random_state: int
    view: Callable[[Array], Item]

    def __post_init__(self) -> None:
        self.size = read_whole(self.size, "size", least=1)
        self.order = one_of("order", self.order, _ORDERS)
        self.random_state = read_whole(self.random_state, "random_state")
        self._cursor: Iterator[Item] | None = None

    def __len__(self) -> int:
        return -(-self.count // self.size)

    def __iter__(self) -> Iterator[Item]:
        key = stream(self.random_state, Purpose.ORDER)
        shuffled = permutation(self.count, key) if self.order == "shuffle" else None
        for start in range(0, self.count, self.size):
            ids = np.arange(start, min(start + self.size, self.count))
            if self.order == "random":
                ids = below(self.count, key, ids, np.zeros_like(ids))
            yield self.view(ids if shuffled is None else shuffled[ids])

    def __next__(self) -> Item:
        if self._cursor is None:
            self._cursor = iter(self)
        return next(self._cursor)

    def __repr__(self) -> str:
        return f"Traversal({len(self):,} batches of {self.size:,}, order={self.order!r})"
