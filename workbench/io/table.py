"""Columns as their source holds them, before anything is decided about their meaning."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from workbench._forking import cached_property
from workbench.findings import Diagnostic, SourceLine, WorkbenchError, refusal
from workbench.findings.words import listing, plural
from workbench.graph.arrays import Array
from workbench.graph.ids import as_array
from workbench.io.headers import flat
from workbench.io.options import option_fix
from workbench.io.sizes import require_cells

Cells = Any
"""One column's values: a ``pyarrow.ChunkedArray``."""


SKIP_BAD_ROWS = option_fix("Skip such rows", skip_bad_rows=True)


class BadRows(WorkbenchError):
    """A refusal that dropping some rows would end."""

    flags: Array


class Header(tuple[str, ...]):
    """The names of a table's columns, which need not be distinct."""

    @cached_property
    def positions(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for position, name in enumerate(self):
            found.setdefault(name, []).append(position)
        return found


@dataclass
class Table:
    """Columns, and what the source says about them."""

    origin: str
    """What messages call the source: a file's name, or "the DataFrame"."""
    columns: list[Cells]
    header: Header | None = None
    from_text: bool = False
    """The cells were text, so a string among them may yet be a number."""
    locate: Callable[[int], SourceLine | None] = lambda row: None
    notes: list[Diagnostic] = field(default_factory=list)
    ends_first: bool = False
    """The format puts the source and the destination first, whatever they are called."""
    undirected: bool | Array = False
    bipartite: bool = False
    sizes: tuple[int, ...] = ()
    """The stated node counts of the two ends, whose ids then start at 1."""
    read_with: dict[str, Any] = field(default_factory=dict)
    """The separator or the sheet that was taken, by its keyword of ``load``."""
    decimal: str | None = None
    """The decimal mark, if it was given."""
    _kept: Array | None = None

    @property
    def num_rows(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def name(self, position: int) -> str:
        """Return the name that a column has as an attribute."""
        name = self.header[position] if self.header else ""
        repeated = self.header and self.header.positions[name][0] < position
        return f"{name or 'column'}_{position}" if repeated or not name else name

    def pick(self, position: int) -> str | int:
        """Return what a caller would pass to pick a column."""
        name = self.name(position)
        return name if self.header and self.header.positions.get(name) == [position] else position

    def called(self, position: int) -> str:
        return f"column {self.pick(position)!r}"

    def find(self, given: str | int, argument: str) -> int:
        """Return the position of the column that an option names, in any letter case."""
        width, header = len(self.columns), self.header or ()
        if not isinstance(given, str):
            matches = [int(given) % width] if -width <= given < width else []
        else:
            matches = [i for i, name in enumerate(header) if name == given]
            matches = matches or [i for i in range(width) if flat(self.name(i)) == flat(given)]
        if len(matches) == 1:
            return matches[0]
        has = f"{plural(width, 'column')}, counted from 0"
        if isinstance(given, str):
            has = f"the columns {listing(map(repr, header), most=12)}" if header else "no header"
        message = f"{argument} is {given!r}, but {self.origin} has {has}."
        raise refusal("invalid-argument", message, argument=argument)

    def unlocated(self) -> "Table":
        """Return the table for a trial that may fail: finding a line reads the file again."""
        return replace(self, locate=lambda row: None)

    def keep(self, flags: Array) -> None:
        """Drop the other rows. Those that stay are still reported by their first numbers."""
        rows, locate = np.flatnonzero(flags), self.locate
        self.columns = [column.filter(flags) for column in self.columns]
        self.locate = lambda row: locate(int(rows[row])) if row < len(rows) else None
        self._kept = rows if self._kept is None else self._kept[rows]
        if isinstance(self.undirected, np.ndarray):
            self.undirected = self.undirected[rows]

    def first_rows(self, rows: Any) -> list[int]:
        """Return the numbers that rows had before any were dropped."""
        return [int(row if self._kept is None else self._kept[row]) for row in rows]

    def refuse(
        self, code: str, row: int, problem: str, *, bad: Any = None, **parts: Any
    ) -> WorkbenchError:
        """Make the error for one row; ``problem`` follows "Line 7 of edges.csv".

        ``bad`` flags every row with that problem, where the others can be read without them.
        """
        source, rows = self.locate(row), self.first_rows([row])
        where = f"Line {source.line:,}" if source else f"Row {rows[0]:,}"
        message = f"{where} of {self.origin} {problem}"
        if bad is None or (flags := np.asarray(bad, dtype=bool)).all():
            return refusal(code, message, source=source, rows=rows, **parts)
        parts["fixes"] = [SKIP_BAD_ROWS, *parts.get("fixes", ())]
        error = BadRows(refusal(code, message, source=source, rows=rows, **parts).report)
        error.flags = flags
        return error


def table_of(origin: str, named: Iterable[tuple[Any, Any]]) -> Table:
    """Return the table of ``(name, values)`` pairs. Names that count from 0 are no header."""
    pairs = list(named)
    names, columns = [name for name, _ in pairs], [cells_of(values) for _, values in pairs]
    if len(lengths := {len(column) for column in columns}) > 1:
        message = f"The columns of {origin} differ in length: {listing(sorted(lengths))}."
        raise refusal("invalid-argument", message, argument="source")
    unnamed = names == list(range(len(names)))
    return Table(
        origin, columns, None if unnamed else Header(_text(name).strip() for name in names)
    )


def table_of_records(origin: str, leading: dict[str, Any], records: Sequence[Any]) -> Table:
    """Return the ``leading`` columns, then one for each key that any of the dicts has."""
    keys = dict.fromkeys(key for record in records for key in record)
    cause = (
        f"Each of {plural(len(keys), 'key')} becomes a column, of {plural(len(records), 'row')}."
    )
    require_cells(origin, len(keys) * len(records), len(records) + sum(map(len, records)), cause)
    rest = ((str(key), [record.get(key) for record in records]) for key in keys)
    return table_of(origin, [*leading.items(), *rest])


def cells_of(values: Any) -> Cells:
    """Return any column as Arrow. Values of no one type become text, so no digit is lost."""
    if hasattr(values, "detach"):
        values = as_array(values)
    if isinstance(values, np.ndarray) and values.ndim == 2 and values.shape[1]:
        values = pa.FixedSizeListArray.from_arrays(pa.array(values.ravel()), values.shape[1])
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        try:
            values = pa.array(values, from_pandas=True)
        except (pa.ArrowException, OverflowError, TypeError, ValueError):
            values = _from_mixed([as_array(v) if hasattr(v, "detach") else v for v in values])
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    if pa.types.is_timestamp(values.type) and values.type.tz:  # its zone may be unknown here
        values = values.cast(pa.timestamp(values.type.unit, "UTC"))
    if str(values.type) in ("large_string", "string_view", "null"):
        values = values.cast(pa.string())
    return values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])


def _from_mixed(values: list[Any]) -> Any:
    if all(isinstance(v, np.ndarray) and v.dtype.kind in "biuf" for v in values):
        return pa.array([v.ravel() if v.ndim else v.item() for v in values])
    missing = (v is None or (isinstance(v, float) and v != v) for v in values)
    return pa.array([None if gone else _text(v) for v, gone in zip(values, missing, strict=True)])


def _text(value: object) -> str:
    """JSON and Python can hold half of a character, which can be neither stored nor printed."""
    return str(value).encode(errors="backslashreplace").decode()
