"""Nodes and edges that each come with a dict of attributes, as networkx and JSON hold them."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa

from workbench.findings import finding
from workbench.findings.words import plural
from workbench.graph.arrays import Array
from workbench.io.assembly import assemble, end_columns
from workbench.io.edge_rows import read_edge_rows
from workbench.io.node_rows import read_node_rows
from workbench.io.options import Loaded, Options
from workbench.io.table import Cells, cells_of, table_of_records
from workbench.io.values import as_integers

Record = Mapping[Any, Any]


@dataclass(frozen=True)
class Records:
    """A graph as its source lists it."""

    origin: str
    nodes: Sequence[tuple[Hashable, Record]]
    edges: Sequence[tuple[Hashable, Hashable, Record]]
    undirected: bool | Array
    ids_are_text: bool = False
    """The format has only text, so the id "35" is the number 35."""

    def named_by(self, attribute: str) -> "Records":
        """Name the nodes by an attribute, if it tells them all apart. Their ids become one."""
        names = {node: data.get(attribute) for node, data in self.nodes}
        distinct = {name for name in names.values() if isinstance(name, str | int)}
        ends = {end for edge in self.edges for end in edge[:2]}
        if len(distinct) < len(self.nodes) or not ends <= names.keys():
            return self
        counted = list(names) in [list(range(start, start + len(names))) for start in (0, 1)]
        nodes = [
            (
                names[node],
                without(data, attribute) if counted else {"id": node, **without(data, attribute)},
            )
            for node, data in self.nodes
        ]
        return replace(self, nodes=nodes, edges=[(names[u], names[v], d) for u, v, d in self.edges])


def without(record: Record, *keys: str) -> dict[Any, Any]:
    return {key: value for key, value in record.items() if key not in keys}


def read_networkx(graph: Any, options: Options) -> Loaded:
    nodes, edges = list(graph.nodes(data=True)), list(graph.edges(data=True))
    return read_records(Records("the graph", nodes, edges, not graph.is_directed()), options)


def read_records(records: Records, options: Options) -> Loaded:
    """Return the graph. An edge with no weight, among edges that have one, weighs 1."""
    what = "a graph that lists its own nodes and edges"
    options.allow(what, "weight", "time", "edge_type", "day_first", "skip_bad_rows")
    listed, count = len(records.nodes), len(records.edges)
    ids = [node for node, _ in records.nodes]
    keys, names = _keys(ids + [edge[end] for end in (0, 1) for edge in records.edges])
    if records.ids_are_text and keys.type == pa.string():
        keys = keys if (integers := as_integers(keys)) is None else integers

    ends = {"": keys[listed : listed + count], " ": keys[listed + count :]}
    weight, data = options.weight or "weight", [edge[2] for edge in records.edges]
    absent = sum(record.get(weight) is None for record in data)
    if filled := 0 < absent < count and options.weight is not False:
        data = [{**d, weight: 1} if d.get(weight) is None else d for d in data]
    table = table_of_records(records.origin, ends, data)
    table.ends_first, table.undirected = True, records.undirected
    if filled:
        message = f"{plural(absent, 'edge')} of {count:,} came with no weight, and got 1."
        table.notes.append(finding("read-as", message))
    edges = read_edge_rows(table, options)

    nodes = {}
    if listed and len(node_types := end_columns(edges)) == 1:
        node_table = table_of_records(
            records.origin, {"": keys[:listed]}, [data for _, data in records.nodes]
        )
        nodes = {next(iter(node_types)): replace(read_node_rows(node_table, 0), names=names)}
    return assemble(edges, nodes).noting(*table.notes)


def _keys(ids: list[Any]) -> tuple[Cells, Array | None]:
    """Return ids as a column. Those of no one type, such as tuples, are numbered beside names."""
    kinds = set(map(type, ids))
    if all(issubclass(kind, str) for kind in kinds) and "" not in ids:
        return cells_of(ids), None
    whole = bool not in kinds and all(issubclass(kind, Integral) for kind in kinds)
    if whole and -(2**63) <= min(ids) <= max(ids) < 2**63:
        return pa.chunked_array([np.array(ids, dtype=np.int64)]), None
    numbers: dict[Any, int] = {}
    keys = [numbers.setdefault(name, len(numbers)) for name in ids]
    return pa.chunked_array([keys], pa.int64()), np.fromiter(numbers, object, len(numbers))
