"""DGL's sampler on the workbench's engine. Importing this module imports DGL."""

from collections.abc import Mapping
from functools import cache, wraps
from itertools import chain
from typing import Any

import dgl
import numpy as np
import torch

from workbench.adapters.dgl.blocks import blocks_of
from workbench.adapters.torch.serving import (
    MANY_EDGES,
    Kept,
    batch_seeds,
    current_rank,
    draw_batch,
    is_ids_on,
    next_key,
    warm_up,
    weights_state,
    with_weights,
)
from workbench.adapters.torch.sharing import (
    gpu_of,
    on_torchs_stream,
    shared,
)
from workbench.engine.parsing import read_request
from workbench.engine.request import Request
from workbench.findings import Fix, one_of, refusal
from workbench.findings.words import listing
from workbench.graph.arrays import Array, array_module, cells, frozen
from workbench.graph.core import Graph
from workbench.graph.ids import DIRECTIONS, Direction, EdgeType, dtype_name, outside, read_ids
from workbench.graph.index import Index
from workbench.graph.randomness import Purpose, stream
from workbench.graph.sets import EdgeSet, EdgesFromGpu, NodeSet


class NeighborSampler(dgl.dataloading.NeighborSampler):  # type: ignore[misc]
    """DGL's ``NeighborSampler``, with its arguments and its blocks, on the workbench's engine.

    Its random numbers come from torch's generator and the rank. ``fused`` changes nothing.

    DGL's loader shuffles with NumPy, so seed both to repeat an epoch. Excluded edges are left out
    before the draw, so rows stay full; an id that is no edge's is refused. Seeds are cast exactly,
    or refused. ``edge_dir="out"`` gives the blocks of the reversed graph.
    """

    _rank = 0

    @wraps(dgl.dataloading.NeighborSampler.__init__)  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._edges = Kept[tuple[Graph, Any]]()
        self._weighted, self._request = Kept[Graph](), Kept[Request]()
        _load_kernels(bool(self.replace), self.prob is not None)

    def sample_blocks(self, g: Any, seed_nodes: Any, exclude_eids: Any = None) -> Any:
        with on_torchs_stream(gpu := _gpu_of_graph(g)):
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
            by_type = names if isinstance(names, Mapping) else {types[0]: names}
            for kind, listed in by_type.items():
                for name in listed:
                    view[kind].data[name]
        return result

    def _graph_of(self, g: Any, gpu: int | None) -> Graph:
        """A graph's structure is immutable: an edit replaces it. It is kept, so its id is too."""
        direction = one_of("edge_dir", self.edge_dir, DIRECTIONS)
        graph, _ = self._edges.get(
            (id(g._graph), direction), lambda: (_shared_graph(g, direction, gpu), g._graph)
        )
        if not (weights := _weights_in(g, self.prob)):
            return graph
        state = graph, *((t, weights_state(column, gpu)) for t, column in weights.items())
        return self._weighted.get(state, lambda: _weighted(graph, direction, weights))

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
    return request.but(in_index_order=True, rereads_weights=is_weighted)


@cache
def _load_kernels(replaces: bool, is_weighted: bool) -> None:
    """Draw once in this process. Else every worker of every epoch would load the kernels anew."""
    for dtype in (torch.int64, torch.int32):
        ends = torch.zeros(MANY_EDGES, dtype=dtype, device="cpu")
        graph = _shared_graph(dgl.graph((ends, ends)), "in", None)
        graph = _weighted(graph, "in", {}) if is_weighted else graph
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


# A ``DGLGraph`` as a ``Graph`` that shares its memory and its index


def _weights_in(g: Any, name: str | None) -> dict[Any, Any]:
    """Return the column of that name for each edge type that has one."""
    if name is None:
        return {}
    frames = dict(zip(g.canonical_etypes, g._edge_frames, strict=True))
    if found := {triple: frame[name] for triple, frame in frames.items() if name in frame}:
        return found
    known = listing(sorted({repr(other) for frame in frames.values() for other in frame}))
    raise refusal(
        "invalid-weights",
        f"The sampler weighs edges by {name!r}, but they have {known or 'no attribute'}.",
        fixes=[Fix("Store the weights under that name", f"graph.edata[{name!r}] = weights")],
        argument="prob",
    )


def _gpu_of_graph(g: Any) -> int | None:
    """Return the GPU that the graph is drawn on, having seen that it is a graph."""
    if not isinstance(g, dgl.DGLGraph) or g.is_block:
        message = f"The graph is a {type(g).__name__}, but must be a DGLGraph."
        raise refusal("invalid-argument", message, argument="graph")
    return gpu_of(g)


def _shared_graph(g: Any, direction: Direction, gpu: int | None) -> Graph:
    """A sampler first sees its graph in a worker, which may live for one epoch. So nothing is
    sorted here: DGL's ``DataLoader`` has built the index before it forked.
    """
    if not {"csc", "csr"} <= {*chain(*g.formats().values())}:
        g = g.formats(["coo", "csr", "csc"])
    nodes = [NodeSet(name, g.num_nodes(name)) for name in g.ntypes]
    edges = [_edge_set(g, triple, direction, gpu) for triple in g.canonical_etypes]
    return Graph(nodes, map(EdgesFromGpu.of, edges), np.dtype(dtype_name(g.idtype)))


def _weighted(graph: Graph, direction: Direction, weights: dict[Any, Any]) -> Graph:
    """Return the same edges and index, with DGL's own tensors for their weights."""
    edge_sets = []
    for edges in (edges.in_place for edges in graph.edge_sets.values()):
        edge_sets.append(with_weights(edges, weights.get(edges.type), graph.gpu, "prob"))
        edge_sets[-1].adopt_index(edges.index(direction), direction)
    return Graph(graph.node_sets.values(), map(EdgesFromGpu.of, edge_sets), graph.id_dtype)


def _edge_set(g: Any, triple: Any, direction: Direction, gpu: int | None) -> EdgeSet:
    number = g.get_etype_id(triple)
    parts = g._graph.adjacency_matrix_tensors(number, direction == "in", "csr")[2:]
    indptr, neighbors, ids = (shared(part, gpu) for part in parts)
    xp = array_module(indptr)
    if len(ids) != len(neighbors):
        ids = frozen(xp.arange(len(neighbors)))
    index = Index(frozen(indptr, np.int64), neighbors, ids)
    if "coo" in g.formats()["created"]:
        src, dst = (shared(end, gpu) for end in g.edges(order="eid", etype=triple))
    else:
        centers, others = _by_id(cells(index.indptr, xp)[0], ids), _by_id(neighbors, ids)
        src, dst = (others, centers) if direction == "in" else (centers, others)
    edges = EdgeSet(EdgeType(*triple), (g.num_nodes(triple[0]), g.num_nodes(triple[2])), src, dst)
    edges.adopt_index(index, direction)
    return edges


def _by_id(values: Array, ids: Array) -> Array:
    placed = array_module(values).empty_like(values)
    placed[ids] = values
    return frozen(placed)
