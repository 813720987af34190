"""Under a strategy that ranks, did every row take its highest edges?"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from workbench.checks.auditing.context import Audit, HopPart
from workbench.checks.auditing.quotas import Quota
from workbench.checks.auditing.row_counts import pools_of
from workbench.checks.matching import PairIndex
from workbench.engine.backends import NUMPY
from workbench.engine.pools import Pool
from workbench.findings import Diagnostic, Fix, WorkbenchError, finding
from workbench.findings.diagnostic import MAX_EVIDENCE
from workbench.findings.words import plural
from workbench.graph.arrays import Array, pair_keys
from workbench.graph.core import spell_edge, spell_node
from workbench.job.batch.grouping import occurrences


class Candidates(NamedTuple):
    """The eligible edges of one part's rows."""

    rows: Array
    edge_ids: Array
    scores: Array
    drawn: Array
    barred: Array
    """Whether the sampler may have been told to leave the edge out."""


def lacks_scores(audit: Audit) -> str:
    try:
        for part in audit.drawn:
            audit.request.scores(part.edges)
    except WorkbenchError:
        return f"the graph has no usable {audit.request.scoring.column or 'scores'} to rank by"
    return ""


def passed_over(audit: Audit) -> Iterator[Diagnostic]:
    """Find rows that left out an edge ranked above one that they drew. A tie is no fault."""
    faults = []
    for pool in pools_of(audit, audit.request):
        if not any(len(quota.part.row) for quota in pool):
            continue
        pooled = Pool(tuple(quota.part.edges for quota in pool), audit.request, NUMPY)
        scores = np.split(np.asarray(pooled.scores), pooled.first_ids[1:-1])
        listed = [*map(_candidates, pool, scores)]
        lowest = np.full(len(pool[0].part.nodes), np.inf)
        for edges in listed:
            np.minimum.at(lowest, edges.rows[edges.drawn], edges.scores[edges.drawn])
        for quota, edges in zip(pool, listed, strict=True):
            if (left := ~edges.drawn & ~edges.barred & (edges.scores > lowest[edges.rows])).any():
                faults.append((quota.part, edges.rows[left], edges.edge_ids[left]))
    if faults:
        count = len(
            {(part.hop, part.near, row) for part, rows, _ in faults for row in rows.tolist()}
        )
        yield _finding(*faults[0], count)


def _candidates(quota: Quota, scores: Array) -> Candidates:
    """List the edges of each row whose rule is known. A repeated node's rows count as its first."""
    part, leaders = quota.part, quota.leaders
    rows, edge_ids = quota.available.listed(quota.sure & (leaders == np.arange(len(leaders))))
    best_first = np.argsort(-scores[edge_ids].astype(np.float64), kind="stable")
    rows, edge_ids = rows[best_first], edge_ids[best_first]
    src, dst = part.edges.src[edge_ids], part.edges.dst[edge_ids]
    if part.ids is not None:
        width = part.edges.count
        drawn = np.isin(
            pair_keys(rows, edge_ids, width), pair_keys(leaders[part.row], part.ids, width)
        )
    else:  # of parallel edges, the batch is taken to hold the highest
        neighbors = src if part.direction == "in" else dst
        copy = occurrences(pair_keys(rows, neighbors, 2**32))
        held = PairIndex(leaders[part.row], part.neighbors)
        places = held.find(rows, neighbors)
        drawn = places >= 0
        last = held.positions(places[drawn] + held.copies(places[drawn]) - 1)
        drawn[drawn] = copy[drawn] <= (0 if quota.turns is None else quota.turns[last])
    barred = PairIndex(*quota.removable_pairs).holds(src, dst)
    return Candidates(rows, edge_ids, scores[edge_ids].astype(np.float64), drawn, barred)


def _finding(part: HopPart, rows: Array, edge_ids: Array, count: int) -> Diagnostic:
    graph, request, edges = part.audit.graph, part.audit.request, part.edges
    src, dst = edges.src[edge_ids], edges.dst[edge_ids]
    node = f"{part.near} {spell_node(graph, part.near, part.nodes[rows[0]])}"
    return finding(
        "not-top-ranked",
        f"{plural(count, 'row')} left out an edge that ranks above one drawn: "
        f"in hop {part.hop + 1}, {node} left out {spell_edge(graph, part.type, src[0], dst[0])}.",
        cause=f"The strategy {request.strategy!r} takes the eligible edges {request.scoring.odds}.",
        fixes=[Fix("Sort each row's edges, highest first, before cutting it to the fanout")],
        hop=part.hop,
        edge_type=part.type,
        node_type=part.near,
        rows=np.unique(rows),
        nodes=part.nodes[np.unique(rows)],
        count=count,
        details={"left_out": edge_ids[:MAX_EVIDENCE].tolist()},
    )
