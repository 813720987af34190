"""From a column's cells to ids, numbers, times and attributes.

No digit is lost and no date is guessed: whatever a number would change stays text, and an id never
passes through a float.
"""

import re
import unicodedata
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from workbench.findings import Fix, WorkbenchError, finding
from workbench.findings.limits import require_memory
from workbench.graph.arrays import Array
from workbench.graph.ids import read_ids
from workbench.io.options import option_fix
from workbench.io.table import Cells, Table

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "\\N", "?", "-")
"""What stands for no value among numbers. Among ids and in text, these are words like any other."""

_EXPONENT = r"([eE][-+]?\d+)?"
_POINT = rf"^[-+]?((\d+\.?\d*|\.\d+){_EXPONENT}|(?i:inf|infinity|nan))$"
_GROUPED_POINT = r"^[-+]?[1-9]\d{0,2}([, '\x{a0}\x{202f}]\d{3})+(\.\d*)?$"
_COMMA = rf"^[-+]?(\d+|\d*,\d+|[1-9]\d{{0,2}}([. '\x{{a0}}\x{{202f}}]\d{{3}})+(,\d*)?){_EXPONENT}$"
_NOTHING = r"[^\s\S]"
_MARKS = {".": "point", ",": "comma"}
_MAY_BE_NUMBER = (
    r"(?i)^\s*([^a-z]*|[^a-z]+e[^a-z]+|[-+−]?(inf|infinity|nan)|"
    rf"{'|'.join(map(re.escape, MISSING))})\s*$"
)
_CODE = r"^0\d+$|^-?\d{16,}$"
"""A postal code, or an id of some other table."""
_MISSING_CELLS = pa.array(MISSING)
_NO_CELL = pa.scalar(None, pa.string())
_HEAD = 16
_PACK_FROM = 8


def matches(cells: Cells, pattern: str) -> Cells:
    return pc.match_substring_regex(cells, pattern)


def every(flags: Cells) -> bool:
    return bool(pc.all(flags, min_count=0).as_py())


def first(flags: Cells) -> int:
    """Return the first row that is flagged, or -1."""
    return pc.index(flags, True).as_py()


def is_blank(cells: Cells) -> bool:
    return cells.type == pa.string() and every(pc.equal(cells, ""))


def as_integers(text: Cells) -> Cells | None:
    """Return the text as int64, if writing the integers out would give the same text back."""
    if every(pc.ascii_is_decimal(text)):
        padded = pc.and_(pc.starts_with(text, "0"), pc.greater(pc.binary_length(text), 1))
        return None if pc.any(padded).as_py() else _cast(text, pa.int64())
    integers = _cast(text, pa.int64())
    is_exact = integers is not None and every(pc.equal(integers.cast(pa.string()), text))
    return integers if is_exact else None


def _cast(text: Cells, kind: Any) -> Cells | None:
    try:
        if len(text) > _HEAD:  # Arrow would go on to the end, making an error for every cell
            text[:_HEAD].cast(kind)
        return text.cast(kind)
    except pa.ArrowInvalid:
        return None


def compact(text: Cells) -> Cells:
    """Return text without the spaces around it, as integers if nothing is lost."""
    if (integers := as_integers(text)) is not None:
        return integers
    trimmed = pc.utf8_trim_whitespace(text)
    integers = None if trimmed.equals(text) else as_integers(trimmed)
    return trimmed if integers is None else integers


def joined(parts: Sequence[Cells]) -> Cells:
    """Chain columns of integers and of text: as integers if they all are, else as text."""
    filled = [part for part in parts if len(part)]
    kind = pa.int64() if all(part.type == pa.int64() for part in filled) else pa.string()
    return pa.chunked_array([chunk for part in filled for chunk in part.cast(kind).chunks], kind)


def to_numpy(cells: Cells) -> Array:
    return cells.to_numpy(zero_copy_only=False)


def _is_numeric(kind: Any) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind)


def _as_text(cells: Cells) -> Cells:
    try:
        return cells.cast(pa.string())
    except pa.ArrowException:  # lists, structs and raw bytes
        values = [None if value is None else str(value) for value in cells.to_pylist()]
        return pa.chunked_array([values], pa.string())


# Ids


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
        problem = f"has no id in {called}."
        raise table.refuse("unreadable-file", row, problem, bad=missing, argument=argument)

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
        return all(every(matches(part, pattern)) for part in (text[:_HEAD], text))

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


def composed(cells: Cells) -> Cells:
    """Return text in the composed form (NFC): the same object, if it was so already.

    Unicode writes ``é`` as one character or as two. Nobody can see which, so both name one node.
    """
    if cells.type != pa.string():
        return cells
    accented = pc.unique(cells.filter(pc.invert(pc.string_is_ascii(cells)))).to_pylist()
    if not (old := [text for text in accented if not unicodedata.is_normalized("NFC", text)]):
        return cells
    new = pa.array([unicodedata.normalize("NFC", text) for text in old])
    return pc.coalesce(new.take(pc.index_in(cells, pa.array(old))), cells)


def one_spelling(cells: Cells, listed: Cells) -> Cells:
    """Give each name one spelling: the one ``listed``, else its only one, else the composed one."""
    forms, listed_forms = composed(cells), composed(listed)
    if forms is cells and listed_forms is listed:
        return cells
    counts = pc.value_counts(composed(pc.unique(cells)))
    twofold = counts.field("values").filter(pc.greater(counts.field("counts"), 1))
    spelled = pc.if_else(pc.is_in(forms, twofold), forms, cells)
    spelled = pc.coalesce(listed.take(pc.index_in(forms, listed_forms)), spelled)
    return pc.if_else(pc.is_in(cells, listed), cells, spelled)


# Numbers


def read_weights(table: Table, position: int) -> Array:
    """Return one float for each row: NaN where there is no value."""
    cells = _read_numbers(table, position, "weight")
    return to_numpy(cells if cells.type == pa.float32() else cells.cast(pa.float64(), safe=False))


def _read_numbers(table: Table, position: int, argument: str) -> Cells:
    """Return a column as integers or floats, with nulls where it has no value, or refuse it."""
    cells = table.columns[position]
    if _is_numeric(cells.type):
        return cells
    text = pc.utf8_trim_whitespace(_as_text(cells))
    text = pc.if_else(pc.is_in(text, _MISSING_CELLS), _NO_CELL, text)
    if (integers := as_integers(text)) is not None:
        return integers
    if table.decimal != "," and (floats := _cast(text, pa.float64())) is not None:
        if table.read_with.get("sep") == ";" and not table.decimal and _may_group_by_points(text):
            raise _either_mark(table, position, text, ".", argument)
        return floats
    text = pc.replace_substring(text, "−", "-")
    point = matches(text, _NOTHING if table.decimal == "," else f"{_POINT}|{_GROUPED_POINT}")
    comma = matches(text, _NOTHING if table.decimal == "." else _COMMA)
    if every(point) and every(comma) and first(matches(text, ",")) >= 0:
        raise _either_mark(table, position, text, ",", argument)
    if every(point):
        plain = pc.replace_substring_regex(text, r"[, '\x{a0}\x{202f}]", "")
    elif every(comma):
        plain = pc.replace_substring_regex(text, r"[. '\x{a0}\x{202f}]", "")
        plain = pc.replace_substring(plain, ",", ".")
    else:
        neither = first(words := pc.invert(pc.or_(point, comma)).fill_null(False))
        row = neither if neither >= 0 else max(first(pc.invert(point)), first(pc.invert(comma)))
        problem = "is not a number" if neither >= 0 else "has another decimal mark than the rest"
        if table.decimal:
            problem += f" with decimal={table.decimal!r}"
        problem = f"has {text[row].as_py()!r} in {table.called(position)}, which {problem}."
        bad, fixes = words if neither >= 0 else None, [as_attribute(argument)]
        raise table.refuse("unreadable-file", row, problem, bad=bad, fixes=fixes, argument=argument)
    integers = as_integers(plain)
    return plain.cast(pa.float64()) if integers is None else integers


def _either_mark(
    table: Table, position: int, text: Cells, mark: str, argument: str
) -> WorkbenchError:
    row = first(pc.match_substring(text, mark))
    fixes = [option_fix(f"A {name} marks decimals", decimal=m) for m, name in _MARKS.items()]
    if "sep" not in table.read_with:  # only a text file takes the keyword
        fixes = [Fix("Write the numbers with a decimal point and no other mark")]
    return table.refuse(
        "ambiguous-file",
        row,
        f"has {text[row].as_py()} in {table.called(position)}, where the {_MARKS[mark]} could mark "
        "decimals or thousands.",
        fixes=[*fixes, as_attribute(argument)],
        argument=argument,
    )


def as_attribute(argument: str) -> Fix:
    return Fix("Keep the column as an attribute", f"{argument}=False", {argument: False})


def _may_group_by_points(text: Cells) -> bool:
    """Whether each number has three digits after its point, but for some that have no point."""
    is_whole = matches(text, r"^-?\d{1,3}$")
    grouped = pc.or_(is_whole, matches(text, r"^-?[1-9]\d{0,2}\.\d{3}$"))
    return every(grouped) and bool(pc.any(is_whole).as_py())


# Times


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
        missing = pc.or_(missing, pc.is_in(cells, _MISSING_CELLS))
    if (row := first(missing)) >= 0:
        problem = f"has no time in {table.called(position)}."
        raise table.refuse("invalid-times", row, problem, bad=missing, argument="time")
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        return to_numpy(cells)
    if is_text and not every(matches(cells[:1], r"^\s*[-+]?[\d, ]*\.?[\d,]*([eE][-+]?\d+)?\s*$")):
        return _read_dates(table, position, cells, day_first)
    return to_numpy(_read_numbers(table, position, "time"))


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


# Attributes


def read_attributes(table: Table, positions: Sequence[int]) -> dict[str, Array]:
    """Return columns by name. A long run of unnamed numbers becomes one matrix, ``features``."""
    typed = dict(_typed(table, positions)) if table.from_text else {}
    data = {table.name(p): _read_attribute(typed.get(p, table.columns[p])) for p in positions}
    for name, column in data.items():  # classes that pandas wrote as 1.0 are classes still
        if name.lower() == "label" and table.from_text and column.dtype.kind == "f":
            whole = np.nan_to_num(column).clip(-1e9, 1e9).astype(np.int64)
            data[name] = whole if np.array_equal(whole, column) else column
    numeric = [name for name, c in data.items() if c.ndim == 1 and c.dtype.kind in "iuf"]
    if table.header is None and len(numeric) >= _PACK_FROM:
        require_memory(8 * len(numeric) * table.num_rows, f"The features in {table.origin}")
        return {"features": np.column_stack([data.pop(name) for name in numeric]), **data}
    return data


def _read_attribute(cells: Cells) -> Array:
    kind = cells.type
    if pa.types.is_integer(kind) and cells.null_count:  # NumPy has no missing integer
        extremes = pc.min_max(cells).as_py().values()
        cells = cells if max(abs(e or 0) for e in extremes) < 2**53 else cells.cast(pa.string())
    if pa.types.is_boolean(kind):
        return to_numpy(cells.cast(pa.float64()) if cells.null_count else cells)
    if pa.types.is_decimal(kind):
        return to_numpy(cells.cast(pa.float64()))
    if _is_numeric(cells.type) or pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return to_numpy(cells)
    if "list" in str(kind).partition("<")[0] and _is_numeric(kind.value_type):
        widths = pc.unique(pc.list_value_length(cells)).to_pylist()
        if len(widths) == 1 and widths[0]:
            return to_numpy(pc.list_flatten(cells)).reshape(len(cells), widths[0])
    return to_numpy(_as_text(cells).fill_null(""))


def _typed(table: Table, positions: Sequence[int]) -> Iterator[tuple[int, Cells]]:
    """Yield the columns of text that hold only flags or only numbers, as those."""
    text = {p: table.columns[p] for p in positions if table.columns[p].type == pa.string()}
    heads = {position: cells[:_HEAD] for position, cells in text.items()}
    for position in _matching(heads, "(?i)^(true|false)$"):
        if every(pc.is_in(words := pc.ascii_lower(text[position]), pa.array(["true", "false"]))):
            yield position, pc.equal(words, "true")
    numeric = {position: text[position] for position in _matching(heads, _MAY_BE_NUMBER)}
    codes = set(_matching(numeric, _CODE, np.any))
    for position, cells in numeric.items():
        if position not in codes and not every(pc.is_in(cells, _MISSING_CELLS)):
            yield position, _numbers_or_text(table, position)


def _matching(columns: dict[int, Cells], pattern: str, quantifier: Any = np.all) -> Iterator[int]:
    """Yield the columns whose cells match. Short ones go together: each search compiles anew."""
    positions, rows = list(columns), max(map(len, columns.values()), default=0)
    step = max(2**16 // max(rows, 1), 1)
    for group in (positions[start : start + step] for start in range(0, len(positions), step)):
        cells = joined([columns[position] for position in group])
        flags = to_numpy(matches(cells.combine_chunks() if step > 1 else cells, pattern))
        yield from compress(group, quantifier(flags.reshape(len(group), rows), axis=1))


def _numbers_or_text(table: Table, position: int) -> Cells:
    try:  # a refusal here needs no line, and finding one reads the file again
        return _read_numbers(replace(table, locate=lambda row: None), position, "weight")
    except WorkbenchError as error:
        if "ambiguous-file" in error.report.codes:
            message = f"Kept {table.called(position)} as text: a mark in its numbers could stand"
            message += " for decimals or for thousands."
            fixes = [fix for fix in error.report[0].fixes if fix != as_attribute("weight")]
            table.notes.append(finding("read-as", message, severity="warning", fixes=fixes))
        return table.columns[position]
