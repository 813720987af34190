"""Read a loader's graph, seeds, fanouts and options, without drawing a batch."""

from typing import Any

from workbench.frameworks.loaders import dgl, graphbolt, pyg
from workbench.frameworks.loaders.plan import Epoch, Plan
from workbench.frameworks.recognition import is_a

__all__ = ["Epoch", "Plan", "read_loader"]


def read_loader(loader: Any) -> Plan | None:
    """Return what a loader of DGL, GraphBolt or PyG is set to do; None for any other iterable."""
    if is_a(loader, "dgl.dataloading", "DataLoader"):
        return dgl.read_plan(loader)
    if is_a(loader, "torch_geometric", "NodeLoader", "LinkLoader"):
        return pyg.read_plan(loader)
    if is_a(loader, "torch_geometric.loader", "NeighborSampler"):
        return pyg.read_older_plan(loader)
    return graphbolt.read_plan(loader)
