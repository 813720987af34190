"""Edge tables and node tables, in files or in memory, as one graph."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from workbench.findings import Fix, refusal
from workbench.findings.limits import require_memory
from workbench.findings.words import listing, plural
from workbench.graph.types import PLAIN_NODE, EdgeType, pick_node_type
from workbench.io.assembly import assemble, end_columns
from workbench.io.edge_rows import EdgeRows, read_edge_rows
from workbench.io.files import unreadable
from workbench.io.footers import refuse_footer
from workbench.io.keys import read_keys
from workbench.io.node_rows import NodeRows, find_key, read_node_rows, shared
from workbench.io.options import Loaded, Options
from workbench.io.skipping import skipping_bad_rows
from workbench.io.sources import read_table
from workbench.io.table import Cells, Table
from workbench.io.values import joined


def read_edge_list(table: Table, options: Options, listed: NodeRows | None = None) -> Loaded:
    """Return the graph of one table of edges, and of the nodes that its source has ``listed``."""
    return _read({None: table}, options, {PLAIN_NODE: listed} if listed else {})


def read_typed_lists(sources: Mapping[Any, Any], options: Options) -> Loaded:
    """Return the graph of ``{(src_type, relation, dst_type): table}``."""
    tables: dict[EdgeType | None, Table] = {}
    for key, source in sources.items():
        if not (isinstance(key, tuple) and len(key) == 3):
            message = f"The key {key!r} must be (src_type, relation, dst_type)."
            raise refusal("invalid-argument", message, argument="source")
        tables[EdgeType(*map(str, key))] = read_table(source, options)
    return _read(tables, options, {})


def _read(
    tables: Mapping[EdgeType | None, Table], options: Options, nodes: dict[str, NodeRows]
) -> Loaded:
    edges: dict[EdgeType, EdgeRows] = {}
    for edge_type, table in tables.items():
        found = read_edge_rows(table, options, edge_type)
        if table.from_text and not table.num_rows and options.nodes is None and len(tables) == 1:
            raise unreadable(Path(table.origin), "has a header, but no rows.")
        if repeated := found.keys() & edges.keys():
            message = f"Two tables hold edges of the type {repeated.pop()}."
            raise refusal("invalid-argument", message, argument="edge_type")
        edges |= found
        if table.sizes and options.nodes is None:
            nodes |= _stated_nodes(table, found)

    notes = [note for table in tables.values() for note in table.notes]
    columns = end_columns(edges)
    for node_type, source in _node_sources(options.nodes, list(columns)).items():
        used = pa.chunked_array([pc.unique(joined(columns.get(node_type, [])))])
        table = _read_node_table(source, used, options)
        nodes[node_type] = skipping_bad_rows(
            table, options, partial(_listed_nodes, table, options, used)
        )
        notes += table.notes
    return assemble(edges, nodes).noting(*notes)


def _listed_nodes(table: Table, options: Options, used: Cells) -> NodeRows:
    position = find_key(table, options.node_id, used)
    refuse_footer(table, options, [read_keys(table, position, "node_id")], used)
    return read_node_rows(table, position)


def _stated_nodes(table: Table, edges: Mapping[EdgeType, EdgeRows]) -> dict[str, NodeRows]:
    """Return the nodes ``1..n`` that a header counts, where the edges' ids agree with it."""
    require_memory(32 * sum(table.sizes), f"A graph of {plural(max(table.sizes), 'node')}")
    sizes = dict(zip(("left", "right"), table.sizes, strict=True))
    nodes = {}
    for node_type, columns in end_columns(edges).items():
        ids, count = joined(columns), sizes.get(node_type, max(table.sizes))
        if ids.type == pa.int64() and pc.min(ids).as_py() >= 1 and pc.max(ids).as_py() <= count:
            nodes[node_type] = NodeRows(pa.chunked_array([np.arange(1, count + 1)]))
    return nodes


def _node_sources(given: Any, node_types: list[str]) -> dict[str, Any]:
    """Return the node tables by type. A dict of columns is one table, not a dict of tables."""
    if given is None:
        return {}
    if isinstance(given, Mapping) and given.keys() & set(node_types):
        is_table = (
            isinstance(v, str | os.PathLike | Mapping) or hasattr(v, "columns")
            for v in given.values()
        )
        if all(is_table):
            return {str(node_type): source for node_type, source in given.items()}
    if len(node_types) > 1:
        raise refusal(
            "ambiguous-type",
            f"nodes must say which node type it lists: {listing(map(repr, node_types), 'or')}.",
            fixes=[Fix("Give the tables by type", f"nodes={{{node_types[0]!r}: table}}")],
            argument="nodes",
        )
    return {pick_node_type(None, node_types): given}


def _read_node_table(source: Any, used: Cells, options: Options) -> Table:
    """The edges settle a doubt about the first line: it is a row if it names one of their nodes."""
    table = read_table(source, options.for_nodes(), of_nodes=True)
    if not table.from_text or not table.num_rows:
        return table
    first_line = table.header or [str(column[0].as_py()) for column in table.columns]
    is_node = shared(pa.chunked_array([[first_line[0]]]), used) > 0
    if table.header and is_node:
        return read_table(source, options.for_nodes(header=False), of_nodes=True)
    repeats = (pc.index(c[1:], c[0]).as_py() >= 0 for c in table.columns)
    all_text = all(c.type == pa.string() and not c[0].as_py()[-1:].isdigit() for c in table.columns)
    if not table.header and all_text and not shared(pa.chunked_array([first_line]), used):
        return (
            table
            if any(repeats)
            else read_table(source, options.for_nodes(header=True), of_nodes=True)
        )
    return table
