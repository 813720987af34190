"""A small uniform draw of one edge type, in one call. Stage by stage, Python would take longer."""

from typing import Any

import numpy as np

from workbench.engine.backends.cpu import slots, tables, uniform
from workbench.engine.backends.cpu.primitives import fold
from workbench.engine.batch import Batch, NodeTable, Rows
from workbench.engine.request import Request
from workbench.graph.arrays import Array
from workbench.graph.core import Graph
from workbench.graph.jit import kernel
from workbench.graph.randomness import Purpose, stream

MOST_EDGES = 2**16
"""A draw that may have more is worth sharing among threads."""


def draw_small(graph: Graph, request: Request) -> Batch | None:
    """Return the batch, if the request is plain and small enough."""
    is_plain = request.strategy == "uniform" and not (request.replace or request.has_copies)
    is_plain &= request.expands != "cells" and not (request.excluded or request.exclude_ids)
    if not (is_plain and len(graph.edge_types) == len(graph.node_types) == len(request.seeds) == 1):
        return None
    ((node_type, seeds),), (edges,) = request.seeds.items(), graph.edge_sets.values()
    fanouts, num_nodes = [hop[edges.type] for hop in request.hops], edges.shape[0]
    most_nodes, most_rows, most_edges = len(seeds), 0, 0
    for fanout in fanouts:
        most_rows, most_edges = most_rows + most_nodes, most_edges + most_nodes * fanout
        most_nodes = min(most_nodes * (1 + fanout), len(seeds) + num_nodes)
    is_small = min(fanouts, default=-1) >= 0 and most_edges <= MOST_EDGES
    if not is_small or num_nodes > tables.MOST_DIRECT:
        return None
    if (index := edges.index(request.direction)).listed is not None:
        return None

    ids, indptr = np.empty(most_nodes + 1, np.int64), np.empty(most_rows + len(fanouts), np.int64)
    drawn, borrowed = np.empty((2, most_edges), np.int64), tables.borrow(num_nodes + 1)
    ids[: len(seeds)], key = seeds, np.uint64(stream(request.random_state, Purpose.NEIGHBORS))
    in_graph = (
        index.indptr,
        index.neighbors,
        index.edge_ids,
        borrowed.marks[:num_nodes],
        borrowed.base,
    )
    rule = np.array(fanouts, np.int64), request.expands == "new", key
    sizes = _draw(*in_graph, *rule, len(seeds), ids, indptr, drawn).tolist()
    count = sizes[-1][3]
    tables.give_back(borrowed, count)

    hops, local_ids, row, edge = [], np.arange(count), 0, 0
    for first, last, size, _ in sizes:
        pointers, own = (
            indptr[row : (row := row + last - first + 1)],
            drawn[:, edge : (edge := edge + size)],
        )
        hops.append({edges.type: Rows(local_ids[first:last], pointers, own[0], own[1])})
    met = tuple({node_type: known} for *_, known in sizes)
    return Batch(
        {node_type: NodeTable(ids[:count], len(seeds))}, tuple(hops), request.direction, met
    )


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
    """Return for each hop its first and last row, its edges, and the count of nodes after it."""
    sizes, first, row, edge = np.empty((len(fanouts), 4), np.int64), 0, 0, 0
    tables.mark_seeds(marks, base, ids[:count])
    for hop, fanout in enumerate(fanouts):
        last, rows = count, count - first
        starts, counts = np.empty(rows, np.int64), np.empty(rows, np.int64)
        indptr = pointers[row : row + rows + 1]
        slots.find_runs(index_pointers, len(index_neighbors), ids[first:last], starts, counts)
        uniform.count_taken(counts, fanout, False, indptr)
        size, hop_key = indptr[-1], fold(fold(key, hop), 0)
        neighbors, edge_ids = drawn[0, edge : edge + size], drawn[1, edge : edge + size]
        uniform.without_replacement(starts, counts, indptr, 0, hop_key, edge_ids, fanout)
        slots.gather(index_neighbors, index_edge_ids, neighbors, edge_ids)
        count = tables.relabel_directly(marks, base, ids, count, neighbors)
        sizes[hop] = first, last, size, count
        first, row, edge = last if only_new else 0, row + rows + 1, edge + size
    return sizes
