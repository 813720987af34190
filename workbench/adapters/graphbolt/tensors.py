"""The features and labels of a minibatch, and the feature store and item set behind them."""

import sys
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from workbench.adapters.graphbolt.batches import read_layer
from workbench.adapters.graphbolt.seeds import seed_items
from workbench.graph.arrays import Array
from workbench.graph.core import Graph
from workbench.graph.ids import as_array, outside
from workbench.job.batch.reading import Reading, by_type, edge_type_in, node_type_in, typed_nodes
from workbench.job.batch.tensors import Carried, Key, Lookup, has_numeric_rows


def _keyed(features: Mapping[Any, Any] | None) -> Iterator[tuple[Any, str, Any]]:
    """A feature's key is its name, or on a typed graph its type and its name."""
    for key, values in (features or {}).items():
        type_name, name = key if isinstance(key, tuple) else (None, key)
        if has_numeric_rows(values):
            yield type_name, name, values


def batch_tensors(minibatch: Any, graph: Graph, reading: Reading, source: Any) -> Iterator[Carried]:
    inputs = {}
    if minibatch.node_features:
        inputs = typed_nodes(graph, minibatch.input_nodes, "input_nodes")
    for type_name, name, values in _keyed(minibatch.node_features):
        node_type = node_type_in(graph, type_name)
        yield Carried(node_type, name, values, inputs[node_type])
    for type_name, (ids, labels) in seed_items(minibatch).items():
        if ids.ndim == 1 and has_numeric_rows(labels):
            yield Carried(node_type_in(graph, type_name), "labels", labels, ids, seeds=len(ids))
        elif ids.shape[1:] == (2,) and minibatch.labels is not None and has_numeric_rows(labels):
            edge_type, rows, ends = (
                edge_type_in(graph, type_name),
                np.arange(len(ids)),
                (ids[:, 0], ids[:, 1]),
            )
            yield Carried(edge_type, "link_labels", labels, rows, ends, len(ids), of_links=True)
    layers = zip(minibatch.sampled_subgraphs or (), minibatch.edge_features or (), strict=False)
    for hop, (subgraph, features) in enumerate([*layers][::-1]):
        for type_name, name, values in _keyed(features):
            layer, edge_type = read_layer(graph, subgraph, hop), edge_type_in(graph, type_name)
            if len((edges := layer.edges[edge_type]).src):
                src = layer.sources[edge_type.src].take(edges.src, mode="clip")
                ends = src, layer.destinations[edge_type.dst][edges.dst]
                yield Carried(edge_type, name, values, edges.ids, ends)


def fetched_tensors(graph: Graph, fetcher: Any) -> dict[Key, Any]:
    """Return what a ``FeatureFetcher`` reads from its store."""

    def read(key: tuple[str, Any, str], ids: Array) -> Any:
        return fetcher.feature_store.read(*key, sys.modules["torch"].tensor(ids).long())

    found: dict[Key, Any] = {}
    for domain, keys in (("node", fetcher.node_feature_keys), ("edge", fetcher.edge_feature_keys)):
        for type_name, names in by_type(keys or {}).items():
            if domain == "node":
                kind: Any = node_type_in(graph, type_name)
                count = graph.node_sets[kind].count
            else:
                kind = edge_type_in(graph, type_name)
                count = graph.edge_sets[kind].count
            found |= {
                (kind, n): Lookup(count, partial(read, (domain, type_name, n))) for n in names
            }
    return found


def listed_labels(
    graph: Graph, seeds: Mapping[Any, Array], labels: Mapping[Any, Any]
) -> dict[Key, Any]:
    """Return an item set's labels by node. A node that it lists twice may have two."""
    found: dict[Key, Any] = {}
    for type_name, ids in seeds.items():
        nodes = graph.node_sets[node_type_in(graph, type_name)]
        if ids.ndim == 1 and len(np.unique(ids)) == len(ids) and not len(outside(ids, nodes.count)):
            values = as_array(labels[type_name])
            found[nodes.type, "labels"] = table = np.resize(
                values, (nodes.count, *values.shape[1:])
            )
            table[ids] = values
    return found
