"""Pajek's ``.net``: numbered vertices, then sections of arcs (directed) and edges (undirected).

networkx's parser gives all sections the direction of the first, merges vertices that share a
label, and skips what it cannot read. Each section is a small table, so it is read as one.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from workbench.findings.limits import require_memory
from workbench.findings.words import plural
from workbench.readers.files import open_text, read_whole, unreadable
from workbench.readers.options import Loaded, Options
from workbench.readers.progress import metered
from workbench.readers.records import Record, Records, read_records
from workbench.readers.separators import SPACES, split

_SECTIONS = ("*network", "*vertices", "*arcs", "*edges", "*arcslist", "*edgeslist", "*matrix")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")


def read_pajek(path: Path, options: Options) -> Loaded:
    with open_text(path) as stream:
        lines = read_whole(path, stream, 60).split("\n")
    nodes: dict[int, Record] = {}
    edges: list[tuple[int, int, Record]] = []
    undirected: list[bool] = []
    section, row = "", 0
    for number, line in enumerate(metered(path.name, lines), 1):
        if not (cells := split(line, SPACES)) or line.lstrip().startswith(("%", "#")):
            continue
        try:
            if cells[0].startswith("*"):
                section, row = cells[0].lower(), 0
                if section not in _SECTIONS or (section == "*vertices" and nodes):
                    break  # a project file goes on with partitions, vectors and more networks
                if section == "*vertices":
                    nodes = _blank_vertices(*map(int, cells[1:3]))
            elif section == "*vertices":
                vertex = _vertex(cells[0], nodes)
                nodes[vertex] = {**nodes[vertex], **_vertex_data(cells)}
            else:
                found = list(_edges(section, cells, row := row + 1, nodes))
                edges += found
                undirected += [section.startswith("*edges")] * len(found)
        except (ValueError, IndexError, TypeError) as error:
            if hasattr(error, "report"):
                raise
            problem = f"is not a line of Pajek's {section} section: {error}."
            raise unreadable(path, problem, line=number, text=line) from None
    records = Records(path.name, list(nodes.items()), edges, np.array(undirected, bool), True)
    return read_records(records.named_by("label"), options)


def _blank_vertices(count: int, first_mode: int | None = None) -> dict[int, Record]:
    require_memory(400 * count, f"A graph of {plural(count, 'node')}")
    return {
        vertex: {} if first_mode is None else {"mode": int(vertex > first_mode)}
        for vertex in range(1, count + 1)
    }


def _vertex(cell: str, nodes: dict[int, Record]) -> int:
    if int(cell) not in nodes:
        raise ValueError(f"the vertices are 1 to {len(nodes):,}, not {cell}")
    return int(cell)


def _vertex_data(cells: list[str]) -> dict[str, Any]:
    place = zip("xyz", cells[2:5], strict=False)
    data = {axis: _number(cell) for axis, cell in place if _NUMBER.fullmatch(cell)}
    return {"label": cells[1], **data} if cells[1:] else data


def _number(cell: str) -> float:
    return float(cell.replace(",", "."))


def _edges(
    section: str, cells: list[str], row: int, nodes: dict[int, Record]
) -> Iterator[tuple[int, int, Record]]:
    if section == "*matrix":
        if len(cells) != len(nodes):
            raise ValueError(f"a row needs {plural(len(nodes), 'value')}")
        weights = enumerate(map(_number, cells), 1)
        yield from ((_vertex(str(row), nodes), to, {"weight": w}) for to, w in weights if w)
    elif section.endswith("list"):
        yield from ((_vertex(cells[0], nodes), _vertex(cell, nodes), {}) for cell in cells[1:])
    else:
        weighted = cells[2:] and _NUMBER.fullmatch(cells[2])
        data = {"weight": _number(cells[2])} if weighted else {}
        yield _vertex(cells[0], nodes), _vertex(cells[1], nodes), data
