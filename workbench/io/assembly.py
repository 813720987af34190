"""Put rows of edges and of nodes together as a ``Graph``."""

from collections.abc import Iterator, Mapping

import numpy as np

from workbench.findings import Diagnostic, Fix, finding
from workbench.findings.words import listing, plural
from workbench.graph import Graph
from workbench.graph.arrays import Array, frozen
from workbench.graph.attributes import Attributes, take
from workbench.graph.sets import EdgeSet, NodeSet
from workbench.graph.times import read_times
from workbench.graph.types import EdgeType
from workbench.io.edge_rows import EdgeRows
from workbench.io.node_rows import NodeRows
from workbench.io.numbering import NumberedNodes, number
from workbench.io.options import Loaded
from workbench.io.table import Cells

_EMPTY = {"f": np.nan, "O": "", "M": "NaT"}


def end_columns(edges: Mapping[EdgeType, EdgeRows]) -> dict[str, list[Cells]]:
    """Return each node type's columns of edge ends: source before destination, type by type."""
    columns: dict[str, list[Cells]] = {}
    for edge_type, rows in edges.items():
        columns.setdefault(edge_type.src, []).append(rows.src)
        columns.setdefault(edge_type.dst, []).append(rows.dst)
    return columns


def assemble(edges: Mapping[EdgeType, EdgeRows], nodes: Mapping[str, NodeRows]) -> Loaded:
    """Number each type's nodes, and say what that did."""
    columns = end_columns(edges)
    node_types = list(dict.fromkeys([*columns, *nodes]))
    node_sets, ends, notes = {}, {}, list[Diagnostic]()
    for node_type in node_types:
        listed = nodes.get(node_type)
        numbering = number(columns.get(node_type, []), listed and listed.keys)
        node_sets[node_type] = _node_set(node_type, numbering, listed)
        ends[node_type] = iter(numbering.ends)
        kind = "node" if len(node_types) == 1 else f"{node_type} node"
        notes += _notes(node_sets[node_type], kind, numbering, listed)

    edge_sets = [
        EdgeSet(
            edge_type,
            (node_sets[edge_type.src].count, node_sets[edge_type.dst].count),
            frozen(next(ends[edge_type.src])),
            frozen(next(ends[edge_type.dst])),
            None if rows.weights is None else _own(rows.weights),
            None if rows.times is None else read_times(rows.times, len(rows.times), "time"),
            Attributes({name: _own(column) for name, column in rows.data.items()}),
        )
        for edge_type, rows in edges.items()
    ]
    graph = Graph(node_sets.values(), edge_sets, np.dtype(np.int64), notes)
    masks = {t: np.broadcast_to(rows.undirected, len(rows.src)) for t, rows in edges.items()}
    return Loaded(graph, masks if any(mask.any() for mask in masks.values()) else False)


def _own(column: Array) -> Array:
    """Arrow lends out a DataFrame's own memory, which its owner may change later."""
    return frozen(column if column.flags.owndata else column.copy())


def _node_set(node_type: str, numbering: NumberedNodes, listed: NodeRows | None) -> NodeSet:
    names, data = numbering.names, {}
    if listed is not None:
        if listed.names is not None:
            names = listed.names[: numbering.count] if names is None else listed.names[names]
        label = Attributes(listed.data).label_name
        for name, column in listed.data.items():
            empty = -1 if name == label and column.dtype.kind == "i" else 0
            data[name] = frozen(take(column, numbering.order, _EMPTY.get(column.dtype.kind, empty)))
    return NodeSet(
        node_type, numbering.count, None if names is None else _own(names), Attributes(data)
    )


def _notes(
    nodes: NodeSet, kind: str, numbering: NumberedNodes, listed: NodeRows | None
) -> Iterator[Diagnostic]:
    if nodes.names is not None:
        ends = nodes.names if nodes.count <= 3 else nodes.names[[0, 1, -1]]
        names = [repr(name) for name in ends.tolist()]
        names[2:2] = ["…"] if nodes.count > 3 else []
        lookup = "" if kind == "node" else f", node_type={nodes.type!r}"
        yield finding(
            "renumbered",
            f"Numbered {plural(nodes.count, kind)} from 0, in place of {', '.join(names)}.",
            fixes=[Fix("Find nodes by those names", f"graph.ids_of(names{lookup})")],
            node_type=nodes.type,
        )
    if listed is not None and len(dangling := np.flatnonzero(numbering.order >= len(listed.keys))):
        shown = dangling[:6] if nodes.names is None else nodes.names[dangling[:6]]
        yield finding(
            "dangling-ids",
            f"The edges name {plural(len(dangling), kind)} that the list of nodes lacks"
            f"{': ' if len(dangling) <= 3 else ', such as '}"
            f"{listing(map(repr, shown[:3].tolist()))}.",
            cause="They were kept, with empty attributes.",
            node_type=nodes.type,
            nodes=dangling,
        )
