"""Node-link JSON from networkx, d3 and Cytoscape, and networkx's lists with a dict a line."""

import ast
import json
import re
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from workbench.findings import Fix, finding, refusal
from workbench.graph.arrays import Array
from workbench.io.edge_lists import read_edge_list
from workbench.io.files import open_text, parsing, read_lines, read_whole, unreadable
from workbench.io.headers import named_ends
from workbench.io.options import Loaded, Options
from workbench.io.records import Records, read_records, without
from workbench.io.sources import read_table

_LINKS = ("links", "edges", "adjacency")


def is_node_link(data: Any) -> bool:
    return isinstance(data, Mapping) and (
        "elements" in data or any(isinstance(data.get(key), list) for key in _LINKS)
    )


def read_json(path: Path, options: Options) -> Loaded:
    with open_text(path, options.encoding) as stream:
        text = read_whole(path, stream, 20)
    with parsing(path, "JSON"):
        by_line = re.match(r"\s*\{.*\}[ \t]*\n\s*\{", text)
        data: Any = (
            [*map(json.loads, filter(str.strip, text.split("\n")))] if by_line else json.loads(text)
        )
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
