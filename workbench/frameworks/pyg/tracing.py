"""Trace PyG's node and link loaders."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from workbench.frameworks.torch.copies import random_state_kept, run_loader
from workbench.frameworks.torch.tracing import plan
from workbench.graph.ids import as_array
from workbench.graph.types import PLAIN_NODE
from workbench.pipelines.loader_trace import can_run, check_seeds
from workbench.pipelines.scope import Scope
from workbench.pipelines.steps import Step, Trace
from workbench.registry import is_a


def trace(loader: Any, scope: Scope) -> Trace | None:
    if not is_a(loader, "torch_geometric", "NodeLoader", "LinkLoader"):
        return None
    with random_state_kept(loader):
        steps = _pyg_steps(loader, scope)
    return Trace(f"PyG's {type(loader).__name__}", steps, scope.checked, scope.unchecked)


def columns(value: Any) -> Mapping[Any, Any] | None:
    return value.to_dict() if is_a(value, "torch_geometric", "BaseData") else None


def _pyg_steps(loader: Any, scope: Scope) -> list[Step]:
    given, links = loader.input_data, is_a(loader, "torch_geometric", "LinkLoader")
    sampler = loader.link_sampler if links else loader.node_sampler
    columns = {"src": given.row, "dst": given.col} if links else {"seeds": given.node}
    source = Step("edge_label_index" if links else "input_nodes", str(given.input_type or ""))
    source.show(columns)
    source.length = len(loader.dataset)
    order, copied, batches = plan(loader, source, scope, None if links else as_array(given.node))
    size = f"{loader.batch_size or ''}{', drop_last=True' if loader.drop_last else ''}"
    batch = Step("batch", size, (order,), batches=True, length=len(batches))
    if batches:
        rows = np.clip(as_array(batches[0]), 0, source.length - 1)
        batch.show({name: as_array(values)[rows] for name, values in columns.items()})
    fanouts = getattr(getattr(sampler, "num_neighbors", None), "values", "")
    draw = Step(type(sampler).__name__, str(fanouts), (batch,), length=len(batches))
    if not links and is_a(loader.data, "torch_geometric", "BaseData"):
        node_type = given.input_type or PLAIN_NODE
        store = loader.data[node_type] if given.input_type else loader.data
        typed = (
            loader.input_nodes[1] if isinstance(loader.input_nodes, tuple) else loader.input_nodes
        )
        seeds = typed if isinstance(typed, np.ndarray) else given.node
        times: Any = (
            {} if getattr(sampler, "disjoint", False) else None
        )  # every seed has its own copy
        draw.mark(
            check_seeds({node_type: store.num_nodes}, "int64", seeds, "pyg", seed_times=times)
        )
        scope.checked.append("the seeds' dtype and range")
    if can_run(draw, scope):
        run_loader(copied, draw, scope)
    return [source, order, batch, draw]
