"""Graphs and samples as other libraries hold them: networkx, scipy, and what frameworks share.

A framework's own export is in its adapter's ``graph.py``.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Set
from importlib import import_module
from typing import Any, NamedTuple, Self

import numpy as np

from workbench.engine.batch import Rows
from workbench.engine.samples import Sample
from workbench.findings import refusal
from workbench.findings.words import listing
from workbench.graph.arrays import Array, pair_keys
from workbench.graph.core import Graph
from workbench.graph.ids import PLAIN_EDGE, EdgeType, EdgeTypeName, pick_node_type
from workbench.graph.sets import EdgeSet, NodeSet

Features = Mapping[str, Sequence[str]]
"""The columns that were chosen as the input of a model, for the node types that have a choice."""

_FEATURE_NAMES = ("x", "feat", "features")
_NO_IDS = np.empty(0, np.int64)
NO_ROWS = Rows(_NO_IDS, np.zeros(1, int), _NO_IDS, _NO_IDS)


class EdgeList(NamedTuple):
    src: Array
    dst: Array
    ids: Array | None
    """Each edge's id in the graph; None where a framework's batch does not say."""
    per_hop: tuple[int, ...] = ()


class Subgraph(NamedTuple):
    """What is exported. The ends of ``edges`` are positions in ``nodes``, which has global ids."""

    graph: Graph
    nodes: Mapping[str, Array]
    edges: Mapping[EdgeType, EdgeList]

    @classmethod
    def whole(cls, graph: Graph) -> Self:
        nodes = {node_type: np.arange(nodes.count) for node_type, nodes in graph.node_sets.items()}
        edges = {t: EdgeList(e.src, e.dst, np.arange(e.count)) for t, e in graph.edge_sets.items()}
        return cls(graph, nodes, edges)

    @classmethod
    def drawn(cls, sample: Sample) -> Self:
        nodes = {node_type: table.ids for node_type, table in sample.batch.nodes.items()}
        return cls(sample.graph, nodes, drawn_edges(sample))


def drawn_edges(sample: Sample) -> dict[EdgeType, EdgeList]:
    """Return every type's edges in local ids, the way the graph has them.

    An edge that a later hop draws again stands once, as it must in one subgraph.
    """
    batch, edges = sample.batch, {}
    width = max(len(table.ids) for table in batch.nodes.values())
    for edge_type in sample.graph.edge_types:
        hops = [hop.get(edge_type, NO_ROWS) for hop in batch.hops]
        centers = np.concatenate([_NO_IDS, *map(centers_of, hops)])
        neighbors = np.concatenate([_NO_IDS, *(rows.neighbors for rows in hops)])
        known = [rows.edge_ids for rows in hops if rows.edge_ids is not None]
        ids = np.concatenate([_NO_IDS, *known]) if len(known) == len(hops) else None
        hop_of = np.repeat(np.arange(len(hops)), [len(rows.neighbors) for rows in hops])

        keys = pair_keys(neighbors if ids is None else ids, centers, width)
        _, first, copy_of = np.unique(keys, return_index=True, return_inverse=True)
        kept = hop_of == hop_of[first][copy_of]
        src, dst = (neighbors, centers) if batch.direction == "in" else (centers, neighbors)
        counts = tuple(np.bincount(hop_of[kept], minlength=len(hops)).tolist())
        ids = None if ids is None else ids[kept]
        edges[edge_type] = EdgeList(src[kept], dst[kept], ids, counts)
    return edges


def centers_of(rows: Rows) -> Array:
    """Return the local id of the node that drew each neighbor."""
    return np.repeat(rows.frontier, np.diff(rows.indptr))


def is_plain(graph: Graph) -> bool:
    return graph.edge_types == (PLAIN_EDGE,) and len(graph.node_types) == 1


# networkx and scipy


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
    return _networkx(Subgraph.whole(graph), {})


def sample_to_networkx(sample: Sample) -> Any:
    """Return the sample's part of ``graph.to_networkx()``, with ``seed`` marked on its nodes."""
    tables = sample.batch.nodes
    marks = {t: {"seed": np.isin(n.ids, n.ids[: n.num_seeds])} for t, n in tables.items()}
    return _networkx(Subgraph.drawn(sample), marks)


def _networkx(subgraph: Subgraph, marks: Mapping[str, Mapping[str, Array]]) -> Any:
    import networkx as nx

    graph, nodes, edges = subgraph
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


# Attributes, and tensors for a framework


def require(package: str, method: str) -> Any:
    """Import a framework, or refuse."""
    try:
        return import_module(package)
    except ImportError as error:
        message = f"{method}() needs {package}, which cannot be imported here: {error}."
        raise refusal("backend-unavailable", message) from error


def edge_columns(edges: EdgeSet, ids: Array | None, weight_name: str) -> dict[str, Array]:
    """Return the attributes, the weights and the times of some edges."""
    if ids is None:
        return {}
    columns = {name: c for name, c in edges.data.items() if name != edges.data.weight_name}
    roles = {weight_name: edges.weights, "time": edges.times}
    columns |= {name: column for name, column in roles.items() if column is not None}
    return {name: column[ids] for name, column in columns.items()}


def read_features(graph: Graph, features: Any) -> Features:
    """Read ``features=``. In a list, a name counts for each node type that has such a column."""
    if features is None:
        return {}
    if isinstance(features, Mapping):
        sets = {pick_node_type(t, graph.node_sets): names for t, names in features.items()}
        return {t: _feature_names(names, [graph.node_set(t)]) for t, names in sets.items()}
    names = _feature_names(features, graph.node_sets.values())
    own = {t: [n for n in names if n in nodes.data] for t, nodes in graph.node_sets.items()}
    return {node_type: found for node_type, found in own.items() if found or not names}


def _feature_names(given: Any, node_sets: Collection[NodeSet]) -> list[str]:
    names = [*given] if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if isinstance(given, Set):
        message = "features is a set, which has no order, but must be a list of names."
        raise refusal("invalid-argument", message, argument="features")
    for name in names:
        columns = [n.data[name] for n in node_sets if isinstance(name, str) and name in n.data]
        if not columns:
            known = listing([*{repr(n): 0 for nodes in node_sets for n in nodes.data}], most=12)
            message = f"features names {name!r:.80}, but the nodes have {known or 'no attribute'}."
            raise refusal("invalid-argument", message, argument="features")
        if any(column.dtype.kind not in "biuf" for column in columns):
            message = f"features names {name!r}, but that column does not hold numbers."
            raise refusal("invalid-argument", message, argument="features")
    return names


def node_columns(
    nodes: NodeSet, ids: Array, features_name: str, chosen: Sequence[str] | None
) -> dict[str, Array]:
    """Return the attributes of some nodes, with the matrix that a layer takes as its input.

    That is the ``chosen`` columns side by side, or else the graph's own feature matrix. No other
    column enters it, since any may be the answer that the model is to predict.
    """
    columns = {name: column[ids] for name, column in nodes.data.items()}
    if chosen is None:
        usual = (features_name, *_FEATURE_NAMES)
        matrix = next((n for n in usual if n in columns and columns[n].ndim > 1), features_name)
        parts = [] if matrix == features_name else [columns.pop(matrix)]
    else:
        parts = [columns[name] for name in chosen]
        columns.pop(features_name, None)
    if parts:
        flat = [part.reshape(len(ids), math.prod(part.shape[1:])) for part in parts]
        columns[features_name] = np.concatenate(flat, axis=1, dtype=np.float32)
    return columns


def as_tensors(columns: Mapping[str, Array]) -> dict[str, Any]:
    """Return the columns that a tensor can hold, in the dtypes that layers and losses take.

    Floats become float32 and labels int64, but times keep every digit: dates count their unit.
    """
    import torch

    tensors = {}
    for name, column in columns.items():
        kind = column.dtype.kind
        if kind in "Mu" or (kind == "i" and name.lower() in ("label", "labels")):
            column = column if column.dtype in (np.uint8, np.uint64) else column.astype(np.int64)
        elif column.dtype == np.float64 and name != "time":
            column = column.astype(np.float32)
        if kind in "biufM":
            tensors[name] = torch.from_numpy(np.ascontiguousarray(column))
    return tensors


def id_tensor(ids: Array, dtype: Any = np.int64) -> Any:
    """Return a tensor with its own copy of read-only ids."""
    import torch

    return torch.from_numpy(np.array(ids, dtype=dtype))
