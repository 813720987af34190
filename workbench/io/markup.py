"""GraphML, GML and GEXF.

networkx parses the first two. On its own it would reorder the edges, merge an undirected pair that
is stored both ways, and refuse repeated or mixed edges. So it is given each file as a directed
multigraph whose edges carry their row numbers, and the file's directions are kept aside.

GEXF is read here, in every version that Gephi has written: networkx takes only strict files of 1.1
and 1.2. An ``<edge>`` is one edge. Of what changes over time, the first value is read.
"""

import io
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from workbench._progress import meter, metered
from workbench.findings import Diagnostic, finding
from workbench.findings.words import listing, plural
from workbench.io.files import open_bytes, open_text, parsing, read_whole, unreadable
from workbench.io.options import Loaded, Options
from workbench.io.records import Record, Records, read_records, without
from workbench.io.table import require_defaults

_SWELL = 30
"""About how much larger than its text a graph is while networkx holds it."""

_GRAPHML = "http://graphml.graphdrawing.org/xmlns"
_GML_TOKEN = re.compile(
    r'"[^"]*"|#.*|\b(graph|edge)\s*\[|\b(directed|multigraph)\s+(\d)'
    r"|(?<=\s)([-+]?\d+)([eE][-+]?\d+)\b|(?<=\s)([-+]?(?:Inf|inf|NaN|nan))(?=\s*(?:\]|[A-Za-z]))"
)


def read_graphml(path: Path, options: Options) -> Loaded:
    import networkx as nx

    root, graph = _parse_xml(path, options, "GraphML", _GRAPHML)
    for node in graph.findall(".//{*}node[{*}graph]"):  # networkx would drop a group's members
        for group in node.findall("{*}graph"):
            graph.extend([*group.findall("{*}node"), *group.findall("{*}edge")])
            node.remove(group)
        node.attrib.pop("yfiles.foldertype", None)
    usual = "false" if graph.get("edgedefault") == "undirected" else "true"
    edges = graph.findall(".//{*}edge")
    for row, edge in enumerate(edges):
        edge.set("id", str(row))
    undirected = [edge.attrib.pop("directed", usual).lower() in ("false", "0") for edge in edges]
    graph.set("edgedefault", "directed")
    declared, seen = [node.get("id") for node in graph.iterfind(".//{*}node")], count()

    def as_id(text: str | None) -> str:
        advance(next(seen))
        if text is None:
            raise ValueError("a node has no id, or an edge lacks an end")
        return text

    with (
        parsing(path, "GraphML"),
        meter(path.name, len(declared) + 2 * len(edges), "ids") as advance,
        warnings.catch_warnings(action="ignore"),
    ):
        defaults = [_defaults(path, root, graph, kind) for kind in ("node", "edge")]
        file = io.BytesIO(ElementTree.tostring(root))
        parsed = nx.read_graphml(file, as_id, force_multigraph=True)
    for items, usual_data in zip((parsed.nodes, parsed.edges), defaults, strict=True):
        for *_, data in items(data=True) if usual_data else ():
            data |= {name: value for name, value in usual_data.items() if name not in data}
    ordered = sorted(parsed.edges(keys=True, data=True), key=lambda edge: int(edge[2]))
    if len(ordered) != len(edges):
        raise unreadable(path, f"has {len(edges):,} edges, but only {len(ordered):,} can be read.")
    known = set(declared)
    nodes = [(node, data) for node, data in parsed.nodes(data=True) if node in known]
    rows = [(u, v, data) for u, v, _, data in ordered]
    records = Records(path.name, nodes, rows, np.array(undirected, dtype=bool), ids_are_text=True)
    return read_records(records, options)


def _defaults(path: Path, root: Any, graph: Any, kind: str) -> Record:
    """Return the defaults of nodes, or of edges. A key with no ``for`` is for all."""
    import networkx as nx

    keys = [k for k in root.findall("{*}key[{*}default]") if k.get("for", "all") in ("all", kind)]
    texts = {key.get("id"): key.findtext("{*}default") for key in keys}
    require_defaults(path.name, texts.values(), graph.findall(f".//{{*}}{kind}"))
    holder = ElementTree.Element(kind)
    for key, text in texts.items():
        ElementTree.SubElement(holder, f"{{{_GRAPHML}}}data", key=key).text = text
    reader = nx.GraphMLReader()
    return dict(reader.decode_data_elements(reader.find_graphml_keys(root)[0], holder))


def _parse_xml(path: Path, options: Options, format_name: str, namespace: str) -> tuple[Any, Any]:
    """Return the document, moved into ``namespace``, and its one graph."""
    with open_text(path, options.encoding) if options.encoding else open_bytes(path) as stream:
        data = read_whole(path, stream, _SWELL)
    with parsing(path, format_name):
        root = ElementTree.fromstring(data.lstrip())
    own = root.tag.rpartition("}")[0]
    for element in root.iter():
        prefix, _, name = element.tag.rpartition("}")
        element.tag = f"{{{namespace}}}{name}" if prefix == own else element.tag
    if len(graphs := root.findall("{*}graph")) != 1:
        raise unreadable(path, f"holds {len(graphs)} graphs, but must hold one.")
    return root, graphs[0]


def read_gml(path: Path, options: Options) -> Loaded:
    import networkx as nx

    rows, flags = count(), dict[str, str]()

    def rewrite(token: re.Match[str]) -> str:
        if token[2]:
            flags.setdefault(token[2], token[3])
            return ""
        if token[4]:  # networkx reads 2e-05, which has no point, as 2
            return f"{token[4]}.0{token[5]}"
        if token[6]:
            return token[6].upper()
        if token[1] == "graph":
            return "graph [ directed 1 multigraph 1"
        if token[1] == "edge":
            return f"edge [ workbench_row {next(rows)} "
        return token[0].replace("\n", " ") if token[0][0] == '"' else ""

    with open_text(path, options.encoding) as stream:
        text = _GML_TOKEN.sub(rewrite, read_whole(path, stream, _SWELL))
    text = re.sub(r"\n\s{100,}", "\n", text)  # networkx is slow even on a blank line
    with parsing(path, "GML"):
        parsed = nx.parse_gml(metered(path.name, text.split("\n")), label=None)
        ordered = sorted(parsed.edges(data=True), key=lambda edge: edge[2]["workbench_row"])
    edges = [(u, v, without(data, "workbench_row")) for u, v, data in ordered]
    nodes = [(node, without(data, "graphics")) for node, data in parsed.nodes(data=True)]
    records = Records(path.name, nodes, edges, flags.get("directed", "0") == "0", True)
    return read_records(records.named_by("label"), options)


# GEXF


_GEXF = "gexf"
_WHOLE = ("integer", "long", "short", "byte", "biginteger")
_REAL = ("float", "double", "bigdecimal")
_TIMES = ("start", "end", "timestamp")


class _Attribute(NamedTuple):
    title: str
    type: str
    default: str | None


def read_gexf(path: Path, options: Options) -> Loaded:
    graph = _parse_xml(path, options, "GEXF", _GEXF)[1]
    usual = graph.get("defaultedgetype", "undirected")
    with parsing(path, "GEXF"):
        of_nodes, of_edges = _GexfReader(graph, "node"), _GexfReader(graph, "edge")
        for reader in (of_nodes, of_edges):
            require_defaults(path.name, reader.defaults.values(), _all(graph, reader.kind))
        nodes = {_need(node, "id"): of_nodes.read(node) for node in _all(graph, "node")}
        for parent in _all(graph, "node"):  # a hierarchy may be written by nesting
            for child in parent.iterfind("{*}nodes/{*}node"):
                nodes[child.get("id")].setdefault("pid", parent.get("id"))
        edges = [
            (_need(edge, "source"), _need(edge, "target"), of_edges.read(edge))
            for edge in metered(path.name, _all(graph, "edge"), "edges")
        ]
    # Version 1.0 shortens the kinds: dir is directed, and sim (simple) and dou (double) are not.
    kinds = [edge.get("type", usual).lower() for edge in _all(graph, "edge")]
    undirected = np.array([not kind.startswith("dir") for kind in kinds], dtype=bool)
    notes = [reader.note(path) for reader in (of_edges, of_nodes) if reader.changing]
    records = Records(path.name, list(nodes.items()), edges, undirected, ids_are_text=True)
    return read_records(records, options).noting(*notes)


class _GexfReader:
    """Reads the attributes of nodes, or of edges. ``changing`` counts those with several values."""

    def __init__(self, graph: Any, kind: str) -> None:
        self.kind, self.changing = kind, Counter[str]()
        self._declared = {
            item.get("id"): _Attribute(
                _title(item),
                item.get("type", "string").lower(),
                item.findtext("{*}default") or None,
            )
            for item in graph.iterfind(f"{{*}}attributes[@class='{kind}']/{{*}}attribute")
        }
        declared = self._declared.values()
        self.defaults = {a.title: _value(a.default, a.type) for a in declared if a.default}

    def read(self, element: Any) -> dict[str, Any]:
        own = {name: element.get(name) for name in ("label", "kind", "pid", "cardinal")}
        data = self.defaults | {name: value for name, value in own.items() if value}
        if self.kind == "node" and data.get("label") == element.get("id"):
            del data["label"]
        if element.get("weight"):
            data["weight"] = float(element.get("weight"))
        return without(data | self._times(element) | self._values(element), "networkx_key")

    def note(self, path: Path) -> Diagnostic:
        which = listing(f"{name} ({plural(n, self.kind)})" for name, n in self.changing.items())
        message = f"In {path.name}, only the first of several values over time was read"
        message += f" for {which}."
        if self.kind == "node":
            return finding("not-read", message, severity="note")
        cause = "Each <edge> is one edge, however often it comes and goes."
        return finding("not-read", message, severity="warning", cause=cause)

    def _values(self, element: Any) -> dict[str, Any]:
        values: dict[str, list[Any]] = {}
        for item in sorted(element.iterfind("{*}attvalues/{*}attvalue"), key=_start):
            key = item.get("for", item.get("id"))
            undeclared = _Attribute(key, "double" if key == "weight" else "string", None)
            attribute = self._declared.get(key, undeclared)
            value = _value(_need(item, "value"), attribute.type)
            values.setdefault(attribute.title, []).append(value)
        self.changing.update(name for name, all in values.items() if len(set(all)) > 1)
        return {name: all[0] for name, all in values.items()}

    def _times(self, element: Any) -> dict[str, Any]:
        """Return when it first appears: by its own attributes, its spells, or its list of times."""
        spells = [*element.iterfind("{*}spells/{*}spell"), *element.iterfind("{*}slices/{*}slice")]
        periods = [spell.attrib for spell in spells]
        periods += [{"timestamp": time} for time in _items(element.get("timestamps", ""))]
        periods += _intervals(element.get("intervals", ""))
        if len(periods) > 1:
            self.changing["spells"] += 1
        given = {**element.attrib, **min(periods, key=_start, default={})}
        times = {name: given.get(name, given.get(f"{name}open")) for name in _TIMES}
        return {name: _time(time) for name, time in times.items() if time}


def _title(attribute: Any) -> str:
    """Gephi declares a changing weight as ``Weight``. ``label`` is taken by the element's own."""
    title = "weight" if attribute.get("id") == "weight" else attribute.get("title")
    return "label_attribute" if title == "label" else title or attribute.get("id")


def _all(graph: Any, tag: str) -> list[Any]:
    return graph.findall(f".//{{{_GEXF}}}{tag}")


def _need(element: Any, name: str) -> str:
    if (value := element.get(name)) is None:
        raise ValueError(f"a <{element.tag.rpartition('}')[2]}> has no {name}")
    return value


def _items(text: str) -> list[str]:
    """Return the times in a list such as ``<[1.0, 4.0]>``. Gephi writes ``<empty>`` for none."""
    items = (part.strip("<>[]()'\" ") for part in re.split("[,;]", text))
    return [item for item in items if item.lower() not in ("", "empty")]


def _intervals(text: str) -> Iterator[dict[str, str]]:
    """Yield each period of a list such as ``<[1.0, 2.0]; [4.0, 5.0)>``."""
    for bounds in filter(None, map(_items, re.split(r"[;\])]", text))):
        if len(bounds) != 2:
            raise ValueError(f"intervals={text!r} is no list of [start, end]")
        yield {"start": bounds[0], "end": bounds[1]}


def _value(text: str, kind: str) -> Any:
    """A list stays the text that it was written as."""
    if kind in _WHOLE + _REAL:
        if not text.strip():
            return None
        is_whole = kind in _WHOLE and text.strip().lstrip("+-").isdecimal()
        return int(text) if is_whole else float(text)
    return text.strip().lower() in ("true", "1") if kind == "boolean" else text


def _time(text: str) -> Any:
    """Return a number, or else the text of a date."""
    try:
        return _value(text, "long")
    except ValueError:
        return text


def _start(element: Any) -> tuple[bool, Any]:
    given = map(element.get, ("start", "startopen", "timestamp"))
    time = _time(next((text for text in given if text and text.strip()), "-inf"))
    return isinstance(time, str), time
