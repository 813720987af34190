"""How each framework's own sampler is called, and how its edges are read back.

A counterexample's script quotes these functions whole, for a bug report that needs only the
framework. So they import what they use, and use nothing of the workbench.
"""

from collections.abc import Callable
from typing import Any

Draw = Callable[[Any], Any]


def dgl_sampler(
    src: Any,
    dst: Any,
    weights: Any,
    num_nodes: int,
    fanouts: list[int],
    replace: bool,
    random_state: int,
) -> Draw:
    import dgl
    import torch

    graph = dgl.graph((torch.tensor(src), torch.tensor(dst)), num_nodes=num_nodes)
    if weights is not None:
        graph.edata["weight"] = torch.tensor(weights)
    prob = None if weights is None else "weight"
    sampler = dgl.dataloading.NeighborSampler(fanouts, prob=prob, replace=replace)
    dgl.seed(random_state)
    return lambda seeds: sampler.sample(graph, torch.tensor(seeds))


def dgl_edges(batch: Any, hop: int) -> list[tuple[int, int]]:
    import dgl

    block = batch[2][-1 - hop]
    src_ids, dst_ids = block.srcdata[dgl.NID].tolist(), block.dstdata[dgl.NID].tolist()
    src, dst = (local_ids.tolist() for local_ids in block.edges())
    assert all(0 <= u < len(src_ids) for u in src), f"local ids {src} index the nodes {src_ids}"
    return [(src_ids[u], dst_ids[v]) for u, v in zip(src, dst, strict=True)]


def graphbolt_sampler(
    src: Any,
    dst: Any,
    weights: Any,
    num_nodes: int,
    fanouts: list[int],
    replace: bool,
    random_state: int,
) -> Draw:
    import dgl.graphbolt as gb
    import torch
    from torch.utils.data.datapipes.iter import IterableWrapper

    src, dst = torch.tensor(src), torch.tensor(dst)
    order = dst.argsort(stable=True)
    indptr = torch.searchsorted(dst[order], torch.arange(num_nodes + 1, dtype=dst.dtype))
    columns = {gb.ORIGINAL_EDGE_ID: order}
    if weights is not None:
        columns["weight"] = torch.tensor(weights)[order]
    graph = gb.fused_csc_sampling_graph(indptr, src[order], edge_attributes=columns)
    waiting: list[Any] = []
    source = IterableWrapper(waiting, deepcopy=False)
    prob = None if weights is None else "weight"
    pipe = gb.NeighborSampler(source, graph, fanouts, replace=replace, prob_name=prob)
    torch.set_num_threads(1)  # gb.seed reseeds only the thread that calls it
    gb.seed(random_state)

    def draw(seeds: Any) -> Any:
        waiting[:] = [gb.MiniBatch(seeds=torch.tensor(seeds))]
        return next(iter(pipe))

    return draw


def graphbolt_edges(batch: Any, hop: int) -> list[tuple[int, int]]:
    layer = batch.sampled_subgraphs[-1 - hop]
    src = layer.original_row_node_ids[layer.sampled_csc.indices]
    dst = layer.original_column_node_ids.repeat_interleave(layer.sampled_csc.indptr.diff())
    return list(zip(src.tolist(), dst.tolist(), strict=True))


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
