"""``NeighborSampler``."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache, wraps
from typing import Any

import dgl
import torch

from workbench.findings import one_of, refusal
from workbench.frameworks.dgl.drop_in.blocks import blocks_of
from workbench.frameworks.dgl.drop_in.graphs import shared_graph, weights_in
from workbench.frameworks.torch.serving import current_rank, draw_batch, next_key
from workbench.graph import Graph
from workbench.graph.arrays import Array
from workbench.graph.counters import Purpose, stream
from workbench.graph.ids import outside, read_ids
from workbench.graph.lookup import read_nodes
from workbench.graph.types import DIRECTIONS, EdgeType
from workbench.readers.conversions import state_of
from workbench.sampling.backends import LARGE_FOR_LOADER
from workbench.sampling.parsing import read_request


class NeighborSampler(dgl.dataloading.NeighborSampler):  # type: ignore[misc]
    """DGL's ``NeighborSampler``, with its arguments and its blocks, on the workbench's engine.

    Its random numbers come from torch's generator and the rank. ``fused`` changes nothing.
    """

    _rank = 0
    _seen: tuple[Any, Any, Graph] | None = None
    """The last graph's structure and weights, their state, and the graph as ours."""

    @wraps(dgl.dataloading.NeighborSampler.__init__)  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        _load_kernels(bool(self.replace), self.prob is not None)

    def sample_blocks(self, g: Any, seed_nodes: Any, exclude_eids: Any = None) -> Any:
        graph = self._graph_of(g)
        request = read_request(
            graph,
            fanouts=self.fanouts,
            like="dgl",
            strategy=None if self.prob is None else "weighted",
            replace=bool(self.replace),
            direction=self.edge_dir,
            random_state=stream(next_key(), Purpose.BATCH, current_rank(self._rank)),
        )
        seeds, excluded = _read_seeds(graph, seed_nodes), _read_edge_ids(graph, exclude_eids)
        request = replace(request, seeds=seeds, exclude_ids=excluded, in_edge_order=True)
        blocks = blocks_of(g, draw_batch(graph, request))
        if self.output_device is not None:
            blocks = [block.to(self.output_device) for block in blocks]
        return blocks[0].srcdata[dgl.NID], seed_nodes, blocks

    def assign_lazy_features(self, result: Any) -> Any:
        """Gather now, into reused memory. From a worker or to a GPU, the loader does better."""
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

    def _graph_of(self, g: Any) -> Graph:
        direction = one_of("edge_dir", self.edge_dir, DIRECTIONS)
        weights = weights_in(g, self.prob)
        structure = getattr(g, "_graph", None)  # immutable: an edit replaces it
        state = id(structure), direction, [(t, state_of(column)) for t, column in weights.items()]
        if self._seen is None or self._seen[1] != state:
            self._seen = (structure, weights), state, shared_graph(g, direction, weights)
        return self._seen[2]

    def __getstate__(self) -> dict[str, Any]:
        """A worker that is spawned belongs to no process group, so it is told its rank."""
        return {**vars(self), "_seen": None, "_rank": current_rank(self._rank)}


@cache
def _load_kernels(replaces: bool, is_weighted: bool) -> None:
    """Draw once in this process. Else every worker of every epoch would load the kernels anew."""
    for dtype in (torch.int64, torch.int32):
        ends = torch.zeros(LARGE_FOR_LOADER, dtype=dtype, device="cpu")
        weights = {("_N", "_E", "_N"): torch.ones(len(ends), device="cpu")} if is_weighted else {}
        graph = shared_graph(dgl.graph((ends, ends)), "in", weights)
        request = read_request(
            graph, [0], [2], strategy="weighted" if is_weighted else None, replace=replaces
        )
        draw_batch(graph, replace(request, in_edge_order=True))


def _read_seeds(graph: Graph, given: Any) -> dict[str, Array]:
    by_type = given if isinstance(given, Mapping) else {None: given}
    named = {graph.node_set(name).type: ids for name, ids in by_type.items()}
    return {t: read_nodes(ids, graph.node_sets, t, "seeds").values for t, ids in named.items()}


def _read_edge_ids(graph: Graph, given: Any) -> dict[EdgeType, Array]:
    by_type = given if isinstance(given, Mapping) else {} if given is None else {None: given}
    found = {}
    for name, listed in by_type.items():
        edges, ids = graph.edge_set(name), read_ids(listed, "exclude_eids").values
        if len(bad := outside(ids, edges.count)):
            message = f"exclude_eids holds {ids[bad[0]]}, but there are {edges.count:,} edges."
            raise refusal("id-out-of-range", message, argument="exclude_eids")
        found[edges.type] = ids
    return found
