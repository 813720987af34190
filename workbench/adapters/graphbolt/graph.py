"""GraphBolt's graph, which keeps all types in one CSC matrix, the node types end to end."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from workbench.adapters.dgl.graph import LONE_TYPE
from workbench.graph.arrays import cells
from workbench.graph.core import Graph
from workbench.graph.ids import PLAIN_EDGE, PLAIN_NODE, EdgeType, as_array
from workbench.io.frameworks import GraphReader, Stores, dense_numpy
from workbench.job.batch.reading import edge_type_in
from workbench.registry import is_a

ORIGINAL_EDGE_ID = "_ORIGINAL_EDGE_ID"


class GraphBoltGraphs(GraphReader):
    def read_graph(self, graph: Any) -> Stores | None:
        if not is_graph(graph):
            return None
        src = as_array(graph.indices)
        dst = cells(as_array(graph.csc_indptr))[0].astype(src.dtype)
        node_types = graph.node_type_to_id or {PLAIN_NODE: 0}
        edge_types = graph.edge_type_to_id or {":".join(PLAIN_EDGE): 0}
        if list(edge_types) == [":".join(LONE_TYPE)]:
            node_types, edge_types = {PLAIN_NODE: 0}, {":".join(PLAIN_EDGE): 0}
        typed = graph.node_type_offset is not None
        offsets = graph.node_type_offset.tolist() if typed else [0, graph.total_num_nodes]
        kinds = as_array(graph.type_per_edge) if typed else np.zeros(len(src), np.int8)

        stores = Stores()
        for node_type, number in sorted(node_types.items(), key=lambda item: item[1]):
            start, stop = offsets[number : number + 2]
            stores.counts[node_type] = stop - start
            stores.node_data[node_type] = {
                name: column[start:stop] for name, column in (graph.node_attributes or {}).items()
            }
        columns = {name: dense_numpy(c) for name, c in (graph.edge_attributes or {}).items()}
        original = columns.pop(ORIGINAL_EDGE_ID, None)
        for triple, number in edge_types.items():
            edge_type, rows = EdgeType(*triple.split(":")), np.flatnonzero(kinds == number)
            if original is not None:
                rows = rows[np.argsort(original[rows], kind="stable")]
            first_src, first_dst = (offsets[node_types[end]] for end in edge_type[::2])
            stores.ends[edge_type] = (src[rows] - first_src, dst[rows] - first_dst)
            stores.edge_data[edge_type] = {name: column[rows] for name, column in columns.items()}
        return stores

    def graph_members(self, graph: Any) -> dict[Hashable, Any] | None:
        if not is_graph(graph):
            return None
        arrays = ("csc_indptr", "indices", "node_type_offset", "type_per_edge")
        members: dict[Hashable, Any] = {name: getattr(graph, name) for name in arrays}
        for name in ("node_attributes", "edge_attributes", "node_type_to_id", "edge_type_to_id"):
            members |= {(name, key): value for key, value in (getattr(graph, name) or {}).items()}
        return members


def is_graph(graph: Any) -> bool:
    return is_a(graph, "dgl", "FusedCSCSamplingGraph")


def read_fanouts(source: Any, graph: Graph, fanouts: Any) -> list[Any] | None:
    """Name the entries of each fanout tensor, which GraphBolt orders by edge type id."""
    if not (is_graph(source) and isinstance(fanouts, list | tuple)):
        return None
    ids = source.edge_type_to_id or {}

    def named(given: Any) -> Any:
        if len(ids) < 2 or getattr(given, "shape", ()) != (len(ids),):
            return given
        return {edge_type_in(graph, name): int(given[number]) for name, number in ids.items()}

    return [named(fanout) for fanout in fanouts]
