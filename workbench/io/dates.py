"""A column of times: integers, floats or dates, with no digit lost and no date guessed."""

import re
import warnings

import pyarrow as pa
import pyarrow.compute as pc

from workbench.findings import Fix
from workbench.graph.arrays import Array
from workbench.io.options import option_fix
from workbench.io.table import Cells, Table
from workbench.io.values import MISSING, every, first, matches, read_numbers, to_numpy

_ISO = Fix("Write the dates year first, as 2024-01-31, or parse them and load the DataFrame")
_EITHER_ORDER = [
    option_fix("The day comes first", day_first=True),
    option_fix("The month comes first", day_first=False),
]


def read_time_column(table: Table, position: int, day_first: bool | None = None) -> Array:
    """Return one time for each row. Dates with a time zone become UTC."""
    cells = table.columns[position]
    is_text = cells.type == pa.string()
    missing = pc.is_null(cells, nan_is_null=True)
    if is_text:
        missing = pc.or_(missing, pc.is_in(cells, pa.array(MISSING)))
    if (row := first(missing)) >= 0:
        problem = f"has no time in {table.called(position)}."
        raise table.refuse("invalid-times", row, problem, bad=missing, argument="time")
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        return to_numpy(cells)
    if is_text and not every(matches(cells[:1], r"^\s*[-+]?[\d, ]*\.?[\d,]*([eE][-+]?\d+)?\s*$")):
        return _read_dates(table, position, cells, day_first)
    return to_numpy(read_numbers(table, position, "time"))


def _read_dates(table: Table, position: int, cells: Cells, day_first: bool | None) -> Array:
    import pandas as pd

    text = pd.Series(to_numpy(cells)).str.strip()
    formats = _formats(text[0], day_first)
    tried = [pd.to_datetime(text, format=f, utc=True, errors="coerce") for f in formats]
    readings = [dates.dt.tz_localize(None).to_numpy() for dates in tried if dates.notna().all()]
    if readings and (readings[0] == readings[-1]).all():
        return readings[0]
    if readings:
        code, row = "ambiguous-file", int((readings[0] != readings[-1]).argmax())
        problem, bad, fixes = "could have the day first or the month", None, _EITHER_ORDER
    else:
        bad = min((dates.isna().to_numpy() for dates in tried), key=lambda flags: flags.sum())
        code, row, fixes = "invalid-times", int(bad.argmax()), [_ISO]
        form = "a form that the whole column shares"
        if day_first is not None:
            form += f", with the {'day' if day_first else 'month'} first"
        problem = f"is no number, and no date in {form}"
    problem = f"has {text[row]!r} in {table.called(position)}, which {problem}."
    raise table.refuse(code, row, problem, bad=bad, fixes=fixes, argument="time")


def _formats(date: str, day_first: bool | None) -> list[str]:
    """Return the formats that a column which begins with this date may have."""
    from pandas.tseries.api import guess_datetime_format

    if date[:4].isdecimal() and date[4:5] == "-":
        return ["ISO8601"]
    orders = (False,) if date[:4].isdecimal() else (False, True)
    with warnings.catch_warnings(action="ignore"):  # pandas warns when it overrules dayfirst
        guesses = [guess_datetime_format(date, dayfirst=order) for order in orders]
    formats = [guess for guess in dict.fromkeys(guesses) if guess and "%Y" in guess]
    if day_first is not None:
        order = r"%d\1%m" if day_first else r"%m\1%d"
        formats = [re.sub(r"^%[dm](\W+)%[dm]", order, guess) for guess in formats]
    return formats or ["ISO8601"]
