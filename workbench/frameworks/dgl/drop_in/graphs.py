"""A ``DGLGraph`` as a ``Graph`` that shares its memory and its index.

A sampler first sees its graph in a worker, and a worker may live for one epoch. So nothing is
sorted here: DGL's ``DataLoader`` has built the index before it forked.
"""

from itertools import chain
from typing import Any

import dgl
import numpy as np

from workbench.findings import Fix, refusal
from workbench.findings.words import listing
from workbench.frameworks.torch.serving import with_defaults
from workbench.graph import Graph
from workbench.graph.arrays import Array, cells, frozen
from workbench.graph.ids import as_array, dtype_name
from workbench.graph.index import Index
from workbench.graph.sets import EdgeSet, NodeSet
from workbench.graph.types import Direction, EdgeType
from workbench.readers.framework_graphs import dense_numpy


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


def shared_graph(g: Any, direction: Direction, weights: dict[Any, Any]) -> Graph:
    if not isinstance(g, dgl.DGLGraph) or g.is_block:
        message = f"The graph is a {type(g).__name__}, but must be a DGLGraph."
        raise refusal("invalid-argument", message, argument="graph")
    if not {"csc", "csr"} <= {*chain(*g.formats().values())}:
        g = g.formats(["coo", "csr", "csc"])
    nodes = [NodeSet(name, g.num_nodes(name)) for name in g.ntypes]
    edges = [_edge_set(g, triple, direction, weights.get(triple)) for triple in g.canonical_etypes]
    edges = [with_defaults(one, weighted=bool(weights)) for one in edges]
    return Graph(nodes, edges, np.dtype(dtype_name(g.idtype)))


def _edge_set(g: Any, triple: Any, direction: Direction, weights: Any) -> EdgeSet:
    number = g.get_etype_id(triple)
    parts = g._graph.adjacency_matrix_tensors(number, direction == "in", "csr")[2:]
    indptr, neighbors, ids = (frozen(as_array(part)) for part in parts)
    if len(ids) != len(neighbors):
        ids = frozen(np.arange(len(neighbors)))
    index = Index(frozen(indptr, np.int64), neighbors, ids)
    if "coo" in g.formats()["created"]:
        src, dst = (frozen(as_array(end)) for end in g.edges(order="eid", etype=triple))
    else:
        centers, others = _by_id(cells(index.indptr)[0], ids), _by_id(neighbors, ids)
        src, dst = (others, centers) if direction == "in" else (centers, others)
    if weights is not None:
        weights = _flat_weights(dense_numpy(weights), triple)
    shape = g.num_nodes(triple[0]), g.num_nodes(triple[2])
    edges = EdgeSet(EdgeType(*triple), shape, src, dst, weights)
    edges.adopt_index(index, direction)
    return edges


def _by_id(values: Array, ids: Array) -> Array:
    placed = np.empty_like(values)
    placed[ids] = values
    return frozen(placed)


def _flat_weights(weights: Array, triple: Any) -> Array:
    if weights.size != len(weights):
        message = (
            f"The weights of {triple} have the shape {weights.shape}, but each edge needs one."
        )
        raise refusal("invalid-weights", message, argument="prob")
    return frozen(weights.ravel(), np.promote_types(weights.dtype, np.float32))
