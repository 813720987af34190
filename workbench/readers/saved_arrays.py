"""What NumPy and pandas write that has no header, and passes for rows of edges."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from workbench.findings import Fix, refusal
from workbench.readers.options import option_fix
from workbench.readers.table import Cells, Table
from workbench.readers.values import every, matches, to_numpy

_TOO_MANY_FOR_CHANCE = 5
_TOO_LONG_FOR_A_ROW = 2**15
_WHOLE = r"^\d+(\.0*)?$|^\d\.\d+e\+\d+$"
_FRACTION = r"^[-+]?\d*[.,]\d*[1-9]"


class OtherLayout(NamedTuple):
    problem: str
    """Follows the file's name."""
    fix: Fix
    likely: bool
    """False where a real edge list could well look the same."""


def other_layout(table: Table, free: list[int]) -> OtherLayout | None:
    """Return another way to read a text table whose ``free`` columns have no role yet."""
    if not table.from_text or len(free) < 3 or table.num_rows < 2:
        return None
    return _edge_index(table, free) or _row_numbers(table, free)


def refuse_long_edge_index(path: Path, lines: Sequence[str]) -> None:
    """Refuse it by its first lines: a table with a column for each edge takes minutes to read."""
    rows = [line for line in lines if line.strip() and not line.startswith("#")]
    if not 0 < len(rows) <= 2 or len(rows[0]) < _TOO_LONG_FOR_A_ROW:
        return
    if all(re.fullmatch(r"[\d.e+ \t,;|]+", row) for row in rows):
        message = f"{path.name} has rows of thousands of numbers, as an edge_index does."
        raise refusal("ambiguous-file", message, fixes=[_by_columns(rows[0])])


def _edge_index(table: Table, free: list[int]) -> OtherLayout | None:
    if table.num_rows != 2 or len(free) < len(table.columns):
        return None
    if not all(every(matches(cells.cast(pa.string()), _WHOLE)) for cells in table.columns[:100]):
        return None
    return OtherLayout(
        f"has two rows of {len(free):,} whole numbers, as an edge_index does",
        _by_columns(source.text if (source := table.locate(0)) else ""),
        len(free) >= _TOO_MANY_FOR_CHANCE,
    )


def _by_columns(line: str) -> Fix:
    delimiter = next((f", delimiter={mark!r}" for mark in ",;|" if mark in line), "")
    dtype = "" if "." in line else ", dtype=int"
    return Fix("Read each column as an edge", f"wb.load(np.loadtxt(source{delimiter}{dtype}))")


def _row_numbers(table: Table, free: list[int]) -> OtherLayout | None:
    index, src, dst = (table.columns[position] for position in free[:3])
    if free[0] or not _counts_from(0, index):
        return None
    if pc.any(matches(dst[:1000].cast(pa.string()), _FRACTION)).as_py():
        return None
    is_path = _counts_from(1, src[:-1])  # 0 1, 1 2, 2 3: the commonest made-up graph
    is_long = table.num_rows >= _TOO_MANY_FOR_CHANCE
    return OtherLayout(
        "counts its rows in column 0, as the index that pandas writes does",
        option_fix("Skip the row numbers", src=free[1], dst=free[2]),
        src.type == dst.type and (src.type == pa.string() or (is_long and not is_path)),
    )


def _counts_from(start: int, cells: Cells) -> bool:
    if cells.type != pa.int64() or cells[-1].as_py() != start + len(cells) - 1:
        return False
    return np.array_equal(to_numpy(cells), np.arange(start, start + len(cells)))
