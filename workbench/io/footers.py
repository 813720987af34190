"""A row of totals under a table has a cell in every column, so it passes for an edge or a node."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from workbench.graph.arrays import Array
from workbench.io.options import Options, option_fix
from workbench.io.table import Cells, Table
from workbench.io.values import joined, matches, to_numpy

_TOTAL = r"(?i)^(.* )?((sub)?tota(l|ls|le|al)|all|sum|summe|gesamt(ergebnis|summe)?)( général)?:?$"
_NUMBER = r"^[-+]?[0-9][0-9.,' ]*$"
_MOST_ROWS = 3
_GLIMPSE = 10
"""A table is searched only if so many of its first and last rows give cause."""


def refuse_footer(table: Table, options: Options, ids: Sequence[Cells], used: Cells = None) -> None:
    """Refuse rows that seem to sum the others up, unless they are said to be data.

    ``ids`` are the table's columns of ids. A name that is ``used`` elsewhere is a node's.
    """
    if options.keep_footer or not table.from_text or not table.num_rows:
        return
    glimpse = [joined([column[:_GLIMPSE], column[_GLIMPSE:][-_GLIMPSE:]]) for column in ids]
    if not _footer_rows(glimpse).any() or not (flags := _footer_rows(ids)).any():
        return
    row = int(np.flatnonzero(flags)[-1])
    cells = [str(column[row].as_py()) for column in ids]
    label = next((cell for cell in cells if not re.match(_NUMBER, cell)), None)
    others = joined([*(column.filter(~flags) for column in ids), *([] if used is None else [used])])
    if label is not None and pc.index(others.cast(pa.string()), label).as_py() < 0:
        kind = "an edge" if len(ids) == 2 else "a node"
        raise table.refuse(
            "ambiguous-file",
            row,
            f"could be {kind} or a total: no ordinary row names {label!r}.",
            bad=flags,
            fixes=[option_fix(f"Read it as {kind}", keep_footer=True)],
            argument="keep_footer",
        )


def _footer_rows(ids: Sequence[Cells]) -> Array:
    """Flag the rows that are called a total, and stand last or have a number beside that word.

    So too a few last rows, if they alone have numbers where the others have words, or the reverse.
    """
    text = [column.cast(pa.string()) for column in ids]
    is_number = np.column_stack([to_numpy(matches(column, _NUMBER)) for column in text])
    is_total = np.any([to_numpy(matches(column, _TOTAL)) for column in text], axis=0)
    is_total[:-1] &= is_number[:-1].any(axis=1)
    is_odd = (is_number != is_number[0]).any(axis=1)
    odd = int(is_odd.sum())
    are_last = 0 < odd <= _MOST_ROWS and 2 * odd < len(is_odd) and is_odd[-odd:].all()
    return is_total | (is_odd & are_last)
