"""The edges that compete for one fanout.

That is nearly always one edge type. GraphBolt lets all of a node's edge types share a fanout;
those are merged into one set of edges for the draw, and told apart again by edge id.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from workbench._forking import cached_property
from workbench.engine.backends.arrays import ArrayBackend, Drawn
from workbench.engine.eligibility import Filter, time_limits
from workbench.engine.request import Request
from workbench.engine.strategies import time_ranks
from workbench.graph.arrays import Array, cells, frozen
from workbench.graph.core import Graph
from workbench.graph.ids import EdgeType
from workbench.graph.index import Index
from workbench.graph.sets import EdgeSet, joined


@dataclass(frozen=True, eq=False)
class Pool:
    """Edge sets that expand the same node type, prepared for one request on one back end."""

    members: tuple[EdgeSet, ...]
    request: Request
    backend: ArrayBackend

    @cached_property
    def edges(self) -> EdgeSet:
        first, *others = self.members
        key = ("pool", *(member.type for member in others))
        return first.derived(key, self._merge) if others else first

    @cached_property
    def first_ids(self) -> list[int]:
        """Where each member's edge ids begin among the pool's, and where the last end."""
        return [0, *accumulate(member.count for member in self.members)]

    @cached_property
    def index(self) -> Index:
        return self.backend.resident_index(self._own_index)

    @cached_property
    def ranks(self) -> Array | None:
        """Each edge's rank by time, if the seeds have times."""
        timed = self.request.seed_times is not None
        return self.backend.resident(time_ranks(self.edges)[1]) if timed else None

    @cached_property
    def filter(self) -> Filter:
        request, xp = self.request, self.backend.xp
        limits = None if self.ranks is None else xp.asarray(time_limits(self.edges, request))
        slots = self._excluded_slots() if request.excluded or request.exclude_ids else ()
        return Filter(self.index, xp.asarray(slots) if len(slots) else None, self.ranks, limits, xp)

    @cached_property
    def scores(self) -> Array | None:
        request, members = self.request, self.members
        if request.scoring.column is None and len(members) > 1:  # a degree is within one edge type
            key = ("pooled scores", request.strategy, request.direction)
            scores = self.edges.derived(key, lambda: joined([request.scores(m) for m in members]))
        else:
            scores = request.scores(self.edges)
        return None if scores is None else self.backend.resident(scores)

    def split(self, drawn: Drawn) -> Iterator[tuple[EdgeType, Drawn]]:
        """Return each member's share of a draw."""
        xp, (rows, _) = self.backend.xp, cells(drawn.indptr, self.backend.xp)
        for member, first in zip(self.members, self.first_ids, strict=False):
            own = (drawn.edge_ids >= first) & (drawn.edge_ids < first + member.count)
            indptr = xp.searchsorted(rows[own], xp.arange(len(drawn.indptr)))
            yield member.type, Drawn(indptr, drawn.neighbors[own], drawn.edge_ids[own] - first)

    @property
    def _own_index(self) -> Index:
        """The index where the edges are, which need not be where the back end is."""
        request = self.request
        return self.edges.index(request.direction, by_time=request.seed_times is not None)

    def _excluded_slots(self) -> Array:
        """Return where the index keeps the excluded edges, in order."""
        index, xp = self._own_index, self.edges.xp
        found, width = [xp.empty(0, np.int64)], max(self.edges.shape)
        for member, first in zip(self.members, self.first_ids, strict=False):
            if member.type in self.request.excluded:
                src, dst = map(xp.asarray, self.request.excluded[member.type])
                centers, neighbors = (dst, src) if self.request.direction == "in" else (src, dst)
                slots = index.slots_between(centers, neighbors, width)
                edge_ids = index.edge_ids[slots]
                found.append(slots[(edge_ids >= first) & (edge_ids < first + member.count)])
            if len(ids := self.request.exclude_ids.get(member.type, ())):
                centers = member.ends(self.request.direction)[0][ids := xp.asarray(ids)]
                slots = index.slots(xp.unique(centers))[1]
                found.append(slots[xp.isin(index.edge_ids[slots], ids + first)])
        return xp.unique(xp.concatenate(found))

    def _merge(self) -> EdgeSet:
        members = self.members
        return EdgeSet(
            members[0].type,
            (max(m.shape[0] for m in members), max(m.shape[1] for m in members)),
            frozen(np.concatenate([member.src for member in members])),
            frozen(np.concatenate([member.dst for member in members])),
            joined([m.weights if m.weights is None else m.weights.astype(float) for m in members]),
            joined([member.times for member in members]),
        )


def competing(graph: Graph, request: Request, hop: int) -> list[tuple[EdgeSet, ...]]:
    """Group a hop's edge sets by the fanout they share."""
    groups: dict[object, list[EdgeSet]] = {}
    for edge_type in request.hops[hop]:
        key = edge_type.ends(request.direction)[0] if request.shares_fanout(hop) else edge_type
        groups.setdefault(key, []).append(graph.edge_sets[edge_type])
    return [tuple(group) for group in groups.values()]
