"""Layered batches: DGL's blocks, GraphBolt's subgraphs and PyG's older ``adjs``.

A layer's destinations are the first of its sources, and its sources are the next layer's
destinations. So every layer shares one node table: the sources of the outermost.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from workbench.engine.batch import Batch, NodeTable
from workbench.findings.words import plural
from workbench.graph.arrays import Array
from workbench.graph.core import Graph
from workbench.graph.ids import EdgeType
from workbench.job.batch.grouping import as_rows
from workbench.job.batch.reading import (
    NO_IDS,
    LocalEdges,
    in_bounds,
    malformed,
    typed_nodes,
)


class Layer(NamedTuple):
    """Global ids by node type, and edges that point into those lists."""

    sources: Mapping[str, Array]
    destinations: Mapping[str, Array]
    edges: Mapping[EdgeType, LocalEdges]


def stack(graph: Graph, layers: Sequence[Layer]) -> Batch:
    """Join layers, counted from the seeds. An edge that points outside its layer is a flaw."""
    if not layers:
        raise malformed("The batch has no layer, but needs one for each hop.")
    hops, flaws = [], []
    for hop, layer in enumerate(layers):
        for node_type in graph.node_types:
            _require_order(node_type, hop, layers)
        drawn = {}
        for edge_type, edges in layer.edges.items():
            sources = len(layer.sources.get(edge_type.src, NO_IDS))
            rows = len(layer.destinations.get(edge_type.dst, NO_IDS))
            edges, found = in_bounds(edges, sources, rows, hop=hop, edge_type=edge_type)
            drawn[edge_type] = as_rows(np.arange(rows), edges.dst, edges.src, edges.ids)
            flaws += found
        hops.append({t: drawn[t] for t in graph.edge_types if t in drawn})
    lists = [ids for layer in layers for ids in (layer.sources, layer.destinations)]
    nodes = {
        t: NodeTable(
            max((ids.get(t, NO_IDS) for ids in lists), key=len),
            len(layers[0].destinations.get(t, NO_IDS)),
        )
        for t in graph.node_types
    }
    return Batch(nodes, tuple(hops), "in", flaws=tuple(flaws))


def _require_order(node_type: str, hop: int, layers: Sequence[Layer]) -> None:
    sources, rows = (ids.get(node_type, NO_IDS) for ids in layers[hop][:2])
    listed = node_type in layers[hop].sources  # GraphBolt omits a type that is never a source
    if listed and not np.array_equal(sources[: len(rows)], rows):
        raise malformed(
            f"The destinations of hop {hop + 1} are not the first of its sources.",
            cause="A layer takes the first rows of its input for the destinations' own features.",
            hop=hop,
            node_type=node_type,
        )
    if hop and not np.array_equal(before := layers[hop - 1].sources.get(node_type, NO_IDS), rows):
        raise malformed(
            f"Hop {hop + 1} has {plural(len(rows), 'destination')}, which are not the "
            f"{plural(len(before), 'source')} of hop {hop}.",
            cause="One layer's output is the next one's input. Blocks are listed outermost first.",
            hop=hop,
            node_type=node_type,
        )


def require_inputs(graph: Graph, batch: Batch, input_nodes: Any) -> None:
    for node_type, ids in typed_nodes(graph, input_nodes, "input_nodes").items():
        if not np.array_equal(ids, batch.nodes[node_type].ids):
            raise malformed(
                "input_nodes is not the list of the outermost layer's sources.",
                cause="Features gathered with it land on the wrong nodes.",
                node_type=node_type,
            )
