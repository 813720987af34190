"""Pajek's ``.net``: numbered vertices, then sections of arcs (directed) and edges (undirected).

networkx's parser gives all sections the direction of the first, merges vertices that share a
label, and skips what it cannot read. Each section is a small table, so it is read as one.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from workbench.findings import finding
from workbench.findings.limits import require_memory
from workbench.findings.words import plural
from workbench.readers.files import open_text, read_whole, unreadable
from workbench.readers.options import Loaded, Options, option_fix
from workbench.readers.progress import metered
from workbench.readers.records import Record, Records, read_records
from workbench.readers.separators import SPACES, split

_SECTIONS = ("*network", "*vertices", "*arcs", "*edges", "*arcslist", "*edgeslist", "*matrix")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")


def read_pajek(path: Path, options: Options) -> Loaded:
    with open_text(path, options.encoding) as stream:
        lines = read_whole(path, stream, 60).split("\n")
    nodes: dict[int, Record] = {}
    edges: list[tuple[int, int, Record]] = []
    undirected: list[bool] = []
    section, row, notes = "", 0, []
    relation: Record = {}
    relations: dict[str, str] = {}
    for number, line in enumerate(metered(path.name, lines), 1):
        if not (cells := split(line, SPACES)) or line.lstrip().startswith(("%", "#")):
            continue
        try:
            if cells[0].startswith("*"):
                section, row = cells[0].lower(), 0
                if section not in _SECTIONS or (section == "*vertices" and nodes):
                    message = (
                        f"{path.name} was read up to line {number:,}, where {cells[0]} begins."
                    )
                    cause = "A project's partitions, vectors and further networks are not read."
                    notes.append(finding("not-read", message, cause=cause))
                    break
                relation = _relation(line, relations)
                if section == "*vertices":
                    nodes = _blank_vertices(*map(int, cells[1:3]))
            elif section == "*vertices":
                vertex = _vertex(cells[0], nodes)
                nodes[vertex] = {**nodes[vertex], **_vertex_data(cells)}
            else:
                own, cells = _edge_marks(line, cells, relations)
                found = list(_edges(section, cells, row := row + 1, nodes))
                edges += [(src, dst, {**data, **relation, **own}) for src, dst, data in found]
                undirected += [section.startswith("*edges")] * len(found)
        except (ValueError, IndexError, TypeError) as error:
            if hasattr(error, "report"):
                raise
            problem = f"is not a line of Pajek's {section} section: {error}."
            raise unreadable(path, problem, line=number, text=line) from None
    records = Records(path.name, list(nodes.items()), edges, np.array(undirected, bool), True)
    if timed := sum("times" in data for _, _, data in edges):
        message = (
            f"The periods of {plural(timed, 'edge')} in {path.name} were kept as text, in 'times'."
        )
        fixes = [option_fix("Take each one's start for its time", time="start")]
        notes += [finding("not-read", message, fixes=fixes)] * (options.time is None)
    if relations and options.edge_type is None:
        message = f"The relations in {path.name} were kept as the attribute 'relation'."
        fix = option_fix("Make them edge types", edge_type="relation")
        notes.append(finding("read-as", message, fixes=[fix]))
    return read_records(records.named_by("label"), options).noting(*notes)


def _relation(heading: str, names: dict[str, str]) -> Record:
    """Read ``*Arcs :2 "likes"``, which names a relation and gives it to the lines below."""
    if not (found := re.match(r'\s*\*\w+\s*:\s*(\d+)\s*"?([^"]*)', heading)):
        return {}
    names[found[1]] = found[2].strip() or names.get(found[1], found[1])
    return {"relation": names[found[1]]}


def _edge_marks(line: str, cells: list[str], relations: dict[str, str]) -> tuple[Record, list[str]]:
    """Take a relation, as in ``2: 1 5``, and periods, as in ``[3-6,9]``, off a line's cells."""
    data: dict[str, Any] = {}
    if cells[0].endswith(":"):
        data["relation"], cells = relations.setdefault(cells[0][:-1], cells[0][:-1]), cells[1:]
    if periods := re.search(r"\[((\d+)[-\d,*\s]*)\]", line):
        data |= {"times": periods[1], "start": int(periods[2])}
    return data, cells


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
    data: dict[str, Any] = {axis: _number(cell) for axis, cell in place if _NUMBER.fullmatch(cell)}
    if periods := re.search(r"\[(\d[-\d,*\s]*)\]", " ".join(cells[2:])):
        data["times"] = periods[1]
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
        weighted = cells[2:] and re.match(r"[-+.,\d]", cells[2])
        data = {"weight": _number(cells[2])} if weighted else {}
        yield _vertex(cells[0], nodes), _vertex(cells[1], nodes), data
