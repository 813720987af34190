"""Whatever holds rows, as a ``Table``: a text file, Parquet, a DataFrame, an array, a list."""

import io
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from workbench.findings import Fix, finding, refusal
from workbench.findings.limits import require_memory
from workbench.findings.words import plural
from workbench.graph.arrays import Array
from workbench.graph.ids import as_array
from workbench.io.delimited import read_delimited
from workbench.io.files import open_bytes, parsing, read_whole, unreadable
from workbench.io.formats import existing, format_of, parquet_parts
from workbench.io.headers import named_ends
from workbench.io.options import Options
from workbench.io.progress import meter
from workbench.io.table import Table, table_of, table_of_records
from workbench.io.workbooks import read_workbook
from workbench.registry import is_a

TABLE_FORMATS = ("delimited", "xlsx", "parquet", "feather")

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
            return read_workbook(path, options, of_nodes=of_nodes, preview=preview)
        case "parquet":
            return _read_parquet(path, preview)
        case "feather":
            with open_bytes(path) as stream, parsing(path, "Arrow"):
                rows = pa.ipc.open_file(pa.py_buffer(read_whole(path, stream, 4))).read_all()
                rows.validate(full=True)  # Arrow trusts a file's offsets, and crashes on wrong ones
                return _from_arrow(path.name, rows)
        case other:
            raise unreadable(path, f"is {other}, but a table is needed here.")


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
    columns = sorted(
        zip(names, rows.columns, strict=True), key=lambda c: c[0] != "__index_level_0__"
    )
    return table_of(origin, columns)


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
        if all(
            hasattr(column, "__len__") and not isinstance(column, str) for column in source.values()
        ):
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
        if all(hasattr(item, "__len__") and not isinstance(item, str) for item in items):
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
