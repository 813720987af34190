"""Limits that keep the cost of reading a table in proportion to its source."""

from collections.abc import Collection
from typing import Any

from workbench.findings import Fix, refusal
from workbench.findings.limits import require_memory
from workbench.findings.words import plural

MOST_COLUMNS = 100_000
MOST_LINES_WITHOUT_A_ROW = 2**20
"""A spreadsheet may write out all of its rows, filled or not."""

_COLUMN_BYTES = 10_000
_CELL_BYTES = 32
_FEW_CELLS = 2**22
_MOST_CELLS_PER_VALUE = 250
"""Bag-of-words features, the sparsest tables in common use, fill about one cell in 150."""


def require_columns(origin: str, count: int) -> None:
    if count > MOST_COLUMNS:
        raise refusal(
            "too-large",
            f"{origin} has {count:,} columns, past the limit of {MOST_COLUMNS:,}.",
            fixes=[Fix("Keep so many features as one array, beside edge_index in an .npz file")],
        )
    require_memory(_COLUMN_BYTES * count, f"The {plural(count, 'column')} of {origin}")


def require_mostly_rows(origin: str, lines: int, rows: int) -> None:
    """Lines that hold no row take time but no memory, so the memory limit would never end them."""
    if lines - 5 * rows > MOST_LINES_WITHOUT_A_ROW:
        raise refusal(
            "too-large",
            f"{origin} has only {plural(rows, 'row')} in its first {lines:,} lines.",
            fixes=[Fix("Remove the blank lines and the comments")],
        )


def require_cells(origin: str, cells: int, values: int, cause: str) -> None:
    """Refuse a table that would be far larger than the ``values`` that its source spells out."""
    if cells > max(_FEW_CELLS, _MOST_CELLS_PER_VALUE * values):
        message = f"The values in {origin} would spread over {cells:,} cells, nearly all unset."
        raise refusal("too-large", message, cause=cause)
    require_memory(_CELL_BYTES * cells, f"The {cells:,} cells of {origin}", cause=cause)


def require_defaults(origin: str, defaults: Collection[Any], elements: Collection[Any]) -> None:
    """Refuse defaults that are too many or too long to copy to each of the XML ``elements``."""
    each = sum(1 + len(str(default)) // _CELL_BYTES for default in defaults)
    values = sum(1 + len(element) for element in elements)
    cause = "Every node or edge gets its own copy of each attribute's default."
    require_cells(origin, each * len(elements), values, cause)
