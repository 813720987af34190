"""One hop of a plain batch, as a caller wrote it. The type decides the form, never the shape."""

from collections.abc import Mapping
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from workbench.engine.hop import Hop
from workbench.engine.request import Request
from workbench.findings import Fix
from workbench.findings.words import plural
from workbench.graph.arrays import Array
from workbench.graph.core import Graph
from workbench.graph.elements import Edges, Nodes
from workbench.graph.ids import EdgeType, as_array
from workbench.job.batch.reading import (
    edge_ids,
    edge_type_in,
    malformed,
    node_ids,
    whole,
)


class EdgeArrays(NamedTuple):
    """Edges in global ids. ``keys`` are the nodes that a dict lists, with or without edges."""

    centers: Array
    neighbors: Array
    edge_ids: Array | None
    keys: Array | None = None


class RaggedRows(NamedTuple):
    """One row of neighbors for each node of the frontier."""

    counts: Array
    neighbors: Array


class PaddedRows(NamedTuple):
    """A table with one row for each node of the frontier. ``mask`` marks real draws, if known."""

    table: Array
    mask: Array | None


Entry = EdgeArrays | RaggedRows | PaddedRows


def read_hop(graph: Graph, request: Request, hop: int, given: Any) -> dict[EdgeType, Entry]:
    """Return a hop's entry for each edge type that it names."""
    if isinstance(given, Hop):
        given = {t: (given[t].src, given[t].dst, given[t].edge_ids) for t in given}
    elif isinstance(given, Edges):
        given = {given.type: given}
    if not (isinstance(given, Mapping) and all(isinstance(key, str | tuple) for key in given)):
        followed = [*request.hops[hop]] if hop < len(request.hops) else []
        given = {followed[0] if len(followed) == 1 else None: given}
    elif not given and len(graph.edge_types) == 1:
        given = {None: {}}
    named = {edge_type_in(graph, name): entry for name, entry in given.items()}
    return {t: _read_entry(graph, request, hop, t, entry) for t, entry in named.items()}


def _read_entry(graph: Graph, request: Request, hop: int, edge_type: EdgeType, given: Any) -> Entry:
    near, far = edge_type.ends(request.direction)

    def nodes(node_type: str, values: Any, what: str) -> Array:
        return node_ids(graph, node_type, values, f"{what} of hop {hop + 1}", hop)

    if isinstance(given, Edges):
        columns = tuple(a[given.mask] for a in (given.src_ids, given.dst_ids, given.edge_ids))
        given = columns[:2] if (columns[2] < 0).all() else columns
    if isinstance(given, tuple) and len(given) in (2, 3):
        src, dst = nodes(edge_type.src, given[0], "src"), nodes(edge_type.dst, given[1], "dst")
        if len(src) != len(dst):
            ends = f"{plural(len(src), 'source')}, but {plural(len(dst), 'destination')}"
            raise malformed(f"Hop {hop + 1} has {ends}.", hop=hop)
        ids = edge_ids(given[2] if len(given) == 3 else None, len(src), hop)
        return EdgeArrays(dst, src, ids) if request.direction == "in" else EdgeArrays(src, dst, ids)

    if isinstance(given, Mapping):
        keys = nodes(near, _numbers(given), "the list of keys")
        rows = [row.tolist() if hasattr(row, "tolist") else row for row in given.values()]
        for key, row in zip(keys, rows, strict=True):
            if not hasattr(row, "__len__"):
                message = f"Hop {hop + 1} gives node {key} {row!r}, but must give it a list."
                raise malformed(message, hop=hop, nodes=[key])
        neighbors = nodes(far, _numbers(chain.from_iterable(rows)), "the list of neighbors")
        return EdgeArrays(np.repeat(keys, [len(row) for row in rows] or 0), neighbors, None, keys)

    if hasattr(given, "offsets") and hasattr(given, "ids"):  # SparseNodes, ours or GraphLearn's
        counts, neighbors = whole(given.offsets, "offsets", hop), nodes(far, given.ids, "ids")
        if (counts < 0).any() or counts.sum() != len(neighbors):
            rule = "fall below 0" if (counts < 0).any() else f"sum to {counts.sum():,}"
            raise malformed(
                f"The offsets of hop {hop + 1} {rule}, "
                f"but there are {plural(len(neighbors), 'value')}.",
                cause="Offsets are each row's count, not a running sum.",
                hop=hop,
            )
        return RaggedRows(counts, neighbors)

    table = getattr(given, "ids", given)
    if hasattr(table, "__array__") and (table := as_array(table)).ndim == 2:
        cells = whole(table.ravel(), f"the table of hop {hop + 1}", hop)
        nodes(far, cells[cells != -1], "the table")
        return PaddedRows(
            cells.reshape(table.shape), given.mask if isinstance(given, Nodes) else None
        )

    size = f" of shape {tuple(table.shape)}" if hasattr(table, "shape") else ""
    size = f" of {len(table)}" if isinstance(table, tuple | list) else size
    raise malformed(
        f"Hop {hop + 1} is {type(given).__name__}{size}, but must be a tuple (src, dst) or "
        "(src, dst, edge_ids), a dict {node: neighbors}, or a padded 2-D array.",
        cause="A plain batch is a list with one such entry for each hop, from the seeds outward.",
        fixes=[Fix("Give each hop as a tuple, in a list", "batch = [(src, dst)]")],
        hop=hop,
    )


def _numbers(items: Any) -> list[Any]:
    """Iterating over a tensor gives tensors."""
    return [item.item() if getattr(item, "shape", None) == () else item for item in items]
