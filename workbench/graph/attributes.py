"""Named columns of data on nodes or edges, grouped the way GraphLearn groups them."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, Literal, Self

import numpy as np

from workbench._forking import cached_property
from workbench.findings import Fix, refusal
from workbench.findings.limits import require_memory
from workbench.findings.words import plural
from workbench.graph.arrays import Array, frozen
from workbench.graph.deferred import Outline, read_in
from workbench.graph.ids import as_array
from workbench.graph.pickling import read_only

Group = Literal["int", "float", "string"]

_GROUP_OF_KIND = {"b": "int", "i": "int", "u": "int", "f": "float"}
_GROUP_DTYPES = {"int": np.int64, "float": np.float32, "string": object}
_GROUP_BYTES = {"int": 8, "float": 4, "string": 96}


def read_column(values: Any, length: int, argument: str) -> Array:
    """Return a private, read-only copy of ``length`` rows. Text is kept as Python strings."""
    column = np.array(as_array(values))
    if column.ndim == 0 or len(column) != length:
        raise refusal(
            "invalid-argument",
            f"{argument} has shape {column.shape}, but needs {plural(length, 'row')}.",
            argument=argument,
        )
    if column.dtype.kind in "SUT":
        column = np.array(column.tolist(), dtype=object)
    return frozen(column)


def take(column: Array, ids: Array, default: object) -> Array:
    """Return ``column[ids]``, with ``default`` wherever an id names no row, as padding does."""
    real = (ids >= 0) & (ids < len(column))
    if real.all():
        return column[ids]
    values = np.full(ids.shape + column.shape[1:], default, dtype=column.dtype)
    values[real] = column[ids[real]]
    return values


def _as_text(values: Array) -> Array:
    """Python's strings are shared. NumPy's would each take the room of the longest."""
    if values.dtype != object:
        return values.astype(str)
    return np.frompyfunc(lambda v: v.decode() if isinstance(v, bytes) else str(v), 1, 1)(values)


def _require_int64(name: str, values: Array) -> None:
    if (largest := int(values.max(initial=0))) >= 2**63:
        raise refusal(
            "id-overflow",
            f"The column {name!r} holds {largest}, which does not fit the int64 of int_attrs.",
            fixes=[
                Fix(
                    "Read the column in its own dtype",
                    f"graph.node_data[{name!r}][ids]  # or edge_data",
                )
            ],
        )


class Attributes(Mapping[str, Array]):
    """Columns by name. A numeric ``weight`` and an integer ``label`` stand apart from the rest."""

    def __init__(self, columns: Mapping[str, Outline] | None = None) -> None:
        self._columns = dict(columns or {})

    @classmethod
    def read(cls, data: Mapping[str, Any] | None, length: int, argument: str) -> Self:
        """Check and copy what a caller gave: a dict of arrays or a DataFrame."""
        if data is not None and not hasattr(data, "items"):
            message = f"{argument} must be a dict of columns, but is {type(data).__name__}."
            raise refusal("invalid-argument", message, argument=argument)
        items = () if data is None else data.items()
        return cls({str(k): read_column(v, length, f"{argument}[{k!r}]") for k, v in items})

    @property
    def outlines(self) -> Mapping[str, Outline]:
        """The columns, for their dtypes and shapes. None is read from a store."""
        return self._columns

    @cached_property
    def weight_name(self) -> str | None:
        return self._named(("weight", "weights"), "iuf")

    @cached_property
    def label_name(self) -> str | None:
        name = self._named(("label", "labels"), "biu")
        fits = name is not None and np.array_equal(self[name], self[name].astype(np.int32))
        return name if fits else None

    def _named(self, names: tuple[str, ...], kinds: str) -> str | None:
        fitting = (n for n, c in self.outlines.items() if c.ndim == 1 and c.dtype.kind in kinds)
        return next((name for name in fitting if name.lower() in names), None)

    def names_in(self, group: Group) -> list[str]:
        """Return the columns behind ``int_attrs``, ``float_attrs`` or ``string_attrs``."""
        return [
            name
            for name, column in self.outlines.items()
            if _GROUP_OF_KIND.get(column.dtype.kind, "string") == group
            and name not in (self.weight_name, self.label_name, "y" if self.label_shape else None)
        ]

    @cached_property
    def label_shape(self) -> tuple[int, ...]:
        """The shape of one label. PyG's ``y`` of shape (N, 1) is kept beside its flat copy."""
        if self.label_name and "y" in self and self.outlines["y"].shape[1:] == (1,):
            return (1,) if np.array_equal(self["y"][:, 0], self[self.label_name]) else ()
        return ()

    def gather(self, group: Group, ids: Array) -> Array | None:
        """Return the group's values for ``ids``, one attribute per entry of a last axis."""
        widths = {name: math.prod(self[name].shape[1:]) for name in self.names_in(group)}
        if not widths:
            return None
        shape = (*ids.shape, sum(widths.values()))
        most = max(width * self[name].itemsize for name, width in widths.items())
        size = ids.size * (shape[-1] * _GROUP_BYTES[group] + most)
        require_memory(size, f"{group}_attrs of shape {shape}")
        table, start = np.empty(shape, _GROUP_DTYPES[group]), 0
        for name, width in widths.items():
            values = take(self[name], ids, "" if group == "string" else 0)
            if group == "string":
                values = _as_text(values)
            elif values.dtype == np.uint64:
                _require_int64(name, values)
            table[..., start : (start := start + width)] = values.reshape(*ids.shape, width)
        return frozen(table)

    def __getitem__(self, name: str) -> Array:
        return read_in(self._columns, name)

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (dict(self),)

    def __repr__(self) -> str:
        columns = (f"{name}: {c.dtype}{list(c.shape)}" for name, c in self.outlines.items())
        return f"Attributes({', '.join(columns)})"


def _unpickled(columns: dict[str, Array]) -> Attributes:
    return Attributes(read_only(columns))
