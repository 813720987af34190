"""Each sampler, set up to draw relabeled blocks with edge ids from the same graph.

A contender takes int64 seeds and a random state, and returns how many edges it drew.
"""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib.util import find_spec

import numpy as np

import workbench as wb
from benchmarks.workload import HOP_FANOUTS
from workbench.engine.conventions import convention
from workbench.engine.parsing import reorder


def workbench(graph, like, strategy, backend="auto"):
    """The public call, up to the arrays of every block."""
    fanouts = reorder(HOP_FANOUTS, convention(like))
    options = {"like": like, "strategy": strategy, "backend": backend}

    def draw(seeds, state):
        sample = wb.sample(graph, seeds, fanouts, random_state=state, **options)
        blocks = [(hop.block, hop.edge_ids) for hop in sample.hops]
        return sum(len(edge_ids) for _, edge_ids in blocks)

    return draw


def columns(graph):
    """Return the in-edges as int64 tensors: row pointers, neighbors and edge ids."""
    import torch

    index = graph.edge_set().index("in")
    arrays = index.indptr, index.neighbors, index.edge_ids
    return tuple(torch.from_numpy(array.astype(np.int64)) for array in arrays)


def weights_by_slot(graph):
    import torch

    return torch.from_numpy(graph.weights[graph.edge_set().index("in").edge_ids])


def dgl_sampler(graph, csc, strategy):
    """``NeighborSampler``, which uses DGL's fused op on two threads or more."""
    import dgl
    import torch

    theirs = dgl.graph(("csc", csc), num_nodes=graph.num_nodes).formats("csc")
    prob = "weight" if strategy == "weighted" else None
    if prob:
        theirs.edata[prob] = torch.from_numpy(graph.weights.copy())
    sampler = dgl.dataloading.NeighborSampler(HOP_FANOUTS[::-1], prob=prob)

    def draw(seeds, state):
        blocks = sampler.sample_blocks(theirs, torch.from_numpy(seeds))[2]
        return sum(block.num_edges() for block in blocks)

    return draw


def graphbolt(graph, csc, strategy):
    """The two calls that GraphBolt's ``NeighborSampler`` makes for a hop, without its datapipes."""
    import dgl.graphbolt as gb
    import torch

    prob = "weight" if strategy == "weighted" else None
    attributes = {gb.ORIGINAL_EDGE_ID: csc[2]} | ({prob: weights_by_slot(graph)} if prob else {})
    theirs = gb.fused_csc_sampling_graph(*csc[:2], edge_attributes=attributes)
    fanouts = [torch.tensor([fanout]) for fanout in HOP_FANOUTS]

    def draw(seeds, state):
        nodes, edges = torch.from_numpy(seeds), 0
        for fanout in fanouts:
            drawn = theirs.sample_neighbors(nodes, fanout, probs_name=prob)
            nodes, block = gb.unique_and_compact_csc_formats(drawn.sampled_csc, nodes)
            edges += len(block.indices)
        return edges

    return draw


def pyg_lib(graph, csc, strategy):
    """``neighbor_sample`` alone, without the rest of PyG's loader."""
    import torch
    from pyg_lib.sampler import neighbor_sample

    weights = weights_by_slot(graph) if strategy == "weighted" else None

    def draw(seeds, state):
        seeds = torch.from_numpy(seeds)
        return len(neighbor_sample(*csc[:2], seeds, HOP_FANOUTS, edge_weight=weights, csc=True)[0])

    return draw


def floor(graph, edges, threads):
    """As many random reads of the neighbor array as edges are drawn: NumPy's ``take``."""
    neighbors, pool = graph.edge_set().index("in").neighbors, ThreadPoolExecutor(threads)
    size = max(2**24 // edges, 1), threads, edges // threads  # more than any cache holds
    slots = np.random.default_rng(3).integers(len(neighbors), size=size)
    return lambda seeds, state: sum(map(len, pool.map(neighbors.take, slots[state % len(slots)])))


RIVALS = {
    "dgl": {"DGL": dgl_sampler, "GraphBolt": graphbolt},
    "pyg": {"pyg-lib": pyg_lib},
}


# On a GPU. These take a tensor of seeds that is there.


def gpu_peers(graph, csc, strategy):
    """Return DGL's sampler if it is installed with CUDA, and one of plain torch."""
    weights = weights_by_slot(graph).cuda() if strategy == "weighted" else None
    peers = {"plain torch": plain_torch(csc, weights)}
    if find_spec("dgl"):
        import dgl

        with suppress(dgl.DGLError):  # a build for the CPU
            theirs = dgl.graph(("csc", csc), num_nodes=graph.num_nodes).formats("csc")
            prob = None if weights is None else "weight"
            if prob:
                theirs.edata[prob] = weights.new_tensor(graph.weights)
            sampler = dgl.dataloading.NeighborSampler(HOP_FANOUTS[::-1], prob=prob)
            peers["DGL"] = lambda seeds: sum(
                b.num_edges() for b in sampler.sample(theirs, seeds)[2]
            )
    return peers


def plain_torch(csc, weights):
    """Floyd's method a step at a time, or a race that is sorted; then a table of local ids."""
    import torch

    indptr, neighbors, edge_ids = csc
    local_ids = torch.full_like(indptr, -1)

    def uniformly(starts, counts, fanout):
        steps = torch.arange(fanout, device=counts.device)
        last = (counts - fanout).clamp(min=0)[:, None] + steps
        chosen = (torch.rand(last.shape, device=last.device) * (last + 1)).long().minimum(last)
        for step in range(1, fanout):
            repeats = (chosen[:, :step] == chosen[:, step, None]).any(dim=1)
            chosen[:, step] = torch.where(repeats, last[:, step], chosen[:, step])
        return (starts[:, None] + chosen)[steps < counts[:, None]]

    def by_weight(starts, counts, fanout):
        rows = torch.repeat_interleave(counts)
        places = torch.arange(len(rows), device=rows.device) - (counts.cumsum(0) - counts)[rows]
        slots = starts[rows] + places
        keys = torch.empty(len(rows), device=rows.device).exponential_() / weights[slots]
        return slots[(rows << 32 | keys.view(torch.int32)).argsort()[places < fanout]]

    def draw(nodes):
        local_ids[nodes], blocks = torch.arange(len(nodes), device=nodes.device), []
        for fanout in HOP_FANOUTS:
            starts = indptr[nodes]
            counts = indptr[nodes + 1] - starts
            slots = (uniformly if weights is None else by_weight)(starts, counts, fanout)
            drawn = neighbors[slots]
            new = drawn[local_ids[drawn] < 0].unique()
            local_ids[new] = torch.arange(len(nodes), len(nodes) + len(new), device=new.device)
            nodes = torch.cat([nodes, new])
            blocks.append((counts.clamp(max=fanout).cumsum(0), local_ids[drawn], edge_ids[slots]))
        local_ids[nodes] = -1
        return sum(len(block[1]) for block in blocks)

    return draw
