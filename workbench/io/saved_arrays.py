"""What NumPy and pandas write that has no header, and passes for rows of edges."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from workbench.findings import Fix, refusal
from workbench.io.options import option_fix
from workbench.io.table import Cells, Table
from workbench.io.values import matches, to_numpy

_TOO_MANY_FOR_CHANCE = 5
_TOO_LONG_FOR_A_ROW = 2**15
_FRACTION = r"^[-+]?\d*[.,]\d*[1-9]"


class OtherLayout(NamedTuple):
    problem: str
    """Follows the file's name."""
    fix: Fix
    likely: bool = True
    """False where far more edge lists look so than files in that layout."""


def other_layout(table: Table, free: list[int]) -> OtherLayout | None:
    """Return another way to read a text table whose ``free`` columns have no role yet."""
    if not table.from_text or len(free) < 3 or table.num_rows < 2:
        return None
    return _edge_index(table, free) or _row_numbers(table, free) or _times_first(table, free)


def refuse_long_edge_index(path: Path, lines: Sequence[str]) -> None:
    """Refuse it by its first lines: a table with a column for each edge takes minutes to read."""
    rows = [line for line in lines if line.strip() and not line.startswith("#")]
    if not 0 < len(rows) <= 2 or len(rows[0]) < _TOO_LONG_FOR_A_ROW:
        return
    if all(re.fullmatch(r"[\d.e+ \t,;|]+", row) for row in rows):
        message = f"{path.name} has rows of thousands of numbers, as an edge_index does."
        raise refusal("ambiguous-file", message, fixes=[_by_columns(rows[0])])


def _edge_index(table: Table, free: list[int]) -> OtherLayout | None:
    """A row of sources over a row of destinations, and maybe rows of weights and times."""
    if table.num_rows >= len(free) or len(free) < len(table.columns):
        return None
    rows = [[str(cell) for cell in cells[:2].to_pylist()] for cells in table.columns[:100]]
    if not all(_is_whole(cell) for row in rows for cell in row):
        return None
    line = source.text if (source := table.locate(0)) else ""
    problem = f"has {table.num_rows} rows of {len(free):,} values, as an edge_index does"
    return OtherLayout(problem, _by_columns(line, table.num_rows))


def _is_whole(cell: str) -> bool:
    return bool(re.fullmatch(r"\d+(\.\d*)?(e\+\d+)?", cell)) and float(cell).is_integer()


def _by_columns(line: str, rows: int = 2) -> Fix:
    delimiter = next((f", delimiter={mark!r}" for mark in ",;|" if mark in line), "")
    dtype = "" if "." in line or rows > 2 else ", dtype=int"
    array = f"np.loadtxt(source{delimiter}{dtype})"
    call = f"wb.load({array})" if rows == 2 else f"wb.load({array}.T, src=0, dst=1)"
    return Fix("Read each column as an edge", call)


def _row_numbers(table: Table, free: list[int]) -> OtherLayout | None:
    index, src, dst = (table.columns[position] for position in free[:3])
    if free[0] or not _counts_from(0, index):
        return None
    if pc.any(matches(dst[:1000].cast(pa.string()), _FRACTION)).as_py():
        return None
    is_path = _counts_from(1, src[:-1])  # 0 1, 1 2, 2 3: the commonest made-up graph
    return OtherLayout(
        "counts its rows in column 0, as the index that pandas writes does",
        option_fix("Skip the row numbers", src=free[1], dst=free[2]),
        src.type == dst.type and (not is_path or _are_alike(src, dst)),
    )


def _times_first(table: Table, free: list[int]) -> OtherLayout | None:
    times, src, dst = (table.columns[position] for position in free[:3])
    if table.num_rows < _TOO_MANY_FOR_CHANCE or {times.type, src.type, dst.type} != {pa.int64()}:
        return None
    head = to_numpy(times[:1000])
    if (head[1:] <= head[:-1]).any() or not _are_alike(src, dst):
        return None
    problem = f"only rises in column {free[0]}, as a row number or a time does"
    return OtherLayout(problem, option_fix("Take the next two columns", src=free[1], dst=free[2]))


def _are_alike(src: Cells, dst: Cells) -> bool:
    """Whether two columns share most of their values, as the ends of edges do."""
    sources, targets = ({*cells[:1000].to_pylist()} for cells in (src, dst))
    return 2 * len(sources & targets) > len(sources | targets)


def _counts_from(start: int, cells: Cells) -> bool:
    if cells.type != pa.int64() or cells[-1].as_py() != start + len(cells) - 1:
        return False
    return np.array_equal(to_numpy(cells), np.arange(start, start + len(cells)))
