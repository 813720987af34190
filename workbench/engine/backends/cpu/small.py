"""A small uniform draw of one edge type, in one call of a kernel.

Stage by stage, Python would take longer than the draw.
"""

from typing import Any, NamedTuple

import numpy as np

from workbench.engine.backends.cpu import kernels, numbering
from workbench.engine.backends.cpu.copying import spread
from workbench.engine.backends.cpu.kernels import fold
from workbench.engine.backends.cpu.numbering import mark_seeds, relabel_directly
from workbench.engine.batch import Batch, EdgeLists, Empty, NodeTable, Rows
from workbench.engine.request import Request
from workbench.graph.arrays import Array
from workbench.graph.core import Graph
from workbench.graph.ids import Direction, EdgeType
from workbench.graph.jit import kernel
from workbench.graph.randomness import Purpose, stream

MOST_EDGES = 2**16
"""A draw that may have more is worth sharing among threads."""


class SmallDraw(NamedTuple):
    """Each array holds the hops one after another, and then room that was not needed."""

    edge_type: EdgeType
    ids: Array
    pointers: Array
    edges: Array
    """Three rows: the neighbors, the nodes that drew them, and the edge ids."""
    firsts: list[int]
    """The first node that each hop expands."""
    sizes: list[int]
    met: list[int]
    """The count of seeds, and then that of all nodes after each hop."""

    def batch(self, direction: Direction) -> Batch:
        hops, local_ids, row, edge = [], np.arange(self.met[-1]), 0, 0
        for first, last, size in zip(self.firsts, self.met, self.sizes, strict=False):
            indptr = self.pointers[row : (row := row + last - first + 1)]
            own = self.edges[:, edge : (edge := edge + size)]
            hops.append({self.edge_type: Rows(local_ids[first:last], indptr, own[0], own[2])})
        node_type = self.edge_type.src
        nodes = {node_type: NodeTable(self.ids[: self.met[-1]], self.met[0])}
        return Batch(nodes, tuple(hops), direction, tuple([{node_type: n} for n in self.met[1:]]))

    def edge_lists(self, empty: Empty) -> EdgeLists:
        t, count, size = self.edge_type, self.met[-1], sum(self.sizes)
        (nodes, ids), (ends, pairs), (edges, edge_ids) = empty(count), empty(2, size), empty(size)
        ids[:], pairs[:], edge_ids[:] = (
            self.ids[:count],
            self.edges[:2, :size],
            self.edges[2, :size],
        )
        return EdgeLists(
            {t.src: (nodes, None)}, {t: (ends, edges)}, {t.src: self.met}, {t: self.sizes}
        )


def draw(graph: Graph, request: Request) -> SmallDraw | None:
    """Draw, if the request is plain and small enough."""
    is_plain = request.strategy == "uniform" and not (request.replace or request.has_copies)
    is_plain &= request.expands != "cells" and not (request.excluded or request.exclude_ids)
    if not (is_plain and len(graph.edge_sets) == len(graph.node_sets) == len(request.seeds) == 1):
        return None
    (seeds,), (edges,) = request.seeds.values(), graph.edge_sets.values()
    fanouts, num_nodes = [hop[edges.type] for hop in request.hops], edges.shape[0]
    most_nodes, most_rows, most_edges = len(seeds), 0, 0
    for fanout in fanouts:
        most_rows, most_edges = most_rows + most_nodes, most_edges + most_nodes * fanout
        most_nodes = min(most_nodes * (1 + fanout), len(seeds) + num_nodes)
    is_small = min(fanouts, default=-1) >= 0 and most_edges <= MOST_EDGES
    if not is_small or num_nodes > numbering.MOST_DIRECT:
        return None
    if (index := edges.index(request.direction)).listed is not None:
        return None

    ids, pointers = np.empty(most_nodes + 1, np.int64), np.empty(most_rows + len(fanouts), np.int64)
    drawn, borrowed = np.empty((3, most_edges), np.int64), numbering.borrow(num_nodes + 1)
    ids[: len(seeds)], key = seeds, np.uint64(stream(request.random_state, Purpose.NEIGHBORS))
    arrays = index.indptr, index.neighbors, index.edge_ids, borrowed.marks[:num_nodes]
    rule = np.array(fanouts, np.int64), request.expands == "new", key
    counts = _draw(*arrays, borrowed.base, *rule, len(seeds), ids, pointers, drawn)
    firsts, sizes, met = counts.tolist()
    numbering.give_back(borrowed, met[-1])
    return SmallDraw(edges.type, ids, pointers, drawn, firsts, sizes, [len(seeds), *met])


@kernel
def _draw(
    index_pointers: Array,
    index_neighbors: Array,
    index_edge_ids: Array,
    marks: Array,
    base: int,
    fanouts: Array,
    only_new: bool,
    key: Any,
    count: int,
    ids: Array,
    pointers: Array,
    drawn: Array,
) -> Array:
    """Return three rows: each hop's first node, its edges, and the count of nodes after it."""
    sizes, first, row, edge = np.empty((3, len(fanouts)), np.int64), 0, 0, 0
    mark_seeds(marks, base, ids[:count])
    for hop, fanout in enumerate(fanouts):
        last, rows = count, count - first
        starts, counts = np.empty(rows, np.int64), np.empty(rows, np.int64)
        indptr = pointers[row : row + rows + 1]
        kernels.find_runs(index_pointers, len(index_neighbors), ids[first:last], starts, counts)
        kernels.count_taken(counts, fanout, False, indptr)
        size, hop_key = indptr[-1], fold(fold(key, hop), 0)
        neighbors, edge_ids = drawn[0, edge : edge + size], drawn[2, edge : edge + size]
        kernels.without_replacement(starts, counts, indptr, 0, hop_key, edge_ids, fanout)
        kernels.gather(index_neighbors, index_edge_ids, neighbors, edge_ids)
        count = relabel_directly(marks, base, ids, count, neighbors)
        spread(np.arange(first, last), indptr, drawn[1, edge : edge + size])
        sizes[0, hop], sizes[1, hop], sizes[2, hop] = first, size, count
        first, row, edge = last if only_new else 0, row + rows + 1, edge + size
    return sizes
