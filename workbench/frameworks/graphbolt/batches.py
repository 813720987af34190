"""GraphBolt's ``MiniBatch``."""

from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from workbench.batches.grouping import inherit_roots
from workbench.batches.layers import Layer, require_inputs, stack
from workbench.batches.reading import (
    NO_IDS,
    Claims,
    LocalEdges,
    Reading,
    by_type,
    edge_ids,
    edge_type_in,
    node_type_in,
    positives,
    row_pointers,
    typed_nodes,
    whole,
)
from workbench.graph import Graph
from workbench.graph.arrays import Array, cells
from workbench.graph.ids import as_array
from workbench.graph.times import read_times
from workbench.registry import is_a
from workbench.sampling.batch import Batch
from workbench.sampling.request import Request


def is_batch(batch: Any) -> bool:
    return is_a(batch, "dgl", "MiniBatch")


def read_batch(minibatch: Any, graph: Graph, request: Request, source: Any) -> Reading:
    subgraphs = minibatch.sampled_subgraphs or []
    layers = [_layer(graph, part, hop) for hop, part in enumerate(subgraphs[::-1])]
    batch, flaws = stack(graph, layers)
    if minibatch.input_nodes is not None:
        require_inputs(graph, batch, minibatch.input_nodes)
    claims = replace(_claims(graph, minibatch), flaws=flaws)
    if getattr(minibatch, "timestamp", None) is None:
        return Reading(batch, claims)
    edges = sum(len(rows.neighbors) for drawn in batch.hops for rows in drawn.values())
    if edges == sum(len(table.ids) - table.num_seeds for table in batch.nodes.values()):
        batch = inherit_roots(batch)  # every edge brought a node of its own
    return Reading(batch, claims, _times(graph, minibatch, batch))


def _layer(graph: Graph, subgraph: Any, hop: int) -> Layer:
    sources = typed_nodes(graph, subgraph.original_row_node_ids, "original_row_node_ids")
    rows = typed_nodes(graph, subgraph.original_column_node_ids, "original_column_node_ids")
    edges = {}
    for name, csc in by_type(subgraph.sampled_csc).items():
        edge_type, src = edge_type_in(graph, name), whole(csc.indices, "indices", hop)
        indptr = row_pointers(csc.indptr, len(rows.get(edge_type.dst, NO_IDS)), len(src), hop)
        ids = edge_ids(by_type(subgraph.original_edge_ids).get(name), len(src), hop)
        edges[edge_type] = LocalEdges(src, cells(indptr)[0], ids)
    return Layer(sources, rows, edges)


def _claims(graph: Graph, minibatch: Any) -> Claims:
    if minibatch.seeds is None:
        return Claims()
    seeds = {name: as_array(ids) for name, ids in by_type(minibatch.seeds).items()}
    if all(ids.ndim == 1 for ids in seeds.values()):
        return Claims(seeds=typed_nodes(graph, seeds, "seeds"))
    if any(ids.shape[1:] != (2,) for ids in seeds.values()):  # hyperlinks
        return Claims()
    targets, negatives, ends = {}, {}, dict.fromkeys(graph.node_types, NO_IDS)
    for name, pairs in seeds.items():
        edge_type, labels = edge_type_in(graph, name), by_type(minibatch.labels).get(name)
        src, dst = (
            typed_nodes(graph, {end: ids}, "seeds")[end]
            for end, ids in zip(edge_type[::2], pairs.T, strict=True)
        )
        positive = positives(labels, len(src))
        targets[edge_type] = src[positive], dst[positive]
        negatives[edge_type] = src[~positive], dst[~positive]
        for end, ids in zip(edge_type[::2], (src, dst), strict=True):
            ends[end] = np.union1d(ends[end], ids)
    return Claims(seeds=ends, targets=targets, negatives=negatives)


def _times(graph: Graph, minibatch: Any, batch: Batch) -> dict[str, Array]:
    """A link's time is its ends' time. Each positive's negatives follow the positives, in turn."""
    times: dict[str, Array] = {}
    for name, given in by_type(minibatch.timestamp).items():
        stamps = read_times(given, len(given), "timestamp")
        if minibatch.compacted_seeds is None:
            times[node_type_in(graph, name)] = stamps
            continue
        local = as_array(by_type(minibatch.compacted_seeds)[name])
        stamps = np.concatenate([stamps, stamps.repeat(len(local) // len(stamps) - 1)])
        for end, places in zip(edge_type_in(graph, name)[::2], local.T, strict=True):
            column = times.setdefault(end, np.full(batch.nodes[end].num_seeds, stamps.min()))
            np.maximum.at(column, places, stamps)
    return times


def columns(value: Any) -> dict[str, Any] | None:
    if not (is_a(value, "dgl.graphbolt") and is_dataclass(value)):
        return None
    return {f.name: v for f in fields(value) if (v := getattr(value, f.name)) is not None}
