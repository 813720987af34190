"""The ``cast`` stage's rule: an integer is cast exactly, or it is refused."""

from dataclasses import replace
from typing import Any

import numpy as np

from workbench.findings import refusal
from workbench.findings.words import listing
from workbench.graph.elements import Edges, Nodes
from workbench.graph.ids import as_array, cast_ids, read_ids
from workbench.pipeline.rows import Columns, pick, require_exact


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
            require_exact(array, dtype, name)
        return array.astype(dtype)[()]
    whole = array.astype(dtype) if array.dtype == bool else read_ids(array.ravel(), name).values
    return cast_ids(whole, dtype, "dtype").reshape(array.shape)[()]
