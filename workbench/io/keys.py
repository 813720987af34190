"""A column of the source's own node ids, as int64 or as text. None passes through a float."""

from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from workbench.findings import Fix
from workbench.graph.ids import read_ids
from workbench.io.table import Cells, Table
from workbench.io.values import every, first, matches, to_numpy

_WHOLE_FLOAT = r"^-?\d+([.,]0+|\.\d+e\+\d\d)$"
"""How pandas, a spreadsheet and ``np.savetxt`` write an id that has been a float."""
_R_NUMBER = r"^(0|-?[1-9]\d*|\d(\.\d+)?e\+\d\d)$"
"""R writes 100000 as 1e+05, among ids that it writes in full."""
_SPREADSHEET_FLOAT = r"^\d[.,]\d+E\+\d\d$"


def read_keys(table: Table, position: int, argument: str) -> Cells:
    """Return the ids in a column, or refuse a row that has none."""
    cells, called = table.columns[position], table.called(position)
    missing = pc.is_null(cells, nan_is_null=True)
    if cells.type == pa.string():
        missing = pc.or_kleene(missing, pc.equal(cells, ""))
    if (row := first(missing)) >= 0:
        raise table.refuse(
            "unreadable-file", row, f"has no id in {called}.", bad=missing, argument=argument
        )

    if pa.types.is_floating(cells.type):
        return pa.chunked_array([read_ids(to_numpy(cells), argument).values])
    if pa.types.is_integer(cells.type) or pa.types.is_decimal(cells.type):
        try:
            return cells.cast(pa.int64())
        except pa.ArrowInvalid:  # past 2**63, so they are names
            return cells.cast(pa.string())
    if pa.types.is_nested(cells.type) or pa.types.is_boolean(cells.type):
        problem = f"has {cells.type} in {called}, but an id is a whole number or text."
        raise table.refuse("id-not-integer", 0, problem, argument=argument)
    if "binary" in str(cells.type):
        names = [value.decode(errors="backslashreplace") for value in cells.to_pylist()]
        return pa.chunked_array([names], pa.string())
    text = cells.cast(pa.string())
    return _without_floats(table, position, text, argument) if table.from_text else text


def _without_floats(table: Table, position: int, text: Cells, argument: str) -> Cells:
    """Read ``7.0`` as 7 where a whole column is written so, unless digits may be lost already."""
    rounded = first(matches(text, _SPREADSHEET_FLOAT))

    def all_match(pattern: str) -> bool:
        return all(every(matches(part, pattern)) for part in (text[:16], text))

    if rounded < 0 and (
        all_match(_WHOLE_FLOAT) or (all_match(_R_NUMBER) and first(matches(text, "e")) >= 0)
    ):
        spellings = pc.unique(text)
        numbers = [Decimal(spelling.replace(",", ".")) for spelling in spellings.to_pylist()]
        if any(number != int(number) for number in numbers):
            return text
        unsafe = [s for s, number in zip(spellings, numbers, strict=True) if abs(number) >= 2**53]
        if not unsafe:
            integers = pa.chunked_array([[int(number) for number in numbers]], pa.int64())
            return integers.take(pc.index_in(text, spellings))
        rounded = pc.index(text, unsafe[0]).as_py()
    if rounded >= 0:
        raise table.refuse(
            "id-precision-loss",
            rounded,
            f"has the id {text[rounded].as_py()} in {table.called(position)}.",
            cause="It has been a float, so its last digits may be lost. Spreadsheets do this.",
            fixes=[Fix("Export the ids again, as text or as integers")],
            argument=argument,
        )
    return text
