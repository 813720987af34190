"""How many edges each row could draw, and how many it did."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from workbench._forking import cached_property
from workbench.checks.auditing.context import Audit, HopPart, once
from workbench.checks.auditing.timing import Bounds, bounds_of
from workbench.checks.matching import edge_index
from workbench.engine.pairs import union
from workbench.graph.arrays import Array, pair_keys
from workbench.job.batch.eligible_counts import EligibleCounts
from workbench.job.batch.grouping import occurrences
from workbench.job.batch.reading import NO_IDS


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
