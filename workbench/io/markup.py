"""GraphML and GML, parsed by networkx.

On its own, networkx would reorder the edges, merge an undirected pair that is stored both ways,
and refuse repeated or mixed edges. So it is given each file as a directed multigraph whose edges
carry their row numbers, and what the file said about direction is kept aside.
"""

import io
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from workbench.io.files import open_bytes, open_text, parsing, read_whole, unreadable
from workbench.io.options import Loaded, Options
from workbench.io.progress import meter, metered
from workbench.io.records import Record, Records, read_records, without
from workbench.io.sizes import require_defaults

SWELL = 30
"""About how much larger than its text a graph is while networkx holds it."""

_GRAPHML = "http://graphml.graphdrawing.org/xmlns"
_GML_TOKEN = re.compile(
    r'"[^"]*"|#.*|\b(graph|edge)\s*\[|\b(directed|multigraph)\s+(\d)'
    r"|(?<=\s)([-+]?\d+)([eE][-+]?\d+)\b|(?<=\s)([-+]?(?:Inf|inf|NaN|nan))(?=\s*(?:\]|[A-Za-z]))"
)


def read_graphml(path: Path, options: Options) -> Loaded:
    import networkx as nx

    root, graph = parse_xml(path, options, "GraphML", _GRAPHML)
    for node in graph.findall(".//{*}node[{*}graph]"):  # networkx would drop a group's members
        for group in node.findall("{*}graph"):
            graph.extend([*group.findall("{*}node"), *group.findall("{*}edge")])
            node.remove(group)
        node.attrib.pop("yfiles.foldertype", None)
    usual = "false" if graph.get("edgedefault") == "undirected" else "true"
    edges = _numbered_edges(graph)
    undirected = [edge.attrib.pop("directed", usual).lower() in ("false", "0") for edge in edges]
    graph.set("edgedefault", "directed")
    with parsing(path, "GraphML"), _counted_ids(path, graph) as as_id:
        defaults = [_defaults(path, root, graph, kind) for kind in ("node", "edge")]
        parsed = nx.read_graphml(_as_file(root), as_id, force_multigraph=True)
    for items, usual_data in zip((parsed.nodes, parsed.edges), defaults, strict=True):
        for *_, data in items(data=True) if usual_data else ():
            data |= {name: value for name, value in usual_data.items() if name not in data}
    rows = [(u, v, int(key), data) for u, v, key, data in parsed.edges(keys=True, data=True)]
    return read_records(_records(path, graph, parsed, rows, undirected), options)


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


def parse_xml(path: Path, options: Options, format_name: str, namespace: str) -> tuple[Any, Any]:
    """Return the document, moved into ``namespace``, and its one graph."""
    with open_text(path, options.encoding) if options.encoding else open_bytes(path) as stream:
        data = read_whole(path, stream, SWELL)
    with parsing(path, format_name):
        root = ElementTree.fromstring(data.lstrip())
    own = root.tag.rpartition("}")[0]
    for element in root.iter():
        prefix, _, name = element.tag.rpartition("}")
        element.tag = f"{{{namespace}}}{name}" if prefix == own else element.tag
    if len(graphs := root.findall("{*}graph")) != 1:
        raise unreadable(path, f"holds {len(graphs)} graphs, but must hold one.")
    return root, graphs[0]


def _numbered_edges(graph: Any) -> list[Any]:
    edges = graph.findall(".//{*}edge")
    for row, edge in enumerate(edges):
        edge.set("id", str(row))
    return edges


@contextmanager
def _counted_ids(path: Path, graph: Any) -> Iterator[Callable[[str | None], str]]:
    """Yield a ``node_type`` for networkx that shows its progress, and quiet its warnings."""
    total, seen = len(graph.findall(".//{*}node")) + 2 * len(graph.findall(".//{*}edge")), count()

    def as_id(text: str | None) -> str:
        advance(next(seen))
        if text is None:
            raise ValueError("a node has no id, or an edge lacks an end")
        return text

    with meter(path.name, total, "ids") as advance, warnings.catch_warnings(action="ignore"):
        yield as_id


def _as_file(root: Any) -> io.BytesIO:
    return io.BytesIO(ElementTree.tostring(root))


def _records(
    path: Path, graph: Any, parsed: Any, rows: list[Any], undirected: list[bool]
) -> Records:
    if len(rows) != len(undirected):
        raise unreadable(
            path, f"has {len(undirected):,} edges, but only {len(rows):,} can be read."
        )
    declared = {node.get("id") for node in graph.iterfind(".//{*}node")}
    nodes = [(node, data) for node, data in parsed.nodes(data=True) if node in declared]
    edges = [(u, v, data) for u, v, _, data in sorted(rows, key=lambda row: row[2])]
    return Records(path.name, nodes, edges, np.array(undirected, dtype=bool), ids_are_text=True)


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
        text = _GML_TOKEN.sub(rewrite, read_whole(path, stream, SWELL))
    text = re.sub(r"\n\s{100,}", "\n", text)  # networkx is slow even on a blank line
    with parsing(path, "GML"):
        parsed = nx.parse_gml(metered(path.name, text.split("\n")), label=None)
        ordered = sorted(parsed.edges(data=True), key=lambda edge: edge[2]["workbench_row"])
    edges = [(u, v, without(data, "workbench_row")) for u, v, data in ordered]
    nodes = [(node, without(data, "graphics")) for node, data in parsed.nodes(data=True)]
    records = Records(path.name, nodes, edges, flags.get("directed", "0") == "0", True)
    return read_records(records.named_by("label"), options)
