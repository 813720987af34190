"""PyG's loaders on the workbench's engine: change the import, and nothing else."""

from workbench.adapters.pyg.drop_in import LinkNeighborLoader, NeighborLoader

__all__ = ["LinkNeighborLoader", "NeighborLoader"]
