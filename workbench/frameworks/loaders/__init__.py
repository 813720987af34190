"""Read a loader's graph, seeds, fanouts and options, without drawing a batch."""

from typing import Any

from workbench.frameworks.loaders import dgl, graphbolt, pyg
from workbench.frameworks.loaders.plan import Epoch, Plan
from workbench.frameworks.recognition import is_a

__all__ = ["Epoch", "Plan", "read_loader"]


def read_loader(loader: Any) -> Plan | None:
    """Return what a loader of DGL, GraphBolt or PyG is set to do; None for any other iterable.

    A wrapper, such as ``tqdm`` or PyG's ``PrefetchLoader``, stands for the loader inside it.
    """
    seen = set()
    while loader is not None and id(loader) not in seen:
        seen.add(id(loader))
        if plan := _read_plan(loader):
            return plan
        members = getattr(loader, "__dict__", {})
        loader = members.get("iterable", members.get("loader"))
    return None


def _read_plan(loader: Any) -> Plan | None:
    if is_a(loader, "dgl.dataloading", "DataLoader"):
        return dgl.read_plan(loader)
    if is_a(loader, "torch_geometric", "NodeLoader", "LinkLoader"):
        return pyg.read_plan(loader)
    if is_a(loader, "torch_geometric.loader", "NeighborSampler"):
        return pyg.read_older_plan(loader)
    if is_a(loader, "torch_geometric", "GraphSAINTSampler", "ShaDowKHopSampler"):
        return pyg.read_subgraph_plan(loader)
    return graphbolt.read_plan(loader)
