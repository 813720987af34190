"""Edges grouped by node, as compressed sparse rows."""

from dataclasses import dataclass

import numpy as np

from workbench.findings.limits import require_memory
from workbench.graph.arrays import Array, cells, compact_dtype, frozen, pointers


@dataclass(frozen=True, eq=False)
class Index:
    """Node ``v`` owns the *slots* ``indptr[v]:indptr[v + 1]`` of the other two arrays."""

    indptr: Array
    neighbors: Array
    edge_ids: Array

    def degrees(self, nodes: Array) -> Array:
        return self.indptr[1:][nodes] - self.indptr[nodes]

    def slots(self, nodes: Array) -> tuple[Array, Array]:
        """Return every slot of ``nodes``, after the position in ``nodes`` that owns each."""
        rows, columns = cells(pointers(self.degrees(nodes)))
        return rows, self.indptr[nodes][rows] + columns


def build_index(centers: Array, neighbors: Array, count: int, order: Array | None = None) -> Index:
    """Group edges by ``centers``. Within a row they stand by edge id, or as in ``order``."""
    from scipy.sparse import coo_array

    edges = len(centers)
    require_memory(16 * count + 20 * edges, f"Indexing {count:,} nodes and {edges:,} edges")
    # Converting a matrix with one column per edge to CSR is a stable counting sort.
    columns = np.arange(edges, dtype=compact_dtype(edges))
    rows = centers if order is None else centers[order]
    matrix = coo_array((np.ones(edges, bool), (rows, columns)), shape=(count, edges)).tocsr()
    edge_ids = matrix.indices if order is None else order[matrix.indices]
    edge_ids = frozen(edge_ids, columns.dtype)
    return Index(frozen(matrix.indptr, np.int64), frozen(neighbors[edge_ids]), edge_ids)
