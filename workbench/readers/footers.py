"""A row of totals under a table has a cell in every column, so it passes for an edge or a node."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from workbench.graph.arrays import Array
from workbench.readers.options import Options, option_fix
from workbench.readers.table import Cells, Table
from workbench.readers.values import joined, matches, to_numpy

_TOTAL = r"(?i)^(.* )?((sub)?tota(l|ls|le|al)|sum|summe|gesamt(ergebnis|summe)?)( général)?:?$"
_NUMBER = r"^[-+]?[0-9][0-9.,' ]*$"
_MOST_ROWS = 3


def refuse_footer(table: Table, options: Options, ids: Sequence[Cells], used: Cells = None) -> None:
    """Refuse last rows that seem to sum the others up, unless they are said to be data.

    ``ids`` are the table's columns of ids. A name that is ``used`` elsewhere is a node's.
    """
    if options.keep_footer or not table.from_text or table.num_rows < 2:
        return
    last = [str(column[-1].as_py()) for column in ids]
    label = next((cell for cell in last if not re.match(_NUMBER, cell)), None)
    if label is None or not _stand_out([joined([c[:1], c[-1:]]) for c in ids])[1].any():
        return
    others = joined([*(column[:-1] for column in ids), *([] if used is None else [used])])
    if pc.index(others.cast(pa.string()), label).as_py() >= 0:
        return
    is_total, is_odd = _stand_out(ids).T
    odd = int(is_odd.sum())
    if odd <= _MOST_ROWS and 2 * odd < len(is_odd) and is_odd[len(is_odd) - odd :].all():
        is_total |= is_odd
    if is_total[-1]:
        kind = "an edge" if len(ids) == 2 else "a node"
        raise table.refuse(
            "ambiguous-file",
            table.num_rows - 1,
            f"could be {kind}, or a footer: no other row names {label!r}.",
            bad=is_total,
            fixes=[option_fix(f"Read it as {kind}", keep_footer=True)],
            argument="keep_footer",
        )


def _stand_out(ids: Sequence[Cells]) -> Array:
    """Return two flags for each row.

    It is called a total; it has a word where the first row has a number, or the reverse.
    """
    text = [column.cast(pa.string()) for column in ids]
    is_number = np.column_stack([to_numpy(matches(column, _NUMBER)) for column in text])
    is_total = np.any([to_numpy(matches(column, _TOTAL)) for column in text], axis=0)
    return np.column_stack([is_total, (is_number != is_number[0]).any(axis=1)])
