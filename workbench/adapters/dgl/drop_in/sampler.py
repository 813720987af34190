"""``NeighborSampler``."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache, wraps
from typing import Any

import dgl
import torch

from workbench.adapters.dgl.drop_in.blocks import blocks_of
from workbench.adapters.dgl.drop_in.graphs import gpu_of_graph, shared_graph, weighted, weights_in
from workbench.adapters.torch.serving import (
    Kept,
    batch_seeds,
    current_rank,
    draw_batch,
    is_ids_on,
    next_key,
    warm_up,
    weights_state,
)
from workbench.adapters.torch.sharing import on_torchs_stream, shared
from workbench.engine.backends import LARGE_FOR_LOADER
from workbench.engine.parsing import read_request
from workbench.engine.request import Request
from workbench.findings import one_of, refusal
from workbench.graph.arrays import Array
from workbench.graph.core import Graph
from workbench.graph.ids import DIRECTIONS, EdgeType, outside, read_ids
from workbench.graph.randomness import Purpose, stream


class NeighborSampler(dgl.dataloading.NeighborSampler):  # type: ignore[misc]
    """DGL's ``NeighborSampler``, with its arguments and its blocks, on the workbench's engine.

    Its random numbers come from torch's generator and the rank. ``fused`` changes nothing.
    """

    _rank = 0

    @wraps(dgl.dataloading.NeighborSampler.__init__)  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._edges = Kept[tuple[Graph, Any]]()
        self._weighted, self._request = Kept[Graph](), Kept[Request]()
        _load_kernels(bool(self.replace), self.prob is not None)

    def sample_blocks(self, g: Any, seed_nodes: Any, exclude_eids: Any = None) -> Any:
        with on_torchs_stream(gpu := gpu_of_graph(g)):
            graph = self._graph_of(g, gpu)
            request = self._request_on(graph).but(
                seeds=batch_seeds(graph, seed_nodes),
                random_state=stream(next_key(), Purpose.BATCH, current_rank(self._rank)),
                exclude_ids=_read_edge_ids(graph, exclude_eids),
            )
            blocks = blocks_of(g, draw_batch(graph, request))
        if self.output_device is not None:
            blocks = [block.to(self.output_device) for block in blocks]
        return blocks[0].srcdata[dgl.NID], seed_nodes, blocks

    def assign_lazy_features(self, result: Any) -> Any:
        """Gather now, as that is faster. From a worker or to a GPU, the loader does better."""
        if torch.utils.data.get_worker_info() or torch.cuda.is_available():
            return super().assign_lazy_features(result)
        blocks = result[-1]
        wanted = [(blocks[0].srcnodes, blocks[0].srctypes, self.prefetch_node_feats)]
        wanted += [(blocks[-1].dstnodes, blocks[-1].dsttypes, self.prefetch_labels)]
        wanted += [(b.edges, b.canonical_etypes, self.prefetch_edge_feats) for b in blocks]
        for view, types, names in wanted:
            if names and not isinstance(names, Mapping) and len(types) > 1:
                return super().assign_lazy_features(result)
            for kind, listed in (
                names if isinstance(names, Mapping) else {types[0]: names}
            ).items():
                for name in listed:
                    view[kind].data[name]
        return result

    def _graph_of(self, g: Any, gpu: int | None) -> Graph:
        """A graph's structure is immutable: an edit replaces it. It is kept, so its id is too."""
        direction = one_of("edge_dir", self.edge_dir, DIRECTIONS)
        graph, _ = self._edges.get(
            (id(g._graph), direction), lambda: (shared_graph(g, direction, gpu), g._graph)
        )
        if not (weights := weights_in(g, self.prob)):
            return graph
        state = graph, *((t, weights_state(column, gpu)) for t, column in weights.items())
        return self._weighted.get(state, lambda: weighted(graph, direction, weights))

    def _request_on(self, graph: Graph) -> Request:
        """Read the settings, which may be changed between batches, whenever they have been."""
        settings = self.fanouts, self.prob is not None, bool(self.replace), self.edge_dir
        return self._request.get((graph, repr(settings)), lambda: _read_request(graph, *settings))

    def __getstate__(self) -> dict[str, Any]:
        """A worker that is spawned belongs to no process group, so it is told its rank."""
        return {**vars(self), "_rank": current_rank(self._rank)}


def _read_request(
    graph: Graph, fanouts: Any, is_weighted: bool, replaces: bool, way: str
) -> Request:
    strategy = "weighted" if is_weighted else None
    request = read_request(
        graph, fanouts=fanouts, like="dgl", strategy=strategy, replace=replaces, direction=way
    )
    return replace(request, in_index_order=True, rereads_weights=is_weighted)


@cache
def _load_kernels(replaces: bool, is_weighted: bool) -> None:
    """Draw once in this process. Else every worker of every epoch would load the kernels anew."""
    for dtype in (torch.int64, torch.int32):
        ends = torch.zeros(LARGE_FOR_LOADER, dtype=dtype, device="cpu")
        graph = shared_graph(dgl.graph((ends, ends)), "in", None)
        graph = weighted(graph, "in", {}) if is_weighted else graph
        warm_up(graph, _read_request(graph, [2], is_weighted, replaces, "in"))


def _read_edge_ids(graph: Graph, given: Any) -> dict[EdgeType, Array]:
    by_type = given if isinstance(given, Mapping) else {} if given is None else {None: given}
    found = {}
    for name, listed in by_type.items():
        edges, stays = graph.edge_set(name), graph.gpu is not None and is_ids_on(graph.gpu, listed)
        ids = shared(listed, graph.gpu) if stays else read_ids(listed, "exclude_eids").values
        if len(bad := outside(ids, edges.count)):
            message = f"exclude_eids holds {int(ids[bad[0]])}, but there are {edges.count:,} edges."
            raise refusal("id-out-of-range", message, argument="exclude_eids")
        found[edges.type] = ids
    return found
