"""A column of times: integers, floats or dates, with no digit lost and no date guessed."""

import warnings

import pyarrow as pa
import pyarrow.compute as pc

from workbench.findings import Fix
from workbench.graph.arrays import Array
from workbench.readers.table import Cells, Table
from workbench.readers.values import MISSING, every, first, matches, read_numbers, to_numpy

_ISO = Fix("Write the dates year first, as 2024-01-31, or parse them and load the DataFrame")


def read_time_column(table: Table, position: int) -> Array:
    """Return one time for each row. Dates with a time zone become UTC."""
    cells = table.columns[position]
    is_text = cells.type == pa.string()
    missing = pc.is_null(cells, nan_is_null=True)
    if is_text:
        missing = pc.or_(missing, pc.is_in(cells, pa.array(MISSING)))
    if (row := first(missing)) >= 0:
        problem = f"has no time in {table.called(position)}."
        raise table.refuse("invalid-times", row, problem, argument="time")
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        return to_numpy(cells)
    if is_text and not every(matches(cells[:1], r"^\s*[-+]?[\d, ]*\.?[\d,]*([eE][-+]?\d+)?\s*$")):
        return _read_dates(table, position, cells)
    return to_numpy(read_numbers(table, position, "time"))


def _read_dates(table: Table, position: int, cells: Cells) -> Array:
    import pandas as pd
    from pandas.tseries.api import guess_datetime_format

    text = pd.Series(to_numpy(cells)).str.strip()
    formats = ["ISO8601"]
    if not text[0][:4].isdecimal() or text[0][4:5] != "-":
        with warnings.catch_warnings(action="ignore"):  # pandas warns when it overrules dayfirst
            orders = (False,) if text[0][:4].isdecimal() else (False, True)
            guesses = [guess_datetime_format(text[0], dayfirst=order) for order in orders]
        formats = [guess for guess in dict.fromkeys(guesses) if guess and "%Y" in guess] or formats
    tried = [pd.to_datetime(text, format=f, utc=True, errors="coerce") for f in formats]
    readings = [dates.dt.tz_localize(None).to_numpy() for dates in tried if dates.notna().all()]
    if not readings:
        code, row = "invalid-times", max(int(dates.isna().argmax()) for dates in tried)
        problem = "is no number, and no date in a form that the whole column shares"
    elif (readings[0] != readings[-1]).any():
        code, row = "ambiguous-file", int((readings[0] != readings[-1]).argmax())
        problem = "could have the day first or the month"
    else:
        return readings[0]
    problem = f"has {text[row]!r} in {table.called(position)}, which {problem}."
    raise table.refuse(code, row, problem, fixes=[_ISO], argument="time")
