"""Merge a typed graph's sets into one node set and one edge set."""

from collections.abc import Sequence

import numpy as np

from workbench.graph.arrays import Array, compact_dtype, frozen, pointers
from workbench.graph.attributes import Attributes
from workbench.graph.sets import EdgeSet, NodeSet
from workbench.graph.types import PLAIN_EDGE, PLAIN_NODE


def merge(node_sets: Sequence[NodeSet], edge_sets: Sequence[EdgeSet]) -> tuple[NodeSet, EdgeSet]:
    """Number the nodes type after type. Columns survive where every type has them."""
    starts = pointers(np.array([nodes.count for nodes in node_sets])).tolist()
    total, start_of = starts[-1], {n.type: s for n, s in zip(node_sets, starts, strict=False)}
    stored = compact_dtype(total)
    src = np.concatenate([e.src.astype(stored) + start_of[e.type.src] for e in edge_sets])
    dst = np.concatenate([e.dst.astype(stored) + start_of[e.type.dst] for e in edge_sets])
    return (
        NodeSet(PLAIN_NODE, total, _names(node_sets), _data(node_sets, "node_type")),
        EdgeSet(
            PLAIN_EDGE,
            (total, total),
            frozen(src),
            frozen(dst),
            joined([edges.weights for edges in edge_sets]),
            joined([edges.times for edges in edge_sets]),
            _data(edge_sets, "edge_type"),
        ),
    )


def joined(columns: Sequence[Array | None]) -> Array | None:
    """Concatenate columns, or return None unless all exist and are of one kind."""
    present = [column for column in columns if column is not None]
    if len(present) < len(columns) or len({(c.dtype.kind, c.shape[1:]) for c in present}) > 1:
        return None
    return frozen(np.concatenate(present))


def _names(node_sets: Sequence[NodeSet]) -> Array | None:
    if len(node_sets) == 1:
        return node_sets[0].names
    names = [
        f"{nodes.type} {name}"
        for nodes in node_sets
        for name in (range(nodes.count) if nodes.names is None else nodes.names)
    ]
    return frozen(np.array(names, dtype=object))


def _data(sets: Sequence[NodeSet] | Sequence[EdgeSet], type_column: str) -> Attributes:
    columns = {name: joined([s.data.get(name) for s in sets]) for name in sets[0].data}
    if len(sets) > 1:
        columns[type_column] = frozen(np.repeat(np.arange(len(sets)), [s.count for s in sets]))
    return Attributes({name: column for name, column in columns.items() if column is not None})
