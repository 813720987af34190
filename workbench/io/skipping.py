"""What was left out of a table. No line or row is dropped without one of these findings."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from workbench.findings import Diagnostic, Fix, SourceLine, finding
from workbench.findings.catalogue.entry import Severity
from workbench.findings.words import listing
from workbench.io.options import Options, option_fix
from workbench.io.table import BadRows, Table
from workbench.io.values import compact

Result = TypeVar("Result")

_LISTED = 5


class Remark(NamedTuple):
    """What is said of some lines. ``text`` has a place for them, as "lines 4 and 9 of a.csv"."""

    text: str
    severity: Severity = "warning"
    fixes: tuple[Fix, ...] = ()
    code: str = "skipped-lines"


TITLE = Remark("Skipped {}, above the table.", "note")
DOUBTFUL_TITLE = TITLE._replace(severity="warning")
COMMENT = Remark("Skipped comments among the rows, on {}.", "note")
DOUBTFUL_COMMENT = Remark(
    "Skipped {} for the comment mark in front, though the columns fit the table.",
    fixes=(option_fix("Read such lines as rows", comment=False),),
)
HEADER = Remark("Skipped {}, where the header stands again.", "note")
OTHER_HEADER = Remark(
    "Read {} as a row, though it has the header's names in another order.",
    fixes=(Fix("If a second table begins there, give both the same order of columns"),),
    code="read-as",
)
RULE = Remark("Skipped {}, a rule of dashes.", "note")
RAGGED = Remark("Skipped {}, for having more or fewer values than the table has columns.")
STRAY_QUOTE = Remark("Kept the quotes on {} as text: they enclose no cell.", "note", code="read-as")
SWALLOWING_QUOTE = Remark(
    "A quote opens on {}, and takes what look like further rows into one value.",
    fixes=(Fix("If it is a stray quote, remove it"),),
    code="read-as",
)


class Remarks:
    """Counts the lines that each remark is about, and keeps the first few."""

    def __init__(self) -> None:
        self._counts = Counter[Remark]()
        self._lines: dict[Remark, list[SourceLine]] = {}

    def add(self, remark: Remark, locate: Callable[[], SourceLine]) -> None:
        self._counts[remark] += 1
        if self._counts[remark] <= _LISTED:
            self._lines.setdefault(remark, []).append(locate())

    def findings(self, origin: str) -> Iterator[Diagnostic]:
        for remark, lines in self._lines.items():
            count = self._counts[remark]
            where = _spell("line", [line.line for line in lines], count)
            yield finding(
                remark.code,
                remark.text.format(f"{where} of {origin}"),
                severity=remark.severity,
                fixes=remark.fixes,
                source=lines[0],
                count=count,
            )


def skipping_bad_rows(table: Table, options: Options, read: Callable[[], Result]) -> Result:
    """Call ``read``. If that is asked for, drop the rows that it refuses and call it again."""
    while True:
        known = len(table.notes)
        try:
            return read()
        except BadRows as error:
            if not options.skip_bad_rows:
                raise
            table.notes[known:] = [_skipped(table, np.flatnonzero(error.flags), error.report[0])]
            table.keep(~error.flags)
            if table.from_text:  # a Total row made text of a column of integers
                table.columns = [compact(c) if c.type == pa.string() else c for c in table.columns]


def _skipped(table: Table, rows: np.ndarray, refused: Diagnostic) -> Diagnostic:
    lines = [table.locate(row) for row in rows[:_LISTED].tolist()]
    numbers = [line.line for line in lines if line]
    noun, numbers = ("line", numbers) if numbers else ("row", table.first_rows(rows[:_LISTED]))
    message = f"Skipped {_spell(noun, numbers, len(rows))} of {table.origin}."
    return finding(
        "skipped-lines",
        message,
        severity="warning",
        cause=refused.message,
        source=lines[0],
        count=len(rows),
    )


def _spell(noun: str, numbers: list[int], count: int) -> str:
    """
    >>> _spell("line", [4], 1), _spell("row", [4, 9], 1200)
    ('line 4', 'rows 4, 9 and 1,198 more')
    """
    more = [f"{count - len(numbers):,} more"] * (count > len(numbers))
    return f"{noun}{'s' * (count > 1)} {listing([*map(str, numbers), *more], most=_LISTED + 1)}"
