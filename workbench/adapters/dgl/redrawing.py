"""Draw with a copy of the sampler of DGL's ``DataLoader``."""

import copy
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from workbench.adapters.dgl.loaders import is_loader, samples_links
from workbench.engine.request import Fanout
from workbench.graph.arrays import Array
from workbench.job.batch.plan import Plan
from workbench.job.batch.reading import by_type, edge_type_in
from workbench.job.batch.redrawing import Redraw
from workbench.registry import is_a


def redraw(plan: Plan) -> Redraw | None:
    loader = plan.loader
    if not (is_loader(loader) and plan.request.fanouts and len(plan.epoch.items) == 1):
        return None
    ((kind, ids),), ((name, given),) = plan.epoch.items.items(), by_type(loader.indices).items()
    ends = [(kind, ids)]
    if samples_links(loader.graph_sampler):
        edges = plan.graph.edge_sets[kind]
        ends = [(kind.src, edges.src[ids]), (kind.dst, edges.dst[ids])]

    def draw(items: Array, fanouts: Sequence[Fanout] | None) -> Any:
        if fanouts is None:
            sampler = copy_sampler(loader.graph_sampler, fused=plan.request.sampler["fused"])
        else:
            listed = [_fanout(plan, fanout) for fanout in reversed(fanouts)]
            sampler = copy_sampler(loader.graph_sampler, fused=False, fanouts=listed)
        chosen = sys.modules["torch"].as_tensor(given)[items.tolist()]
        is_named = isinstance(loader.indices, Mapping)
        batch = sampler.sample(loader.graph, {name: chosen} if is_named else chosen)
        return _with_prefetched(batch, loader)

    is_layered = plan.request.expands == "all"
    return Redraw(plan.request, ends, loader.dataset.batch_size, draw, is_layered)


def copy_sampler(sampler: Any, **changes: Any) -> Any:
    """The fused sampler keeps a table between batches, which the copy does not share."""
    copied = copy.copy(sampler)
    if samples_links(copied):
        copied.sampler = copy_sampler(copied.sampler, **changes)
    elif is_a(copied, "dgl", "NeighborSampler"):
        vars(copied).update(changes, mapping={}, g=None)
    elif "fanouts" in changes:
        copied.fanouts = changes["fanouts"]
    if is_a(copied, "dgl", "LaborSampler"):  # it counts its batches and keeps its seed in tensors
        copied.cnt, copied.random_seed = copied.cnt.clone(), copied.random_seed.clone()
        copied.set_seed(int(sys.modules["torch"].randint(2**62, ())))
    return copied


def _fanout(plan: Plan, fanout: Fanout) -> Any:
    if not isinstance(fanout, dict):
        return fanout
    names = plan.source.canonical_etypes
    if len(names) == 1:
        return fanout[plan.graph.edge_types[0]]
    return {name: fanout[edge_type_in(plan.graph, name)] for name in names}


def _with_prefetched(batch: Any, loader: Any) -> Any:
    """Gather what the sampler's ``prefetch_*`` options name, and move the batch, as DGL does."""
    dgl = sys.modules["dgl.dataloading.dataloader"]
    batch, features, *_ = dgl._prefetch(batch, loader, None)
    return dgl.recursive_apply_pair(batch, features, dgl._assign_for)
