"""Edge tables and node tables, in files or in memory, as one graph.

Each table becomes ``EdgeRows`` or ``NodeRows``, which still carry the source's own node ids.
``assemble`` then numbers each type's nodes ``0..n-1`` and makes the ``Graph``.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from workbench.findings import Diagnostic, Fix, WorkbenchError, finding, refusal
from workbench.findings.limits import require_memory
from workbench.findings.words import listing, plural
from workbench.graph.arrays import Array, compact_dtype, frozen
from workbench.graph.attributes import Attributes, read_times, take
from workbench.graph.core import Graph
from workbench.graph.ids import PLAIN_EDGE, PLAIN_NODE, EdgeType, pick_node_type
from workbench.graph.sets import EdgeSet, NodeSet
from workbench.io.delimited import skipping_bad_rows
from workbench.io.files import unreadable
from workbench.io.options import Loaded, Options, Pick
from workbench.io.roles import Roles, doubts, find_roles, refuse_footer, require_first_edge
from workbench.io.sources import read_table
from workbench.io.table import (
    KEY_WORDS,
    SKIP_BAD_ROWS,
    BadRows,
    Cells,
    Table,
    flat,
    is_index,
    kind_of,
    two_kinds,
)
from workbench.io.values import (
    as_attribute,
    as_integers,
    composed,
    every,
    first,
    joined,
    one_spelling,
    read_attributes,
    read_keys,
    read_time_column,
    read_weights,
    to_numpy,
)

MOST_EDGE_TYPES = 20_000

_MOST_CANDIDATES = 12

_EMPTY = {"f": np.nan, "O": "", "M": "NaT"}


@dataclass(frozen=True)
class EdgeRows:
    """The edges of one type."""

    src: Cells
    dst: Cells
    weights: Array | None = None
    times: Array | None = None
    data: dict[str, Array] = field(default_factory=dict)
    undirected: bool | Array = False

    def take(self, rows: Array) -> "EdgeRows":
        return EdgeRows(
            self.src.take(rows),
            self.dst.take(rows),
            None if self.weights is None else self.weights[rows],
            None if self.times is None else self.times[rows],
            {name: column[rows] for name, column in self.data.items()},
            self.undirected if isinstance(self.undirected, bool) else self.undirected[rows],
        )


@dataclass(frozen=True)
class NodeRows:
    """The nodes of one type that a source lists, in its order."""

    keys: Cells
    data: dict[str, Array] = field(default_factory=dict)
    names: Array | None = None
    """The name of each key, where the keys only number the names."""


def read_edge_list(table: Table, options: Options, listed: NodeRows | None = None) -> Loaded:
    """Return the graph of one table of edges, and of the nodes that its source has ``listed``."""
    return _read_tables({None: table}, options, {PLAIN_NODE: listed} if listed else {})


def read_typed_lists(sources: Mapping[Any, Any], options: Options) -> Loaded:
    """Return the graph of ``{(src_type, relation, dst_type): table}``."""
    tables: dict[EdgeType | None, Table] = {}
    for key, source in sources.items():
        if not (isinstance(key, tuple) and len(key) == 3):
            message = f"The key {key!r} must be (src_type, relation, dst_type)."
            raise refusal("invalid-argument", message, argument="source")
        tables[EdgeType(*map(str, key))] = read_table(source, options)
    return _read_tables(tables, options, {})


def _read_tables(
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
        read = partial(_listed_nodes, table, options, used)
        nodes[node_type] = skipping_bad_rows(table, options, read)
        notes += table.notes
    return assemble(edges, nodes).noting(*notes)


# Edges


def read_edge_rows(
    table: Table, options: Options, edge_type: EdgeType | None = None
) -> dict[EdgeType, EdgeRows]:
    """Give each column its meaning. What was decided goes in the table's notes."""
    return skipping_bad_rows(table, options, partial(_edge_rows, table, options, edge_type))


def _edge_rows(
    table: Table, options: Options, edge_type: EdgeType | None
) -> dict[EdgeType, EdgeRows]:
    roles = find_roles(table, options)
    src, dst = (read_keys(table, roles[end], end) for end in ("src", "dst"))
    require_first_edge(table, options, src, dst)
    refuse_footer(table, options, [src, dst])
    weights = read_weights(table, roles["weight"]) if "weight" in roles else None
    times = _read_times(table, roles, options) if "time" in roles else None
    undirected, spent = table.undirected, set(roles.values())
    for position, name in enumerate(table.header or ()):
        marks = None if position in spent else _gephi_marks(name, table.columns[position])
        if marks is not None:
            undirected = marks
            spent.add(position)
        elif position == 0 and is_index(name):
            spent.add(position)
    rest = [position for position in range(len(table.columns)) if position not in spent]
    rows = EdgeRows(src, dst, weights, times, read_attributes(table, rest), undirected)

    edge_type = edge_type or _edge_type(table, roles)
    if not table.ends_first or table.from_text:
        table.notes += [_describe(table, roles, list(rows.data), edge_type)]
        table.notes += doubts(table, options, src, dst)
    return dict(_by_type(table, roles, rows, edge_type))


def _read_times(table: Table, roles: Roles, options: Options) -> Array | None:
    """A column that is merely called ``time`` stays an attribute if it holds none."""
    try:
        return read_time_column(table, roles["time"], options.day_first)
    except WorkbenchError as error:
        are_few = isinstance(error, BadRows) and error.flags.mean() <= 0.5
        if options.time is not None or (are_few and options.skip_bad_rows):
            raise
        problem = error.report[0]
        fixes = tuple(fix for fix in problem.fixes if are_few or fix != SKIP_BAD_ROWS)
        message = f"Kept {table.called(roles.pop('time'))} as an attribute. {problem.message}"
        table.notes.append(
            replace(problem, code="read-as", severity="warning", message=message, fixes=fixes)
        )
        return None


def _gephi_marks(name: str, cells: Cells) -> Array | None:
    """Return which rows are undirected, if this is Gephi's ``Type`` column."""
    if flat(name) != "type" or cells.type != pa.string() or not len(cells):
        return None
    words = pc.ascii_lower(cells)
    known = every(pc.is_in(words, pa.array(["directed", "undirected", "mutual", ""])))
    return to_numpy(pc.is_in(words, pa.array(["undirected", "mutual"]))) if known else None


def _edge_type(table: Table, roles: Roles) -> EdgeType:
    src, dst = (table.name(roles[end]) for end in ("src", "dst"))
    if two_kinds(src, dst):
        return EdgeType(str(kind_of(src)), "edge", str(kind_of(dst)))
    if table.bipartite:
        sides = ("left", "right") if roles["src"] < roles["dst"] else ("right", "left")
        return EdgeType(sides[0], "edge", sides[1])
    return PLAIN_EDGE


def _by_type(
    table: Table, roles: Roles, rows: EdgeRows, usual: EdgeType
) -> Iterator[tuple[EdgeType, EdgeRows]]:
    """Split the rows by the columns that hold types, in order of each type's first row."""
    parts = ("src_type", "edge_type", "dst_type")
    columns = {part: read_keys(table, roles[part], part) for part in parts if part in roles}
    if not columns or not table.num_rows:
        yield usual, rows
        return
    columns = {part: one_spelling(cells, cells[:0]) for part, cells in columns.items()}
    numbered = pa.table({**columns, "row": np.arange(table.num_rows)})
    groups = numbered.group_by(list(columns), use_threads=False).aggregate([("row", "list")])
    if len(groups) > MOST_EDGE_TYPES:
        raise refusal(
            "too-large",
            f"{table.origin} has {len(groups):,} edge types, past the limit of "
            f"{MOST_EDGE_TYPES:,}.",
            fixes=[as_attribute("edge_type")],
            argument="edge_type",
        )
    src, dst = (pa.chunked_array([ends.combine_chunks()]) for ends in (rows.src, rows.dst))
    rows = replace(rows, src=src, dst=dst)  # or take() would join the chunks every time
    members = [group.values.to_numpy() for group in groups["row_list"]]
    for group in np.argsort([member[0] for member in members]).tolist():
        names = (
            str(groups[part][group].as_py()) if part in columns else default
            for part, default in zip(parts, usual, strict=True)
        )
        yield EdgeType(*names), rows.take(members[group])


def _describe(table: Table, roles: Roles, kept: list[str], edge_type: EdgeType) -> Diagnostic:
    nouns = {"weight": "weights", "time": "times", "edge_type": "edge types"}
    parts = [f"edges from {table.called(roles['src'])} to {table.called(roles['dst'])}"]
    parts += [f"{noun} in {table.called(roles[r])}" for r, noun in nouns.items() if r in roles]
    message = f"Read {plural(table.num_rows, 'row')} of {table.origin}: {', '.join(parts)}."
    causes, fixes = [], []
    if edge_type.src != edge_type.dst:
        causes.append(f"The node types {edge_type.src} and {edge_type.dst} have their own ids.")
    if kept:
        causes.append(f"Kept as {'an attribute' if len(kept) == 1 else 'attributes'}:")
        causes.append(f"{listing(kept)}.")
    spare = [p for p in range(len(table.columns)) if p not in roles.values()]
    if table.header is None and spare:
        fixes = [
            Fix(f"If {table.called(spare[0])} holds {noun}, say so", f"{role}={spare[0]}")
            for role, noun in list(nouns.items())[:2]
            if role not in roles
        ]
    return finding("read-as", message, cause=" ".join(causes), fixes=fixes, details=dict(roles))


# Nodes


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
    is_node = _shared(pa.chunked_array([[first_line[0]]]), used) > 0
    if table.header and is_node:
        return read_table(source, options.for_nodes(header=False), of_nodes=True)
    repeats = (pc.index(c[1:], c[0]).as_py() >= 0 for c in table.columns)
    all_text = all(c.type == pa.string() and not c[0].as_py()[-1:].isdigit() for c in table.columns)
    is_words = not table.header and all_text and not _shared(pa.chunked_array([first_line]), used)
    if is_words and not any(repeats):
        return read_table(source, options.for_nodes(header=True), of_nodes=True)
    return table


def _listed_nodes(table: Table, options: Options, used: Cells) -> NodeRows:
    position = _find_key(table, options.node_id, used)
    refuse_footer(table, options, [read_keys(table, position, "node_id")], used)
    return read_node_rows(table, position)


def read_node_rows(table: Table, position: int) -> NodeRows:
    """Return the table's nodes, whose ids are in the column at ``position``."""
    keys = read_keys(table, position, "node_id")
    names = composed(keys) if table.from_text else keys
    if pc.count_distinct(names).as_py() < len(names):
        row = first(pc.not_equal(pc.index_in(names, names), pa.array(range(len(names)))))
        raise table.refuse(
            "ambiguous-file",
            row,
            f"lists the node {keys[row].as_py()!r} a second time.",
            fixes=[Fix("Keep one row for each node, or name another column with node_id")],
            argument="node_id",
        )
    skipped = {position, 0 if table.header and is_index(table.header[0]) else position}
    rest = [other for other in range(len(table.columns)) if other not in skipped]
    return NodeRows(keys, read_attributes(table, rest))


def _find_key(table: Table, node_id: Pick, used: Cells) -> int:
    """Return the column of ids: the one named, else the one that holds most of the ids ``used``."""
    if not table.columns:
        raise refusal("invalid-argument", "nodes has no column.", argument="nodes")
    expected, others = _candidates(table, node_id)
    scores = {p: _score(table, p, used, unique=p != expected) for p in others}
    best = max(scores, key=lambda position: scores[position])
    if expected is not None and 2 * scores[expected] > scores[best]:  # a few ids may dangle
        best = expected
    if len(used) and table.num_rows and not scores[best]:
        read_keys(table, best, "node_id")
        raise refusal(
            "ambiguous-file",
            f"No id that the edges use is in {table.origin}: they have {used[0].as_py()!r}, and "
            f"its {table.called(best)} has {table.columns[best][0].as_py()!r}.",
            fixes=[Fix("Name the column of ids", "wb.load(source, nodes=..., node_id=...)")],
            argument="node_id",
        )
    message = f"Read {plural(table.num_rows, 'node')} from {table.origin}, by the ids in"
    table.notes.append(finding("read-as", f"{message} {table.called(best)}."))
    return best


def _candidates(table: Table, node_id: Pick) -> tuple[int | None, list[int]]:
    """Return the column that should hold the ids, if one should, and all that may, best first."""
    if node_id is not None:
        position = table.find(node_id, "node_id")
        return position, [position]
    names, positions = [flat(name) for name in table.header or ()], range(len(table.columns))
    called_id = [names.index(word) for word in KEY_WORDS if word in names]
    called_id += [position for position, name in enumerate(names) if name.endswith("id")]
    indexed = int(bool(names) and is_index(names[0]))  # row numbers are the last resort
    ranked = list(dict.fromkeys([*called_id, *positions[indexed:]]))[:_MOST_CANDIDATES]
    return ranked[0] if called_id or not indexed else None, [*ranked, *positions[:indexed]]


def _score(table: Table, position: int, used: Cells, *, unique: bool) -> int:
    column = Table(table.origin, [table.columns[position]], from_text=table.from_text)
    try:  # a blank cell must not make another column the likelier one
        keys = skipping_bad_rows(
            column, Options(skip_bad_rows=True), lambda: read_keys(column, 0, "node_id")
        )
    except WorkbenchError:
        return 0
    return 0 if unique and pc.count_distinct(keys).as_py() < len(keys) else _shared(keys, used)


def _shared(keys: Cells, used: Cells) -> int:
    """Count the ids in ``used`` that are among ``keys``."""
    both = composed(joined([keys, used]))
    return pc.sum(pc.is_in(both[len(keys) :], both[: len(keys)]), min_count=0).as_py()


# Numbering


class NumberedNodes(NamedTuple):
    count: int  # type: ignore[assignment]
    names: Array | None
    """Each node's id in the source; None where that is its number."""
    ends: list[Array]
    """The columns that were given, in the new ids."""
    order: Array
    """Each node's row in the source's list. A row past its end is an id that only edges use."""


def assemble(edges: Mapping[EdgeType, EdgeRows], nodes: Mapping[str, NodeRows]) -> Loaded:
    """Number each type's nodes, and say what that did."""
    columns = end_columns(edges)
    node_types = list(dict.fromkeys([*columns, *nodes]))
    node_sets, ends, notes = {}, {}, list[Diagnostic]()
    for node_type in node_types:
        listed = nodes.get(node_type)
        numbering = _number(columns.get(node_type, []), listed and listed.keys)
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
            _own(rows.weights),
            None if rows.times is None else read_times(rows.times, len(rows.times), "time"),
            Attributes({name: _own(column) for name, column in rows.data.items()}),
        )
        for edge_type, rows in edges.items()
    ]
    graph = Graph(node_sets.values(), edge_sets, np.dtype(np.int64), notes)
    masks = {t: np.broadcast_to(rows.undirected, len(rows.src)) for t, rows in edges.items()}
    return Loaded(graph, masks if any(mask.any() for mask in masks.values()) else False)


def end_columns(edges: Mapping[EdgeType, EdgeRows]) -> dict[str, list[Cells]]:
    """Return each node type's columns of edge ends: source before destination, type by type."""
    columns: dict[str, list[Cells]] = {}
    for edge_type, rows in edges.items():
        columns.setdefault(edge_type.src, []).append(rows.src)
        columns.setdefault(edge_type.dst, []).append(rows.dst)
    return columns


def _number(columns: Sequence[Cells], listed: Cells | None = None) -> NumberedNodes:
    """Number the nodes of one type, from its columns of edge ends and its list of nodes."""
    listed = joined([]) if listed is None else listed
    everything = joined([listed, *columns])
    listed, ends = everything[: len(listed)], everything[len(listed) :]
    names, codes = _distinct(ends)
    if (respelled := one_spelling(names, listed)) is not names:
        names, merged = _distinct(respelled)
        codes = merged[codes]
    renumber: Array | None = None
    if len(listed):
        used = names
        names = joined([listed, used.filter(pc.invert(pc.is_in(used, listed)))])
        renumber = to_numpy(pc.index_in(used, names))

    order, own_ids = np.arange(len(names)), _own_ids(names)
    if own_ids is not None and not np.array_equal(own_ids, order):
        order, renumber = np.argsort(own_ids), own_ids if renumber is None else own_ids[renumber]
    if renumber is not None:
        codes = renumber.astype(compact_dtype(len(names)))[codes]
    parts = np.split(codes, np.cumsum([len(column) for column in columns])[:-1].astype(int))
    return NumberedNodes(len(names), to_numpy(names) if own_ids is None else None, parts, order)


def _distinct(keys: Cells) -> tuple[Cells, Array]:
    """Return the distinct keys in ascending order, and each key's position among them."""
    if keys.type == pa.int64() and len(keys):
        low, high = pc.min_max(keys).as_py().values()
        if high - low < 4 * len(keys):  # a table of the whole range is much faster than hashing
            chunks = [chunk.to_numpy() for chunk in keys.chunks]
            present = np.zeros(high - low + 1, dtype=bool)
            for chunk in chunks:
                present[chunk - low] = True
            ranks = np.cumsum(present, dtype=compact_dtype(len(present))) - 1
            codes, start = np.empty(len(keys), ranks.dtype), 0
            for chunk in chunks:
                codes[start : (start := start + len(chunk))] = ranks[chunk - low]
            return pa.chunked_array([np.flatnonzero(present) + low]), codes
    if not len(keys):
        return keys, np.empty(0, np.int32)
    encoded = keys.dictionary_encode().chunks  # they share one dictionary
    order = to_numpy(pc.sort_indices(encoded[0].dictionary))
    ranks = np.argsort(order).astype(np.int32)
    codes = np.concatenate([ranks[chunk.indices.to_numpy()] for chunk in encoded])
    return pa.chunked_array([encoded[0].dictionary.take(order)]), codes


def _own_ids(names: Cells) -> Array | None:
    """Return distinct names as numbers, if they are ``0..n-1`` in some order."""
    integers = names if names.type == pa.int64() else as_integers(names)
    if integers is None:
        return None
    ids = to_numpy(integers)
    return ids if not len(ids) or (ids.min() == 0 and ids.max() == len(ids) - 1) else None


def _node_set(node_type: str, numbering: NumberedNodes, listed: NodeRows | None) -> NodeSet:
    names, data = numbering.names, {}
    if listed is not None:
        if listed.names is not None:
            names = listed.names[: numbering.count] if names is None else listed.names[names]
        label = Attributes(listed.data).label_name
        for name, column in listed.data.items():
            empty = -1 if name == label and column.dtype.kind == "i" else 0
            data[name] = frozen(take(column, numbering.order, _EMPTY.get(column.dtype.kind, empty)))
    return NodeSet(node_type, numbering.count, _own(names), Attributes(data))


def _own(column: Any) -> Any:
    """Arrow lends out a DataFrame's own memory, which its owner may change later."""
    return None if column is None else frozen(column if column.flags.owndata else column.copy())


def _notes(
    nodes: NodeSet, kind: str, numbering: NumberedNodes, listed: NodeRows | None
) -> Iterator[Diagnostic]:
    if nodes.names is not None:
        ends = nodes.names if nodes.count <= 3 else nodes.names[[0, 1, -1]]
        names = [repr(name) for name in ends.tolist()]
        if nodes.count > 3:
            names.insert(2, "…")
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
