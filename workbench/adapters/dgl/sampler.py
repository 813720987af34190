"""DGL's own sampler for ``check_sampler``. Scripts quote this code: see ``Library``."""

from typing import Any

from workbench.checks.sampler.adapters import Draw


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
