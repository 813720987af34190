"""A ``(FeatureStore, GraphStore)`` pair, which PyG's loaders take in place of a ``Data``."""

import copy
import sys
from functools import partial
from typing import Any

import numpy as np

from workbench.graph.arrays import Array, cells
from workbench.graph.core import Graph
from workbench.graph.ids import as_array
from workbench.job.batch.reading import edge_type_in, node_type_in
from workbench.job.batch.tensors import Key, Lookup
from workbench.registry import is_a


def is_pair(obj: Any) -> bool:
    if not (isinstance(obj, tuple) and len(obj) == 2):
        return False
    return is_a(obj[0], "torch_geometric", "FeatureStore") and is_a(
        obj[1], "torch_geometric", "GraphStore"
    )


def structure_of(features: Any, edges: Any) -> Any:
    """Return a ``Data`` or ``HeteroData`` of just the edges, in the order that ``e_id`` counts."""
    classes, torch = sys.modules["torch_geometric.data"], sys.modules["torch"]
    # Of several layouts for one type, a sampler takes CSC, and else COO.
    by_preference = sorted(
        edges.get_all_edge_attrs(), key=lambda a: ("csr", "coo", "csc").index(a.layout.value)
    )
    attrs = {attr.edge_type: attr for attr in by_preference}
    typed = None not in attrs
    data = classes.HeteroData() if typed else classes.Data()
    counts: dict[Any, int] = {}
    for edge_type, attr in attrs.items():
        src, dst = map(as_array, edges.get_edge_index(attr))
        src = cells(src)[0] if attr.layout.value == "csr" else src
        dst = cells(dst)[0] if attr.layout.value == "csc" else dst
        (data[edge_type] if typed else data).edge_index = torch.from_numpy(np.stack([src, dst]))
        sizes = attr.size or [int(ids.max(initial=-1)) + 1 for ids in (src, dst)]
        for end, size in zip(edge_type[::2] if typed else (None, None), sizes, strict=True):
            counts[end] = max(counts.get(end, 0), size)
    for attr in features.get_all_tensor_attrs():
        if attr.group_name in counts and attr.attr_name == "x":
            counts[attr.group_name] = max(counts[attr.group_name], _length(features, attr))
    for node_type, count in counts.items():
        (data[node_type] if typed else data).num_nodes = count
    return data


def feature_tensors(features: Any, graph: Graph) -> dict[Key, Any]:
    tensors: dict[Key, Any] = {}
    for attr in features.get_all_tensor_attrs():
        group, length = attr.group_name, _length(features, attr)
        kind: Any
        if isinstance(group, tuple) and None not in group:
            kind = edge_type_in(graph, group)
        elif isinstance(group, tuple) or (group is None and attr.attr_name.startswith("edge")):
            kind = edge_type_in(graph, None)
        elif group is None or group in graph.node_sets:
            kind = node_type_in(graph, group)
        else:
            continue
        tensors[kind, attr.attr_name] = Lookup(length, partial(_read, features, attr))
    return tensors


def _length(features: Any, attr: Any) -> int:
    return int(features.get_tensor_size(_at(attr, None))[0])


def _read(features: Any, attr: Any, ids: Array) -> Any:
    return features.get_tensor(_at(attr, sys.modules["torch"].tensor(ids).long()))


def _at(attr: Any, index: Any) -> Any:
    attr = copy.copy(attr)
    attr.index = index
    return attr
