"""How many edges each row could draw, and how many it did."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from workbench._forking import cached_property
from workbench.checks.batch.context import Audit, HopPart, once
from workbench.checks.matching import edge_index
from workbench.engine.pairs import union
from workbench.engine.request import ALL, ROWS, Request
from workbench.findings.limits import require_memory
from workbench.graph.arrays import Array, pair_keys
from workbench.graph.sets import EdgeSet
from workbench.job.batch.hops import EligibleCounts, occurrences
from workbench.job.batch.reading import NO_IDS


@dataclass(frozen=True, eq=False)
class Bounds:
    """For each row: the latest seed that it may descend from, and whether no other could apply."""

    roots: Array
    times: Array
    sure: Array


def bounds_of(audit: Audit) -> dict[HopPart, Bounds]:
    """Bound every row. Without per-seed copies, a node that two seeds reach has the later time."""
    seed_times = audit.request.seed_times or {}
    if not any(len(column) for column in seed_times.values()):
        return {}
    times = np.concatenate([column for column in seed_times.values() if len(column)])
    tables = audit.batch.nodes
    if any(table.roots is not None for table in tables.values()):
        roots = {p: np.asarray(tables[p.near].roots)[p.rows.frontier] for p in audit.parts}
        return {p: Bounds(r, times[r], np.ones(len(r), bool)) for p, r in roots.items()}

    # Carry the earliest and the latest rank of a seed along the edges.
    by_time = np.argsort(times, kind="stable")
    ranks, first = np.argsort(by_time), 0
    earliest = {t: np.full(len(table.ids), len(times)) for t, table in tables.items()}
    latest = {t: np.full(len(table.ids), -1) for t, table in tables.items()}
    places = {t: np.arange(len(table.ids)) for t, table in tables.items()}
    for node_type, column in seed_times.items():
        own, place = ranks[first : (first := first + len(column))], places[node_type]
        if not audit.batch.lists_rows:  # the copies of a seed cannot be told apart
            seeds = tables[node_type].ids[: len(own)]
            _, firsts, groups = np.unique(seeds, return_index=True, return_inverse=True)
            place[: len(own)] = firsts[groups]
        np.minimum.at(earliest[node_type], place[: len(own)], own)
        np.maximum.at(latest[node_type], place[: len(own)], own)
    bounds = {}
    for hop in range(len(audit.batch.hops)):
        rows = {p: places[p.near][p.rows.frontier] for p in audit.parts if p.hop == hop}
        for part in rows if hop else ():  # padding that is expanded may be any seed's
            padding = rows[part][part.nodes == audit.request.convention.default_id]
            earliest[part.near][padding], latest[part.near][padding] = -1, len(times) - 1
        spans = {p: (earliest[p.near][rows[p]], latest[p.near][rows[p]]) for p in rows}
        for part, (low, high) in spans.items():
            neighbors = places[part.far][part.rows.neighbors]
            np.minimum.at(earliest[part.far], neighbors, low[part.row])
            np.maximum.at(latest[part.far], neighbors, high[part.row])
            root, other = by_time[high], by_time.take(low, mode="clip")
            sure = times[root] == times[other] if audit.batch.lists_rows else low == high
            bounds[part] = Bounds(root, times[root], sure)
    return bounds


@dataclass(eq=False)
class Quota:
    """A part's rows against the graph. Arrays have one value for each row, unless they say not."""

    part: HopPart
    bounds: Bounds | None

    def __post_init__(self) -> None:
        self.audit, self.request = self.part.audit, self.part.audit.request
        part, times = self.part, None if self.bounds is None else self.bounds.times
        self.available = EligibleCounts(part.edges, self.request, part.nodes, times)
        self.times = self.available.times

    @cached_property
    def sure(self) -> Array:
        """Whether the row's rule is known. It is not where several seeds' times may apply."""
        return np.ones(len(self.part.nodes), bool) if self.bounds is None else self.bounds.sure

    @cached_property
    def removable_pairs(self) -> tuple[Array, Array]:
        """The pairs that may have been taken out: excluded, held out, or a target either way."""
        own, request = self.part.type, self.request
        labelled = [request.targets, request.negatives, request.held_out]
        pairs = [{own: (NO_IDS, NO_IDS)}, request.excluded, *labelled]
        for edge_type, (src, dst) in union(labelled).items():
            if (edge_type.dst, edge_type.src) == (own.src, own.dst):
                pairs.append({own: (dst, src)})
        return union({own: some[own]} for some in pairs if own in some)[own]

    @cached_property
    def removable(self) -> Array:
        """How many of the row's eligible edges join one of those pairs."""
        if not len(self.removable_pairs[0]):
            return np.zeros(len(self.part.nodes), np.int64)
        return self.available.among(*self.removable_pairs, self.part.fanout)

    @cached_property
    def _groups(self) -> tuple[Array, Array, Array]:
        """For the rows that can only be judged together: the first, how many, and their edges."""
        part, roots = self.part, self.audit.batch.nodes[self.part.near].roots
        keys = (
            part.nodes if roots is None else pair_keys(roots[part.rows.frontier], part.nodes, 2**32)
        )
        _, firsts, group, sizes = np.unique(
            keys, return_index=True, return_inverse=True, return_counts=True
        )
        in_one_row = (np.bincount(group, part.counts > 0) <= 1)[group]
        together = in_one_row | (not self.audit.batch.lists_rows)
        totals = np.bincount(group, part.counts).astype(np.int64)[group]
        return (
            np.where(together, firsts[group], np.arange(len(keys))),
            np.where(together, sizes[group], 1),
            np.where(together, totals, part.counts),
        )

    @property
    def leaders(self) -> Array:
        """The first row of each row's node, where a repeated node may have one row or several."""
        return self._groups[0]

    @property
    def copies(self) -> Array:
        return self._groups[1]

    @cached_property
    def turns(self) -> Array | None:
        """For each edge, how often its row drew the same before; None if no row did."""
        part = self.part
        same = part.neighbors if part.ids is None else part.ids
        width = int(same.max(initial=0)) + 1
        keys = np.sort(pair_keys(part.row, same, width))
        if not (keys[1:] == keys[:-1]).any():
            return None
        leaders, copies, totals = self._groups
        has_own_fanout = part.fanout is not None and not self.request.shares_fanout(part.hop)
        least = fewest([self], part.fanout or 0) if has_own_fanout else 0
        draws = np.where(totals >= copies * least, copies, 1)
        return occurrences(pair_keys(leaders[part.row], same, width)) // draws[part.row]

    @cached_property
    def surplus(self) -> Array:
        """For each edge, whether its row has used up the graph's copies of it already."""
        part = self.part
        surplus = np.zeros(len(part.row), bool)
        if self.request.replace or self.turns is None:
            return surplus
        again = np.flatnonzero((self.turns > 0) & part.real & self.sure[part.row])
        parallel = 1 if part.ids is not None else part.index.copies(part.places[again])
        surplus[again] = self.turns[again] >= parallel
        return surplus

    def edge_ids(self, *, by_weight: bool) -> Array:
        """For each real edge, its id. Among parallel edges, the batch gets the benefit of doubt."""
        part = self.part
        if part.ids is not None:
            return part.ids
        index = edge_index(part.edges, part.direction, timed=self.audit.timed, weighted=by_weight)
        places = part.places.clip(0)
        if not self.request.replace and self.turns is not None:
            places += np.minimum(self.turns * self.sure[part.row], index.copies(places) - 1)
        return index.positions(places)


@once
def quotas_of(audit: Audit) -> list[Quota]:
    bounds = bounds_of(audit)
    return [Quota(part, bounds.get(part)) for part in audit.parts]


def drawn_quotas(audit: Audit) -> list[Quota]:
    """Return the quotas of the parts that have edges."""
    return [quota for quota in quotas_of(audit) if len(quota.part.row)]


def added(arrays: Iterable[Array]) -> Array:
    return reduce(np.add, arrays)


def most(pool: list[Quota], fanout: int) -> Array:
    """Return each row's count when nothing is taken out, over edge types that share a fanout."""
    eligible = added(quota.available.eligible(fanout) for quota in pool)
    return pool[0].request.row_sizes(eligible, fanout)


def fewest(pool: list[Quota], fanout: int) -> Array:
    """Return each row's count when all that may be taken out is."""
    request, removable = pool[0].request, added(quota.removable for quota in pool)
    if not request.convention.excludes_after_drawing:
        left = added(quota.available.eligible(fanout) for quota in pool) - removable
        return request.row_sizes(left.clip(0), fanout)
    if request.replaces(fanout):  # every draw may have hit the one excluded edge
        return most(pool, fanout) * (removable == 0)
    return (most(pool, fanout) - removable).clip(0)


WIDTH = 2**32


class Offered(NamedTuple):
    """A value for each eligible edge of some nodes. A repeated node is listed once."""

    edges: EdgeSet
    centers: Array
    """Local ids."""
    neighbors: Array
    edge_ids: Array
    is_drawn: Array
    may_be_removed: Array
    """Whether it is excluded, held out or a target, so that a sampler may have left it out."""


def offered(audit: Audit, parts: list[HopPart], local_ids: Array) -> Offered:
    """Return the edges of some nodes along one edge type, and whether ``parts`` hold each."""
    first, request = parts[0], audit.request
    edges, table = first.edges, audit.batch.nodes[first.near]
    copies = table.ids if table.roots is None else pair_keys(table.roots, table.ids, WIDTH)
    _, firsts, groups = np.unique(copies, return_index=True, return_inverse=True)
    leader, index = firsts[groups], edges.index(first.direction)
    nodes = np.unique(leader[local_ids])
    require_memory(80 * int(index.degrees(table.ids[nodes]).sum()), "Listing the nodes' edges")
    rows, slots = index.slots(table.ids[nodes])
    if request.seed_times and table.roots is not None and edges.times is not None:
        bounds = np.concatenate([*request.seed_times.values()])[table.roots[nodes[rows]]]
        in_time = request.in_time(edges.times[index.edge_ids[slots]], bounds)
        rows, slots = rows[in_time], slots[in_time]
    centers, neighbors, edge_ids = nodes[rows], index.neighbors[slots], index.edge_ids[slots]

    keys = pair_keys(centers, neighbors, WIDTH)
    drawn = [pair_keys(leader[p.rows.frontier[p.row]], p.neighbors, WIDTH) for p in parts]
    held = np.sort(np.concatenate(drawn))
    is_drawn = occurrences(keys) < held.searchsorted(keys, "right") - held.searchsorted(keys)
    removable = pair_keys(*Quota(first, None).removable_pairs, WIDTH)
    is_removable = np.isin(pair_keys(edges.src[edge_ids], edges.dst[edge_ids], WIDTH), removable)
    return Offered(edges, centers, neighbors, edge_ids, is_drawn, is_removable)


def whose_times_are_unknown(audit: Audit) -> str:
    has_copies = all(table.roots is not None for table in audit.batch.nodes.values())
    return (
        "" if has_copies or not audit.timed else "the batch does not say whose time bounds a node"
    )


@dataclass(frozen=True, eq=False)
class DrawnCounts:
    """The rows of the edge types that share one fanout, which is nearly always one type.

    ``over`` and ``under`` mark the rows that break it. A repeated node's rows show their total.
    """

    pool: list[Quota]
    fanout: int
    drawn: Array
    due: Array
    over: Array
    under: Array

    @property
    def part(self) -> HopPart:
        return self.pool[0].part

    @property
    def wrong(self) -> Array:
        return self.over | self.under


def is_countable(audit: Audit) -> bool:
    return audit.request.scheme == ROWS and bool(audit.request.fanouts)


def allowed_shortfall(audit: Audit) -> str:
    """Say why rows may lack edges that cannot be named, if they may."""
    sets = audit.graph.edge_sets.values()
    if audit.request.weighted and all(edges.weights is None for edges in sets):
        return "the graph has no weights to tell which edges are eligible"
    if audit.timed and all(edges.times is None for edges in sets):
        return "the graph has no times to tell which edges are eligible"
    return audit.request.unknown_limit


def pools_of(audit: Audit, request: Request) -> list[list[Quota]]:
    """Group the parts whose rows compete for one fanout."""
    pools: dict[object, list[Quota]] = {}
    for quota in quotas_of(audit):
        part = quota.part
        key = (part.near, part.nodes.tobytes()) if request.shares_fanout(part.hop) else part.type
        pools.setdefault((part.hop, key), []).append(quota)
    return [*pools.values()]


@once
def row_counts_of(audit: Audit) -> list[DrawnCounts]:
    return count_rows(audit, audit.request) if is_countable(audit) else []


def count_rows(audit: Audit, request: Request) -> list[DrawnCounts]:
    """Hold the rows to the fanouts of ``request``, which need not be the audit's own."""
    return [
        _count(pool, request.fanout(pool[0].part.hop, pool[0].part.type) or 0)
        for pool in pools_of(audit, request)
    ]


def _count(pool: list[Quota], fanout: int) -> DrawnCounts:
    first = pool[0]
    part, request, lists_rows = first.part, first.request, first.audit.batch.lists_rows
    expanded = np.ones(len(part.nodes), bool)
    if request.expands == "new" and not lists_rows:
        expanded = part.new_rows
    drawn, due = added(quota.part.counts for quota in pool), most(pool, fanout) * expanded
    if (drawn == due).all():
        return DrawnCounts(pool, fanout, drawn, due, *np.zeros((2, len(due)), bool))

    # A repeated node may have one row or several, so its rows are judged by their total.
    leaders, copies = first.leaders, first.copies
    if len(pool) > 1 and lists_rows:
        leaders, copies = np.arange(len(due)), np.ones(len(due), np.int64)

    def total_of(edge_rows: Iterable[Array]) -> Array:
        return added(np.bincount(leaders[rows], minlength=len(due)) for rows in edge_rows)[leaders]

    total, least = total_of(quota.part.row for quota in pool), fewest(pool, fanout) * expanded
    fits_one_row = (least <= total) & (total <= due)
    under = (total < copies * least) & ~fits_one_row & (not allowed_shortfall(first.audit))

    # An edge that has a finding of its own, as a phantom or a repeat, is not one too many as well.
    proper = total_of(quota.part.row[quota.part.real & ~quota.surplus] for quota in pool)
    limit: Any = fanout
    if fanout == ALL:  # only a repeat can be too many, and those are sought unless it replaces
        limit = due if request.replace else total
    over = proper > copies * limit * expanded
    judged = first.sure & ~part.stray_rows
    return DrawnCounts(pool, fanout, total, due * copies, over & judged, under & judged)
