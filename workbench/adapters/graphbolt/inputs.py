"""What a model takes from a minibatch, and copies of a minibatch with other values."""

import copy
from typing import Any

from workbench.adapters.dgl.inputs import edit_by_type
from workbench.adapters.graphbolt.batches import is_batch
from workbench.graph.core import Graph
from workbench.job.batch.reading import node_type_in
from workbench.job.batch.redrawing import Edit
from workbench.job.batch.tensors import features_among


def model_inputs(minibatch: Any) -> dict[str, Any] | None:
    if not is_batch(minibatch):
        return None
    stores: dict[Any, dict[str, Any]] = {}
    for key, values in (minibatch.node_features or {}).items():
        type_name, name = key if isinstance(key, tuple) else (None, key)
        stores.setdefault(type_name, {})[name] = values
    x = {t: store[name] for t, store in stores.items() if (name := features_among(store))}
    ids = minibatch.input_nodes
    return {"blocks": minibatch.blocks, "x": x.get(None, x or ids), "n_id": ids}


def edit_batch(minibatch: Any, graph: Graph, edit: Edit) -> Any:
    if not is_batch(minibatch):
        return None
    copied = copy.copy(minibatch)
    vars(copied).pop("_blocks", None)  # a model writes its features into them
    copied.node_features = minibatch.node_features and dict(minibatch.node_features)
    for key, values in (minibatch.node_features or {}).items():
        type_name, name = key if isinstance(key, tuple) else (None, key)
        if edit.applies_to(name):
            copied.node_features[key] = edit.change(node_type_in(graph, type_name), values)
    if "labels" in edit.uses and minibatch.labels is not None:
        copied.labels = edit_by_type(minibatch.labels, graph, edit)
    if "ids" in edit.uses:
        outermost, *inner = minibatch.sampled_subgraphs
        outermost = copy.copy(outermost)
        outermost.original_row_node_ids = edit_by_type(outermost.original_row_node_ids, graph, edit)
        copied.sampled_subgraphs = [outermost, *inner]
        copied.input_nodes = edit_by_type(minibatch.input_nodes, graph, edit)
    return copied
