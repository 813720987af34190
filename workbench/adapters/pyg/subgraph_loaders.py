"""PyG's loaders of subgraphs and of walks. A subgraph has ``n_id`` only if its graph does."""

import copy
import sys
from dataclasses import replace
from functools import partial
from types import MethodType
from typing import Any

import numpy as np

from workbench.adapters.pyg.batches import stores_of
from workbench.adapters.pyg.edges import positions
from workbench.adapters.pyg.settings import read_sampler
from workbench.adapters.pyg.tensors import tensors_of
from workbench.adapters.torch.order import intended_order
from workbench.engine.parsing import read_request
from workbench.engine.request import INDUCED, WALKS
from workbench.graph.arrays import Array, cells
from workbench.graph.core import Graph
from workbench.graph.ids import as_array
from workbench.job.batch.plan import Epoch, Items, Plan
from workbench.job.batch.tensors import Key, Lookup, Stored, as_lookup
from workbench.registry import is_a


def read_loader(loader: Any) -> Plan | None:
    if is_a(loader, "torch_geometric", "ClusterLoader"):
        return _read_clusters(loader)
    model = getattr(getattr(loader, "collate_fn", None), "__self__", None)
    if is_a(model, "torch_geometric", "Node2Vec"):
        return _read_node2vec(model)
    if not is_a(
        loader, "torch_geometric", "GraphSAINTSampler", "ShaDowKHopSampler", "RandomNodeLoader"
    ):
        return None
    plan = _plan(loader, loader.data)
    if is_a(loader, "torch_geometric", "RandomNodeLoader"):
        plan = replace(plan, epoch=_every_node(plan, loader))
    numbered = copy.copy(loader.data)
    for store in (store for store in numbered.node_stores if "n_id" not in store):
        store.n_id = sys.modules["torch"].arange(store.num_nodes)
    return replace(plan, stand_in=_copy_with(loader, data=numbered))


def _plan(loader: Any, data: Any) -> Plan:
    name, (graph, request) = type(loader).__name__, read_sampler(data, loader)
    request = replace(request, scheme=INDUCED)
    return Plan(graph, data, request, Epoch(partial=f"{name} does not list its seeds"), name)


def _read_node2vec(model: Any) -> Plan:
    """Its loader yields windows of walks, and then random ones as negatives."""
    src, dst = cells(as_array(model.rowptr))[0], as_array(model.col)
    graph = Graph.from_edges(src, dst, num_nodes=model.num_nodes)
    request = read_request(graph, like="pyg", scheme=WALKS, p=model.p, q=model.q)
    return Plan(
        graph, None, request, Epoch(partial="a window need not begin at a seed"), "Node2Vec"
    )


def _every_node(plan: Plan, loader: Any) -> Epoch:
    graph, own = plan.graph, stores_of(plan.graph, plan.source)[0]

    def set_aside(batch: Any) -> dict[str, Any]:
        return {t: store["n_id"].clone() for t, store in stores_of(graph, batch)[0].items()}

    def items_in(nodes: dict[str, Any]) -> Items:
        return {t: as_array(positions(ids, own[t].get("n_id"))) for t, ids in nodes.items()}

    order = intended_order(loader, len(loader.dataset))
    whole = len(order.positions) == len(loader.dataset) and not order.may_drop
    nodes = {node_type: np.arange(nodes.count) for node_type, nodes in graph.node_sets.items()}
    partial = order.partial or ("" if whole else "the loader leaves some parts out")
    return Epoch(nodes, items_in, "node", partial=partial, set_aside=set_aside)


def _copy_with(loader: Any, **changes: Any) -> Any:
    copied = copy.copy(loader)
    vars(copied).update(changes, _iterator=None)
    copied.collate_fn = MethodType(loader.collate_fn.__func__, copied)
    return copied


def _read_clusters(loader: Any) -> Plan:
    """``ClusterData`` keeps only a reordered graph, so its ids are turned back to the user's."""
    clusters, torch = loader.cluster_data, sys.modules["torch"]
    partition, reordered = clusters.partition, clusters.data
    if not hasattr(partition, "indptr"):  # up to PyG 2.5
        indptr, index, by_source = partition.rowptr, partition.col, True
    else:
        indptr, index, by_source = (
            partition.indptr,
            partition.index,
            partition.sparse_format == "csr",
        )
    nodes = as_array(partition.node_perm)
    node_places, edge_places = np.argsort(nodes), np.argsort(as_array(partition.edge_perm))
    ends = np.stack([cells(as_array(indptr))[0], as_array(index)])
    edge_index = nodes[ends if by_source else ends[::-1]][:, edge_places]
    data = type(reordered)(edge_index=torch.from_numpy(edge_index), num_nodes=len(nodes))
    for name, places in (("n_id", node_places), ("e_id", edge_places)):
        if name in reordered:
            data[name] = reordered[name][places]
    plan = _plan(loader, data)

    numbered = copy.copy(clusters)
    numbered.data = copy.copy(reordered)
    numbered.data.n_id = reordered.n_id if "n_id" in reordered else partition.node_perm
    return replace(
        plan,
        epoch=_every_node(plan, loader),
        stored=Stored(_in_first_order(plan.graph, reordered, node_places, edge_places)),
        stand_in=_copy_with(loader, cluster_data=numbered),
    )


def _in_first_order(graph: Graph, data: Any, nodes: Array, edges: Array) -> dict[Key, Any]:
    def read(reordered: Lookup, places: Array, ids: Array) -> Any:
        return reordered.read(places[ids])

    found: dict[Key, Any] = {}
    for name, tensor in tensors_of(data.stores[0]).items():
        of_edges = len(tensor) == len(edges) and (len(edges) != len(nodes) or "edge" in name)
        kind, places = (graph.edge_types[0], edges) if of_edges else (graph.node_types[0], nodes)
        if len(tensor) == len(places):
            found[kind, name] = Lookup(len(places), partial(read, as_lookup(tensor), places))
    return found
