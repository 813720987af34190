"""Static HTML for a graph, for nodes, edges and hops, for a sparse matrix, and for a pipeline.

Styles are inline, and suit a light page and a dark one.
"""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np

from workbench.engine.samples import Hop
from workbench.findings import Diagnostic
from workbench.findings.words import byte_size, listing, number, plural
from workbench.graph.arrays import Array, compact_dtype, outline_of
from workbench.graph.core import Graph
from workbench.graph.elements import Edges, Nodes, SparseEdges, SparseNodes
from workbench.graph.matrix import Selection, Subscript, is_mesh
from workbench.graph.sets import EdgeSet, NodeSet
from workbench.pipeline.steps import Column, Trace, TraceStep
from workbench.views.palette import HOPS, SEVERITIES
from workbench.views.scene.window import type_label


def no_math(style: str, *parts: str) -> str:
    """Return a box in which a dollar sign starts no formula."""
    return f'<div class="tex2jax_ignore mathjax_ignore" style="{style}">{"".join(parts)}</div>'


def _box(style: str, *parts: str) -> str:
    return f'<div style="{style}">{"".join(parts)}</div>'


def _text(text: str, style: str) -> str:
    return text and _box(style, escape(text))


# A graph


SURVEYED_EDGES = 3_000_000
"""The survey sorts every edge, so a larger graph is displayed without it until it is asked for."""

_MOST_TYPES = 8
_BAR = "#7f92ad"
_BAR_HEIGHT = 44
_QUIET = "opacity:.68"
_RULE = "1px solid rgba(128,128,128,.25)"
_COLORS = {"warning": "#c27c0e", "note": "#7a8494"}


def graph_html(graph: Graph) -> str:
    """Return its size, its types and attributes, its degrees and its findings."""
    surveyed = graph.num_edges <= SURVEYED_EDGES or "report" in vars(graph)
    findings = list(graph.report if surveyed else graph.notes)
    parts = [_heading(graph), _types(graph)]
    for found in findings:
        if found.code == "degree-distribution":
            charts = (_histogram(way, spread) for way, spread in found.evidence.details.items())
            parts.append(_box("display:flex;flex-wrap:wrap;gap:8px 36px", *charts))
    parts.append(_findings(found for found in findings if found.code != "degree-distribution"))
    if not surveyed:
        hint = "graph.report surveys the degrees, self-loops, repeated edges and isolated nodes."
        parts.append(_text(hint, _QUIET))
    style = "display:grid;gap:12px;max-width:820px;font-size:13px;line-height:1.5;padding:4px 0"
    return no_math(style, *parts)


def _grid(cells: Sequence[str], columns: str, gap: int) -> str:
    style = f"display:grid;grid-template-columns:{columns};gap:{gap}px 16px;overflow-wrap:anywhere"
    return _box(style, *cells) if cells else ""


def _heading(graph: Graph) -> str:
    size = f"{plural(graph.num_nodes, 'node')}, {plural(graph.num_edges, 'edge')}"
    dtype = f'<span style="{_QUIET};margin-left:12px">{graph.id_dtype} ids</span>'
    return _box("", f'<span style="font-size:15px;font-weight:600">{size}</span>{dtype}')


def _types(graph: Graph) -> str:
    plain = len(graph.node_types) == len(graph.edge_types) == 1
    rows = []
    for noun, by_type in (("node", graph.node_sets), ("edge", graph.edge_sets)):
        sets: list[NodeSet | EdgeSet] = [*by_type.values()]
        for members in sets[:_MOST_TYPES]:
            is_nodes = isinstance(members.type, str)
            name = str(members.type) if is_nodes else " → ".join(members.type)
            rows.append((f"{noun}s" if plain else name, f"{members.count:,}", _contents(members)))
        if rest := sets[_MOST_TYPES:]:
            total = sum(members.count for members in rest)
            rows.append((plural(len(rest), f"more {noun} type"), f"{total:,}", ""))
    styles = ("font-weight:500", "text-align:right;font-variant-numeric:tabular-nums", _QUIET)
    cells = [
        _text(text or " ", style) for row in rows for text, style in zip(row, styles, strict=True)
    ]
    table = _grid(cells, "fit-content(45%) max-content 1fr", 2)
    return _box(f"border-top:{_RULE};border-bottom:{_RULE};padding:8px 0", table)


def _contents(members: NodeSet | EdgeSet) -> str:
    """List what a type holds, with each column's dtype and the shape of one row."""
    own = {role: outline_of(members, role) for role in ("names", "times")}
    if not members.data.weight_name:
        own = {"weights": outline_of(members, "weights"), **own}
    described = [
        f"{name} ({'text' if column.dtype == object else column.dtype}"
        f"{''.join(f' × {size:,}' for size in column.shape[1:])})"
        for name, column in (*own.items(), *members.data.outlines.items())
        if column is not None
    ]
    return listing(described, most=8)


def _histogram(way: str, spread: Mapping[str, Any]) -> str:
    """One bar for each power of two. Heights go by square root, so that a lone hub shows."""
    counts: Sequence[int] = spread["histogram"]
    bars = []
    for bits, count in enumerate(counts):
        low, high = 2**bits // 2, 2**bits - 1
        degrees = f"{low:,}" if low == high else f"{low:,} to {high:,}"
        height = max(round(_BAR_HEIGHT * (count / max(counts)) ** 0.5), 2) if count else 0
        bar = f"height:{height}px;margin:0 1px;border-radius:2px 2px 0 0;background:{_BAR}"
        label = str(low) if low < 1024 else f"{low >> 10}k" if bits <= 20 else f"{low >> 20}M"
        axis = _text(label, f"{_QUIET};border-top:{_RULE};font-size:10px;text-align:center")
        bars.append(
            f'<div title="{plural(count, "node")} of {way}-degree {degrees}" style="width:24px">'
            f'<div style="{bar}"></div>{axis}</div>'
        )
    summary = f"{spread['least']:,} to {spread['most']:,}, median {spread['median']:,.10g}"
    caption = f'{way.capitalize()}-degree <span style="{_QUIET}">{summary}</span>'
    chart = _box("display:flex;align-items:flex-end;margin-top:4px", *bars)
    return _box("", _box("", caption), chart)


def _findings(findings: Iterable[Diagnostic]) -> str:
    cells = []
    for found in findings:
        text = escape(found.message)
        if found.severity != "note" or found.code == "read-as":
            text += f' <span style="{_QUIET}">{escape(found.cause)}</span>'
        code = _text(found.code, f"color:{_COLORS[found.severity]};font-weight:600")
        cells += [code, _box("", text)]
    return _grid(cells, "max-content 1fr", 3)


# Nodes, edges and hops: a corner of the table, with its padding hatched


_MAX_ROWS, _MAX_COLUMNS = 10, 12

_CELL = "padding:2px 8px;text-align:right;font-family:var(--jp-code-font-family,monospace);border:0"
_REAL = f"{_CELL};background:rgba(0,114,178,.14)"
_PADDING = (
    f"{_CELL};opacity:.65;"
    "background:repeating-linear-gradient(135deg,rgba(128,128,128,.3) 0 1px,transparent 1px 5px)"
)


def elements_html(elements: Nodes | Edges, headings: list[str] | None = None) -> str:
    """Return the ids of nodes, or ``src → dst`` of edges, a row of the table to a line."""
    ids = elements.ids if isinstance(elements, Nodes) else elements.src_ids
    if isinstance(elements, SparseNodes | SparseEdges):
        size = elements.dense_shape
        first: list[Any] = [*islice(elements, _MAX_ROWS)]
        rows = [_cells(row, ()) for row in first]
    elif ids.ndim == 1:
        size, rows = (1, len(ids)), [_cells(elements, ())]
    else:
        size = ids.shape[:2]
        rows = [_cells(elements, (row,)) for row in range(min(len(ids), _MAX_ROWS))]
    lines = [
        f'<tr style="background:none"><td style="{_CELL};opacity:.65">{escape(name)}</td>{row}</tr>'
        for name, row in zip(headings or map(str, range(len(rows))), rows, strict=False)
    ]
    hidden = [(size[0] - _MAX_ROWS, "more row"), (size[1] - _MAX_COLUMNS, "more column")]
    rest = ", ".join(plural(count, noun) for count, noun in hidden if count > 0)
    return (
        f"<div><b>{type(elements).__name__}</b> <code>{elements.shape} {ids.dtype}</code>"
        f'<table style="margin:4px 0;border-collapse:separate;border-spacing:2px">{"".join(lines)}'
        f'</table><div style="opacity:.65;font-size:12px">{rest}</div></div>'
    )


def _cells(elements: Nodes | Edges, row: tuple[int, ...]) -> str:
    arrays = [elements.ids] if isinstance(elements, Nodes) else [elements.src_ids, elements.dst_ids]
    values = np.stack([array[row][:_MAX_COLUMNS] for array in arrays], axis=-1).tolist()
    return "".join(
        f'<td style="{_REAL if real else _PADDING}">{" → ".join(map(str, ids))}</td>'
        for ids, real in zip(values, elements.mask[row], strict=False)
    )


def hop_html(hop: Hop) -> str:
    """Return each edge type's dense table, with a row's own node before it."""
    parts = []
    for edge_type in hop:
        part = hop[edge_type]
        title = f"{part}" + (f" · {type_label(edge_type)}" if len(hop.edge_types) > 1 else "")
        small = len(part.frontier) * part.width < 10**7
        nodes = [f"node {node}" for node in part.frontier[:_MAX_ROWS]]
        table = elements_html(part.nodes if small else part.sparse_nodes, nodes)
        parts.append(f'<div><div style="opacity:.72">{escape(title)}</div>{table}</div>')
    return _box("display:flex;flex-wrap:wrap;gap:8px 32px", *parts)


# A matrix three ways, dense, COO and CSR, with a selection lit in each


_MAX_SIDE = 8
_MAX_VALUES = 8

_MATRIX_CELL = "min-width:24px;padding:1px 4px;text-align:right;box-sizing:border-box;"
_LABEL = "opacity:.6;"
_PLAIN = "background:rgba(128,128,128,.12);"
_PICKED = f"background:{HOPS[1]}33;"
_LIT = f"background:{HOPS[1]};color:#fff;font-weight:700;"
_ROW = "display:flex;flex-wrap:wrap;gap:12px 28px;align-items:flex-start;margin:6px 0 12px"


class Cell(NamedTuple):
    text: object = ""
    style: str = _LABEL


_GAP = Cell("…", f"{_LABEL}min-width:0;padding:1px 0;")
_NAME = f"{_LABEL}min-width:60px;"


def matrix_html(coo: Any, selection: Selection | None) -> str | None:
    """Return a matrix's three forms, after those of the matrix that it was selected from."""
    parts = []
    if selection and selection.source.ndim == 2:
        parts.append(_forms("Selected from", selection.source, selection))
    if coo.ndim <= 2:
        matrix = coo if coo.ndim == 2 else coo.reshape(1, coo.shape[0])
        parts.append(_forms("Result" if parts else "SparseMatrix", matrix, None, coo.shape))
    return _box("font-size:13px;line-height:1.5", *parts) if parts else None


def _forms(title: str, coo: Any, selection: Selection | None, shape: Any = None) -> str:
    kept = np.unique(selection.kept) if selection else np.empty(0, np.int64)
    featured = kept if len(kept) else np.arange(min(coo.nnz, _MAX_VALUES))
    rows, columns = (
        _window(size, np.unique(along[featured]), _MAX_SIDE)
        for size, along in zip(coo.shape, coo.coords, strict=True)
    )
    values = _window(coo.nnz, kept, _MAX_VALUES)
    lit = set(np.intersect1d(kept, values).tolist())

    def stored(name: str, array: Array) -> list[Cell]:
        cells = [Cell(_number(array[v]), _LIT if v in lit else _PLAIN) for v in values]
        return [Cell(name, _NAME), *_with_gaps(values, cells, coo.nnz)]

    positions = [Cell(), *_with_gaps(values, list(map(Cell, values)), coo.nnz)]
    triples = [positions, stored("row", coo.row), stored("col", coo.col), stored("data", coo.data)]
    pairs = [positions, stored("indices", coo.col), stored("data", coo.data)]
    height, width = coo.shape
    index_dtype = compact_dtype(max(*coo.shape, coo.nnz))
    index, value = index_dtype.itemsize, coo.data.itemsize
    csr_size = (height + 1) * index + coo.nnz * (index + value)
    panes = [
        _pane("Dense", height * width * value, _dense(coo, rows, columns, kept, selection)),
        _pane("COO", coo.nnz * (2 * index + value), _matrix_grid(triples)),
        _pane("CSR", csr_size, _pointers(coo, rows, selection) + _matrix_grid(pairs)),
    ]
    facts = [f"{shape or coo.shape} {coo.dtype}", plural(coo.nnz, "stored value")]
    facts.append(f"sizes with {index_dtype} indices")
    if selection:
        facts.append(f"{len(kept):,} selected")
    if (len(rows), len(columns), len(values)) != (height, width, coo.nnz):
        shown = plural(len(rows), "row"), plural(len(columns), "column")
        facts.append(f"showing {', '.join(shown)} and {plural(len(values), 'value')}")
    heading = f'<b>{title}</b> <span style="{_LABEL}">{" · ".join(facts)}</span>'
    return f'<div>{heading}</div><div style="{_ROW}">{"".join(panes)}</div>'


def _window(size: int, featured: Array, most: int) -> list[int]:
    """Choose up to ``most`` of ``0..size-1``: the featured first, then the lowest."""
    return sorted(islice(dict.fromkeys([*featured[:most].tolist(), *range(size)[:most]]), most))


def _with_gaps(shown: list[int], items: Sequence[Any], size: int, gap: Any = _GAP) -> list[Any]:
    """Return the items, with ``gap`` wherever the positions ``shown`` skip some."""
    spaced = []
    for place, (before, position) in enumerate(pairwise([-1, *shown, size])):
        if position - before > 1:
            spaced.append(gap)
        spaced += items[place : place + 1]
    return spaced


def _dense(
    coo: Any, rows: list[int], columns: list[int], kept: Array, selection: Selection | None
) -> str:
    inside = np.flatnonzero(np.isin(coo.row, rows) & np.isin(coo.col, columns))
    stored = {
        (int(coo.row[v]), int(coo.col[v])): Cell(_number(coo.data[v]), _LIT if lit else _PLAIN)
        for v, lit in zip(inside, np.isin(inside, kept), strict=True)
    }

    def cell(row: int, column: int) -> Cell:
        picked = selection is not None and _picks_cell(selection.subscripts, row, column)
        return stored.get((row, column), Cell("·", _PICKED if picked else _LABEL))

    def line(label: object, cells: list[Cell]) -> list[Cell]:
        return [Cell(label), *_with_gaps(columns, cells, coo.shape[1])]

    lines = [line(row, [cell(row, column) for column in columns]) for row in rows]
    header = line("", list(map(Cell, columns)))
    return _matrix_grid([header, *_with_gaps(rows, lines, coo.shape[0], [Cell("⋮")])])


def _pointers(coo: Any, rows: list[int], selection: Selection | None) -> str:
    """Row ``r`` runs from ``indptr[r]`` to ``indptr[r + 1]``, so a picked row lights both."""
    shown = sorted({0, *rows, *(row + 1 for row in rows)})
    by_row = selection.subscripts[0] if selection else range(0)
    every = isinstance(by_row, range) and len(by_row) == coo.shape[0]
    picked = set() if every else {row for row in rows if row in by_row}
    cells = [
        Cell(start, _PICKED if picked & {row, row - 1} else _PLAIN)
        for row, start in zip(shown, np.searchsorted(coo.row, shown), strict=True)
    ]
    size = coo.shape[0] + 1
    header = [Cell("row"), *_with_gaps(shown, list(map(Cell, shown)), size)]
    return _matrix_grid([header, [Cell("indptr", _NAME), *_with_gaps(shown, cells, size)]])


def _picks_cell(subscripts: list[Subscript], row: int, column: int) -> bool:
    rows, columns = subscripts
    if isinstance(rows, range) or isinstance(columns, range) or is_mesh([rows, columns]):
        return row in rows and column in columns
    return bool(((rows == row) & (columns == column)).any())


def _number(value: Any) -> str:
    if value.dtype.kind == "c":
        return f"{_number(value.real)}{'-' if value.imag < 0 else '+'}{_number(abs(value.imag))}j"
    return number(float(value)) if value.dtype.kind == "f" else str(int(value))


def _pane(title: str, size: int, body: str) -> str:
    heading = f'<div><b>{title}</b> <span style="{_LABEL}">{byte_size(size)}</span></div>'
    return f'<div style="max-width:100%;overflow-x:auto">{heading}{body}</div>'


def _matrix_grid(lines: list[list[Cell]]) -> str:
    """A CSS grid, which unlike a table takes no stripes or padding from the notebook's theme."""
    cells = "".join(
        f'<div style="{_MATRIX_CELL}{"" if column else "grid-column:1;"}{style}">{text}</div>'
        for line in lines
        for column, (text, style) in enumerate(line)
    )
    width = max(map(len, lines))
    style = f"display:grid;grid-template-columns:repeat({width},max-content);gap:2px"
    return f'<div style="{style};margin-top:4px;font:12px/1.6 monospace">{cells}</div>'


# A pipeline


_CHANGED = f"var(--jp-content-link-color,{HOPS[1]})"
_WIRE = "rgba(128,128,128,.55)"
_STEM = f"margin-left:23px;border-left:2px solid {_WIRE}"
_MONO = "font-family:var(--jp-code-font-family,monospace);font-size:12px"
_SMALL = "opacity:.7;font-size:11.5px"
_MAIN_WIDTH = "width:320px;max-width:100%"
_BRANCH_WIDTH = "width:250px;max-width:100%"


def trace_html(trace: Trace) -> str:
    """Return the diagram, with the findings beside it where there is room."""
    heading = _text(f"Trace of {trace.title}", "font-weight:600;font-size:13px;margin-bottom:8px")
    diagram = _box("max-width:100%;min-width:0", heading, steps_html(trace.stages))
    report = _box("flex:1 1 340px;min-width:0", trace.report._repr_html_())
    return _box("display:flex;flex-wrap:wrap;gap:14px 32px;align-items:flex-start", diagram, report)


def steps_html(steps: Sequence[TraceStep]) -> str:
    """Return the stages as cards that flow downward, with their branches dangling to the right."""
    last = [step for step in steps if step.role == "main"][-1]
    return no_math("overflow-x:auto;line-height:1.45", _Diagram(steps).flow(last))


class _Diagram:
    def __init__(self, steps: Sequence[TraceStep]) -> None:
        self.numbers = {step: number for number, step in enumerate(steps, 1)}
        self.drawn: set[TraceStep] = set()

    def flow(self, step: TraceStep) -> str:
        """Draw a stage under everything that feeds it."""
        if step in self.drawn:
            style = f"{_SMALL};padding:4px 10px;border:1px solid {_WIRE};border-radius:12px"
            return _text(f"stage {self.numbers[step]} again", f"{style};width:max-content")
        self.drawn.add(step)
        inputs = [self.flow(part) for part in step.inputs]
        above = _join(inputs) + _arrow() if inputs else ""
        return above + self._with_branches(step)

    def _with_branches(self, step: TraceStep) -> str:
        link = _box(f"flex:none;width:26px;margin-top:16px;border-top:2px dashed {_WIRE}")
        branches = [
            _box("display:flex;align-items:flex-start", link, self._branch(other))
            for other in self.numbers
            if other.role != "main" and step in other.inputs
        ]
        feeds = any(step in other.inputs for other in self.numbers if other.role == "main")
        stem = _box(f"flex:1;{_STEM}") if feeds else ""
        card = _box("display:flex;flex-direction:column;min-width:0", self._card(step), stem)
        beside = _box("display:flex;flex-direction:column;gap:6px;min-width:0", *branches)
        return _box("display:flex;max-width:100%", card, beside)

    def _branch(self, step: TraceStep) -> str:
        after = [_arrow() + self._branch(other) for other in self.numbers if step in other.inputs]
        return _box("min-width:0", self._card(step), *after)

    def _card(self, step: TraceStep) -> str:
        severities = [s for s in SEVERITIES if any(found.severity == s for found in step.findings)]
        color, main = SEVERITIES[severities[0]] if severities else _WIRE, step.role == "main"
        label = escape(step.label)
        title = _box(
            "display:flex;flex-wrap:wrap;gap:0 8px;align-items:baseline",
            _text(str(self.numbers[step]), _SMALL),
            _box(f"{_MONO};font-weight:600;flex:1 1 90px;overflow-wrap:anywhere", label),
            _text(step.count, f"{_SMALL};white-space:nowrap"),
        )
        role = {"main": "", "discarded": "discarded", "other": "another consumer"}[step.role]
        place = _text(" · ".join(filter(None, [role, step.place])), _SMALL)
        marks = [
            _text(f"{d.severity} · {d.code}", f"color:{SEVERITIES[d.severity]};font-weight:600")
            for d in step.findings
        ]
        grid = "display:grid;grid-template-columns:auto auto 1fr;gap:0 12px;margin-top:3px"
        columns = _box(grid, *map(_column, step.columns)) if step.columns else ""
        tint = f"{color}14" if severities else "rgba(128,128,128,.06)"
        style = (
            f"box-sizing:border-box;{_MAIN_WIDTH if main else _BRANCH_WIDTH};padding:6px 10px;"
            f"border:1px {'solid' if main else 'dashed'} {color};border-radius:6px;"
            f"background:{tint};font-size:12px"
        )
        code = escape(step.line.text if step.line else "")
        return f'<div style="{style}" title="{code}">{title}{place}{columns}{"".join(marks)}</div>'


def _column(column: Column) -> str:
    dtype, style = column.dtype, _MONO
    if column.was:
        dtype, style = f"{column.was} → {dtype}", f"{style};color:{_CHANGED};font-weight:700"
    size = _box(f"{_MONO};opacity:.7;text-align:right", escape(column.size))
    return _box(f"{_MONO};overflow-wrap:anywhere", escape(column.name)) + _text(dtype, style) + size


def _join(flows: Sequence[str]) -> str:
    """Set several inputs side by side, and run their stems together under the first."""
    if len(flows) == 1:
        return flows[0]
    stem = _box(f"height:10px;{_STEM}")
    bar = f"border-top:2px solid {_WIRE}"
    lanes = [_box("", _box("padding-right:16px", flow), stem) for flow in flows]
    bars = [f"margin-left:23px;{bar}", *[bar] * (len(flows) - 2), f"width:25px;{bar}"]
    columns = [_box("", lane, _box(style)) for lane, style in zip(lanes, bars, strict=True)]
    return _box("display:flex;align-items:flex-end", *columns)


def _arrow() -> str:
    sides = "border-left:5px solid transparent;border-right:5px solid transparent"
    shaft = _box(f"height:9px;{_STEM}")
    return shaft + _box(f"width:0;margin-left:19px;{sides};border-top:6px solid {_WIRE}")
