"""DGL's sampler on the workbench's engine, for DGL's own ``DataLoader``."""

from workbench.adapters.dgl.drop_in import NeighborSampler

__all__ = ["NeighborSampler"]
