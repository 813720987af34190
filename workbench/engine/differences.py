"""The edges that one sample has and another lacks, hop by hop. Each copy of an edge counts."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from workbench.engine.backends.copies import copy_of
from workbench.engine.hop import Hop
from workbench.engine.result import Sample
from workbench.graph.arrays import Array
from workbench.graph.ids import EdgeType


class Unmatched(NamedTuple):
    """Some edges of one hop, by their positions in it."""

    positions: Array
    elsewhere: Array
    """For each, the first hop in which the other sample does hold it, or -1."""


Differences = Mapping[tuple[int, EdgeType], Unmatched]


def differences(a: Sample, b: Sample) -> tuple[Differences, Differences]:
    """Return what only ``a`` holds, and what only ``b`` does, by hop and edge type."""
    return copy_of([a, b], "differences", lambda: _differences(a, b))


def _differences(a: Sample, b: Sample) -> tuple[Differences, Differences]:
    found: tuple[dict[tuple[int, EdgeType], Unmatched], ...] = {}, {}
    for edge_type in dict.fromkeys([*a.graph.edge_types, *b.graph.edge_types]):
        parts = [[hop[edge_type] for hop in s.hops if edge_type in hop] for s in (a, b)]
        every = [*parts[0], *parts[1]]
        numbered = dict(zip(every, _identities(every), strict=True))
        for own, others, unmatched in zip(parts, parts[::-1], found, strict=True):
            theirs = {part.number: numbered[part] for part in others}
            for part in own:
                edges = numbered[part]
                if len(positions := _surplus(edges, theirs.get(part.number, edges[:0]))):
                    elsewhere = np.full(len(positions), -1)
                    for number in sorted(theirs, key=lambda n: (n == part.number, -n)):
                        elsewhere[np.isin(edges[positions], theirs[number])] = number
                    unmatched[part.number, edge_type] = Unmatched(positions, elsewhere)
    return found[0], found[1]


def _identities(parts: list[Hop]) -> list[Array]:
    """Number the edges, so that equal ones have equal numbers. Ids tell parallel edges apart."""
    if not parts:
        return []
    columns = [np.concatenate([getattr(part, end) for part in parts]) for end in ("src", "dst")]
    first, last = (part.graph.edge_sets[part.edge_type] for part in (parts[0], parts[-1]))
    same_ids = first is last or (
        np.array_equal(first.src, last.src) and np.array_equal(first.dst, last.dst)
    )
    if same_ids and all(part.edge_ids is not None for part in parts):
        columns.append(np.concatenate([np.asarray(part.edge_ids) for part in parts]))
    order = np.lexsort(columns)
    is_new = np.any([np.diff(column[order], prepend=0) != 0 for column in columns], axis=0)
    numbers = np.empty(len(order), np.int64)
    numbers[order] = np.cumsum(is_new)
    return np.split(numbers, np.cumsum([part.num_edges for part in parts])[:-1])


def _surplus(own: Array, others: Array) -> Array:
    """Return the positions of the values that ``others`` has no copy left for."""
    counts = np.bincount(others, minlength=int(own.max(initial=0)) + 1)
    return np.flatnonzero(occurrences(own) >= counts[own])


def occurrences(values: Array) -> Array:
    """Return how often each value has stood before.

    >>> occurrences(np.array([7, 3, 7, 7])).tolist()
    [0, 0, 1, 2]
    """
    order = np.argsort(values, kind="stable")
    counts, in_order = np.empty(len(values), np.int64), values[order]
    counts[order] = np.arange(len(values)) - np.searchsorted(in_order, in_order)
    return counts
