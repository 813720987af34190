"""The hop loop. It is the same on every back end, for plain, typed and temporal graphs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from workbench._forking import cached_property
from workbench.engine.backends.arrays import (
    BYTES_PER_DRAW,
    ArrayBackend,
    Drawn,
    Filter,
    HopRule,
    Numbering,
    time_limits,
)
from workbench.engine.batch import Batch, EdgeLists, Empty, NodeTable, Rows, fill
from workbench.engine.request import Request, require_valid_weights, time_ranks
from workbench.findings import Fix
from workbench.findings.limits import require_memory
from workbench.graph.arrays import Array, cells, frozen, gpu_bytes
from workbench.graph.core import Graph
from workbench.graph.ids import EdgeType
from workbench.graph.index import Index
from workbench.graph.randomness import Purpose, stream
from workbench.graph.sets import EdgeSet, joined

_Frontiers = dict[str, Array | slice]
"""For each node type, the local ids that a hop expands: nearly always a run of them."""


class Centers(NamedTuple):
    """The nodes of one type that a hop expands: one for each row."""

    local_ids: Array
    ids: Array
    roots: Array | None


Expand = Callable[["Pool", int, Centers, Mapping[str, Numbering]], dict[EdgeType, Rows]]
"""Takes a pool and a hop's number, draws the rows, and adds their nodes to the tables."""


def draw(
    graph: Graph, request: Request, backend: ArrayBackend, expand: Expand | None = None
) -> Batch:
    """Draw a batch, by default a fanout for each row. Its arrays stay on the back end."""
    _refuse_explosion(request, backend)
    if expand is None and (batch := backend.draw_at_once(graph, request)):
        return batch
    pools: dict[tuple[EdgeSet, ...], Pool] = {}
    tables = _seed_tables(graph, request, backend)
    frontiers: _Frontiers = {t: slice(0, len(table)) for t, table in tables.items()}
    hops: list[Mapping[EdgeType, Rows]] = []
    met: list[Mapping[str, int]] = []
    for hop in range(len(request.hops)):
        known = {node_type: len(table) for node_type, table in tables.items()}
        rows: dict[EdgeType, Rows] = {}
        for members in competing(graph, request, hop):
            pool = pools.setdefault(members, Pool(members, request, backend))
            near = members[0].type.ends(request.direction)[0]
            centers = _centers(tables[near], frontiers[near], backend)
            rows |= (expand or _expand)(pool, hop, centers, tables)
        hops.append({edge_type: rows[edge_type] for edge_type in request.hops[hop]})
        if request.expands != "cells":  # whose padding enters a table between hops
            met.append({node_type: len(table) for node_type, table in tables.items()})
        if hop + 1 < len(request.hops):
            frontiers = _next_frontiers(request, hop, rows, known, tables, backend)
    nodes = {}
    for node_type, table in tables.items():
        nodes[node_type] = NodeTable(table.ids, len(request.seeds.get(node_type, ())), table.roots)
        table.close()
    return Batch(nodes, tuple(hops), request.direction, tuple(met))


def draw_edge_lists(
    graph: Graph, request: Request, backend: ArrayBackend, empty: Empty
) -> EdgeLists:
    """Draw a batch into the caller's own arrays."""
    if lists := backend.edge_lists_at_once(graph, request, empty):
        return lists

    def copied(ids: Array | None) -> Any:
        if ids is None:
            return None
        own, view = empty(len(ids))
        view[:] = ids
        return own

    batch, edges, sizes = draw(graph, request, backend), {}, {}
    for t in graph.edge_types:
        hops = [hop[t] for hop in batch.hops]
        sizes[t] = [len(rows.neighbors) for rows in hops]
        edges[t], views = zip(empty(2, sum(sizes[t])), empty(sum(sizes[t])), strict=True)
        backend.list_edges(hops, *views)
    nodes = {t: (copied(table.ids), copied(table.roots)) for t, table in batch.nodes.items()}
    return EdgeLists(nodes, edges, {t: batch.known_by_hop(t) for t in nodes}, sizes)


def _seed_tables(graph: Graph, request: Request, backend: ArrayBackend) -> dict[str, Numbering]:
    """Start each node table with its seeds. With times, every seed gets its own copy of a node."""
    xp, tables, first = backend.xp, {}, 0
    for node_type in dict.fromkeys([*request.seeds, *graph.node_types]):
        seeds = xp.asarray(request.seeds.get(node_type, ()), dtype=backend.dtype)
        roots = None
        if request.has_copies:
            roots = xp.arange(first, first + len(seeds), dtype=xp.int64)
        tables[node_type] = backend.numbering(graph.node_sets[node_type].count, seeds, roots)
        first += len(seeds)
    return {node_type: tables[node_type] for node_type in graph.node_types}


def _centers(table: Numbering, frontier: Array | slice, backend: ArrayBackend) -> Centers:
    ids, roots = table.ids[frontier], None if table.roots is None else table.roots[frontier]
    if isinstance(frontier, slice):
        frontier = backend.xp.arange(frontier.start, frontier.stop, dtype=backend.dtype)
    return Centers(frontier, ids, roots)


def _expand(
    pool: Pool, hop: int, centers: Centers, tables: Mapping[str, Numbering]
) -> dict[EdgeType, Rows]:
    """Run the three stages: find the eligible edges, choose among them, gather and relabel."""
    backend, direction, rule = pool.backend, pool.request.direction, rule_for(pool, hop)
    frontier, nodes, roots = centers
    eligible = backend.eligible(pool.filter, nodes, roots)
    if pool.edges.type in pool.request.newest_only:
        eligible = eligible.last(rule.fanout)

    def table_of(edge_type: EdgeType) -> Numbering:
        return tables[edge_type.ends(direction)[1]]

    if len(pool.members) == 1:
        drawn = backend.draw_into(table_of(pool.edges.type), eligible, rule, roots)
        return {pool.edges.type: Rows(frontier, *drawn)}
    return {
        edge_type: Rows(frontier, *backend.relabel(share, table_of(edge_type), roots))
        for edge_type, share in pool.split(backend.draw(eligible, rule))
    }


def _next_frontiers(
    request: Request,
    hop: int,
    drawn: Mapping[EdgeType, Rows],
    known: Mapping[str, int],
    tables: Mapping[str, Numbering],
    backend: ArrayBackend,
) -> _Frontiers:
    xp, rules = backend.xp, request.convention
    if request.expands != "cells":
        return {t: request.frontier(known[t], len(table)) for t, table in tables.items()}

    # Every cell of the dense table, so padding is expanded as if it were a node.
    ((edge_type, rows),) = drawn.items()
    center_type, neighbor_type = edge_type.ends(request.direction)
    fanout, table = request.hops[hop][edge_type], tables[neighbor_type]
    frontier = rows.neighbors
    if request.pads(fanout) and table.num_nodes:
        frontier = fill(frontier, rows.indptr, fanout, rules.cycles, -1, xp).ravel()
        empty, roots = xp.flatnonzero(frontier < 0), tables[center_type].roots
        inherited = None if roots is None else roots[rows.frontier[empty // max(fanout, 1)]]
        defaults = xp.full(len(empty), rules.default_id, dtype=backend.dtype)
        frontier[empty] = table.add(defaults, inherited)
    return {t: frontier if t == neighbor_type else frontier[:0] for t in tables}


def _refuse_explosion(request: Request, backend: ArrayBackend) -> None:
    """Where every cell is expanded the size is known in advance, so no hop need be drawn."""
    if request.expands != "cells":
        return
    count = sum(len(ids) for ids in request.seeds.values())
    for fanouts in request.hops:
        (fanout,) = fanouts.values()
        count *= fanout if request.pads(fanout) else 0
        require_memory(
            count * BYTES_PER_DRAW,
            f"A hop of {count:,} cells",
            argument="fanouts",
            cause=f"{request.convention.title} expands every cell, so the fanouts multiply.",
            fixes=[Fix("Expand each node once", 'like="default"', {"like": "default"})],
            gpu_bytes=gpu_bytes(backend.xp),
        )


# The edges that compete for one fanout


@dataclass(frozen=True, eq=False)
class Pool:
    """The edge sets that compete for one fanout, prepared for one request on one back end.

    That is nearly always one edge type. GraphBolt lets all of a node's edge types share a fanout;
    those are merged into one set of edges for the draw, and told apart again by edge id.
    """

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


def rule_for(pool: Pool, hop: int) -> HopRule:
    """Return how one hop chooses among a pool's edges, with the key of its random numbers."""
    request, edge_type = pool.request, pool.edges.type
    fanout = request.hops[hop][edge_type]
    return HopRule(
        fanout,
        request.replaces(fanout),
        request.ranks,
        request.skips_zero_weights(fanout) and fanout != 0,
        stream(request.random_state, Purpose.NEIGHBORS, hop, request.edge_types.index(edge_type)),
        pool.scores if fanout else None,
        request.in_index_order,
        partial(require_valid_weights, pool.edges, request) if request.rereads_weights else None,
    )
