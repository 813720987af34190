"""Pajek's ``.net``: numbered vertices, then sections of arcs (directed) and edges (undirected).

networkx's parser gives all sections the direction of the first, merges vertices that share a
label, and skips what it cannot read. Each section is a small table, so it is read as one.
"""

import re
from pathlib import Path
from typing import Any

import numpy as np

from workbench.findings import WorkbenchError, finding
from workbench.findings.limits import require_memory
from workbench.findings.words import plural
from workbench.io.files import read_lines, unreadable
from workbench.io.options import Loaded, Options, option_fix
from workbench.io.records import Record, Records, read_records
from workbench.io.separators import SPACES, split

_SECTIONS = ("*network", "*vertices", "*arcs", "*edges", "*arcslist", "*edgeslist", "*matrix")
_NUMBER = re.compile(r"[-+]?(\d++[.,]?\d*+|[.,]\d++)([eE][-+]?\d++)?")


def read_pajek(path: Path, options: Options) -> Loaded:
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

    if timed := sum("times" in data for _, _, data in network.edges):
        message = (
            f"The periods of {plural(timed, 'edge')} in {path.name} were kept as text, in 'times'."
        )
        fixes = [option_fix("Take each one's start for its time", time="start")]
        notes += [finding("not-read", message, fixes=fixes)] * (options.time is None)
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
