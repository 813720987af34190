"""Graphs whose nodes and edges each come with a dict of attributes.

networkx's graphs and edge lists, node-link JSON (networkx, d3, Cytoscape) and Pajek's ``.net`` all
become ``Records``, which ``read_records`` reads as a table of edges and a table of nodes.
"""

import ast
import json
import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from workbench.findings import Fix, WorkbenchError, finding, refusal
from workbench.findings.limits import require_memory
from workbench.findings.words import plural
from workbench.graph.arrays import Array
from workbench.io.edge_lists import (
    assemble,
    end_columns,
    read_edge_list,
    read_edge_rows,
    read_node_rows,
)
from workbench.io.files import open_text, parsing, read_lines, read_whole, unreadable
from workbench.io.layout import SPACES, split
from workbench.io.options import Loaded, Options, option_fix
from workbench.io.sources import read_table
from workbench.io.table import Cells, cells_of, named_ends, table_of_records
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
            (names[node], ({} if counted else {"id": node}) | without(data, attribute))
            for node, data in self.nodes
        ]
        return replace(self, nodes=nodes, edges=[(names[u], names[v], d) for u, v, d in self.edges])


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
        node_data = [data for _, data in records.nodes]
        node_table = table_of_records(records.origin, {"": keys[:listed]}, node_data)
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


def without(record: Record, *keys: str) -> dict[Any, Any]:
    return {key: value for key, value in record.items() if key not in keys}


# networkx


def read_networkx(graph: Any, options: Options) -> Loaded:
    nodes, edges = list(graph.nodes(data=True)), list(graph.edges(data=True))
    return read_records(Records("the graph", nodes, edges, not graph.is_directed()), options)


def read_networkx_list(path: Path, options: Options) -> Loaded:
    """Read ``0 1 {'weight': 4}``, as ``networkx.write_edgelist`` writes by default."""
    edges = []
    for number, line in read_lines(path, options.encoding, swell=40, comments="#"):
        try:
            src, dst, data = re.split(r"[\s,;]+", line.strip(), maxsplit=2)
            plain = re.sub(r"\bnp\.\w+\(([^()]*)\)", r"\1", data)
            edges.append((src, dst, {} if data == "{}" else dict(ast.literal_eval(plain))))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):  # or too deep
            problem = "is not two nodes and a dict of plain values."
            fix = Fix("Write the file without dicts", "nx.write_edgelist(G, path, data=False)")
            raise unreadable(path, problem, line=number, text=line, fixes=[fix]) from None
    return read_records(Records(path.name, [], edges, False, ids_are_text=True), options)


# Node-link JSON


_LINKS = ("links", "edges", "adjacency")


def is_node_link(data: Any) -> bool:
    return isinstance(data, Mapping) and (
        "elements" in data or any(isinstance(data.get(key), list) for key in _LINKS)
    )


def read_json(path: Path, options: Options) -> Loaded:
    with open_text(path, options.encoding) as stream:
        text = read_whole(path, stream, 20)
    with parsing(path, "JSON"):
        if re.match(r"\s*\{.*\}[ \t]*\n\s*\{", text):  # one object a line
            data: Any = [json.loads(line) for line in text.split("\n") if line.strip()]
        else:
            data = json.loads(text)
    if isinstance(data, dict) and is_node_link(data.get("graph")):
        data = data["graph"]
    with parsing(path, "node-link JSON"):
        if is_node_link(data):
            return read_node_link(path.name, data, options)
        if isinstance(data, list) and data and all(isinstance(r, list | dict) for r in data):
            is_index = len(data) == 2 and len(data[0]) > 2
            table = read_table(data if is_index else [_hashable(row) for row in data])
        elif isinstance(data, dict) and named_ends(list(data), sure=True):
            table = read_table(data)
        else:
            cause = 'Node-link JSON has "nodes", and "links" or "edges".'
            raise unreadable(path, "is JSON, but holds no list of edges.", cause=cause)
    table.origin = path.name
    return read_edge_list(table, options)


def read_node_link(origin: str, data: Mapping[str, Any], options: Options) -> Loaded:
    """Links name nodes by id, or by position where networkx 1 or d3 wrote them."""
    lists = data.get("elements", data)
    if isinstance(lists, list):
        items = [item["data"] for item in lists]
        lists = {
            "nodes": [i for i in items if "source" not in i],
            "edges": [i for i in items if "source" in i],
        }
    nodes = lists.get("nodes", [])
    if isinstance(nodes, Mapping):
        nodes = [{**item, "id": node} for node, item in nodes.items()]
    nodes = [_record(node, "id") for node in nodes]
    links: Any = next((lists[key] for key in _LINKS if key in lists), [])
    if "adjacency" in lists:
        links = [
            {**without(link, "id"), "source": node["id"], "target": link["id"]}
            for node, row in zip(nodes, links, strict=True)
            for link in row
        ]
    links = [_record(link, "source", "target") for link in links]
    names = list(links[0]) if links else ["source", "target"]
    if len(pairs := named_ends(names)) != 1:
        message = f"The links of {origin} have {names}, but need a source and a target."
        raise refusal("unreadable-file", message)
    src, dst = (names[position] for position in pairs[0])
    undirected, flags = _directions(data, links)
    edges = [(_end(e[src]), _end(e[dst]), without(e, src, dst, "key", *flags)) for e in links]

    keys = (key for key in ("id", "key", "name", "label") if all(key in node for node in nodes))
    key = next(keys, None)
    ids = [_hashable(node[key]) for node in nodes] if key else list(range(len(nodes)))
    ends, notes = {end for edge in edges for end in edge[:2]}, []
    # Numbers that are not all ids are positions, unless the ids are what most of them are.
    positions = all(type(end) is int and 0 <= end < len(ids) for end in ends)
    if positions and (key is None or len(set(ids)) < len(ids) or not ends <= set(ids)):
        if key == "id" and not ends <= set(map(_as_int, ids)):
            message = f"The links of {origin} hold positions in its list of nodes, not ids."
            cause = "networkx 1 and d3 write them so, and some of them are no node's id."
            notes.append(finding("read-as", message, cause=cause, severity="warning"))
        if key != "id" or notes:
            listed = Records(origin, list(enumerate(nodes)), edges, undirected)
            return read_records(listed.named_by(key or "id"), options).noting(*notes)
    if {type(name) for name in [*ids, *ends]} == {int, str} and not ends <= set(ids):
        ids, edges = [str(i) for i in ids], [(str(u), str(v), rest) for u, v, rest in edges]
    listed_nodes = [(i, without(node, key or "")) for i, node in zip(ids, nodes, strict=True)]
    return read_records(Records(origin, listed_nodes, edges, undirected), options)


def _directions(data: Mapping[str, Any], links: list[Any]) -> tuple[Array, set[str]]:
    """Return which links are undirected, and the keys that say so.

    networkx marks the graph. graphology and the JSON Graph Format may mark each link as well.
    """
    settings = data.get("options")
    kind = settings.get("type") if isinstance(settings, Mapping) else None
    usual = data.get("directed") is False or kind == "undirected"
    flags = {f for link in links for f in ("directed", "undirected") if type(link.get(f)) is bool}
    marks = [link.get("undirected", not link.get("directed", not usual)) is True for link in links]
    return np.array(marks, dtype=bool), flags


def _record(item: Any, *names: str) -> Mapping[str, Any]:
    """Return a node or a link as a flat dict, whether it is one, holds one, or is bare ids."""
    if not isinstance(item, Mapping):
        values = item if len(names) > 1 else [item]
        return {names[i] if i < len(names) else f"column_{i}": v for i, v in enumerate(values)}
    inner = next((key for key in ("data", "attributes") if isinstance(item.get(key), Mapping)), "")
    return {**item.get(inner, {}), **without(item, inner)} if inner else item


def _end(value: Any) -> Hashable:
    """After a d3 simulation, a link holds its nodes themselves."""
    return _hashable(value.get("id", value.get("index")) if isinstance(value, Mapping) else value)


def _hashable(value: Any) -> Any:
    return tuple(map(_hashable, value)) if isinstance(value, list) else value


def _as_int(name: Any) -> Any:
    return int(name) if isinstance(name, str) and name.isdecimal() else name


# Pajek


_SECTIONS = ("*network", "*vertices", "*arcs", "*edges", "*arcslist", "*edgeslist", "*matrix")
_NUMBER = re.compile(r"[-+]?(\d++[.,]?\d*+|[.,]\d++)([eE][-+]?\d++)?")


def read_pajek(path: Path, options: Options) -> Loaded:
    """Read numbered vertices, then sections of arcs (directed) and edges (undirected).

    networkx's parser gives all sections the direction of the first, merges vertices that share a
    label, and skips what it cannot read.
    """
    network, notes = _Network(), []
    for number, line in read_lines(path, options.encoding, swell=60, comments="%#"):
        if not (cells := split(line, SPACES)):
            continue
        try:
            if not cells[0].startswith("*"):
                network.read_row(line, cells)
            elif network.continues_with(cells[0].lower()):
                network.begin_section(line, cells)
            else:
                message = f"{path.name} was read up to line {number:,}, where {cells[0]} begins."
                cause = "A project's partitions, vectors and further networks are not read."
                notes.append(finding("not-read", message, cause=cause))
                break
        except WorkbenchError:
            raise
        except ValueError as error:
            problem = f"is not a line of Pajek's {network.section} section: {error}."
            raise unreadable(path, problem, line=number, text=line) from None
    if network.rows_left:
        raise unreadable(path, f"ends {plural(network.rows_left, 'row')} short of its matrix.")

    if options.time is None and (timed := sum("times" in data for _, _, data in network.edges)):
        edges = plural(timed, "edge")
        message = f"The periods of {edges} in {path.name} were kept as text, in 'times'."
        fix = option_fix("Take each one's start for its time", time="start")
        notes.append(finding("not-read", message, fixes=[fix]))
    if network.relations and options.edge_type is None:
        message = f"The relations in {path.name} were kept as the attribute 'relation'."
        fix = option_fix("Make them edge types", edge_type="relation")
        notes.append(finding("read-as", message, fixes=[fix]))
    undirected = np.array(network.undirected, bool)
    records = Records(path.name, list(network.nodes.items()), network.edges, undirected, True)
    return read_records(records.named_by("label"), options).noting(*notes)


class _Network:
    """What has been read so far. A line that does not fit its section raises ``ValueError``."""

    def __init__(self) -> None:
        self.nodes: dict[int, Record] = {}
        self.edges: list[tuple[int, int, Record]] = []
        self.undirected: list[bool] = []
        self.relations: dict[str, str] = {}
        self.section = ""
        self._relation: Record = {}
        self._first_mode = 0
        """How many of the vertices are of the first mode, in a network that has two."""
        self._matrix_rows = self.rows_left = 0

    def continues_with(self, section: str) -> bool:
        return section in _SECTIONS and not (section == "*vertices" and self.nodes)

    def begin_section(self, line: str, cells: list[str]) -> None:
        if self.rows_left:
            raise ValueError(f"the matrix needs {plural(self.rows_left, 'more row')}")
        self.section, self._relation, self._matrix_rows = cells[0].lower(), {}, 0
        if found := re.match(r'\s*\*\w+\s*:\s*(\d+)\s*"?([^"]*)', line):  # *Arcs :2 "likes"
            self.relations[found[1]] = found[2].strip() or self.relations.get(found[1], found[1])
            self._relation = {"relation": self.relations[found[1]]}
        if self.section == "*vertices":
            self._make_vertices(cells[1:3])

    def _make_vertices(self, counts: list[str]) -> None:
        count, self._first_mode, *_ = *map(int, counts), 0, 0
        if not counts or not 0 <= self._first_mode <= count:
            raise ValueError("it needs the number of vertices, and then of those in the first mode")
        require_memory(400 * count, f"A graph of {plural(count, 'node')}")
        modes = [{"mode": 0}, {"mode": 1}] if counts[1:] else [{}, {}]
        self.nodes = {vertex: modes[vertex > self._first_mode] for vertex in range(1, count + 1)}

    def read_row(self, line: str, cells: list[str]) -> None:
        if self.section == "*vertices":
            vertex = self._vertex(int(cells[0]))
            self.nodes[vertex] = {**self.nodes[vertex], **_vertex_data(cells)}
            return
        marks = {**self._relation, **_periods(line)}
        if cells[0].endswith(":"):  # a relation of the line's own, as in 2: 1 5
            marks["relation"] = self.relations.setdefault(cells[0][:-1], cells[0][:-1])
            cells = cells[1:]
        if self.section == "*matrix":
            self._read_matrix_row(cells, marks)
        elif self.section.endswith("list") and cells:
            src, *neighbors = (self._vertex(abs(int(cell))) for cell in cells)  # signs mean nothing
            for dst in neighbors:
                self._add(src, dst, marks)
        elif len(cells) < 2:
            raise ValueError("it needs two vertices")
        else:
            if cells[2:] and re.match(r"[-+.,\d]", cells[2]):
                marks = {"weight": _number(cells[2]), **marks}
            self._add(int(cells[0]), int(cells[1]), marks)

    def _read_matrix_row(self, cells: list[str], marks: Record) -> None:
        """With two modes, the rows are the first, the columns the second, and links undirected."""
        skipped = 0 if len(cells) == len(self.nodes) else self._first_mode
        if len(cells) != len(self.nodes) - skipped:
            raise ValueError(f"a row needs {plural(len(self.nodes) - skipped, 'value')}")
        self._matrix_rows += 1
        height = skipped or len(self.nodes)
        if self._matrix_rows > height:
            raise ValueError(f"the matrix has only {plural(height, 'row')}")
        self.rows_left = height - self._matrix_rows
        for dst, weight in enumerate(map(_number, cells), skipped + 1):
            if weight:
                self._add(self._matrix_rows, dst, {"weight": weight, **marks}, skipped > 0)

    def _add(self, src: int, dst: int, data: Record, undirected: bool = False) -> None:
        self.edges.append((self._vertex(src), self._vertex(dst), data))
        self.undirected.append(undirected or self.section.startswith("*edges"))

    def _vertex(self, number: int) -> int:
        if number not in self.nodes:
            raise ValueError(f"the vertices are 1 to {len(self.nodes):,}, not {number}")
        return number


def _periods(line: str) -> Record:
    """Read an edge's periods, such as ``[3-6,9]``."""
    found = re.search(r"\[((\d++)[-\d,*\s]*+)\]", line)
    return {"times": found[1], "start": int(found[2])} if found else {}


def _vertex_data(cells: list[str]) -> dict[str, Any]:
    place = zip("xyz", cells[2:5], strict=False)
    data: dict[str, Any] = {axis: _number(cell) for axis, cell in place if _NUMBER.fullmatch(cell)}
    if periods := _periods(" ".join(cells[2:])):
        data["times"] = periods["times"]
    return {"label": cells[1], **data} if cells[1:] else data


def _number(cell: str) -> float:
    return float(cell.replace(",", "."))
