"""What a model takes from one of PyG's batches, and copies of a batch with other values."""

import copy
from typing import Any

from workbench.adapters.pyg import events
from workbench.adapters.pyg.batches import is_batch, stores_of
from workbench.adapters.pyg.graph import is_data, is_typed
from workbench.adapters.pyg.tensors import tensors_of
from workbench.graph.core import Graph
from workbench.job.batch.redrawing import Edit


def model_inputs(batch: Any) -> dict[str, Any] | None:
    """Nodes that have no features go by their ids, as for a table of embeddings."""
    if not is_data(batch):
        return {"n_id": batch[1], "adjs": batch[2]} if _is_older(batch) else None
    if is_typed(batch):
        names = batch.keys()
        parts = {name: _collected(batch, name) for name in names}
        if len(parts.get("edge_label_index", ())) == 1:
            (parts["edge_label_index"],) = parts["edge_label_index"].values()
    else:
        parts = batch.to_dict()
    x, edges = parts.get("x", parts.get("n_id")), parts.get("edge_index", parts.get("adj_t"))
    return {"x": x, "edge_index": edges, **parts}


def _collected(batch: Any, name: str) -> Any:
    stores = [*batch.node_items(), *batch.edge_items()]
    return {key: store[name] for key, store in stores if name in store} or batch[name]


def _is_older(batch: Any) -> bool:
    return is_batch(batch) and isinstance(batch, list | tuple) and not events.is_batch(batch)


def edit_batch(batch: Any, graph: Graph, edit: Edit) -> Any:
    if _is_older(batch):
        size, ids, adjs = batch
        return size, edit.change(graph.node_types[0], ids) if "ids" in edit.uses else ids, adjs
    if not is_data(batch):
        return copy.copy(batch) if events.is_batch(batch) else None
    copied = copy.copy(batch)
    for node_type, store in stores_of(graph, copied)[0].items():
        if "n_id" in store and edit.uses:
            count = len(store["n_id"])
            for name, values in {**tensors_of(store), "n_id": store["n_id"]}.items():
                fits = len(values) == count or (name == "y" and len(values) < count)
                if fits and "edge" not in name and edit.applies_to(name):
                    store[name] = edit.change(node_type, values)
    return copied
