"""What is shown of any live exception: the user's failing line, and the values that met there."""

import ast
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from workbench.findings import SourceLine
from workbench.findings.words import listing, plural
from workbench.registry import parts
from workbench.usercode.program import PACKAGE, Frame, Program, Traceback, shown_name

Rows = Callable[[Any], str]
"""Says whose rows a value holds; empty if that is unknown."""
MOST_ITEMS = 8
"""So many items of a list or a dict are shown."""
_KEPT = "_workbench_values"


class Describer(NamedTuple):
    """Words one of a framework's own objects, and returns None for any other."""

    describe: Callable[[Any], str | None]


def failing_line(failure: Traceback, program: Program) -> SourceLine | None:
    if statement := program.innermost:
        return statement.source._replace(file=shown_name(statement.script.name))
    frames = failure.user_frames[-1:]
    return next((SourceLine(shown_name(f.file), f.line, f.text) for f in frames), None)


def shown_values(failure: Traceback, rows: Rows | None) -> tuple[tuple[str, str], ...]:
    """Return the name and the description of each value.

    Rows are known only while a job is recorded, so what is said then is kept on the exception.
    """
    kept = vars(failure.error) if failure.error else {}
    if rows is None and _KEPT in kept:
        return tuple(kept[_KEPT])
    shown = []
    for name, value in operands(failure).items():
        is_quoted = type(value) is str and 0 < len(value) < 200 and value in failure.message
        said = repr(value) if is_quoted else describe(value)  # any other text may be a secret
        shown.append((name, "; ".join(filter(None, [said, rows and rows(value)]))))
    if rows:
        kept[_KEPT] = tuple(shown)
    return tuple(shown)


def operands(failure: Traceback) -> dict[str, Any]:
    """Return those of the user's line, and then any other arrays where the library gave up."""
    if not failure.user_frames:
        return {}
    found = dict(_opened(failure.user_frames[-1], list, tuple, dict))
    for frame in _frames_below(failure)[::-1]:
        if arrays := {name: value for name, value in _opened(frame, tuple) if _is_array(value)}:
            owner = frame.variables.get("self")
            place = frame.function if owner is None else f"{type(owner).__name__}.{frame.function}"
            held = {*map(id, found.values())}
            return found | {f"{n} in {place}": v for n, v in arrays.items() if id(v) not in held}
    return found


def _frames_below(failure: Traceback) -> list[Frame]:
    """The recording's own frames, and those under them, are no part of the job."""
    frames: list[Frame] = []
    for frame in failure.frames:
        if frame.function == "__torch_dispatch__" and frame.file.startswith(PACKAGE):
            break
        frames = [] if frame.is_users else [*frames, frame]
    return [f for f in frames if not (f.file.startswith(PACKAGE) or _only_passes_on(f))]


def _only_passes_on(frame: Frame) -> bool:
    call = frame.values.failing
    return isinstance(call, ast.Call) and any(isinstance(arg, ast.Starred) for arg in call.args)


def _opened(frame: Frame, *kinds: type) -> Iterator[tuple[str, Any]]:
    """Yield a frame's operands. A short container of such a kind is given item by item."""
    for name, value in frame.values.operands().items():
        items: dict[Any, Any] = {}
        if type(value) in kinds and len(value) <= MOST_ITEMS:
            items = value if type(value) is dict else dict(enumerate(value))
        if all(map(_is_plain, items)) and not all(map(_is_plain, items.values())):
            yield from ((f"{name}[{key!r}]", item) for key, item in items.items())
        else:
            yield name, value


def _is_plain(value: Any) -> bool:
    if type(value) is tuple:
        return all(map(_is_plain, value))
    return value is None or type(value) in (bool, int, float, str)


def _is_array(value: Any) -> bool:
    return hasattr(type(value), "shape") and hasattr(type(value), "dtype")


def describe(value: Any) -> str:
    """Say what a value is, without calling any method that the user may have written.

    >>> describe(np.arange(6).reshape(2, 3)), describe({"user": 1, "item": 2}), describe([1, 2])
    ('ndarray (2, 3) int64, from 0 to 5', "dict with the keys 'user' and 'item'", '[1, 2]')
    """
    kind = type(value).__name__
    for known in parts(Describer):
        with suppress(Exception):  # such as a lazy layer's weight, which has no shape yet
            if said := known.describe(value):
                return said
    if type(value) is np.ndarray:
        return f"{kind} {value.shape} {value.dtype}{value_range(value)}"
    if value is None or type(value) in (bool, int, float) or isinstance(value, np.number):
        return str(value)
    if type(value) is dict and value and all(map(_is_plain, value)):
        return f"dict with the keys {listing(map(repr, value), most=MOST_ITEMS)}"
    is_short = type(value) in (list, tuple) and len(value) <= MOST_ITEMS
    if is_short and all(item is None or type(item) in (bool, int, float) for item in value):
        return repr(value)
    if type(value) in (list, tuple, set, dict):
        kinds = listing(sorted({type(item).__name__ for item in value}))
        return f"{kind} of {plural(len(value), 'item')}" + (f" ({kinds})" if kinds else "")
    return kind


def value_range(array: Any) -> str:
    """Integers may be ids, so their least and greatest are shown."""
    has_range = type(array) is np.ndarray and array.dtype.kind in "iu" and array.size
    return f", from {array.min():,} to {array.max():,}" if has_range else ""
