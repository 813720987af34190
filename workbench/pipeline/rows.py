"""What flows between the stages of a pipeline: a row, which is a dict of values by column name.

Rows are read from a source, stacked into batches and cast. An integer stays exact, or is refused.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any, Self

import numpy as np

from workbench.findings import Diagnostic, Fix, Report, WorkbenchError, finding, refusal
from workbench.findings.words import listing, plural
from workbench.graph.arrays import Array
from workbench.graph.elements import Edges, Nodes
from workbench.graph.ids import as_array, cast_ids, read_ids

Columns = dict[str, Any]
_NUMERIC = (int, float, list, tuple, np.number)


class Row(tuple[Any, ...]):
    """Several columns. It unpacks like a tuple, and ``row["label"]`` reads one by name."""

    _names: tuple[str, ...]

    @classmethod
    def of(cls, columns: Columns) -> Self:
        row = cls(columns.values())
        row._names = tuple(columns)
        return row

    def keys(self) -> tuple[str, ...]:
        return self._names

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return dict(zip(self._names, self, strict=True))[key]
        return super().__getitem__(key)

    def __repr__(self) -> str:
        return f"Row({', '.join(f'{name}={self[name]!r}' for name in self._names)})"


def shown(columns: Columns) -> Any:
    """Return a row as a loop receives it: a lone column stands bare."""
    return next(iter(columns.values())) if len(columns) == 1 else Row.of(columns)


def read_names(names: Any, argument: str) -> tuple[str, ...] | None:
    """Check a list of column names. One name may stand alone."""
    if names is None:
        return None
    listed = tuple(names) if isinstance(names, list | tuple) else (names,)
    if not all(isinstance(n, str) for n in listed) or not 0 < len(set(listed)) == len(listed):
        message = f"{argument} is {names!r}, but must be a list of distinct names."
        raise refusal("invalid-argument", message, argument=argument)
    return listed


def _default_names(width: int) -> tuple[str, ...]:
    return tuple(f"column_{number}" for number in range(width))


def read_row(row: Any, names: Sequence[str] | None, number: int) -> Columns:
    """Split a tuple or a dict into columns; under several names, a list or an array too."""
    if isinstance(row, Mapping) or (isinstance(row, Row) and names is None):
        columns = dict(row) if names is None else pick(dict(row), names)
    else:
        several = names is not None and len(names) > 1
        splits = several and (isinstance(row, list) or len(getattr(row, "shape", ())) > 0)
        values = tuple(row) if splits or isinstance(row, tuple) else (row,)
        names = names or _default_names(len(values))
        if len(values) != len(names):
            raise column_mismatch(names, len(values), number)
        columns = dict(zip(names, values, strict=True))
    require_values(columns)
    return {name: _value(value) for name, value in columns.items()}


def require_values(row: Columns) -> None:
    for name, value in row.items():
        if value is None:
            raise TypeError(f"the column {name!r} is None")


def _value(value: Any) -> Any:
    if isinstance(value, int | float):
        return np.asarray(value)[()]
    if isinstance(value, list | tuple) and all(isinstance(v, _NUMERIC) for v in value):
        return as_array(value) if value else np.empty(0, np.int64)
    return value


def pick(columns: Mapping[str, Any], names: Sequence[str]) -> Columns:
    """Return the named columns, or refuse a name that is not there."""
    if missing := [repr(name) for name in names if name not in columns]:
        message = f"There is no column {listing(missing, 'or')}; "
        raise refusal("column-mismatch", f"{message}the row has {listing(map(repr, columns))}.")
    return {name: columns[name] for name in names}


def column_mismatch(names: Sequence[str], width: int, number: int) -> WorkbenchError:
    fitting = [*names, *_default_names(width)[len(names) :]][:width]
    return refusal(
        "column-mismatch",
        f"Row {number} has {plural(width, 'value')}, but column_names has "
        f"{plural(len(names), 'name')}: {listing(map(repr, names))}.",
        cause="Each row must hold one value for each name.",
        fixes=[Fix("Give one name to each value", f"column_names={fitting!r}")],
        argument="column_names",
        rows=[number],
        details={"names": len(names), "values": width},
    )


# Batching


def stack(rows: Sequence[Columns], first: int) -> Columns:
    """Join rows, counted from ``first``, into a batch. What is not an array goes in a list."""
    for number, row in enumerate(rows, first):
        if row.keys() != rows[0].keys():
            has = listing(map(repr, row)), listing(map(repr, rows[0]))
            message = f"Row {number} has the columns {has[0]}, but row {first} has {has[1]}."
            raise refusal("column-mismatch", message, rows=[first, number])
    batch: Columns = {}
    for name in rows[0]:
        values = [row[name] for row in rows]
        if any(isinstance(value, np.ndarray) or hasattr(value, "detach") for value in values):
            values = [as_array(value) for value in values]
            if found := ragged(name, [value.shape for value in values], count(first)):
                raise WorkbenchError(Report([found]))
        arrays = isinstance(values[0], np.ndarray | np.generic | str)
        batch[name] = _joined(values, name) if arrays else values
    return batch


def _joined(values: list[Any], name: str) -> Array:
    joined = np.array(values)
    if joined.dtype.kind == "f":  # one float among integers turns them all into floats
        for value in map(np.asarray, values):
            if value.dtype.kind in "iu":
                _require_exact(value, joined.dtype, name)
    return joined


def ragged(name: str, shapes: Sequence[tuple[int, ...]], rows: Iterable[int]) -> Diagnostic | None:
    """Return the error for a column whose ``rows`` differ in shape, and so cannot be batched."""
    numbered = [*zip(rows, shapes, strict=False)]
    if not (odd := [(row, shape) for row, shape in numbered if shape != shapes[0]]):
        return None
    (first, usual), (row, shape) = numbered[0], odd[0]
    padding = "np.pad(row, (0, width - len(row)), constant_values=-1)"
    return finding(
        "ragged-batch",
        f"Rows {first} and {row} cannot share a batch: "
        f"the column {name!r} has shapes {usual} and {shape}.",
        cause="A batch is one array, so all its rows need one shape.",
        fixes=[Fix("Pad every row to one width, before batching", padding)],
        rows=[first, row],
        details={"column": name, "shapes": [list(usual), list(shape)]},
    )


# Casting


def read_dtype(dtype: Any) -> np.dtype[Any]:
    """Return the numeric dtype that a name, a NumPy type or a torch dtype stands for."""
    try:
        found = np.dtype(dtype if isinstance(dtype, type) else str(dtype).removeprefix("torch."))
    except TypeError:
        found = np.dtype(object)
    if found.kind not in "iuf":
        message = f"dtype is {dtype!r}, but must be an integer or a float dtype, such as 'int32'."
        raise refusal("invalid-argument", message, argument="dtype")
    return found


def cast_row(row: Columns, dtype: np.dtype[Any], names: tuple[str, ...] | None) -> Columns:
    """Cast the named columns; by default those of the dtype's own kind, or else all numbers."""
    if names is None:
        kinds = {name: _kind(value) for name, value in row.items()}
        alike = [name for name in row if kinds[name] in ("f" if dtype.kind == "f" else "iu")]
        names = tuple(alike or [name for name in row if kinds[name] in "iufb"])
    if not names:
        message = f"There is nothing to cast: {listing(map(repr, row))} holds no numbers."
        raise refusal("column-mismatch", message)
    return row | {name: _cast(value, dtype, name) for name, value in pick(row, names).items()}


def _kind(value: Any) -> str:
    return "i" if isinstance(value, Nodes | Edges) else as_array(value).dtype.kind


def _cast(value: Any, dtype: np.dtype[Any], name: str) -> Any:
    if isinstance(value, Nodes | Edges):
        parts = ("ids",) if isinstance(value, Nodes) else ("src_ids", "dst_ids", "edge_ids")
        return replace(value, **{part: _cast(getattr(value, part), dtype, name) for part in parts})
    array = as_array(value)
    if dtype.kind == "f":
        if array.dtype.kind in "iu":
            _require_exact(array, dtype, name)
        return array.astype(dtype)[()]
    whole = array.astype(dtype) if array.dtype == bool else read_ids(array.ravel(), name).values
    return cast_ids(whole, dtype, "dtype").reshape(array.shape)[()]


def _require_exact(array: Array, dtype: np.dtype[Any], name: str) -> None:
    """Refuse integers that a float dtype may round."""
    bits = np.finfo(dtype).nmant + 1
    for extreme in (int(array.max(initial=0)), int(array.min(initial=0))):
        if abs(extreme) >= 2**bits:
            raise refusal(
                "id-precision-loss",
                f"{name} holds {extreme}, but {dtype} cannot tell ids apart from 2**{bits} up.",
                cause="Neighboring ids would be rounded to one value, and no cast can part them.",
                fixes=[Fix("Keep the ids in integers", 'cast("int64")')],
            )
