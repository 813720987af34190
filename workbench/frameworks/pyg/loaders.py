"""PyG's node, link and subgraph loaders."""

import copy
import sys
from collections.abc import Mapping
from dataclasses import replace
from types import MethodType
from typing import Any

import numpy as np

from workbench.batches.options import Options
from workbench.batches.plan import Epoch, Items, Plan, remainder, unknown_rule
from workbench.batches.reading import by_type, edge_type_in, node_type_in
from workbench.frameworks.pyg.batches import BIDIRECTIONAL, INDUCED, positions, stores_of
from workbench.graph import Graph
from workbench.graph.ids import as_array
from workbench.graph.types import PLAIN_NODE
from workbench.readers.conversions import converted
from workbench.registry import is_a
from workbench.sampling.conventions import convention
from workbench.sampling.known_bugs import known_bugs
from workbench.sampling.pairs import read_pairs
from workbench.sampling.request import Request
from workbench.sampling.seeds import read_seeds

_UNRULY = {"directional": "", "bidirectional": BIDIRECTIONAL, "induced": INDUCED}


def read_loader(loader: Any) -> Plan | None:
    if is_a(loader, "torch_geometric", "NodeLoader", "LinkLoader"):
        return _read_plan(loader)
    if is_a(loader, "torch_geometric.loader", "NeighborSampler"):
        return _read_older_plan(loader)
    if is_a(loader, "torch_geometric", "GraphSAINTSampler", "ShaDowKHopSampler"):
        return _read_subgraph_plan(loader)
    return None


def _read_plan(loader: Any) -> Plan:
    links = is_a(loader, "torch_geometric", "LinkLoader")
    sampler = loader.link_sampler if links else loader.node_sampler
    graph, options, claims = converted(loader.data), Options(like="pyg"), unknown_rule(sampler)
    node_times = None
    if is_a(sampler, "torch_geometric", "NeighborSampler"):
        graph, node_times = _as_sampled(loader.data, graph, sampler)
        fanouts = sampler.num_neighbors.get_values(getattr(sampler, "edge_types", None))
        options = Options(
            like="pyg",
            fanouts=fanouts or None,
            strategy=None if sampler.edge_weight is None else "weighted",
            replace=bool(sampler.replace),
        )
        claims = {"unruly": _UNRULY[sampler.subgraph_type.value], "may_run_short": ""}
    if links:
        return Plan(graph, loader.data, options, _link_epoch(loader, graph), claims, node_times)
    epoch, request = _node_epoch(loader, graph, getattr(sampler, "disjoint", False))
    bugs = tuple(known_bugs(graph, request))
    if request.numpy_mask:  # no suspect but a certain fault, and the cause of all else found
        notes = tuple(replace(bug, severity="error") for bug in bugs)
        return Plan(graph, loader.data, options, epoch, claims, node_times, notes=notes)
    return Plan(graph, loader.data, options, epoch, claims, node_times, bugs=bugs)


def _as_sampled(data: Any, graph: Graph, sampler: Any) -> tuple[Graph, dict[str, Any] | None]:
    """Convert the graph with the weights and times that the sampler uses."""
    node_stores, edge_stores = stores_of(graph, data)
    order = {edge_type_in(graph, name): perm for name, perm in by_type(sampler.perm).items()}

    def name_of(copies: Any, on_edges: bool) -> str | None:
        """The sampler keeps a sorted copy of each attribute, but not its name."""
        if copies is None:
            return None
        key, kept = next(iter(by_type(copies).items()))
        if on_edges:
            key = edge_type_in(graph, tuple(key.split("__")) if isinstance(key, str) else key)
        store = edge_stores[key] if on_edges else node_stores[node_type_in(graph, key)]
        perm = order.get(key) if on_edges else None
        alike = (item for item in store.items() if getattr(item[1], "shape", None) == kept.shape)
        for name, column in alike:
            if column.dtype == kept.dtype and kept.equal(column if perm is None else column[perm]):
                return name
        return None

    weight = name_of(sampler.edge_weight, True)
    time = name_of(sampler.edge_time, True) or name_of(sampler.node_time, False)
    if weight or time:
        graph = converted(data, weight=weight, time=time)
    if sampler.node_time is None:
        return graph, None
    return graph, {
        node_type_in(graph, t): as_array(c) for t, c in by_type(sampler.node_time).items()
    }


def _node_epoch(loader: Any, graph: Graph, disjoint: bool) -> tuple[Epoch, Request]:
    """Read the seeds as they were meant: PyG takes a NumPy mask for the ids 0 and 1."""
    given, name = loader.input_nodes, loader.input_data.input_type
    given = given[1] if name is not None and isinstance(given, tuple | list) else given
    masked = isinstance(given, np.ndarray) and given.dtype == bool
    node_type, rules = node_type_in(graph, name), convention("pyg")
    seeds = read_seeds(graph, {node_type: given if masked else loader.input_data.node}, rules)
    own = stores_of(graph, loader.data)[0][node_type].get("n_id")

    def items_in(batch: Any) -> Items:
        store = stores_of(graph, batch)[0][node_type]
        return {node_type: as_array(positions(store["n_id"][: store["batch_size"]], own))}

    times: Mapping[str, Any] | None = {} if disjoint else None  # each seed has its own copy
    request = Request(rules, seeds.ids, graph.edge_types, seed_times=times, numpy_mask=masked)
    return _epoch(loader, seeds.ids, items_in, "seed"), request


def _link_epoch(loader: Any, graph: Graph) -> Epoch:
    given = loader.input_data
    edge_type = edge_type_in(graph, given.input_type)
    read_pairs(graph, {edge_type: (given.row, given.col)}, "edge_label_index")
    items = np.arange(len(given.row)) if given.input_id is None else as_array(given.input_id)

    def items_in(batch: Any) -> Items:
        return {edge_type: as_array(stores_of(graph, batch)[1][edge_type]["input_id"])}

    return _epoch(loader, {edge_type: items}, items_in, "seed edge")


def _epoch(loader: Any, items: Items, items_in: Any, noun: str) -> Epoch:
    order = getattr(loader.batch_sampler, "sampler", loader.sampler)
    by_design = is_a(order, "torch", "DistributedSampler", "WeightedRandomSampler")
    partial = f"{type(order).__name__} picks its own share" if by_design else ""
    size, drops = (getattr(loader.batch_sampler, name, 0) for name in ("batch_size", "drop_last"))
    return Epoch(items, items_in, noun, remainder(items, size, bool(drops)), partial)


def _read_older_plan(loader: Any) -> Plan:
    """``torch_geometric.loader.NeighborSampler``, which yields ``(batch_size, n_id, adjs)``."""
    if loader.is_sparse_tensor:
        dst, src, _ = loader.adj_t.coo()
    else:
        src, dst = loader.edge_index
    graph = Graph.from_edges(src, dst, num_nodes=loader.adj_t.size(0))
    seeds = {PLAIN_NODE: np.array(loader.dataset, dtype=np.int64)}
    epoch = _epoch(loader, seeds, lambda b: {PLAIN_NODE: as_array(b[1][: b[0]])}, "seed")
    return Plan(graph, None, Options(like="pyg", fanouts=loader.sizes), epoch)


def _read_subgraph_plan(loader: Any) -> Plan:
    """GraphSAINT and ShaDow, whose batches have ``n_id`` only if their graph does."""
    epoch = Epoch({}, lambda _: {}, partial=f"{type(loader).__name__} does not list its seeds")
    plan = Plan(
        converted(loader.data), loader.data, Options(like="pyg"), epoch, unknown_rule(loader)
    )
    if "n_id" in loader.data:
        return plan
    copied = copy.copy(loader)
    copied.data = loader.data.__class__(num_nodes=loader.data.num_nodes)
    copied.data.n_id = sys.modules["torch"].arange(loader.data.num_nodes)
    copied.collate_fn = MethodType(loader.collate_fn.__func__, copied)
    return replace(plan, stand_in=copied)
