"""A ``DGLGraph``, and DGL's sparse matrix."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from workbench.engine.batch import Batch, Rows
from workbench.engine.request import INDUCED
from workbench.engine.samples import Sample
from workbench.exports import (
    Features,
    as_tensors,
    centers_of,
    drawn_edges,
    edge_columns,
    id_tensor,
    is_plain,
    node_columns,
    read_features,
    require,
)
from workbench.findings import Fix, refusal
from workbench.graph.core import Graph
from workbench.graph.ids import PLAIN_EDGE, PLAIN_NODE, EdgeType, as_array
from workbench.graph.survey import reverse_of
from workbench.io.frameworks import Entries, GraphReader, Stores, entries_of
from workbench.registry import is_a

LONE_TYPE = EdgeType("_N", "_E", "_N")
"""What DGL calls the types of a plain graph."""


class DglGraphs(GraphReader):
    def read_graph(self, graph: Any) -> Stores | None:
        if not is_a(graph, "dgl", "DGLGraph"):
            return None
        if graph.is_block:
            raise refusal(
                "invalid-argument",
                "graph is a DGL block, which is one hop of a batch and has local ids.",
                fixes=[
                    Fix("Read the batch with its graph", "sample = wb.as_sample(graph, blocks)")
                ],
                argument="graph",
            )
        stores, plain = Stores(), graph.canonical_etypes == [LONE_TYPE] and len(graph.ntypes) == 1
        for name in graph.ntypes:
            node_type = PLAIN_NODE if plain else name
            stores.counts[node_type] = graph.num_nodes(name)
            stores.node_data[node_type] = dict(graph.nodes[name].data)
        for triple in graph.canonical_etypes:
            edge_type = PLAIN_EDGE if plain else EdgeType(*triple)
            # A graph kept as CSR or CSC alone cannot list its edges by id.
            src, dst, ids = graph.edges(form="all", order=None, etype=triple)
            order = np.argsort(as_array(ids), kind="stable")
            stores.ends[edge_type] = (as_array(src)[order], as_array(dst)[order])
            stores.edge_data[edge_type] = dict(graph.edges[triple].data)
        return stores

    def read_matrix(self, matrix: Any) -> Entries | None:
        if not is_a(matrix, "dgl.sparse", "SparseMatrix"):
            return None
        return entries_of(matrix.row, matrix.col, matrix.val, matrix.shape)

    def graph_members(self, graph: Any) -> dict[Hashable, Any] | None:
        if not is_a(graph, "dgl", "DGLGraph"):
            return None
        members: dict[Hashable, Any] = {"structure": graph._graph}  # immutable: an edit replaces it
        for view, types in ((graph.nodes, graph.ntypes), (graph.edges, graph.canonical_etypes)):
            members |= {(t, name): column for t in types for name, column in view[t].data.items()}
        return members


def graph_to_dgl(graph: Graph, features: Any) -> Any:
    """An int32 graph stays int32. The narrower dtypes, which DGL lacks, become int32."""
    chosen = read_features(graph, features)
    dgl, dtype = require("dgl", "to_dgl"), _dtype(graph)
    result = dgl.heterograph(
        {
            _triple(graph, edge_type): (id_tensor(edges.src, dtype), id_tensor(edges.dst, dtype))
            for edge_type, edges in graph.edge_sets.items()
        },
        {_name(graph, node_type): nodes.count for node_type, nodes in graph.node_sets.items()},
    )
    for node_type, nodes in graph.node_sets.items():
        columns = node_columns(nodes, np.arange(nodes.count), "feat", chosen.get(node_type))
        result.nodes[_name(graph, node_type)].data.update(as_tensors(columns))
    for edge_type, edges in graph.edge_sets.items():
        columns = edge_columns(edges, np.arange(edges.count), "weight")
        result.edges[_triple(graph, edge_type)].data.update(as_tensors(columns))
    return result


def sample_to_dgl(sample: Sample, features: Any) -> Any:
    """Return one block for each hop, outermost first; each one's output is the next one's input."""
    chosen = read_features(sample.graph, features)
    require("dgl", "to_dgl")
    if sample.scheme == INDUCED:
        return _subgraph(sample, chosen)
    batch = sample.batch
    sizes = [_nodes_before(batch, hop) for hop in range(len(batch.hops) + 1)]
    hops = enumerate(batch.hops)
    return [_block(sample, rows, sizes[hop + 1], sizes[hop], chosen) for hop, rows in hops][::-1]


def _subgraph(sample: Sample, chosen: Features) -> Any:
    """Return one graph with the seeds first, as ``ShaDowKHopSampler`` does."""
    import dgl

    graph, dtype, edges = sample.graph, _dtype(sample.graph), drawn_edges(sample)
    result = dgl.heterograph(
        {
            _triple(graph, t): (id_tensor(e.src, dtype), id_tensor(e.dst, dtype))
            for t, e in edges.items()
        },
        {_name(graph, t): len(table.ids) for t, table in sample.batch.nodes.items()},
    )
    for node_type, table in sample.batch.nodes.items():
        columns = node_columns(graph.node_set(node_type), table.ids, "feat", chosen.get(node_type))
        result.nodes[_name(graph, node_type)].data.update(
            {**as_tensors(columns), dgl.NID: id_tensor(table.ids, dtype)}
        )
    for edge_type, drawn in edges.items():
        if drawn.ids is not None:
            tensors = as_tensors(edge_columns(graph.edge_set(edge_type), drawn.ids, "weight"))
            result.edges[_triple(graph, edge_type)].data.update(
                {**tensors, dgl.EID: id_tensor(drawn.ids, dtype)}
            )
    return result


def _nodes_before(batch: Batch, hop: int) -> dict[str, int]:
    """Count the nodes that a hop's block has as destinations: those met, and those it expands."""
    counts = {node_type: batch.known_after(hop - 1, node_type) for node_type in batch.nodes}
    for edge_type, rows in batch.hops[hop].items() if hop < len(batch.hops) else ():
        center = edge_type.ends(batch.direction)[0]
        counts[center] = max(counts[center], int(rows.frontier.max(initial=-1)) + 1)
    return counts


def _block(
    sample: Sample,
    hop: Mapping[EdgeType, Rows],
    src: dict[str, int],
    dst: dict[str, int],
    chosen: Features,
) -> Any:
    """Messages flow to the nodes that were expanded, so out-edges are turned around."""
    import dgl

    graph, dtype, empty = sample.graph, _dtype(sample.graph), np.empty(0, np.int64)
    drawn = {t: hop.get(t, Rows(empty, np.zeros(1, int), empty, empty)) for t in graph.edge_types}
    turned = sample.batch.direction == "out"
    triples = {t: _triple(graph, reverse_of(t) if turned and t.src != t.dst else t) for t in drawn}
    block = dgl.create_block(
        {
            triples[t]: (id_tensor(rows.neighbors, dtype), id_tensor(centers_of(rows), dtype))
            for t, rows in drawn.items()
        },
        num_src_nodes={_name(graph, node_type): count for node_type, count in src.items()},
        num_dst_nodes={_name(graph, node_type): count for node_type, count in dst.items()},
    )
    for node_type, table in sample.batch.nodes.items():
        ids = table.ids[: src[node_type]]
        columns = node_columns(graph.node_set(node_type), ids, "feat", chosen.get(node_type))
        tensors = as_tensors(columns)
        tensors[dgl.NID] = id_tensor(ids, dtype)
        block.srcnodes[_name(graph, node_type)].data.update(tensors)
        prefixes = {name: tensor[: dst[node_type]] for name, tensor in tensors.items()}
        block.dstnodes[_name(graph, node_type)].data.update(prefixes)
    for edge_type, rows in drawn.items():
        if rows.edge_ids is not None:
            tensors = as_tensors(edge_columns(graph.edge_set(edge_type), rows.edge_ids, "weight"))
            tensors[dgl.EID] = id_tensor(rows.edge_ids, dtype)
            block.edges[triples[edge_type]].data.update(tensors)
    return block


def _dtype(graph: Graph) -> np.dtype[Any]:
    return np.promote_types(graph.id_dtype, np.int32)


def _name(graph: Graph, node_type: str) -> str:
    return "_N" if is_plain(graph) else node_type


def _triple(graph: Graph, edge_type: EdgeType) -> tuple[str, ...]:
    return ("_N", "_E", "_N") if is_plain(graph) else tuple(edge_type)
