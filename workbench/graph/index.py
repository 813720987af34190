"""Edges grouped by node, as compressed sparse rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench._progress import progress
from workbench.findings.limits import require_memory
from workbench.graph.arrays import (
    CHUNK,
    Array,
    array_module,
    cells,
    chunks,
    compact_dtype,
    frozen,
    gpu_bytes,
    pair_keys,
    pointers,
)

COMPILED_FROM = 10_000_000
"""From this many edges, a counting sort repays its compiler, and needs no large temporary."""

NODES_PER_EDGE = 8
"""With more nodes than this to an edge, nothing is kept that has a value for every node."""


@dataclass(frozen=True, eq=False)
class Index:
    """Row ``r`` owns the *slots* ``indptr[r]:indptr[r + 1]`` of ``neighbors`` and ``edge_ids``."""

    indptr: Array
    neighbors: Array
    edge_ids: Array
    listed: Array | None = None
    """None where each node is a row. Else the few nodes that have edges, in order.

    Those own the odd rows. The empty row between two of them stands for every node between them.
    """

    def rows_of(self, nodes: Any, xp: Any = np) -> Any:
        if self.listed is None:
            return nodes
        before = xp.searchsorted(self.listed, nodes)
        return before + xp.searchsorted(self.listed, nodes, side="right")

    def spans(self, nodes: Any, xp: Any = np) -> tuple[Any, Any]:
        """Return where the slots of one node, or of each of many, begin and end."""
        rows = self.rows_of(nodes, xp)
        return self.indptr[rows], self.indptr[1:][rows]

    def degrees(self, nodes: Any) -> Any:
        starts, stops = self.spans(nodes, array_module(nodes))
        return stops - starts

    def slots(self, nodes: Array) -> tuple[Array, Array]:
        """Return every slot of ``nodes``, after the position in ``nodes`` that owns each."""
        xp = array_module(nodes)
        starts, stops = self.spans(nodes, xp)
        rows, columns = cells(pointers(stops - starts, xp), xp)
        return rows, starts[rows] + columns

    def slots_between(self, centers: Array, neighbors: Array, width: int) -> Array:
        """Return, in order, every slot that joins some ``centers[i]`` to ``neighbors[i]``.

        ``width`` is more than any neighbor's id.
        """
        xp = array_module(centers)
        nodes, wanted = xp.unique(centers), xp.sort(pair_keys(centers, neighbors, width))
        rows, slots = self.slots(nodes)
        stored = pair_keys(nodes[rows], self.neighbors[slots], width)
        return slots[wanted[xp.searchsorted(wanted[:-1], stored)] == stored]


def build_index(centers: Array, neighbors: Array, count: int, order: Array | None = None) -> Index:
    """Group edges by ``centers``. Within a row they stand by edge id, or as in ``order``."""
    if not is_sparse(count, len(centers)):
        return _group(centers, neighbors, count, order)
    listed, places = array_module(centers).unique(centers, return_inverse=True)
    short = _group(places, neighbors, len(listed), order)
    indptr = frozen(short.indptr.repeat(2))
    return Index(indptr, short.neighbors, short.edge_ids, frozen(listed, np.int64))


def is_sparse(nodes: int, edges: int) -> bool:
    return nodes > NODES_PER_EDGE * (edges + 8)


def _group(centers: Array, neighbors: Array, count: int, order: Array | None) -> Index:
    edges, edge_dtype, xp = len(centers), compact_dtype(len(centers)), array_module(centers)
    size = 24 * count + (neighbors.itemsize + edge_dtype.itemsize) * edges
    require_memory(size, f"Indexing {count:,} nodes and {edges:,} edges", gpu_bytes=gpu_bytes(xp))
    with progress("Indexing edges", edges, "edge") as advance:
        indptr = frozen(pointers(count_each(centers, count), xp))
        if edges < COMPILED_FROM or xp is not np:
            places = _stable_order(centers if order is None else centers[order])
            edge_ids = places if order is None else order[places]
            return Index(indptr, frozen(neighbors[edge_ids]), frozen(edge_ids, edge_dtype))

        from workbench.graph.jit import place

        placed = np.empty(edges, neighbors.dtype), np.empty(edges, edge_dtype)
        free = indptr[:-1].astype(edge_dtype)
        for part in chunks(edges):
            ids = np.arange(part.start, part.stop) if order is None else order[part]
            place(ids, frozen(centers), frozen(neighbors), free, *placed)
            advance(len(ids))
        return Index(indptr, *map(frozen, placed))


def count_each(ids: Array, count: int) -> Array:
    """Return how often each of ``0..count-1`` occurs, with no int64 copy of all the ``ids``."""
    if (xp := array_module(ids)) is not np:  # CuPy's bincount would wait for the device
        return xp.diff(xp.searchsorted(xp.sort(ids), xp.arange(count + 1)))
    counts = np.zeros(count, np.int64)
    for part in chunks(len(ids), max(4 * count, CHUNK)):
        counts += np.bincount(ids[part], minlength=count)
    return counts


def _stable_order(rows: Array) -> Array:
    """Return a stable ``argsort``, several times sooner, by sorting each row with its place."""
    bits, xp = len(rows).bit_length(), array_module(rows)
    return xp.sort(rows.astype(np.int64) << bits | xp.arange(len(rows))) & (1 << bits) - 1
