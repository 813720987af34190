"""PyG's own sampler for ``check_sampler``. Scripts quote this code: see ``Library``."""

from typing import Any

from workbench.checks.sampler.adapters import Draw


def pyg_sampler(
    src: Any,
    dst: Any,
    weights: Any,
    num_nodes: int,
    fanouts: list[int],
    replace: bool,
    random_state: int,
) -> Draw:
    import torch
    from torch_geometric.data import Data
    from torch_geometric.loader import NeighborLoader

    edge_index = torch.stack([torch.tensor(src), torch.tensor(dst)]).long()  # as PyG requires
    data = Data(edge_index=edge_index, num_nodes=num_nodes)
    if weights is not None:
        data.weight = torch.tensor(weights)
    weight_attr = None if weights is None else "weight"
    loader = NeighborLoader(data, fanouts, replace=replace, weight_attr=weight_attr)
    torch.manual_seed(random_state)

    def draw(seeds: Any) -> Any:
        loader.input_data.node = torch.tensor(seeds).long()  # as if given as input_nodes
        return loader(torch.arange(len(seeds)))

    return draw


def pyg_edges(batch: Any, hop: int) -> list[tuple[int, int]]:
    """PyG expands a node in one hop only, so one list serves for every hop."""
    return [(src, dst) for src, dst in batch.n_id[batch.edge_index].T.tolist()]


def without_pyg_lib() -> None:
    """Make PyG fall back on torch-sparse, as it does where pyg-lib is not installed."""
    import torch_geometric.typing

    torch_geometric.typing.WITH_PYG_LIB = False
