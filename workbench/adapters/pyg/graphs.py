"""PyG's ``Data``, ``HeteroData`` and ``TemporalData``, and torch-sparse's matrix."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from workbench.adapters.pyg.stores import is_pair, structure_of
from workbench.adapters.torch import matrices
from workbench.graph.types import PLAIN_EDGE, PLAIN_NODE, EdgeType
from workbench.io.framework_graphs import Stores, Tensors, shape_of
from workbench.io.sparse_matrices import Entries, entries_of, sparse_entries
from workbench.registry import is_a


def is_data(obj: Any) -> bool:
    return is_a(obj, "torch_geometric", "Data", "HeteroData")


def is_typed(data: Any) -> bool:
    return is_a(data, "torch_geometric", "HeteroData")


def is_events(obj: Any) -> bool:
    return is_a(obj, "torch_geometric", "TemporalData")


def read_graph(data: Any) -> Stores | None:
    if is_pair(data):
        return _read_data(structure_of(*data))
    if is_events(data):
        return _read_events(data)
    return _read_data(data) if is_data(data) else None


def graph_members(data: Any) -> dict[Hashable, Any] | None:
    if not is_a(data, "torch_geometric", "BaseData"):
        return None
    return {(store._key, name): value for store in data.stores for name, value in store.items()}


def read_matrix(matrix: Any) -> Entries | None:
    if not is_a(matrix, "torch_sparse", "SparseTensor"):
        return None
    rows, columns, values = matrix.coo()
    return entries_of(rows, columns, values, matrix.sparse_sizes())


def adjacency_entries(adj: Any) -> Entries:
    """Return the entries of ``adj`` or ``adj_t``, which may be a dense tensor too."""
    return sparse_entries(adj) or matrices.tensor_entries(adj.to_sparse())


def _read_data(data: Any) -> Stores:
    stores, typed = Stores(), is_typed(data)
    for edge_type, store in data.edge_items() if typed else [(PLAIN_EDGE, data.stores[0])]:
        edge_type, columns = EdgeType(*edge_type), {}
        if "edge_index" in store:
            src, dst = store["edge_index"]
            names = [name for name in store.edge_attrs() if not name.startswith("edge_label_index")]
            columns = {name: store[name] for name in names if name != "edge_index"}
        elif layout := next((name for name in ("adj_t", "adj") if name in store), None):
            rows, across, values, _ = adjacency_entries(store[layout])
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
                columns["label"] = classes.reshape(-1)
                if classes.ndim == 1:
                    del columns["y"]
            stores.node_data[node_type] = columns
    return stores


def _read_events(data: Any) -> Stores:
    columns = {"time" if name == "t" else name: value for name, value in data.to_dict().items()}
    ends = columns.pop("src"), columns.pop("dst")
    return Stores(
        ends={PLAIN_EDGE: ends}, edge_data={PLAIN_EDGE: _with_rows(columns, len(ends[0]))}
    )


def _with_rows(columns: Tensors, count: int) -> Tensors:
    return {name: c for name, c in columns.items() if shape_of(c)[:1] == (count,)}


def _holds_classes(column: Any) -> bool:
    return shape_of(column)[1:] in ((), (1,)) and "int" in str(getattr(column, "dtype", ""))
