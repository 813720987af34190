"""A draw as PyG takes it: for each edge type one list of edges, in tensors of torch's own."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from workbench.adapters.torch.serving import draw_batch
from workbench.adapters.torch.sharing import empty, empty_on_gpu, tensor_of
from workbench.engine.backends import on_gpu
from workbench.engine.batch import Batch, EdgeLists, Rows, fits_int32
from workbench.engine.induced import induced_rows
from workbench.engine.request import Request
from workbench.graph.arrays import array_module, cells
from workbench.graph.core import Graph


def draw_edge_lists(graph: Graph, request: Request) -> EdgeLists:
    dtype = _dtype(graph)
    if graph.gpu is not None:
        drawn = on_gpu(graph).edge_lists(graph, request, partial(empty_on_gpu, graph.gpu, dtype))
        for ends, ids in drawn.edges.values():
            ends.resize_(2, len(ids))
        return drawn
    batch = draw_batch(graph, request)
    hops = {t: [hop[t] for hop in batch.hops] for t in graph.edge_types}
    return EdgeLists(
        _nodes(batch, dtype),
        {t: _joined(own, dtype) for t, own in hops.items()},
        {t: [n.num_seeds, *(met[t] for met in batch.met)] for t, n in batch.nodes.items()},
        {t: [len(rows.neighbors) for rows in own] for t, own in hops.items()},
    )


def draw_induced(graph: Graph, request: Request) -> EdgeLists:
    """Return every edge among the nodes that are drawn. It has no hops to count."""
    batch, dtype, lists = draw_batch(graph, request), _dtype(graph), {}
    for t, edges in graph.edge_sets.items():
        rows = induced_rows(edges.in_place, batch.nodes[t.src].ids, batch.nodes[t.dst].ids)
        xp = array_module(rows.indptr)
        ends = xp.stack([rows.neighbors, cells(rows.indptr, xp)[0]])
        lists[t] = tensor_of(ends, dtype), tensor_of(rows.edge_ids, dtype)
    return EdgeLists(_nodes(batch, dtype), lists, {}, {})


def _dtype(graph: Graph) -> Any:
    return torch.int32 if fits_int32(graph) else torch.int64


def _nodes(batch: Batch, dtype: Any) -> dict[str, tuple[Any, Any]]:
    return {
        t: (tensor_of(n.ids, dtype), None if n.roots is None else tensor_of(n.roots, dtype))
        for t, n in batch.nodes.items()
    }


def _joined(hops: Sequence[Rows], dtype: Any) -> tuple[Any, Any]:
    total, start = sum([len(rows.neighbors) for rows in hops]), 0
    (edge_index, ends), (edge_ids, ids) = empty(2, total, dtype=dtype), empty(total, dtype=dtype)
    for rows in hops:
        span = slice(start, start := start + len(rows.neighbors))
        ends[0, span], ids[span] = rows.neighbors, rows.edge_ids
        ends[1, span] = rows.frontier.repeat(rows.indptr[1:] - rows.indptr[:-1])
    return edge_index, edge_ids
