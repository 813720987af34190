"""Count each row's edges against its fanout."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from workbench.checks.auditing.context import Audit, HopPart
from workbench.checks.auditing.quotas import Quota, added, fewest, most
from workbench.graph.arrays import Array
from workbench.sampling.fanouts import ALL
from workbench.sampling.request import Request


@dataclass(frozen=True, eq=False)
class RowCounts:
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


def allowed_shortfall(audit: Audit) -> str:
    """Say why rows may lack edges that cannot be named, if they may."""
    sets = audit.graph.edge_sets.values()
    if audit.weighted and all(edges.weights is None for edges in sets):
        return "the graph has no weights to tell which edges are eligible"
    if audit.timed and all(edges.times is None for edges in sets):
        return "the graph has no times to tell which edges are eligible"
    return audit.claims.may_run_short


def count_rows(audit: Audit, request: Request, quotas: Sequence[Quota]) -> list[RowCounts]:
    """Hold the rows to the fanouts of ``request``, which need not be the case's own."""
    pools: dict[object, list[Quota]] = {}
    for quota in quotas:
        part = quota.part
        shared = len(audit.graph.edge_types) > 1 and request.shares_fanout(part.hop)
        key = (part.near, part.nodes.tobytes()) if shared else part.type
        pools.setdefault((part.hop, key), []).append(quota)
    return [
        _count(pool, request.hops[pool[0].part.hop].get(pool[0].part.type, 0))
        for pool in pools.values()
    ]


def _count(pool: list[Quota], fanout: int) -> RowCounts:
    first = pool[0]
    part, request, pooled = first.part, first.request, first.audit.claims.pooled
    once = request.convention.expands == "new" and pooled
    expands = part.new_rows if once else np.ones(len(part.nodes), bool)
    drawn, due = added(quota.part.counts for quota in pool), most(pool, fanout) * expands
    if (drawn == due).all():
        return RowCounts(pool, fanout, drawn, due, *np.zeros((2, len(due)), bool))

    leaders, copies = first.leaders, first.copies
    if len(pool) > 1 and not pooled:
        leaders, copies = np.arange(len(due)), np.ones(len(due), np.int64)

    def together(rows: Array) -> Array:
        return np.bincount(leaders[rows], minlength=len(due))[leaders]

    total = added(together(quota.part.row) for quota in pool)
    least = fewest(pool, fanout) * expands
    as_one_row = (least <= total) & (total <= due)
    under = (total < copies * least) & ~as_one_row & (not allowed_shortfall(first.audit))
    # An edge that has a finding of its own, as a phantom or a repeat, is not one too many as well.
    proper = added(together(q.part.row[q.part.real & ~q.surplus]) for q in pool)
    limit = fanout if fanout != ALL else due if request.replace else total
    over = proper > copies * limit * expands
    judged = first.sure & ~part.stray_rows
    return RowCounts(pool, fanout, total, due * copies, over & judged, under & judged)
