"""A column of Python objects as JSON, so that a store needs no pickle.

Nearly always they are strings. A value that JSON lacks is written as ``{kind: parts}``.

>>> column = np.array(["a", None, (0, b"x")], dtype=object)
>>> decode_objects(encode_objects(column, "names"), (3,)).tolist()
['a', None, (0, b'x')]
"""

import json
from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np

from workbench._reading import MOST_DEPTH
from workbench.findings import Fix, WorkbenchError, refusal
from workbench.graph.arrays import Array, frozen
from workbench.graph.times import parse_date

_PLAIN = (str, int, float, bool, type(None))
_KINDS: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "tuple": (tuple, list, tuple),
    "set": (set, list, set),
    "frozenset": (frozenset, list, frozenset),
    "dict": (dict, lambda value: [*map(list, value.items())], dict),
    "array": (np.ndarray, np.ndarray.tolist, np.array),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "datetime": (datetime, datetime.isoformat, datetime.fromisoformat),
    "date": (date, date.isoformat, date.fromisoformat),
    "time": (time, time.isoformat, time.fromisoformat),
    "datetime64": (np.datetime64, str, parse_date),
    "decimal": (Decimal, str, Decimal),
    "uuid": (UUID, str, UUID),
}
"""Each kind's class, and the ways to and from its parts."""


def encode_objects(column: Array, name: str) -> bytes:
    """Return the values of the column called ``name``, or refuse one that would not come back."""

    def plain(value: Any, depth: int) -> Any:
        if isinstance(value, _PLAIN):
            return value
        if depth > MOST_DEPTH:
            raise unkept(f"a value nested more than {MOST_DEPTH} levels deep")
        if isinstance(value, list):
            return [plain(item, depth + 1) for item in value]
        if type(value).__name__ in ("NAType", "NaTType"):  # missing, in pandas
            return None
        for kind, (cls, to_parts, _) in _KINDS.items():
            if isinstance(value, cls):
                return {kind: plain(to_parts(value), depth)}
        if isinstance(value, np.integer | np.floating | np.bool_):
            return value.item()
        raise unkept(f"a {type(value).__name__}")

    def unkept(what: str) -> WorkbenchError:
        return refusal(
            "invalid-argument",
            f"The column {name!r} holds {what}, which a store cannot keep.",
            cause="A store holds numbers, text, dates and containers of them, and never a pickle.",
            fixes=[Fix("Turn the column into text", "column = [str(value) for value in column]")],
        )

    return json.dumps(plain(column.ravel().tolist(), 0), separators=(",", ":")).encode()


def decode_objects(text: bytes, shape: tuple[int, ...]) -> Array:
    def rebuild(tagged: dict[str, Any]) -> Any:
        ((kind, parts),) = tagged.items()
        return _KINDS[kind][2](parts)

    values = json.loads(text, object_hook=rebuild)
    return frozen(np.fromiter(values, dtype=object, count=len(values)).reshape(shape))
