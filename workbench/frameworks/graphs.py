"""A framework's graph as a ``Graph``, with its own node ids, edge ids and id dtype."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from workbench.findings import Fix, refusal
from workbench.findings.words import listing
from workbench.frameworks.graphs_sparse import is_sparse, matrix_graph, stored_entries
from workbench.frameworks.recognition import is_a
from workbench.graph import Graph
from workbench.graph.arrays import Array, cells
from workbench.graph.ids import as_array
from workbench.graph.types import PLAIN_EDGE, PLAIN_NODE, EdgeType

WEIGHT_NAMES = ("weight", "edge_weight", "weights")
TIME_NAMES = ("time", "edge_time", "timestamp")

_DGL_PLAIN = ("_N", "_E", "_N")
_GRAPHBOLT_EDGE_ID = "_ORIGINAL_EDGE_ID"

Columns = dict[str, Any]


@dataclass
class _Stores:
    """A framework's own tensors, by type."""

    counts: dict[str, int] = field(default_factory=dict)
    ends: dict[EdgeType, tuple[Any, Any]] = field(default_factory=dict)
    node_data: dict[str, Columns] = field(default_factory=dict)
    edge_data: dict[EdgeType, Columns] = field(default_factory=dict)


def is_graph(obj: object) -> bool:
    """Whether ``obj`` is a graph of DGL, GraphBolt or PyG, or a sparse matrix."""
    return is_sparse(obj) or _reader_of(obj) is not None


def to_graph(
    obj: Any,
    *,
    features: bool = True,
    weight: str | int | None = None,
    time: str | int | None = None,
) -> Graph:
    """Return the graph that a framework's object holds. Nothing is renumbered or reordered.

    ``features=False`` leaves out every attribute with more than one value a row. ``weight`` and
    ``time`` name edge attributes; left out, the usual names are tried, and False takes none.
    A ``time`` that names a node attribute gives each edge the time of its source node.

    >>> to_graph(np.array([[0, 5], [5, 2]], dtype="int32"))
    Graph(6 nodes, 2 edges, int32 ids)
    """
    if isinstance(obj, Graph):
        return obj
    if is_sparse(obj):
        return matrix_graph(*stored_entries(obj))
    if read := _reader_of(obj):
        return _build(read(obj), features, weight, time)
    if getattr(obj, "ndim", 0) == 2 and len(obj) == 2:
        return Graph.from_edges(obj[0], obj[1])
    raise refusal(
        "invalid-argument",
        f"graph is {type(obj).__name__}, but must be a Graph, a graph of DGL, GraphBolt or PyG, "
        "a sparse matrix, or an edge_index of shape (2, edges).",
        fixes=[Fix("Load it first", "graph = wb.load(graph)")],
        argument="graph",
    )


def _reader_of(obj: object) -> Callable[[Any], _Stores] | None:
    if is_a(obj, "dgl", "DGLGraph"):
        return _read_dgl
    if is_a(obj, "dgl", "FusedCSCSamplingGraph"):
        return _read_graphbolt
    if is_a(obj, "torch_geometric", "Data", "HeteroData"):
        return _read_pyg
    if is_a(obj, "torch_geometric", "TemporalData"):
        return _read_events
    return None


# Each framework's layout


def _read_dgl(graph: Any) -> _Stores:
    if graph.is_block:
        raise refusal(
            "invalid-argument",
            "graph is a DGL block, which is one hop of a batch and has local ids.",
            fixes=[Fix("Read the batch with its graph", "sample = wb.as_sample(graph, blocks)")],
            argument="graph",
        )
    stores, plain = _Stores(), graph.canonical_etypes == [_DGL_PLAIN] and len(graph.ntypes) == 1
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


def _read_graphbolt(graph: Any) -> _Stores:
    """GraphBolt keeps all types in one CSC matrix, with the node types end to end."""
    src = as_array(graph.indices)
    dst = cells(as_array(graph.csc_indptr))[0].astype(src.dtype)
    node_types = graph.node_type_to_id or {PLAIN_NODE: 0}
    edge_types = graph.edge_type_to_id or {":".join(PLAIN_EDGE): 0}
    if list(edge_types) == [":".join(_DGL_PLAIN)]:
        node_types, edge_types = {PLAIN_NODE: 0}, {":".join(PLAIN_EDGE): 0}
    typed = graph.node_type_offset is not None
    offsets = graph.node_type_offset.tolist() if typed else [0, graph.total_num_nodes]
    kinds = as_array(graph.type_per_edge) if typed else np.zeros(len(src), np.int8)

    stores = _Stores()
    for node_type, number in node_types.items():
        start, stop = offsets[number : number + 2]
        stores.counts[node_type] = stop - start
        stores.node_data[node_type] = {
            name: column[start:stop] for name, column in (graph.node_attributes or {}).items()
        }
    columns = {name: _to_numpy(c) for name, c in (graph.edge_attributes or {}).items()}
    original = columns.pop(_GRAPHBOLT_EDGE_ID, None)
    for triple, number in edge_types.items():
        edge_type, rows = EdgeType(*triple.split(":")), np.flatnonzero(kinds == number)
        if original is not None:
            rows = rows[np.argsort(original[rows], kind="stable")]
        first_src, first_dst = (offsets[node_types[end]] for end in edge_type[::2])
        stores.ends[edge_type] = (src[rows] - first_src, dst[rows] - first_dst)
        stores.edge_data[edge_type] = {name: column[rows] for name, column in columns.items()}
    return stores


def _read_pyg(data: Any) -> _Stores:
    stores, typed = _Stores(), is_a(data, "torch_geometric", "HeteroData")
    for edge_type, store in data.edge_items() if typed else [(PLAIN_EDGE, data.stores[0])]:
        edge_type, columns = EdgeType(*edge_type), {}
        if "edge_index" in store:
            src, dst = store["edge_index"]
            names = [name for name in store.edge_attrs() if not name.startswith("edge_label_index")]
            columns = {name: store[name] for name in names if name != "edge_index"}
        elif layout := next((name for name in ("adj_t", "adj") if name in store), None):
            rows, across, values, _ = stored_entries(store[layout])
            src, dst = (across, rows) if layout == "adj_t" else (rows, across)
            if values is not None:
                columns = {"edge_weight" if values.ndim == 1 else "edge_attr": values}
        else:
            src = dst = np.empty(0, np.int64)
        stores.ends[edge_type] = (src, dst)
        stores.edge_data[edge_type] = _with_rows(columns, len(src))
    for node_type, store in data.node_items() if typed else [(PLAIN_NODE, data.stores[0])]:
        if (count := store.num_nodes) is not None:
            stores.counts[node_type] = int(count)
            names = [name for name in store.node_attrs() if not name.startswith("adj")]
            columns = _with_rows({name: store[name] for name in names}, count)
            classes = columns.get("y")
            if classes is not None and "label" not in columns and _holds_classes(classes):
                columns["label"] = columns.pop("y").reshape(-1)
            stores.node_data[node_type] = columns
    return stores


def _read_events(data: Any) -> _Stores:
    columns = {"time" if name == "t" else name: value for name, value in data.to_dict().items()}
    ends = columns.pop("src"), columns.pop("dst")
    return _Stores(
        ends={PLAIN_EDGE: ends}, edge_data={PLAIN_EDGE: _with_rows(columns, len(ends[0]))}
    )


def _with_rows(columns: Columns, count: int) -> Columns:
    return {name: c for name, c in columns.items() if _shape(c)[:1] == (count,)}


def _shape(column: Any) -> tuple[int, ...]:
    return (len(column),) if isinstance(column, list) else tuple(getattr(column, "shape", ()))


def _holds_classes(column: Any) -> bool:
    return _shape(column)[1:] in ((), (1,)) and "int" in str(getattr(column, "dtype", ""))


# From tensors to a Graph


def _build(stores: _Stores, features: bool, weight: Any, time: Any) -> Graph:
    weights = _take_role(stores.edge_data, "weight", weight, WEIGHT_NAMES)
    on_edges = any(time in columns for columns in stores.edge_data.values())
    if not on_edges and any(time in columns for columns in stores.node_data.values()):
        times = {
            edge_type: _flat(stores.node_data[edge_type.src][time])[as_array(src)]
            for edge_type, (src, _) in stores.ends.items()
            if time in stores.node_data.get(edge_type.src, ())
        }
    else:
        times = _take_role(stores.edge_data, "time", time, TIME_NAMES)

    def kept(data: Mapping[Any, Columns]) -> dict[Any, Columns]:
        return {
            key: {n: _to_numpy(c) for n, c in columns.items() if features or len(_shape(c)) == 1}
            for key, columns in data.items()
        }

    return Graph.from_edges(
        stores.ends,
        num_nodes=stores.counts,
        weights=weights,
        times=times,
        node_data=kept(stores.node_data),
        edge_data=kept(stores.edge_data),
    )


def _take_role(
    data: Mapping[EdgeType, Columns], argument: str, given: Any, usual: Iterable[str]
) -> dict[EdgeType, Array]:
    """Remove the column that plays a role from every edge type that has one, and return those."""
    taken = {}
    for edge_type, columns in data.items():
        single = [name for name in usual if _shape(columns.get(name, [0]))[1:] in ((), (1,))]
        for name in single if given is None else [given]:
            if name in columns:
                taken[edge_type] = _flat(columns.pop(name))
                break
    if given not in (None, False) and not taken:
        known = sorted({repr(name) for columns in data.values() for name in columns})
        message = f"{argument} is {given!r}, but the edges have {listing(known) or 'no attribute'}."
        raise refusal("invalid-argument", message, argument=argument)
    return taken


def _flat(column: Any) -> Array:
    values = _to_numpy(column)
    return values[:, 0] if values.shape[1:] == (1,) else values


def _to_numpy(column: Any) -> Array:
    if is_a(column, "torch", "Tensor"):
        column = column.to_dense()
        column = column.float() if str(column.dtype) == "torch.bfloat16" else column
    return as_array(column)
