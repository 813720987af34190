"""Whatever holds rows, as a ``Table``: text, Excel, Parquet, a DataFrame, an array or a list.

``preview`` reads only the first rows of a file, and says what ``load`` would make of its columns.
"""

import csv
import io
import os
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from workbench._progress import meter
from workbench.findings import Fix, WorkbenchError, finding, refusal
from workbench.findings.limits import require_memory
from workbench.findings.words import listing, plural
from workbench.graph.arrays import Array
from workbench.graph.core import Graph
from workbench.graph.ids import as_array
from workbench.io.delimited import read_delimited
from workbench.io.files import (
    existing,
    format_of,
    open_bytes,
    parquet_parts,
    parsing,
    read_whole,
    unreadable,
)
from workbench.io.options import Options, option_fix
from workbench.io.roles import Roles, find_roles
from workbench.io.table import Table, flat, named_ends, require_cells, table_of, table_of_records
from workbench.registry import is_a

_TABLE_FORMATS = ("delimited", "xlsx", "parquet", "feather")

_BY_HEADER = Options()


def read_table(
    source: Any, options: Options = _BY_HEADER, *, of_nodes: bool = False, preview: bool = False
) -> Table:
    """Return the rows of a path or an object; with ``preview``, only a file's first ones."""
    if not isinstance(source, str | os.PathLike):
        return _table_in_memory(source, of_nodes)
    path = existing(source)
    match format_of(path, options.encoding):
        case "delimited":
            return read_delimited(path, options, preview=preview)
        case "xlsx":
            return _read_workbook(path, options, of_nodes=of_nodes, preview=preview)
        case "parquet":
            return _read_parquet(path, preview)
        case "feather":
            with open_bytes(path) as stream, parsing(path, "Arrow"):
                rows = pa.ipc.open_file(pa.py_buffer(read_whole(path, stream, 4))).read_all()
                rows.validate(full=True)  # Arrow trusts a file's offsets, and crashes on wrong ones
                return _from_arrow(path.name, rows)
        case other:
            raise unreadable(path, f"is {other}, but a table is needed here.")


@dataclass(frozen=True)
class Preview:
    picks: list[str | int]
    """What picks each column in ``load``: its name, or its position where it has none."""
    rows: list[list[str]]
    roles: Roles
    """Empty where ``load`` would refuse to say which columns are the ends."""
    header: bool | None
    """Whether a text table was read with a header; None for a format that names its columns."""
    undirected: bool
    read_with: dict[str, Any] = field(default_factory=dict)
    """The encoding, the separator or the sheet, by its keyword of ``load``."""
    sheets: list[str] = field(default_factory=list)
    has_dates: bool = False

    def as_loaded(self, graph: Graph) -> "Preview":
        """Return it with the roles that were taken: a late row may have kept the times out."""
        details = (note.evidence.details for note in graph.notes if note.code == "read-as")
        roles = next((found for found in details if "src" in found), self.roles)
        is_reversed = any(note.code == "reverses-added" for note in graph.notes)
        return replace(self, roles=dict(roles), undirected=self.undirected or is_reversed)


def preview(path: Path, options: Options, rows: int = 5) -> Preview | None:
    """Return the start of a table, reading little of it; None for any other format."""
    if (kind := format_of(path, options.encoding)) not in _TABLE_FORMATS:
        return None
    text = {"encoding": options.encoding or "utf-8"} if kind == "delimited" else {}
    sheets = []
    if kind == "xlsx":
        with _opened(path) as book:
            sheets = [sheet.title for sheet in book.worksheets]
    try:
        table = read_table(path, replace(options, skip_bad_rows=True), preview=True)
    except WorkbenchError:  # another encoding, separator or sheet may yet read it
        return Preview([], [], {}, False if text or sheets else None, False, text, sheets)
    try:
        roles = find_roles(table, options)
    except WorkbenchError:
        roles = {}
    columns = [column[:rows].to_pylist() for column in table.columns]
    return Preview(
        [table.pick(position) for position in range(len(columns))],
        [["" if v is None else str(v) for v in row] for row in zip(*columns, strict=True)],
        roles,
        table.header is not None if table.from_text else None,
        table.undirected is True,
        text | table.read_with,
        sheets,
        "time" in roles
        and any(re.match(r"\d\d?([-/.])\d\d?\1", str(v)) for v in columns[roles["time"]]),
    )


# Parquet and objects in memory


def _read_parquet(path: Path, preview: bool) -> Table:
    import pyarrow.parquet as pq

    with parsing(path, "Parquet"):
        parts: list[Any] = parquet_parts(path) if path.is_dir() else [path]
        with open_bytes(parts[0]) as stream:
            if not isinstance(getattr(stream, "raw", None), io.FileIO):  # compressed as a whole
                parts = [pa.BufferReader(read_whole(path, stream, 4))]
        sizes = [pq.read_metadata(part) for part in parts]
        total = sum(size.num_rows for size in sizes)
        what = f"Reading {plural(total, 'row')} of {path.name}"
        if not preview:
            require_memory(24 * total * sizes[0].num_columns, what)
        batches, done, held = [], 0, 0
        with meter(path.name, total, "rows") as advance:
            for part in parts:
                with pq.ParquetFile(part) as file:
                    schema = file.schema_arrow
                    for batch in file.iter_batches(1000 if preview else 2**16):
                        batch.validate(full=True)
                        if preview:
                            return _from_arrow(path.name, batch)
                        batches.append(batch)
                        require_memory(3 * (held := held + batch.nbytes), what)  # text may be long
                        advance(done := done + len(batch))
        return _from_arrow(path.name, pa.Table.from_batches(batches, schema))


def _from_arrow(origin: str, rows: Any) -> Table:
    names: list[Any] = rows.schema.names
    if names == [str(position) for position in range(len(names))]:
        names = list(range(len(names)))
    columns = zip(names, rows.columns, strict=True)
    return table_of(origin, sorted(columns, key=lambda column: column[0] != "__index_level_0__"))


def _table_in_memory(source: Any, of_nodes: bool) -> Table:
    if is_a(source, "pandas", "DataFrame"):
        if any(name is not None and name not in source.columns for name in source.index.names):
            source = source.reset_index()
        elif of_nodes:  # its index may be the ids
            return table_of("the DataFrame", [("", source.index.to_series()), *source.items()])
        return table_of("the DataFrame", source.items())
    if hasattr(source, "__arrow_c_stream__") and hasattr(source, "columns"):
        return _from_arrow("the table", pa.table(source))
    if isinstance(source, Mapping) and all(isinstance(name, str) for name in source):
        if _are_sequences(source.values()):
            return _table_of_dict(source)
    elif hasattr(source, "__array__"):
        array = as_array(source)
        if of_nodes and array.ndim in (1, 2):
            return table_of("the array", enumerate(array.T if array.ndim == 2 else [array]))
        return table_of_array("the array", array)
    elif isinstance(source, Iterable) and not isinstance(source, bytes | Mapping | io.IOBase):
        items = list(source)
        if all(isinstance(item, Mapping) for item in items) and items:
            return table_of_records("the list", {}, items)
        if _are_sequences(items):
            return _table_of_sequences(source, items)
        if of_nodes:
            return table_of("the list", [(0, items)])
    raise refusal(
        "invalid-argument",
        f"{'nodes' if of_nodes else 'source'} is {type(source).__name__}, which holds no "
        f"{'table' if of_nodes else 'graph'} that can be read.",
        cause="load takes a path, a DataFrame, an edge_index, a list of pairs, a sparse matrix, or "
        "a graph of networkx, DGL or PyG.",
        argument="nodes" if of_nodes else "source",
    )


def _are_sequences(items: Iterable[Any]) -> bool:
    return all(hasattr(item, "__len__") and not isinstance(item, str) for item in items)


def _table_of_dict(columns: Mapping[str, Any]) -> Table:
    lists = [column for column in columns.values() if isinstance(column, list | tuple | set)]
    if not named_ends(list(columns), sure=True) and any(
        isinstance(item, str) and item in columns for column in lists for item in column
    ):
        raise refusal(
            "ambiguous-file",
            "The dict's keys are among its values, so they may be nodes rather than column names.",
            fixes=[Fix("Read each list as a node's neighbors", "wb.load(nx.DiGraph(source))")],
            argument="source",
        )
    return table_of("the dict", columns.items())


def _table_of_sequences(source: Any, items: list[Any]) -> Table:
    """Tuples in a list are edges, and arrays in a tuple are columns: ``src``, ``dst``, more."""
    are_edges = all(isinstance(item, tuple) for item in items) and not isinstance(source, tuple)
    are_columns = isinstance(source, tuple) and not any(isinstance(item, tuple) for item in items)
    if (len(items) == 2 and not are_edges) or (items and are_columns):
        table = table_of("the arrays", enumerate(items))
        table.ends_first = True
        return table
    if len(widths := {len(item) for item in items}) > 1:
        message = f"The edges in the list have from {min(widths)} to {max(widths)} values."
        raise refusal("invalid-argument", message, argument="source")
    columns = [list(column) for column in zip(*items, strict=True)] or [[], []]
    if len(columns) == 3 and all(isinstance(data, Mapping) for data in columns[2]):
        table = table_of_records("the list", {"src": columns[0], "dst": columns[1]}, columns[2])
    else:
        table = table_of("the list", enumerate(columns))
    table.ends_first = len(columns) == 2
    return table


def table_of_array(origin: str, array: Array) -> Table:
    """Return an ``edge_index``, a row for each edge, or a structured array, as a table."""
    if array.dtype.names and array.ndim:
        return table_of(origin, ((name, array[name].copy()) for name in array.dtype.names))
    if array.ndim != 2 or array.dtype.kind not in "iufUSO":
        raise refusal(
            "invalid-argument" if origin.startswith("the ") else "unreadable-file",
            f"The shape of {origin} is {array.shape}, of {array.dtype}, but edges are (2, edges) "
            "or (edges, 2), and an adjacency matrix is square.",
            argument="source",
        )
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    table = table_of(origin, enumerate(array if len(array) == 2 else array.T))
    table.ends_first = 2 in array.shape
    if array.shape == (2, 2) and array[0, 1] != array[1, 0]:
        message = f"Read {origin}, of shape (2, 2), as a row of sources over a row of destinations."
        fix = Fix("If each row is an edge, turn it", "wb.load(array.T)")
        table.notes.append(finding("read-as", message, severity="warning", fixes=[fix]))
    return table


# Excel


_EDGE_SHEETS, _NODE_SHEETS = ("edges", "links", "edgelist"), ("nodes", "vertices")
_PREVIEW_ROWS = 1000
_BREAK = "\u2028"
"""Stands for a line break in a cell, so that a line's number is its row's."""


def _read_workbook(path: Path, options: Options, *, of_nodes: bool, preview: bool) -> Table:
    """Read the sheet that is asked for, or is called Edges (or Nodes), or is the first in use.

    openpyxl reads its cells, which are then taken as the CSV that they would be.
    """
    with _opened(path) as book:
        sheets = sorted(book.worksheets, key=lambda sheet: sheet.sheet_state != "visible")
        used = [sheet.title for sheet in sheets if any(map(any, _rows(path, sheet)))]
        tops = {title: islice(_rows(path, book[title]), 100) for title in used}
        wide = [t for t in used if any(sum(map(bool, row)) > 1 for row in tops[t])]
        called = [t for t in used if flat(t) in (_NODE_SHEETS if of_nodes else _EDGE_SHEETS)]
        names = [sheet.title for sheet in book.worksheets]
        likeliest = [*called, *(() if of_nodes else wide), *used, *names]
        name = likeliest[0] if options.sheet is None else _find(path, names, options.sheet)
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
        unread = listing(map(repr, others), "or")
        message = f"Read the sheet {name!r} of {path.name}, and not {unread}."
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
        problem = "has a formula that was never computed."
        raise unreadable(path, problem, line=results[0][0], fixes=[fix])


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
