"""A ``DGLGraph`` as a ``Graph`` that shares its memory and its index.

A sampler first sees its graph in a worker, and a worker may live for one epoch. So nothing is
sorted here: DGL's ``DataLoader`` has built the index before it forked.
"""

from itertools import chain
from typing import Any

import dgl
import numpy as np

from workbench.adapters.torch.serving import with_weights
from workbench.adapters.torch.sharing import gpu_of, shared
from workbench.findings import Fix, refusal
from workbench.findings.words import listing
from workbench.graph.arrays import Array, array_module, cells, frozen
from workbench.graph.core import Graph
from workbench.graph.ids import Direction, EdgeType, dtype_name
from workbench.graph.index import Index
from workbench.graph.sets import EdgeSet, EdgesFromGpu, NodeSet


def weights_in(g: Any, name: str | None) -> dict[Any, Any]:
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


def gpu_of_graph(g: Any) -> int | None:
    """Return the GPU that the graph is drawn on, having seen that it is a graph."""
    if not isinstance(g, dgl.DGLGraph) or g.is_block:
        message = f"The graph is a {type(g).__name__}, but must be a DGLGraph."
        raise refusal("invalid-argument", message, argument="graph")
    return gpu_of(g)


def shared_graph(g: Any, direction: Direction, gpu: int | None) -> Graph:
    if not {"csc", "csr"} <= {*chain(*g.formats().values())}:
        g = g.formats(["coo", "csr", "csc"])
    nodes = [NodeSet(name, g.num_nodes(name)) for name in g.ntypes]
    edges = [_edge_set(g, triple, direction, gpu) for triple in g.canonical_etypes]
    return Graph(nodes, map(EdgesFromGpu.of, edges), np.dtype(dtype_name(g.idtype)))


def weighted(graph: Graph, direction: Direction, weights: dict[Any, Any]) -> Graph:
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
