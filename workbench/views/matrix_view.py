"""One matrix three ways, dense, COO and CSR, with a selection lit in each."""

from collections.abc import Sequence
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np

from workbench.findings.words import byte_size, number, plural
from workbench.graph.arrays import Array, compact_dtype
from workbench.graph.matrix import Selection, Subscript, is_mesh
from workbench.views.palette import HOPS

MAX_SIDE = 8
MAX_VALUES = 8

_CELL = "min-width:24px;padding:1px 4px;text-align:right;box-sizing:border-box;"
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
    return f'<div style="font-size:13px;line-height:1.5">{"".join(parts)}</div>' if parts else None


def _forms(title: str, coo: Any, selection: Selection | None, shape: Any = None) -> str:
    kept = np.unique(selection.kept) if selection else np.empty(0, np.int64)
    featured = kept if len(kept) else np.arange(min(coo.nnz, MAX_VALUES))
    rows, columns = (
        _window(size, np.unique(along[featured]), MAX_SIDE)
        for size, along in zip(coo.shape, coo.coords, strict=True)
    )
    values = _window(coo.nnz, kept, MAX_VALUES)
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
    panes = [
        _pane("Dense", height * width * value, _dense(coo, rows, columns, kept, selection)),
        _pane("COO", coo.nnz * (2 * index + value), _grid(triples)),
        _pane(
            "CSR",
            (height + 1) * index + coo.nnz * (index + value),
            _pointers(coo, rows, selection) + _grid(pairs),
        ),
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
        spaced += [gap] * (position - before > 1) + list(items[place : place + 1])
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
    return _grid([header, *_with_gaps(rows, lines, coo.shape[0], [Cell("⋮")])])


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
    return _grid([header, [Cell("indptr", _NAME), *_with_gaps(shown, cells, size)]])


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


def _grid(lines: list[list[Cell]]) -> str:
    """A CSS grid, which unlike a table takes no stripes or padding from the notebook's theme."""
    cells = "".join(
        f'<div style="{_CELL}{"" if column else "grid-column:1;"}{style}">{text}</div>'
        for line in lines
        for column, (text, style) in enumerate(line)
    )
    width = max(map(len, lines))
    style = f"display:grid;grid-template-columns:repeat({width},max-content);gap:2px"
    return f'<div style="{style};margin-top:4px;font:12px/1.6 monospace">{cells}</div>'
