"""GraphBolt's sampler: the rules that it follows, what it gets wrong, and how to call it."""

from typing import Any

from workbench.checks.sampler.libraries import Draw, Library
from workbench.engine.conventions import Convention
from workbench.engine.known_bugs import KnownBug, Releases
from workbench.findings import Fix

_CONVENTION = Convention(
    "graphbolt",
    "GraphBolt",
    outermost_first=True,
    dtype_error="Data type of nodes must be consistent with "
    "indices.dtype(torch.{graph}), but got torch.{seeds}.",
    typed_fanout="total",
    keeps_targets=True,
    strict_negatives=False,
    samples_by_time_with="datapipe.temporal_sample_neighbor(graph, fanouts, ...)",
    fanouts_with="datapipe.sample_neighbor(graph, {})",
    excludes_after_drawing=True,
    excludes_targets_with="datapipe = datapipe.transform("
    "partial(gb.exclude_seed_edges, include_reverse_edges=True))",
)


# What it gets silently wrong


_BY_TYPE = "fanouts = [torch.full((len(graph.edge_type_to_id),), k) for k in fanouts]"
_TYPED = "gb.from_dglgraph(g, is_homogeneous=False)"

_SHARED_FANOUT = KnownBug(
    Releases("DGL", "dgl", "2.2", "2.3"),
    lambda _, request: any(map(request.shares_fanout, range(len(request.fanouts)))),
    "With one fanout for all edge types, GraphBolt gives a few rows another row's edges.",
    "Nothing is raised.",
    (Fix("Give each edge type its own fanout", _BY_TYPE),),
)
_CROSSED_TIMES = KnownBug(
    Releases("DGL", "dgl", "2.1", "2.4"),
    lambda _, request: request.sampler.get("timed_untyped_links"),
    "On a graph without types, GraphBolt bounds the ends of a link by other links' times.",
    "It lists the ends pair by pair, but their times column by column.",
    (Fix("Give the graph and the seeds an edge type", _TYPED),),
)


# For ``check_sampler``. Scripts quote these functions: see ``Library``.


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


_LIBRARY = Library("graphbolt", "graphbolt", ("torch", "dgl"), graphbolt_sampler, graphbolt_edges)

PARTS = [_CONVENTION, _SHARED_FANOUT, _CROSSED_TIMES, _LIBRARY]
