"""What a model takes from one of DGL's batches, and copies of a batch with other values."""

from collections.abc import Mapping
from typing import Any

from workbench.adapters.dgl.batches import DGL_ID, is_batch, is_graph
from workbench.graph.core import Graph
from workbench.job.batch.reading import node_type_in
from workbench.job.batch.redrawing import Edit
from workbench.job.batch.tensors import features_among, has_numeric_rows


def model_inputs(batch: Any) -> dict[str, Any] | None:
    """Nodes that have no features go by their ids, as for a table of embeddings."""
    if not is_batch(batch):
        return None
    items = [*batch] if isinstance(batch, list | tuple) else [batch]
    if all(map(is_graph, items)) and items[0].is_block:
        items = [items]
    blocks = items[-1]
    first = blocks if is_graph(blocks) else blocks[0]
    stores = {name: first.srcnodes[name].data for name in first.srctypes}
    ids = {name: store[DGL_ID] for name, store in stores.items()}
    x = {t: store[name] for t, store in stores.items() if (name := features_among(store))} or ids
    inputs = {"blocks": blocks, "x": _plain(x, first), "n_id": _plain(ids, first)}
    pairs = zip(("pair_graph", "negative_graph"), filter(is_graph, items[1:-1]), strict=False)
    return inputs | dict(pairs)


def _plain(by_type: Mapping[str, Any], block: Any) -> Any:
    return by_type if len(block.srctypes) > 1 else next(iter(by_type.values()))


def edit_batch(batch: Any, graph: Graph, edit: Edit) -> Any:
    if not is_batch(batch):
        return None

    def edited(part: Any) -> Any:
        if isinstance(part, list | tuple):
            return type(part)(map(edited, part))
        return _edit_graph(part, graph, edit) if is_graph(part) else part

    copied = edited(batch)
    if "ids" in edit.uses and isinstance(batch, list | tuple) and not is_graph(batch[0]):
        return type(batch)([edit_by_type(batch[0], graph, edit), *copied[1:]])
    return copied


def edit_by_type(tensors: Any, graph: Graph, edit: Edit) -> Any:
    """Edit one tensor, or a dict of them by node type."""
    if isinstance(tensors, Mapping):
        return {t: edit.change(node_type_in(graph, t), values) for t, values in tensors.items()}
    return edit.change(graph.node_types[0], tensors)


def _edit_graph(part: Any, graph: Graph, edit: Edit) -> Any:
    copied = part.local_var()
    sides = [(copied.srcnodes, copied.srctypes), (copied.dstnodes, copied.dsttypes)]
    for view, types in sides if part.is_block else [(copied.nodes, copied.ntypes)]:
        for type_name in types:
            data = view[type_name].data
            for name in [name for name in data if edit.applies_to(name) and name != "_TYPE"]:
                if has_numeric_rows(data[name]):
                    data[name] = edit.change(node_type_in(graph, type_name), data[name])
    return copied
