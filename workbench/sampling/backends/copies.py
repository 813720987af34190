"""Copies of a graph's arrays that a back end makes once, and that go when the graph does."""

import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

Copy = TypeVar("Copy")

_copies: dict[Hashable, Any] = {}


def copy_of(originals: Sequence[Any], purpose: Hashable, build: Callable[[], Copy]) -> Copy:
    """Return what ``build`` makes from ``originals``, calling it only the first time."""
    key = (purpose, *map(id, originals))
    if key not in _copies:
        for original in originals:
            weakref.finalize(original, _copies.pop, key, None)
        _copies[key] = build()
    return _copies[key]
