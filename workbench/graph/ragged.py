"""``SparseNodes`` and ``SparseEdges``: rows of unequal length, stored flat with no padding."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Generic, TypeVar

import numpy as np

from workbench._forking import cached_property
from workbench.findings import refusal
from workbench.findings.limits import require_memory
from workbench.graph.arrays import Array, cells, frozen, pointers
from workbench.graph.elements import Edges, Nodes

Row = TypeVar("Row")


def dense_mask(counts: Array, width: int) -> Array:
    """Return which cells of a ``(rows, width)`` table are real, if it is small enough to build."""
    require_memory(32 * len(counts) * width, f"A dense table of shape {(len(counts), width)}")
    return frozen(np.arange(width) < counts[:, None])


class Ragged(Generic[Row]):
    """The row structure that both sparse classes share."""

    offsets: Array
    """Each row's count, as in GraphLearn: not a prefix sum."""

    @cached_property
    def indices(self) -> Array:
        """One ``[row, column]`` for each value."""
        return frozen(np.stack(cells(pointers(self.offsets)), axis=1))

    @property
    def dense_shape(self) -> tuple[int, int]:
        """The number of rows, and the length of the longest."""
        return len(self.offsets), int(self.offsets.max(initial=0))

    def __iter__(self) -> Iterator[Row]:
        return (self._row(slice(*span)) for span in pairwise(pointers(self.offsets)))

    def next(self) -> Row:
        """Return the next row, as ``next()`` does. A ``for`` loop always starts from the first."""
        return next(self._cursor)

    __next__ = next

    @cached_property
    def _cursor(self) -> Iterator[Row]:
        return iter(self)

    def _row(self, span: slice) -> Row:
        raise NotImplementedError

    def _dense_mask(self, width: int | None) -> Array:
        longest = self.dense_shape[1]
        if width is not None and width < longest:
            message = f"width is {width}, but the longest row has {longest} values."
            raise refusal("invalid-argument", message, argument="width")
        return dense_mask(self.offsets, longest if width is None else width)


def _padded(values: Array, mask: Array) -> Array:
    table = np.full(mask.shape, -1, dtype=values.dtype)
    table[mask] = values
    return frozen(table)


@dataclass(frozen=True, eq=False, repr=False)
class SparseNodes(Ragged[Nodes], Nodes):
    """The members of ``Nodes``, flat. Iterating gives one ``Nodes`` per row, empty rows too."""

    offsets: Array

    def to_dense(self, *, width: int | None = None) -> Nodes:
        """Return the rows padded with -1 to ``width``, by default the longest row's."""
        mask = self._dense_mask(width)
        return Nodes(self.graph, self.type, _padded(self.ids, mask), mask)

    def _counts(self) -> Array:
        return self.offsets

    def _row(self, span: slice) -> Nodes:
        return self._select(span)

    def __repr__(self) -> str:
        return f"{super().__repr__()}\noffsets {self.offsets}"


@dataclass(frozen=True, eq=False, repr=False)
class SparseEdges(Ragged[Edges], Edges):
    """The members of ``Edges``, flat. Iterating gives one ``Edges`` per row, empty rows too."""

    offsets: Array

    def to_dense(self, *, width: int | None = None) -> Edges:
        """Return the rows padded with -1 to ``width``, by default the longest row's."""
        mask = self._dense_mask(width)
        src, dst, ids = (_padded(a, mask) for a in (self.src_ids, self.dst_ids, self.edge_ids))
        return Edges(self.graph, self.type, src, dst, ids, mask)

    def _counts(self) -> Array:
        return self.offsets

    def _row(self, span: slice) -> Edges:
        return Edges(self.graph, self.type, *self._arrays(span))

    def __repr__(self) -> str:
        return f"{super().__repr__()}\noffsets {self.offsets}"
