"""PyG's node and link loaders."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from workbench.adapters.pyg import event_loaders, subgraph_loaders
from workbench.adapters.pyg.batches import stores_of
from workbench.adapters.pyg.edges import positions
from workbench.adapters.pyg.sampler import NUMPY_MASK
from workbench.adapters.pyg.settings import read_sampler
from workbench.adapters.pyg.sorting import unsorted_graph
from workbench.adapters.pyg.stores import is_pair, structure_of
from workbench.adapters.torch.order import intended_order
from workbench.engine.pairs import read_pairs
from workbench.engine.parsing import read_request
from workbench.findings import WorkbenchError
from workbench.graph.arrays import Array, pair_keys, places_in
from workbench.graph.core import Graph
from workbench.graph.ids import PLAIN_NODE, as_array
from workbench.job.batch.plan import Epoch, Plan
from workbench.job.batch.reading import by_type, edge_type_in, node_type_in
from workbench.job.batch.tensors import Stored, stored_in
from workbench.registry import is_a


def read_loader(loader: Any) -> Plan | None:
    if is_a(loader, "torch_geometric", "NodeLoader", "LinkLoader"):
        return _read_plan(loader)
    if is_a(loader, "torch_geometric.loader", "NeighborSampler"):
        return _read_older_plan(loader)
    if is_a(loader, "torch_geometric", "TemporalDataLoader"):
        return event_loaders.read_loader(loader)
    return subgraph_loaders.read_loader(loader)


def given_columns(loader: Any) -> dict[str, Array]:
    """Return a node loader's ``seeds``, or a link loader's ``src`` and ``dst``."""
    given = loader.input_data
    if is_a(loader, "torch_geometric", "LinkLoader"):
        return {"src": as_array(given.row), "dst": as_array(given.col)}
    return {"seeds": as_array(given.node)}


def _read_plan(loader: Any) -> Plan:
    columns = given_columns(loader)
    sampler = loader.node_sampler if "seeds" in columns else loader.link_sampler
    data = _with_times(structure_of(*loader.data), sampler) if is_pair(loader.data) else loader.data
    graph, request = read_sampler(data, sampler)
    request = request.filled(sampler={"transform": loader.transform is not None})
    notes = [*unsorted_graph(graph, sampler)]
    stored = stored_in(loader.data, graph)
    plan = Plan(graph, data, request, Epoch(), type(sampler).__name__, notes=notes, stored=stored)
    if "seeds" in columns:
        return _with_nodes(plan, loader, columns["seeds"])
    return _with_links(plan, loader, columns["src"], columns["dst"])


def _with_times(data: Any, sampler: Any) -> Any:
    """Add the times that a sampler has read from a feature store. It requires sorted edges."""
    for role, name in (("node_time", "time"), ("edge_time", "edge_time")):
        times = getattr(sampler, role, None)
        for key, column in by_type({} if times is None else times).items():
            (data if key is None else data[key])[name] = column
    return data


def _with_nodes(plan: Plan, loader: Any, seeds: Array) -> Plan:
    graph, node_type = plan.graph, node_type_in(plan.graph, loader.input_data.input_type)
    own = stores_of(graph, loader.data)[0].get(node_type, {}).get("n_id")

    def seeds_in(batch: Any) -> Any:
        store = stores_of(graph, batch)[0][node_type]
        return store["n_id"][: store["batch_size"]].clone()

    epoch = _epoch(loader, node_type, seeds, seeds_in, own=own)
    plan = replace(plan.with_seeds({node_type: seeds}), epoch=epoch)
    given = getattr(loader, "input_nodes", None)  # kept from PyG 2.5 on
    given = given[-1] if loader.input_data.input_type and isinstance(given, tuple | list) else given
    if isinstance(given, np.ndarray) and given.dtype == bool and np.array_equal(given, seeds):
        # This is no suspect but a certain fault. The seeds are read as they were meant.
        meant = replace(plan.epoch, items={node_type: np.flatnonzero(given)})
        bug = replace(NUMPY_MASK.finding("pyg"), severity="error")
        return replace(plan, epoch=meant, refusals=(), notes=[*plan.notes, bug])
    return plan


def _with_links(plan: Plan, loader: Any, src: Array, dst: Array) -> Plan:
    graph, given = plan.graph, loader.input_data
    edge_type = edge_type_in(graph, given.input_type)
    items = np.arange(len(src)) if given.input_id is None else as_array(given.input_id)

    def inputs_in(batch: Any) -> Any:
        return stores_of(graph, batch)[1][edge_type]["input_id"].clone()

    def identities(_: Any, inputs: Array) -> Array:
        places = places_in(items, inputs)
        return pair_keys(src[places], dst[places], 2**32)

    epoch = _epoch(loader, edge_type, items, inputs_in, "seed edge")
    plan = replace(plan, epoch=replace(epoch, identities=identities))
    if plan.stored and given.label is not None and given.input_id is None:
        tensors = {**plan.stored.tensors, (edge_type, "edge_label"): given.label}
        plan = replace(plan, stored=Stored(tensors))
    try:
        read_pairs(graph, {edge_type: (src, dst)}, "edge_label_index")
    except WorkbenchError as error:
        return replace(plan, refusals=error.report.diagnostics)
    return plan


def _epoch(
    loader: Any,
    name: Any,
    items: Array,
    set_aside: Callable[[Any], Any],
    noun: str = "seed",
    own: Any = None,
) -> Epoch:
    """``own`` is the graph's own ``n_id``, which its batches then hold in place of positions."""
    order = intended_order(loader, len(items))
    return Epoch(
        {name: items[order.positions]},
        lambda ids: {name: as_array(positions(ids, own))},
        noun,
        order.may_drop,
        order.partial,
        order.shuffled,
        order.ranks,
        set_aside=set_aside,
    )


def _read_older_plan(loader: Any) -> Plan:
    """``torch_geometric.loader.NeighborSampler``, which yields ``(batch_size, n_id, adjs)``."""
    if loader.is_sparse_tensor:
        dst, src, _ = loader.adj_t.coo()
    else:
        src, dst = loader.edge_index
    graph = Graph.from_edges(src, dst, num_nodes=loader.adj_t.size(0))
    seeds = np.array(loader.dataset, dtype=np.int64)
    epoch = _epoch(loader, PLAIN_NODE, seeds, lambda b: b[1][: b[0]].clone())
    request = read_request(graph, fanouts=loader.sizes, like="pyg").filled(
        sampler={"pyg_lib": False}
    )
    return Plan(graph, None, request, epoch, type(loader).__name__)
