"""The edges, weights and times that a loader samples by, as a ``Graph``."""

import copy
from typing import Any, NamedTuple

import numpy as np
import torch
from torch_geometric.utils import index_sort

from workbench.findings import Fix, refusal
from workbench.findings.words import listing
from workbench.frameworks.pyg.graphs import is_data, is_typed, read_graph
from workbench.frameworks.pyg.stores import is_pair, structure_of
from workbench.frameworks.torch.serving import with_defaults
from workbench.graph import Graph
from workbench.graph.arrays import Array, frozen
from workbench.graph.ids import as_array
from workbench.graph.sets import EdgeSet
from workbench.graph.types import PLAIN_EDGE, PLAIN_NODE, EdgeType
from workbench.readers.framework_graphs import Stores, build_graph

SORTS_STABLY_PAST = 2**15
"""PyG's sort of fewer edges is not stable. It is used for those, so that batches come out equal."""


class Structure(NamedTuple):
    """The tensors are the user's own, by type."""

    graph: Graph
    is_typed: bool
    edge_types: list[EdgeType]
    """The user's own. A graph that has none is given an empty one."""
    weights: dict[EdgeType, Any]
    edge_times: dict[EdgeType, Any]
    node_times: dict[str, Any]
    edge_ids: dict[EdgeType, Array]
    """The user's id of each of ``graph``'s edges, for the types whose order was changed."""
    dtype: Any
    """That of a batch's ids."""

    @property
    def timed_types(self) -> tuple[EdgeType, ...]:
        types = self.graph.edge_types
        return tuple(t for t in types if t in self.edge_times or t.src in self.node_times)


def read_structure(
    data: Any, weight_attr: str | None, time_attr: str | None, is_sorted: bool
) -> Structure:
    if not (is_data(data) or is_pair(data)):
        raise refusal(
            "invalid-argument",
            f"data is a {type(data).__name__}, but must be a Data, a HeteroData, or a pair of a "
            "FeatureStore and a GraphStore.",
            fixes=[Fix("Take the graph out of its dataset", "data = dataset[0]")],
            argument="data",
        )
    data = data if is_pair(data) else _by_matrices(data)
    presorted = _in_csc(data)
    if is_pair(data):
        data = _with_columns(*data, weight_attr, time_attr)
    stores = read_graph(data)
    assert stores
    nodes, edges = _stores_by_type(data)
    weights = _column(edges, weight_attr)
    edge_times, node_times = _column(edges, time_attr), _column(nodes, time_attr)
    if node_times and not is_typed(data):  # one store holds both kinds
        edge_times, node_times = (
            ({}, node_times) if data.is_node_attr(time_attr) else (edge_times, {})
        )
    if weight_attr is not None and not weights:
        raise _not_found("weight_attr", weight_attr, data)
    if time_attr is not None and not (edge_times or node_times):
        raise _not_found("time_attr", time_attr, data)
    if edge_times and node_times:
        message = f"time_attr is {time_attr!r}, which both nodes and edges have. Rename one."
        raise refusal("invalid-argument", message, argument="time_attr")

    none, first = np.empty(0, np.int64), next(iter(stores.counts), PLAIN_NODE)
    bare = Stores(stores.counts, stores.ends or {EdgeType(first, "none", first): (none, none)})
    bare.node_data = {t: {"time": times} for t, times in node_times.items()}
    for name, columns in (("weight", weights), ("time", edge_times)):
        for edge_type, column in columns.items():
            bare.edge_data.setdefault(edge_type, {})[name] = column
    graph = build_graph(bare, False, None, "time" if time_attr else None)
    dtype = torch.int32 if graph.id_dtype == "int32" else torch.int64
    edge_sets = [*graph.edge_sets.values()]
    orders = {
        edges.type: as_array(index_sort(torch.tensor(edges.dst).to(dtype))[1])
        for edges in edge_sets
        if edges.count <= SORTS_STABLY_PAST
        and not (is_sorted or edges.times is not None or edges.type in presorted)
    }
    edge_sets = [_reordered(e, orders[e.type]) if e.type in orders else e for e in edge_sets]
    edge_sets = [with_defaults(e, weighted=bool(weights), timed=bool(time_attr)) for e in edge_sets]
    graph = Graph(graph.node_sets.values(), edge_sets, graph.id_dtype)
    return Structure(
        graph, is_typed(data), [*stores.ends], weights, edge_times, node_times, orders, dtype
    )


def _by_matrices(data: Any) -> Any:
    """Where there are both, PyG samples by ``adj_t``, and not by ``edge_index``."""
    data = copy.copy(data)
    for store in data.edge_stores:
        if "edge_index" in store and ("adj_t" in store or "adj" in store):
            del store["edge_index"]
    return data


def _in_csc(data: Any) -> set[Any]:
    """Return the edge types that PyG finds sorted by destination."""
    if is_pair(data):
        attrs = data[1].get_all_edge_attrs()
        names = [a.edge_type for a in attrs if a.is_sorted or a.layout.value == "csc"]
    else:
        names = [store._key for store in data.edge_stores if "edge_index" not in store]
    return {name or PLAIN_EDGE for name in names}


def _reordered(edges: EdgeSet, order: Array) -> EdgeSet:
    weights = None if edges.weights is None else frozen(edges.weights[order])
    src, dst = frozen(edges.src[order]), frozen(edges.dst[order])
    return EdgeSet(edges.type, edges.shape, src, dst, weights)


def _stores_by_type(data: Any) -> tuple[dict[str, Any], dict[EdgeType, Any]]:
    if is_typed(data):
        return dict(data.node_items()), {EdgeType(*t): store for t, store in data.edge_items()}
    return {PLAIN_NODE: data.stores[0]}, {PLAIN_EDGE: data.stores[0]}


def _column(stores: dict[Any, Any], name: str | None) -> dict[Any, Any]:
    return {kind: store[name] for kind, store in stores.items() if name in store}


def _not_found(argument: str, name: str, data: Any) -> Exception:
    known = listing(sorted({repr(key) for store in data.stores for key in store}), most=20)
    return refusal(
        "invalid-argument", f"{argument} is {name!r}, but the graph has {known}.", argument=argument
    )


def _with_columns(features: Any, edges: Any, *names: str | None) -> Any:
    """Return the stores' edges as PyG's own graph, with some whole tensors read into it."""
    data = structure_of(features, edges)
    for attr in map(copy.copy, features.get_all_tensor_attrs()):
        if attr.attr_name in names:
            attr.index = None
            store = data[attr.group_name] if is_typed(data) else data
            store[attr.attr_name] = features.get_tensor(attr)
    return data
