"""Which seed's time bounds each row."""

from dataclasses import dataclass

import numpy as np

from workbench.checks.auditing.context import Audit, HopPart
from workbench.graph.arrays import Array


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
