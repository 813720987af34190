"""A table of walks, alone or in the tuple of DGL's ``random_walk`` or PyG's ``Node2Vec``."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from workbench.engine.request import WALKS, Request
from workbench.engine.schemes.walked import batch_of
from workbench.findings import Diagnostic, finding
from workbench.findings.words import plural
from workbench.graph.arrays import Array
from workbench.graph.core import Graph
from workbench.graph.ids import Direction, EdgeType, as_array
from workbench.job.batch.reading import NO_IDS, Reading, malformed, node_ids, whole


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

    has_ids = len(parts) > 1 and tuple(parts[1].shape) == walks[:, 1:].shape
    ids = as_array(parts[1]) if has_ids else None
    steps = [
        _edge_type(
            graph, way, names[n : n + 2], walks[:, n : n + 2], None if ids is None else ids[:, n]
        )
        for n in range(len(names) - 1)
    ]
    if request.fanouts and len(request.fanouts) != len(steps):
        length = plural(len(steps), "step")
        raise malformed(f"The walks have {length}, but fanouts has {len(request.fanouts)}.")
    moved, stayed = walks[:, 1:] >= 0, 0
    for step, edge_type in enumerate(steps):
        edges, here, there = graph.edge_sets[edge_type], walks[:, step], walks[:, step + 1]
        stays = moved[:, step] & (here == there) & (edge_type.src == edge_type.dst)
        stays[stays] = edges.index(way).degrees(here[stays]) == 0
        jumps = moved[:, step] & (there == walks[:, 0]) & (request.restart > 0)
        jumps[jumps] = ~_are_edges(graph, edge_type, way, here[jumps], there[jumps])
        moved[:, step] &= ~stays & ~jumps
        stayed += int((stays & ~jumps).sum())
    notes = [*_out_of_order(walks[:, 0], request.seeds.get(names[0], NO_IDS))]
    if stayed:
        message = f"The walks stay at a dead end for {plural(stayed, 'step')}, in place of ending."
        cause = "PyG's walks do, so such a node is trained as its own context."
        notes.append(finding("no-neighbors", message, cause=cause, severity="note"))
    read = replace(batch_of(graph, steps, way, walks, moved, ids), notes=tuple(notes))
    if types is not None:
        request = request.filled(unknown_limit="DGL's restart_prob or prob may end a walk early")
    return Reading(replace(request, scheme=WALKS, fanouts=(1,) * len(steps)), read)


def _out_of_order(starts: Array, seeds: Array) -> Iterator[Diagnostic]:
    if np.array_equal(np.sort(starts), np.sort(seeds)) and len(
        rows := np.flatnonzero(starts != seeds)
    ):
        message = f"Walk {rows[0]} starts at {starts[rows[0]]}, but its seed is {seeds[rows[0]]}."
        yield finding("seed-order", message, severity="error", hop=0, rows=rows)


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


def _edge_type(
    graph: Graph, way: Direction, ends: list[str], pairs: Array, ids: Array | None
) -> EdgeType:
    """Of the edge types between two node types, take the one that most of the steps fit."""
    fitting = [t for t in graph.edge_types if [*t.ends(way)] == ends]
    if not fitting:
        raise malformed(f"The walks step from {ends[0]} to {ends[1]}, but no edge type does.")
    here, there = pairs[taken := pairs[:, 1] >= 0].T

    def fit(edge_type: EdgeType) -> int:
        edges, count = (
            graph.edge_sets[edge_type],
            _are_edges(graph, edge_type, way, here, there).sum(),
        )
        if ids is None or not edges.count:
            return int(count)
        near, far = (end.take(ids[taken], mode="clip") for end in edges.ends(way))
        return int(count + ((near == here) & (far == there)).sum())

    return max(fitting, key=fit) if len(fitting) > 1 else fitting[0]
