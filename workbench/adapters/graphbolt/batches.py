"""GraphBolt's ``MiniBatch``."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from workbench.adapters.graphbolt.seeds import SeedItems, refuse_transposed, seed_items
from workbench.engine.batch import Batch
from workbench.engine.request import Request
from workbench.graph.arrays import Array, cells
from workbench.graph.attributes import read_times
from workbench.graph.core import Graph
from workbench.job.batch.hops import Layer, inherit_roots, require_inputs, stack
from workbench.job.batch.reading import (
    NO_IDS,
    LocalEdges,
    Reading,
    by_type,
    edge_ids,
    edge_type_in,
    node_ids,
    node_type_in,
    positives,
    row_pointers,
    typed_nodes,
    whole,
)
from workbench.registry import is_a


def is_batch(batch: Any) -> bool:
    return is_a(batch, "dgl", "MiniBatch")


def read_batch(minibatch: Any, graph: Graph, request: Request, source: Any) -> Reading:
    subgraphs = minibatch.sampled_subgraphs or []
    batch = stack(graph, [read_layer(graph, part, hop) for hop, part in enumerate(subgraphs[::-1])])
    if minibatch.input_nodes is not None:
        require_inputs(graph, batch, minibatch.input_nodes)
    request = request.filled(**_seeds(graph, seed_items(minibatch)))
    if getattr(minibatch, "timestamp", None) is None:
        return Reading(request, batch)
    edges = sum(len(rows.neighbors) for drawn in batch.hops for rows in drawn.values())
    if edges == sum(len(table.ids) - table.num_seeds for table in batch.nodes.values()):
        batch = inherit_roots(batch)  # every edge brought a node of its own
    settings = {"timed_untyped_links": getattr(minibatch.seeds, "ndim", 0) == 2}
    return Reading(
        request.filled(seed_times=_times(graph, minibatch, batch), sampler=settings), batch
    )


def read_layer(graph: Graph, subgraph: Any, hop: int) -> Layer:
    sources = typed_nodes(graph, subgraph.original_row_node_ids, "original_row_node_ids")
    rows = typed_nodes(graph, subgraph.original_column_node_ids, "original_column_node_ids")
    edges = {}
    for name, csc in by_type(subgraph.sampled_csc).items():
        edge_type, src = edge_type_in(graph, name), whole(csc.indices, "indices", hop)
        indptr = row_pointers(csc.indptr, len(rows.get(edge_type.dst, NO_IDS)), len(src), hop)
        ids = edge_ids(by_type(subgraph.original_edge_ids).get(name), len(src), hop)
        edges[edge_type] = LocalEdges(src, cells(indptr)[0], ids)
    return Layer(sources, rows, edges)


def _seeds(graph: Graph, items: Mapping[Any, SeedItems]) -> dict[str, Any]:
    """Return the fields of the request that the minibatch's seeds give."""
    if all(ids.ndim == 1 for ids, _ in items.values()):
        return {
            "given_seeds": typed_nodes(graph, {t: ids for t, (ids, _) in items.items()}, "seeds")
        }
    if any(ids.shape[1:] != (2,) for ids, _ in items.values()):  # hyperlinks
        for name, (ids, _) in items.items():
            refuse_transposed(graph, name, ids)
        return {}
    targets, negatives, ends = {}, {}, dict.fromkeys(graph.node_types, NO_IDS)
    for name, (pairs, labels) in items.items():
        edge_type = edge_type_in(graph, name)
        src = node_ids(graph, edge_type.src, pairs[:, 0], "seeds")
        dst = node_ids(graph, edge_type.dst, pairs[:, 1], "seeds")
        positive = positives(labels, len(src))
        targets[edge_type] = src[positive], dst[positive]
        negatives[edge_type] = src[~positive], dst[~positive]
        for end, ids in zip(edge_type[::2], (src, dst), strict=True):
            ends[end] = np.union1d(ends[end], ids)
    return {"given_seeds": ends, "targets": targets, "negatives": negatives}


def _times(graph: Graph, minibatch: Any, batch: Batch) -> dict[str, Array]:
    """A link's time is its ends' time. Each positive's negatives follow the positives, in turn."""
    times: dict[str, Array] = {}
    compacted = seed_items(minibatch, "compacted_")
    for name, given in by_type(minibatch.timestamp).items():
        stamps = read_times(given, len(given), "timestamp")
        if name not in compacted or compacted[name].ids.ndim == 1:
            times[node_type_in(graph, name)] = stamps
            continue
        local = compacted[name].ids
        stamps = np.concatenate([stamps, stamps.repeat(len(local) // len(stamps) - 1)])
        for end, places in zip(edge_type_in(graph, name)[::2], local.T, strict=True):
            column = times.setdefault(end, np.full(batch.nodes[end].num_seeds, stamps.min()))
            np.maximum.at(column, places, stamps)
    return times


def columns(value: Any) -> dict[str, Any] | None:
    if not (is_a(value, "dgl.graphbolt") and is_dataclass(value)):
        return None
    return {f.name: v for f in fields(value) if (v := getattr(value, f.name)) is not None}
