"""Draw with a copy of one of PyG's loaders."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from workbench.adapters.pyg.graph import is_typed
from workbench.adapters.pyg.loaders import given_columns
from workbench.adapters.torch.copies import copy_loader
from workbench.adapters.torch.order import intended_order
from workbench.engine.request import Fanout
from workbench.graph.arrays import Array
from workbench.graph.ids import PLAIN_NODE
from workbench.job.batch.plan import Plan
from workbench.job.batch.reading import edge_type_in, node_type_in
from workbench.job.batch.redrawing import Redraw
from workbench.registry import is_a


def redraw(plan: Plan) -> Redraw | None:
    loader, graph = plan.loader, plan.graph
    if is_a(loader, "torch_geometric.loader", "NeighborSampler"):
        return _redraw_older(plan)
    if not is_a(loader, "torch_geometric", "NodeLoader", "LinkLoader"):
        return None
    if not plan.request.fanouts or plan.request.scheme == "two-way":
        return None
    columns, name = [*given_columns(loader).values()], loader.input_data.input_type
    role = "node_sampler" if len(columns) == 1 else "link_sampler"
    types = [node_type_in(graph, name)] if len(columns) == 1 else edge_type_in(graph, name)[::2]
    positions = intended_order(loader, len(columns[0])).positions

    def draw(items: Array, fanouts: Sequence[Fanout] | None) -> Any:
        sampler = copy.copy(getattr(loader, role))
        if fanouts is not None:
            sampler.num_neighbors = _num_neighbors(plan, fanouts)
        copied = copy_loader(loader, filter_per_worker=True, **{role: sampler})
        return type(loader).collate_fn(copied, positions[items].tolist())

    ends = [(node_type, ids[positions]) for node_type, ids in zip(types, columns, strict=True)]
    return Redraw(plan.request, ends, _batch_size(loader), draw, is_layered=False)


def _num_neighbors(plan: Plan, fanouts: Sequence[Fanout]) -> Any:
    def along(name: Any) -> list[int]:
        edge_type = edge_type_in(plan.graph, name)
        return [k[edge_type] if isinstance(k, dict) else k for k in fanouts]

    if is_typed(plan.source):
        return {name: along(name) for name in plan.source.edge_types}
    return along(None)


def _batch_size(loader: Any) -> int:
    return loader.batch_size or getattr(loader.batch_sampler, "batch_size", None) or 256


def _redraw_older(plan: Plan) -> Redraw:
    loader, seeds = plan.loader, np.asarray(plan.epoch.items[PLAIN_NODE])

    def draw(items: Array, fanouts: Sequence[Fanout] | None) -> Any:
        sizes = loader.sizes if fanouts is None else _num_neighbors(plan, fanouts)
        return copy_loader(loader, sizes=sizes).sample(seeds[items].tolist())

    return Redraw(plan.request, [(PLAIN_NODE, seeds)], _batch_size(loader), draw, is_layered=True)
