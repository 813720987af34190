"""GEXF, in every version that Gephi has written. networkx reads only strict files of 1.1 and 1.2.

An ``<edge>`` is one edge. Of what changes over time, the first value is read, and that is said.
"""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from workbench.findings import finding
from workbench.findings.words import listing, plural
from workbench.io.files import parsing
from workbench.io.markup import parse_xml
from workbench.io.options import Loaded, Options
from workbench.io.progress import metered
from workbench.io.records import Records, read_records, without
from workbench.io.sizes import require_defaults

_NAMESPACE = "gexf"
_WHOLE = ("integer", "long", "short", "byte", "biginteger")
_REAL = ("float", "double", "bigdecimal")
_TIMES = ("start", "end", "timestamp")


class _Attribute(NamedTuple):
    title: str
    type: str
    default: str | None


def read_gexf(path: Path, options: Options) -> Loaded:
    graph = parse_xml(path, options, "GEXF", _NAMESPACE)[1]
    usual = graph.get("defaultedgetype", "undirected")
    with parsing(path, "GEXF"):
        of_nodes, of_edges = _Reader(graph, "node"), _Reader(graph, "edge")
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
    notes = [
        finding(
            "not-read",
            f"In {path.name}, only the first of several values over time was read for "
            + listing(
                f"{name} ({plural(count, reader.kind)})" for name, count in reader.changing.items()
            )
            + ".",
            severity="warning" if reader is of_edges else "note",
            cause="Each <edge> is one edge, however often it comes and goes."
            * (reader is of_edges),
        )
        for reader in (of_edges, of_nodes)
        if reader.changing
    ]
    records = Records(path.name, list(nodes.items()), edges, undirected, ids_are_text=True)
    return read_records(records, options).noting(*notes)


class _Reader:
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
        data = self.defaults | {
            name: element.get(name)
            for name in ("label", "kind", "pid", "cardinal")
            if element.get(name)
        }
        if self.kind == "node" and data.get("label") == element.get("id"):
            del data["label"]
        if element.get("weight"):
            data["weight"] = float(element.get("weight"))
        return without(data | self._times(element) | self._values(element), "networkx_key")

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
        self.changing.update(["spells"] * (len(periods) > 1))
        given = {**element.attrib, **min(periods, key=_start, default={})}
        times = {name: given.get(name, given.get(f"{name}open")) for name in _TIMES}
        return {name: _time(time) for name, time in times.items() if time}


def _title(attribute: Any) -> str:
    """Gephi declares a changing weight as ``Weight``. ``label`` is taken by the element's own."""
    title = "weight" if attribute.get("id") == "weight" else attribute.get("title")
    return "label_attribute" if title == "label" else title or attribute.get("id")


def _all(graph: Any, tag: str) -> list[Any]:
    return graph.findall(f".//{{{_NAMESPACE}}}{tag}")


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
        return (
            int(text) if kind in _WHOLE and text.strip().lstrip("+-").isdecimal() else float(text)
        )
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
