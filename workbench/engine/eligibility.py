"""Stage 1 of a hop: find each row's eligible edges. Time and exclusion act only here.

No list of edges is built, so a hub costs no more than a leaf. A row's eligible edges are a run of
slots in the index: time shortens the run, and excluded slots are stepped over.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from workbench.engine.request import Request
from workbench.engine.strategies import time_ranks
from workbench.graph.arrays import Array, array_module, in_place
from workbench.graph.ids import on_host
from workbench.graph.index import Index
from workbench.graph.sets import EdgeSet


@dataclass(frozen=True, eq=False)
class Eligible:
    """Row ``r`` may draw the *positions* ``0..counts[r]-1``."""

    index: Index
    starts: Array
    """Where each row begins, counting only slots that are not excluded."""
    counts: Array
    gaps: Array | None
    """For each excluded slot, the number of slots before it that are not excluded."""
    xp: Any = np

    def slots(self, rows: Array, positions: Array) -> Array:
        """Return the slot of the index that each (row, position) stands for."""
        slots = self.starts[rows] + positions
        if self.gaps is None:
            return slots
        return slots + self.xp.searchsorted(self.gaps, slots, side="right")

    def last(self, count: int) -> "Eligible":
        """Keep the last so many edges of each row, or all for -1. By time, those are the newest."""
        kept = self.counts if count < 0 else self.xp.minimum(self.counts, count)
        return replace(self, starts=self.starts + self.counts - kept, counts=kept)


@dataclass(frozen=True, eq=False)
class Filter:
    """One request's limits on one set of edges, with its arrays where the back end keeps them."""

    index: Index
    excluded: Array | None
    """The excluded slots, in order."""
    time_ranks: Array | None
    time_limits: Array | None
    """For each seed, the first time rank that is too late."""
    xp: Any = np

    def eligible(self, nodes: Array, roots: Array | None) -> Eligible:
        """Return the eligible edges of each node; ``roots`` says whose time bounds it."""
        xp, index, ranks = self.xp, self.index, self.time_ranks
        starts, ends = index.spans(nodes, xp)
        if ranks is not None and self.time_limits is not None:
            limits = self.time_limits[roots]
            ends = bisect(
                starts, ends, lambda r, slots: ranks[index.edge_ids[slots]] < limits[r], xp
            )
        if self.excluded is not None:
            starts, ends = (end - xp.searchsorted(self.excluded, end) for end in (starts, ends))
        return Eligible(index, starts, ends - starts, self.gaps, xp)

    @property
    def gaps(self) -> Array | None:
        return None if self.excluded is None else self.excluded - self.xp.arange(len(self.excluded))


def bisect(low: Array, high: Array, holds: Callable[[Array, Array], Array], xp: Any = np) -> Array:
    """Search many ranges at once for the first place where ``holds(row, place)`` is false."""
    low, high = low.copy(), high.copy()
    while len(rows := xp.flatnonzero(low < high)):
        middle = (low[rows] + high[rows]) // 2
        passed = holds(rows, middle)
        low[rows] = xp.where(passed, middle + 1, low[rows])
        high[rows] = xp.where(passed, high[rows], middle)
    return low


def time_limits(edges: EdgeSet, request: Request) -> Array:
    """Return, for each seed, how many of the edges' distinct times are early enough."""
    distinct = time_ranks(edges)[0]
    xp, side = array_module(distinct), "right" if request.convention.includes_seed_time else "left"

    def limits(times: Array) -> Array:
        if times.dtype == distinct.dtype:
            return xp.searchsorted(
                distinct, on_host(times) if xp is np else xp.asarray(times), side
            )
        known, bounds = edges.derived("times on host", lambda: on_host(distinct)), on_host(times)
        low, high = np.zeros(len(times), np.int64), np.full(len(times), len(distinct))
        return xp.asarray(bisect(low, high, lambda r, i: request.in_time(known[i], bounds[r])))

    by_type = in_place(request.seed_times or {}).values()
    return xp.concatenate([xp.empty(0, np.int64), *map(limits, by_type)])
