"""The edges that compete for one fanout.

That is nearly always one edge type. GraphBolt lets all of a node's edge types share a fanout;
those are merged into one set of edges for the draw, and told apart again by edge id.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from workbench._forking import cached_property
from workbench.graph import Graph
from workbench.graph.arrays import Array, cells, frozen
from workbench.graph.homogeneous import joined
from workbench.graph.index import Index
from workbench.graph.sets import EdgeSet
from workbench.graph.types import EdgeType
from workbench.sampling.backends.arrays import ArrayBackend, Drawn
from workbench.sampling.eligibility import Filter, time_limits
from workbench.sampling.request import Request
from workbench.sampling.strategies import time_ranks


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
    def filter(self) -> Filter:
        request, edges, backend = self.request, self.edges, self.backend
        timed = request.seed_times is not None
        ranks = backend.resident(time_ranks(edges)[1]) if timed else None
        limits = backend.xp.asarray(time_limits(edges, request)) if timed else None
        index = edges.index(request.direction, by_time=timed)
        slots = self._excluded_slots(index) if request.excluded or request.exclude_ids else ()
        gone = backend.xp.asarray(slots) if len(slots) else None
        return Filter(backend.resident_index(index), gone, ranks, limits, backend.xp)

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

    def _excluded_slots(self, index: Index) -> Array:
        """Return where the index keeps the excluded edges, in order."""
        found, width = [np.empty(0, np.int64)], max(self.edges.shape)
        for member, first in zip(self.members, self.first_ids, strict=False):
            if member.type in self.request.excluded:
                src, dst = self.request.excluded[member.type]
                centers, neighbors = (dst, src) if self.request.direction == "in" else (src, dst)
                slots = index.slots_between(centers, neighbors, width)
                edge_ids = index.edge_ids[slots]
                found.append(slots[(edge_ids >= first) & (edge_ids < first + member.count)])
            if len(ids := self.request.exclude_ids.get(member.type, found[0])):
                centers = member.ends(self.request.direction)[0][ids]
                slots = index.slots(np.unique(centers))[1]
                found.append(slots[np.isin(index.edge_ids[slots], ids + first)])
        return np.unique(np.concatenate(found))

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
