"""A table of walks, alone or in the tuple of DGL's ``random_walk`` or PyG's ``Node2Vec``."""

from dataclasses import replace
from typing import Any

import numpy as np

from workbench.batches.reading import Reading, malformed, node_ids, whole
from workbench.findings import finding
from workbench.findings.words import plural
from workbench.graph import Graph
from workbench.graph.arrays import Array
from workbench.graph.ids import as_array
from workbench.graph.types import Direction, EdgeType
from workbench.sampling.request import WALKS, Request
from workbench.sampling.schemes.walked import batch_of


def looks_like_walks(batch: Any, graph: Graph) -> bool:
    """Whether it is DGL's tuple, or a table in which nearly every step is an edge."""
    parts = batch if isinstance(batch, tuple) else (batch,)
    if not parts or getattr(parts[0], "ndim", 0) != 2 or parts[0].shape[1] < 2:
        return False
    if _types_in(parts) is not None:
        return True
    table = as_array(parts[0])[:200]
    if len(graph.edge_types) > 1 or len(table) == 2 or table.dtype.kind not in "iu":
        return False  # two rows may be an edge_index
    src, dst = table[:, :-1].ravel(), table[:, 1:].ravel()
    steps = (np.minimum(src, dst) >= 0) & (np.maximum(src, dst) < graph.num_nodes) & (src != dst)
    return bool(steps.any() and graph.edge_set().holds(src[steps], dst[steps]).mean() >= 0.8)


def read_walks(batch: Any, graph: Graph, request: Request) -> Reading:
    is_several = isinstance(batch, tuple | list) and batch and getattr(batch[0], "ndim", 0) == 2
    parts: Any = batch if is_several else [batch]
    table: Any = as_array(parts[0])
    if table.ndim != 2 or table.shape[1] < 2:
        raise malformed(f"The walks have the shape {table.shape}, but must be (seeds, length + 1).")
    walks: Any = whole(table.ravel(), "the walks").reshape(table.shape)
    way = request.direction
    if len(back := np.flatnonzero((np.diff(walks < 0, prepend=False) & (walks >= 0)).any(axis=1))):
        raise malformed(f"Walk {back[0]} goes on after a -1, which ends a walk.", rows=back)
    types = _types_in(parts)
    if types is None and len(graph.node_types) > 1:
        raise malformed("Walks on a typed graph need each column's type, as DGL returns it.")
    names = [graph.node_types[t] for t in ([0] * walks.shape[1] if types is None else types)]
    for step, (column, name) in enumerate(zip(walks.T, names, strict=True)):
        node_ids(graph, name, column[(column != -1) | (step == 0)], "the walks")

    steps = [
        _edge_type(graph, way, names[n : n + 2], walks[:, n : n + 2]) for n in range(len(names) - 1)
    ]
    moved, stayed = walks[:, 1:] >= 0, 0
    for step, edge_type in enumerate(steps):
        edges, here, there = graph.edge_sets[edge_type], walks[:, step], walks[:, step + 1]
        stays = moved[:, step] & (here == there) & (edge_type.src == edge_type.dst)
        stays[stays] = edges.index(way).degrees(here[stays]) == 0
        jumps = moved[:, step] & (there == walks[:, 0]) & (request.restart > 0)
        jumps[jumps] = ~_are_edges(graph, edge_type, way, here[jumps], there[jumps])
        moved[:, step] &= ~stays & ~jumps
        stayed += int((stays & ~jumps).sum())
    has_ids = len(parts) > 1 and tuple(parts[1].shape) == moved.shape
    read = batch_of(graph, steps, way, walks, moved, as_array(parts[1]) if has_ids else None)
    if stayed:
        message = f"The walks stay at a dead end for {plural(stayed, 'step')}, in place of ending."
        cause = "PyG's walks do, so such a node is trained as its own context."
        read = replace(
            read, notes=(finding("no-neighbors", message, cause=cause, severity="note"),)
        )
    if types is not None:
        request = request.filled(unknown_limit="DGL's restart_prob or prob may end a walk early")
    return Reading(replace(request, scheme=WALKS, fanouts=(1,) * len(steps)), read)


def _types_in(parts: Any) -> list[int] | None:
    """DGL's tuple ends with the node type of each column."""
    is_dgls = len(parts) > 1 and tuple(getattr(parts[-1], "shape", ())) == (parts[0].shape[1],)
    return as_array(parts[-1]).tolist() if is_dgls else None


def _are_edges(
    graph: Graph, edge_type: EdgeType, way: Direction, here: Array, there: Array
) -> Array:
    if not len(here):
        return np.zeros(0, bool)
    return graph.edge_sets[edge_type].holds(*((here, there) if way == "out" else (there, here)))


def _edge_type(graph: Graph, way: Direction, ends: list[str], pairs: Array) -> EdgeType:
    """Of the edge types between two node types, take the one that most of the steps are."""
    fitting = [t for t in graph.edge_types if [*t.ends(way)] == ends]
    if not fitting:
        raise malformed(f"The walks step from {ends[0]} to {ends[1]}, but no edge type does.")
    taken = pairs[pairs[:, 1] >= 0].T
    return max(fitting, key=lambda t: len(fitting) > 1 and _are_edges(graph, t, way, *taken).sum())
