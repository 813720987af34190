"""A ``DGLGraph``, and DGL's sparse matrix."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from workbench.findings import Fix, refusal
from workbench.graph.ids import as_array
from workbench.graph.types import PLAIN_EDGE, PLAIN_NODE, EdgeType
from workbench.io.framework_graphs import Stores
from workbench.io.sparse_matrices import Entries, entries_of
from workbench.registry import is_a

LONE_TYPE = EdgeType("_N", "_E", "_N")
"""What DGL calls the types of a plain graph."""


def read_graph(graph: Any) -> Stores | None:
    if not is_a(graph, "dgl", "DGLGraph"):
        return None
    if graph.is_block:
        raise refusal(
            "invalid-argument",
            "graph is a DGL block, which is one hop of a batch and has local ids.",
            fixes=[Fix("Read the batch with its graph", "sample = wb.as_sample(graph, blocks)")],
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


def graph_members(graph: Any) -> dict[Hashable, Any] | None:
    if not is_a(graph, "dgl", "DGLGraph"):
        return None
    members: dict[Hashable, Any] = {"structure": graph._graph}  # immutable: an edit replaces it
    for view, types in ((graph.nodes, graph.ntypes), (graph.edges, graph.canonical_etypes)):
        members |= {(t, name): column for t in types for name, column in view[t].data.items()}
    return members


def read_matrix(matrix: Any) -> Entries | None:
    if not is_a(matrix, "dgl.sparse", "SparseMatrix"):
        return None
    return entries_of(matrix.row, matrix.col, matrix.val, matrix.shape)
