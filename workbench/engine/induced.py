"""Every edge among some nodes."""

import numpy as np

from workbench.engine.batch import Rows
from workbench.graph.arrays import Array, array_module, pointers
from workbench.graph.index import count_each
from workbench.graph.sets import EdgeSet

PIECE = 2**21
"""How many edges are looked at together."""


def induced_rows(edges: EdgeSet, sources: Array, destinations: Array) -> Rows:
    """Give each destination its in-edges from the sources. A repeated source is named by its first.

    >>> from workbench import Graph
    >>> nodes = np.array([2, 0])
    >>> induced_rows(Graph.from_edges([0, 1, 2], [2, 2, 0]).edge_set(), nodes, nodes).edge_ids
    array([0, 2])
    """
    xp = array_module(sources)
    index, local_ids = edges.index("in"), xp.zeros(edges.shape[0], np.int64)
    distinct, firsts = xp.unique(sources, return_index=True)
    local_ids[distinct] = firsts + 1  # zeros cost nothing until they are written
    work = pointers(index.degrees(destinations), xp)
    cuts = xp.searchsorted(work, xp.arange(PIECE, max(int(work[-1]), PIECE), PIECE)).tolist()
    counts, kept = [], []
    for part in xp.split(destinations, cuts):
        rows, slots = index.slots(part)
        inside = local_ids[index.neighbors[slots]] > 0
        counts.append(count_each(rows[inside], len(part)))
        kept.append(slots[inside])
    slots, indptr = xp.concatenate(kept), pointers(xp.concatenate(counts), xp)
    neighbors, edge_ids = local_ids[index.neighbors[slots]] - 1, index.edge_ids[slots]
    return Rows(xp.arange(len(destinations)), indptr, neighbors, edge_ids.astype(np.int64))
