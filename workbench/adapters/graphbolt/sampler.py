"""GraphBolt's own sampler for ``check_sampler``. Scripts quote this code: see ``Library``."""

from typing import Any

from workbench.checks.sampler.adapters import Draw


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
