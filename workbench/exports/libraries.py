"""A graph or a sample as networkx or scipy holds one."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from workbench.engine.samples import Sample
from workbench.exports.columns import EdgeList, drawn_edges, edge_columns, is_plain
from workbench.graph import Graph
from workbench.graph.arrays import Array
from workbench.graph.types import EdgeType, EdgeTypeName


def graph_to_scipy(graph: Graph, edge_type: EdgeTypeName | None) -> Any:
    """Return a COO array with one entry for each edge, in order: its weight, or 1."""
    edges = graph.edge_set(edge_type)
    return _coo(edges.src, edges.dst, edges.weights, edges.shape)


def sample_to_scipy(sample: Sample, edge_type: EdgeTypeName | None) -> Any:
    """Return a COO array over local ids, with one entry for each edge drawn."""
    edges = sample.graph.edge_set(edge_type)
    drawn = drawn_edges(sample)[edges.type]
    shape = tuple(len(sample.batch.nodes[end].ids) for end in edges.type[::2])
    weights = None if edges.weights is None or drawn.ids is None else edges.weights[drawn.ids]
    return _coo(drawn.src, drawn.dst, weights, shape)


def _coo(src: Array, dst: Array, weights: Array | None, shape: tuple[int, ...]) -> Any:
    from scipy.sparse import coo_array

    values = np.ones(len(src)) if weights is None else weights
    return coo_array((values, (src, dst)), shape=shape, copy=True)


def graph_to_networkx(graph: Graph) -> Any:
    """Return a ``MultiDiGraph`` whose nodes are the names, and whose edge keys are the edge ids."""
    nodes = {node_type: np.arange(nodes.count) for node_type, nodes in graph.node_sets.items()}
    edges = {t: EdgeList(e.src, e.dst, np.arange(e.count)) for t, e in graph.edge_sets.items()}
    return _networkx(graph, nodes, edges, {})


def sample_to_networkx(sample: Sample) -> Any:
    """Return the sample's part of ``graph.to_networkx()``, with ``seed`` marked on its nodes."""
    tables = sample.batch.nodes
    nodes = {node_type: table.ids for node_type, table in tables.items()}
    marks = {t: {"seed": np.isin(n.ids, n.ids[: n.num_seeds])} for t, n in tables.items()}
    return _networkx(sample.graph, nodes, drawn_edges(sample), marks)


def _networkx(
    graph: Graph,
    nodes: Mapping[str, Array],
    edges: Mapping[EdgeType, EdgeList],
    marks: Mapping[str, Mapping[str, Array]],
) -> Any:
    """The ends of ``edges`` are positions in ``nodes``, which holds global ids."""
    import networkx as nx

    result, labels = nx.MultiDiGraph(), {}
    for node_type, ids in nodes.items():
        node_set = graph.node_set(node_type)
        distinct = node_set.names is not None and len({*node_set.names}) == node_set.count
        names = (node_set.names[ids] if node_set.names is not None and distinct else ids).tolist()
        labels[node_type] = names if len(nodes) == 1 else [(node_type, name) for name in names]
        columns = {name: column[ids] for name, column in node_set.data.items()}
        records = _records({**columns, **marks.get(node_type, {})}, len(ids))
        result.add_nodes_from(zip(labels[node_type], records, strict=True))
    for edge_type, (src, dst, edge_ids, _) in edges.items():
        keys: list[Any] = [None] * len(src) if edge_ids is None else edge_ids.tolist()
        columns = edge_columns(graph.edge_set(edge_type), edge_ids, "weight")
        if not is_plain(graph):
            columns["edge_type"] = np.full(len(src), edge_type.relation, dtype=object)
            keys = [key if key is None else (edge_type.relation, key) for key in keys]
        sources = map(labels[edge_type.src].__getitem__, src.tolist())
        targets = map(labels[edge_type.dst].__getitem__, dst.tolist())
        result.add_edges_from(zip(sources, targets, keys, _records(columns, len(src)), strict=True))
    return result


def _records(columns: Mapping[str, Array], count: int) -> Iterator[dict[str, Any]]:
    """Yield one dict a row. A date stays a ``datetime64``: as a Python value it loses digits."""
    values = [c.tolist() if c.ndim == 1 and c.dtype.kind != "M" else c for c in columns.values()]
    for row in range(count):
        yield {name: column[row] for name, column in zip(columns, values, strict=True)}
