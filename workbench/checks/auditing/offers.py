"""The edges that a batch's nodes could have drawn, and which of them it holds."""

from typing import NamedTuple

import numpy as np

from workbench.checks.auditing.context import Audit, HopPart
from workbench.checks.auditing.quotas import Quota
from workbench.findings.limits import require_memory
from workbench.graph.arrays import Array, pair_keys
from workbench.graph.sets import EdgeSet
from workbench.job.batch.grouping import occurrences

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
