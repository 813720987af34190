"""A graph as PyG's ``Data`` or ``HeteroData``, and a sample as its loaders yield one."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from workbench.engine.links import Targets
from workbench.engine.samples import Sample
from workbench.exports.columns import (
    EdgeList,
    as_tensors,
    drawn_edges,
    edge_columns,
    id_tensor,
    is_plain,
    node_columns,
    read_features,
    require,
)
from workbench.graph import Graph
from workbench.graph.arrays import Array
from workbench.graph.types import EdgeType


def graph_to_pyg(graph: Graph, features: Any) -> Any:
    """Ids are int64 whatever the graph's dtype, since PyG's layers take no other."""
    nodes = {node_type: np.arange(nodes.count) for node_type, nodes in graph.node_sets.items()}
    edges = {t: EdgeList(e.src, e.dst, np.arange(e.count)) for t, e in graph.edge_sets.items()}
    return _data(graph, nodes, edges, features)


def sample_to_pyg(sample: Sample, features: Any) -> Any:
    """Return one subgraph in local ids, with ``n_id``, ``e_id`` and the seeds first."""
    batch, edges = sample.batch, drawn_edges(sample)
    data = _data(sample.graph, {t: table.ids for t, table in batch.nodes.items()}, edges, features)
    for node_type, table in batch.nodes.items():
        store = _store(data, sample.graph, node_type)
        met = [batch.known_after(hop, node_type) for hop in range(-1, len(batch.hops))]
        store.n_id, store.num_sampled_nodes = id_tensor(table.ids), np.diff([0, *met]).tolist()
        if table.num_seeds or len(batch.nodes) == 1:
            store.batch_size = table.num_seeds
        if table.roots is not None:
            store.batch = id_tensor(table.roots)
    for edge_type, drawn in edges.items():
        store = _store(data, sample.graph, edge_type)
        store.num_sampled_edges = list(drawn.per_hop)
        if drawn.ids is not None:
            store.e_id = id_tensor(drawn.ids)
    for edge_type, targets in sample.links.by_type.items() if sample.links else ():
        _add_links(_store(data, sample.graph, edge_type), targets)
    return data


def _add_links(store: Any, targets: Targets) -> None:
    """The targets come first and have the label 1. Their negatives follow, with 0."""
    sources = targets.src_index.repeat(targets.negative_index.shape[1])
    src = np.concatenate([targets.src_index, sources])
    dst = np.concatenate([targets.dst_index, targets.negative_index.ravel()])
    store.edge_label_index = id_tensor(np.stack([src, dst]))
    store.edge_label = id_tensor(np.arange(len(src)) < len(targets.src_index), np.float32)


def _data(
    graph: Graph, nodes: Mapping[str, Array], edges: Mapping[EdgeType, EdgeList], features: Any
) -> Any:
    chosen = read_features(graph, features)
    classes = require("torch_geometric", "to_pyg").data
    data = classes.Data() if is_plain(graph) else classes.HeteroData()
    node_names: set[str] = set()
    for node_type, ids in nodes.items():
        node_set, store = graph.node_set(node_type), _store(data, graph, node_type)
        tensors = as_tensors(node_columns(node_set, ids, "x", chosen.get(node_type)))
        if label := node_set.data.label_name:
            tensors["y"] = tensors.pop(label).reshape(len(ids), *node_set.data.label_shape)
        for name, tensor in tensors.items():
            store[name] = tensor
        store.num_nodes = len(ids)
        node_names |= tensors.keys()
    for edge_type, drawn in edges.items():
        store = _store(data, graph, edge_type)
        columns = edge_columns(graph.edge_set(edge_type), drawn.ids, "edge_weight")
        for name, tensor in as_tensors(columns).items():
            # Data keeps both kinds in one store, and edge_label means a link's target there.
            shared = is_plain(graph) and name in node_names
            store["edge_attr" if name == "features" else f"edge_{name}" if shared else name] = (
                tensor
            )
        store.edge_index = id_tensor(np.stack([drawn.src, drawn.dst]))
    return data


def _store(data: Any, graph: Graph, key: str | EdgeType) -> Any:
    return data if is_plain(graph) else data[key if isinstance(key, str) else tuple(key)]
