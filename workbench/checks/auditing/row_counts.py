"""Count each row's edges against its fanout."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.checks.auditing.context import Audit, HopPart, once
from workbench.checks.auditing.quotas import Quota, added, fewest, most, quotas_of
from workbench.engine.request import ALL, ROWS, Request
from workbench.graph.arrays import Array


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
