"""What names a node or an edge: its type, and its id within that type.

Ids never change silently: a cast is exact or it is refused.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from workbench.findings import Diagnostic, Fix, WorkbenchError, finding, one_of, refusal
from workbench.findings.limits import require_memory
from workbench.findings.words import listing, plural
from workbench.graph.arrays import Array

Type = TypeVar("Type")
Direction = Literal["in", "out"]
DIRECTIONS: tuple[Direction, Direction] = ("in", "out")


class EdgeType(NamedTuple):
    """``(source type, relation, destination type)``; equal to the plain tuple."""

    src: str
    relation: str
    dst: str

    def ends(self, direction: Direction) -> tuple[str, str]:
        """Return the type of the node that is expanded, and the type of its neighbors."""
        return (self.dst, self.src) if direction == "in" else (self.src, self.dst)

    def __repr__(self) -> str:
        return repr(tuple(self))


EdgeTypeName = str | tuple[str, str, str]
"""A triple, or a relation's name where only one edge type has it."""

PLAIN_NODE = "node"
PLAIN_EDGE = EdgeType(PLAIN_NODE, "edge", PLAIN_NODE)


def opposite(direction: Direction) -> Direction:
    return "out" if direction == "in" else "in"


def reverse_of(edge_type: EdgeType) -> EdgeType:
    """Return the type that holds this type's edges backwards, by the ``rev_*`` convention."""
    relation = edge_type.relation
    other = relation.removeprefix("rev_") if relation.startswith("rev_") else f"rev_{relation}"
    return EdgeType(edge_type.dst, other, edge_type.src)


def pick_node_type(name: str | None, known: Collection[str]) -> str:
    """Return the node type that ``name`` means; None means the only one."""
    matches = [node_type for node_type in known if name in (None, node_type)]
    return _only("node type", name, matches, known)


def pick_edge_type(name: Any, known: Collection[EdgeType]) -> EdgeType:
    """Return the edge type that ``name`` means; None means the only one."""
    name = tuple(name) if isinstance(name, list) else name  # as JSON holds a triple
    named = isinstance(name, str | tuple | None)
    matches = [t for t in known if named and name in (None, t, t.relation)]
    return _only("edge type", name, matches, known)


def _only(kind: str, name: object, matches: list[Type], known: Collection[Type]) -> Type:
    if len(matches) > 1:
        raise refusal(
            "ambiguous-type",
            f"This could mean the {kind} {listing([repr(m) for m in matches], 'or')}.",
            cause=f"Each {kind} has its own ids, so one must be named.",
        )
    if not matches:
        choices = listing([repr(k) for k in known], most=12) or "none"
        raise refusal("unknown-type", f"There is no {kind} {name!r} here, only {choices}.")
    return matches[0]


# Ids


ID_DTYPES = ("int8", "int16", "int32", "int64")
_BYTES_PER_ID = 40
"""About what an id takes while it is read, checked and cast."""


@dataclass(frozen=True)
class Ids:
    """Whole numbers, and the dtype they came in: None for Python's own integers."""

    values: Array
    given_dtype: np.dtype[Any] | None
    notes: tuple[Diagnostic, ...] = ()


def dtype_name(dtype: Any) -> str:
    """Spell a name, a NumPy type or a torch dtype as NumPy does."""
    return np.dtype(dtype).name if isinstance(dtype, type) else str(dtype).removeprefix("torch.")


def as_id_dtype(dtype: Any, argument: str = "id_dtype") -> np.dtype[Any]:
    """Return the id dtype that a name, a NumPy type or a torch dtype stands for."""
    return np.dtype(one_of(argument, dtype_name(dtype), ID_DTYPES))


def as_array(values: Any) -> Array:
    """Return a tensor, an array or any iterable as an array, with no integer rounded on the way."""
    values = on_host(values)
    if hasattr(values, "__array__"):
        return np.asarray(values)
    if isinstance(values, range):
        count = max(0, -((values.start - values.stop) // values.step))  # len() may overflow
        require_memory(_BYTES_PER_ID * count, f"A range of {count:,} ids")
        if count and max(map(abs, (values.start, values.stop))) < 2**52:
            return np.arange(values.start, values.stop, values.step, dtype=np.int64)
    items = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else values
    if isinstance(items, list) and items and hasattr(items[0], "__cuda_array_interface__"):
        items = [on_host(item) for item in items]
    try:
        array = np.asarray(items)
    except ValueError:  # ragged
        return np.fromiter(items, dtype=object)
    if array.dtype.kind == "f" and array.ndim == 1 and all(isinstance(i, Integral) for i in items):
        return np.asarray(items, dtype=object)  # empty, or integers that no one dtype holds
    return array


def on_host(values: Any) -> Any:
    """Copy torch's or CuPy's array from its device. Neither does that unasked."""
    if hasattr(values, "detach"):
        return values.detach().cpu()
    return values.get() if hasattr(values, "__cuda_array_interface__") else values


def read_ids(values: Any, argument: str) -> Ids:
    """Read ``values`` as a flat array of whole numbers, or refuse them."""
    array = np.atleast_1d(as_array(values))
    if array.ndim != 1:
        cause = "A matrix here is usually the features, passed in place of their row numbers."
        if array.shape[1:] == (1,):
            cause = "nonzero() gives such a column: add .flatten()."
        found = f"{array.dtype} of shape {array.shape}"
        message = f"{argument} must be a flat list of ids, but is {found}."
        raise refusal("id-not-integer", message, cause=cause, argument=argument)
    if array.dtype.kind in "iu":
        typed = hasattr(values, "__array__")
        return Ids(array, array.dtype if typed else None)
    if array.dtype.kind == "f":
        return _from_floats(array, argument)
    return Ids(_from_objects(array, argument), None)


def _from_floats(array: Array, argument: str) -> Ids:
    broken = np.flatnonzero(~np.isfinite(array) | (array != np.floor(array)))
    if len(broken):
        raise _not_integer(argument, [str(value) for value in array[broken[:9]]], broken)
    bits = min(np.finfo(array.dtype).nmant + 1, 63)
    unsafe = np.flatnonzero(np.abs(array) >= 2.0**bits)
    if len(unsafe):
        label = "Keep the ids as integers from their source on: a cast now is too late"
        raise refusal(
            "id-precision-loss",
            f"{argument} holds {array[unsafe[0]]:.0f} as {array.dtype}, "
            f"which cannot tell ids apart from 2**{bits} up.",
            cause="The ids may be rounded already. torch.Tensor(ids) and a pandas column with "
            "a missing value both pass through floats.",
            fixes=[Fix(label, 'ids = np.array(original, dtype="int64")')],
            argument=argument,
            rows=unsafe,
        )
    message = f"{argument} came as {array.dtype}; every value is whole, so the cast was exact."
    note = finding("id-not-integer", message, severity="note", argument=argument)
    return Ids(array.astype(np.int64), array.dtype, (note,))


def _from_objects(array: Array, argument: str) -> Array:
    items = array.tolist()
    broken = [row for row, item in enumerate(items) if not _is_whole(item)]
    if broken or (items and array.dtype.kind in "mM"):
        raise _not_integer(argument, [repr(items[row]) for row in broken[:9] or [0]], broken)
    for item in items:
        if not -(2**63) <= item < 2**63:
            message = f"{argument} holds {item}, which int64 cannot."
            raise refusal("id-overflow", message, argument=argument)
    return np.array([int(item) for item in items], dtype=np.int64)


def _is_whole(item: object) -> bool:
    exact_float = isinstance(item, float) and item.is_integer() and abs(item) < 2**53
    return exact_float or (isinstance(item, Integral) and not isinstance(item, bool))


def _not_integer(argument: str, shown: list[str], rows: Any) -> WorkbenchError:
    message = f"{argument} holds {listing(shown)}, but ids are whole numbers."
    return refusal("id-not-integer", message, argument=argument, rows=rows)


def outside(ids: Array, count: int) -> Array:
    """Return the positions of the ids that are not in ``0..count-1``."""
    if not len(ids) or (int(ids.min()) >= 0 and int(ids.max()) < count):
        return np.empty(0, dtype=np.int64)
    return np.flatnonzero(on_host((ids < 0) | (ids > min(count - 1, int(ids.max())))))


def id_range(count: int) -> str:
    """Spell the ids of ``count`` nodes."""
    return f"{plural(count, 'node')}, 0 to {count - 1}" if count else "no nodes"


def require_fit(dtype: np.dtype[Any], value: int, what: str, argument: str = "id_dtype") -> None:
    """Refuse a dtype that cannot hold ``value``; ``what`` names it and starts the message."""
    limits = np.iinfo(dtype)
    if not limits.min <= value <= limits.max:
        wider = [name for name in ID_DTYPES if np.iinfo(name).min <= value <= np.iinfo(name).max]
        wrapped = (value - limits.min) % 2**limits.bits + limits.min
        raise refusal(
            "id-overflow",
            f"{what} does not fit {dtype}, which ends at {limits.max}.",
            cause=f"An unchecked cast would turn {value} into {wrapped}.",
            fixes=[Fix(f"Use {w}", f'{argument}="{w}"', {argument: w}) for w in wider[:1]],
            argument=argument,
        )


def cast_ids(ids: Array, dtype: np.dtype[Any], argument: str = "id_dtype") -> Array:
    """Cast whole numbers to an integer ``dtype`` exactly, or refuse."""
    for extreme in (int(ids.max()), int(ids.min())) if ids.size else ():
        require_fit(dtype, extreme, f"Id {extreme}", argument)
    return ids.astype(dtype, copy=False)
