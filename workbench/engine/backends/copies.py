"""Copies of a graph's arrays that a back end makes once, and that go when the graph does."""

import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

from workbench.engine.backends.choosing import HopRule
from workbench.graph.arrays import Array, array_module, frozen, wait_for
from workbench.graph.index import Index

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


def in_slot_order(values: Array, index: Index) -> Array:
    """Return a value for each slot in place of each edge id, so that a row's lie side by side."""

    def build() -> Array:
        ordered = frozen(values[index.edge_ids])
        wait_for(array_module(ordered))
        return ordered

    return copy_of([values, index.edge_ids], "slot order", build)


def scores_by_slot(rule: HopRule, index: Index) -> Array:
    """Scores that may have been edited get only room: each hop fills in its own rows anew."""
    scores = rule.scores
    assert scores is not None
    if not rule.recheck:
        return in_slot_order(scores, index)
    empty = array_module(scores).empty
    return copy_of([scores, index.edge_ids], "room", lambda: empty(len(scores), dtype=scores.dtype))
