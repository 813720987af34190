"""An Excel workbook. openpyxl reads a sheet, which is then taken as the CSV that it would be."""

import csv
import io
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from workbench.findings import Fix, finding, refusal
from workbench.findings.limits import require_memory
from workbench.findings.words import listing
from workbench.io.delimited import read_delimited
from workbench.io.files import parsing, unreadable
from workbench.io.headers import flat
from workbench.io.options import Options, option_fix
from workbench.io.sizes import require_cells
from workbench.io.table import Table

_EDGE_SHEETS, _NODE_SHEETS = ("edges", "links", "edgelist"), ("nodes", "vertices")
_PREVIEW_ROWS = 1000
_BREAK = "\u2028"
"""Stands for a line break in a cell, so that a line's number is its row's."""


def sheet_names(path: Path) -> list[str]:
    with _opened(path) as book:
        return [sheet.title for sheet in book.worksheets]


def read_workbook(path: Path, options: Options, *, of_nodes: bool, preview: bool) -> Table:
    """Read the sheet that is asked for, or is called Edges (or Nodes), or is the first in use."""
    with _opened(path) as book:
        sheets = sorted(book.worksheets, key=lambda sheet: sheet.sheet_state != "visible")
        used = [sheet.title for sheet in sheets if any(map(any, _rows(path, sheet)))]
        tops = {title: islice(_rows(path, book[title]), 100) for title in used}
        wide = [t for t in used if any(sum(map(bool, row)) > 1 for row in tops[t])]
        called = [t for t in used if flat(t) in (_NODE_SHEETS if of_nodes else _EDGE_SHEETS)]
        names = [sheet.title for sheet in book.worksheets]
        name = (
            [*called, *(() if of_nodes else wide), *used, *names][0]
            if options.sheet is None
            else _find(path, names, options.sheet)
        )
        rows = [*islice(_rows(path, book[name]), _PREVIEW_ROWS if preview else None)]
    _require_computed(path, name, rows)
    text = _as_csv(rows)
    table = read_delimited(path, replace(options, sep=","), text=lambda: io.StringIO(text))
    table.read_with = {"sheet": name}
    table.columns = [
        pc.replace_substring(cells, _BREAK, "\n") if cells.type == pa.string() else cells
        for cells in table.columns
    ]
    if options.sheet is None and (others := [other for other in used if other != name]):
        message = (
            f"Read the sheet {name!r} of {path.name}, and not {listing(map(repr, others), 'or')}."
        )
        fixes = [option_fix(f"Read {other!r}", sheet=other) for other in others[:5] if not of_nodes]
        severity: Any = "note" if called else "warning"
        table.notes.append(finding("read-as", message, severity=severity, fixes=fixes))
    return table


def _require_computed(path: Path, name: str, rows: list[list[str]]) -> None:
    """A program that writes formulas need not compute them, and their cells then read as blank."""
    if all(map(all, rows)) and all(rows):
        return
    with _opened(path, values=False) as book:
        formulas = _rows(path, book[name])
        results = [
            (number, row[column])
            for number, (row, written) in enumerate(zip(rows, formulas, strict=False), 1)
            for column, cell in enumerate(written)
            if cell.startswith("=")
        ]
    if results and not any(result for _, result in results):
        fix = Fix("Open it in a spreadsheet program, and save it")
        raise unreadable(
            path, "has a formula that was never computed.", line=results[0][0], fixes=[fix]
        )


@contextmanager
def _opened(path: Path, *, values: bool = True) -> Iterator[Any]:
    from openpyxl import load_workbook

    with parsing(path, "Excel"), path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        size = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
        require_memory(4 * size, f"Reading {path.name}")
        with closing(load_workbook(file, read_only=True, data_only=values)) as book:
            yield book


def _find(path: Path, names: list[str], wanted: str | int) -> str:
    for position, name in enumerate(names):
        if wanted == position or (isinstance(wanted, str) and wanted.casefold() == name.casefold()):
            return name
    message = f"sheet is {wanted!r}, but {path.name} has {listing(map(repr, names), most=12)}."
    raise refusal("invalid-argument", message, argument="sheet")


def _rows(path: Path, sheet: Any) -> Iterator[list[str]]:
    """openpyxl fills in every cell above and to the left of one that is in use."""
    sheet.reset_dimensions()  # some programs state a wrong size, which would cut the table off
    cells = checked = 0
    for row in sheet.iter_rows(values_only=True):
        if (cells := cells + max(len(row), 3)) > checked + 2**16:
            cause = f"A cell of the sheet {sheet.title!r} may stand far from its table."
            require_cells(path.name, checked := cells, path.stat().st_size // 8, cause)
        yield ["" if value is None else _spell(value) for value in row]


def _spell(value: Any) -> str:
    """Excel keeps 15 digits. A longer number is spelled as it shows it, which no id may be."""
    if type(value) in (int, float) and abs(value) >= 1e15:
        return f"{value:.15E}"
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).replace("\r", "").replace("\n", _BREAK)


def _as_csv(rows: list[list[str]]) -> str:
    """Write the columns that hold anything, wherever on the sheet the table stands."""
    filled = sorted({column for row in rows for column, cell in enumerate(row) if cell})
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [row[column] if column < len(row) else "" for column in filled] for row in rows
    )
    return text.getvalue()
