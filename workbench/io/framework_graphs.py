"""A framework's graph as a ``Graph``, with its own node ids, edge ids and id dtype."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from workbench.findings import Fix, refusal
from workbench.findings.words import listing
from workbench.graph import Graph
from workbench.graph.arrays import Array
from workbench.graph.ids import as_array, dtype_name
from workbench.graph.types import EdgeType
from workbench.io.sparse_matrices import matrix_graph, sparse_entries
from workbench.registry import ask

WEIGHT_NAMES = ("weight", "edge_weight", "weights")
TIME_NAMES = ("time", "edge_time", "timestamp")


Tensors = dict[str, Any]


@dataclass
class Stores:
    """A framework's own tensors, by type."""

    counts: dict[str, int] = field(default_factory=dict)
    ends: dict[EdgeType, tuple[Any, Any]] = field(default_factory=dict)
    node_data: dict[str, Tensors] = field(default_factory=dict)
    edge_data: dict[EdgeType, Tensors] = field(default_factory=dict)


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

    >>> import numpy as np
    >>> to_graph(np.array([[0, 5], [5, 2]], dtype="int32"))
    Graph(6 nodes, 2 edges, int32 ids)
    """
    if isinstance(obj, Graph):
        return obj
    if entries := sparse_entries(obj):
        return matrix_graph(*entries)
    if stores := ask(lambda framework: framework.read_graph(obj)):
        return build_graph(stores, features, weight, time)
    if getattr(obj, "ndim", 0) == 2 and len(obj) == 2:
        return Graph.from_edges(obj[0], obj[1])
    raise refusal(
        "invalid-argument",
        f"graph is {type(obj).__name__}, but must be a Graph, a graph of DGL, GraphBolt or PyG, "
        "a sparse matrix, or an edge_index of shape (2, edges).",
        fixes=[Fix("Load it first", "graph = wb.load(graph)")],
        argument="graph",
    )


def shape_of(column: Any) -> tuple[int, ...]:
    return (len(column),) if isinstance(column, list) else tuple(getattr(column, "shape", ()))


def build_graph(stores: Stores, features: bool, weight: Any, time: Any) -> Graph:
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

    def kept(data: Mapping[Any, Tensors]) -> dict[Any, Tensors]:
        return {
            key: {
                n: dense_numpy(c) for n, c in columns.items() if features or len(shape_of(c)) == 1
            }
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
    data: Mapping[EdgeType, Tensors], argument: str, given: Any, usual: Iterable[str]
) -> dict[EdgeType, Array]:
    """Remove the column that plays a role from every edge type that has one, and return those."""
    taken = {}
    for edge_type, columns in data.items():
        single = [name for name in usual if shape_of(columns.get(name, [0]))[1:] in ((), (1,))]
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
    values = dense_numpy(column)
    return values[:, 0] if values.shape[1:] == (1,) else values


def unwrapped(tensor: Any) -> Any:
    """PyG's ``EdgeIndex`` and its rows have no memory of their own."""
    return tensor.as_tensor() if hasattr(tensor, "as_tensor") else tensor


def dense_numpy(column: Any) -> Array:
    """Return a column as NumPy, which has neither sparse arrays nor bfloat16."""
    if hasattr(column, "to_dense"):
        column = column.to_dense()
        column = column.float() if dtype_name(column.dtype) == "bfloat16" else column
    return as_array(column)
