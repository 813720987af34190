"""From a flat list of edges to rows, and from global ids to local ones."""

from dataclasses import replace

import numpy as np

from workbench.engine.batch import Batch, Rows
from workbench.graph.arrays import Array, cells, pointers


class NodeLookup:
    """A growing node table that finds a node without sorting. It stands in for ``Numbering``.

    >>> table = NodeLookup(10, np.array([7, 7]))
    >>> table.add(np.array([9, 7, 3, 9])).tolist(), table.ids.tolist()
    ([2, 0, 3, 2], [7, 7, 9, 3])
    """

    roots = None

    def __init__(self, num_nodes: int, seeds: Array) -> None:
        self.ids = seeds
        self._places = np.zeros(num_nodes, np.int32)  # 0 is "not met", so no page is touched yet
        self._places[seeds[::-1]] = np.arange(len(seeds), 0, -1)
        self.repeats = bool((self._places[seeds] <= np.arange(len(seeds))).any())

    def __len__(self) -> int:
        return len(self.ids)

    def add(self, ids: Array, roots: None = None) -> Array:
        """Append the nodes not seen before, and return the local id of every one of ``ids``."""
        places = self._places
        found = places[ids]
        if len(missing := np.flatnonzero(found == 0)):
            unmet, order = ids[missing], np.arange(len(missing), dtype=np.int32)
            places[unmet[::-1]] = order[::-1]  # of several writes, the last one stays
            new = unmet[places[unmet] == order]
            places[new] = np.arange(len(self) + 1, len(self) + len(new) + 1)
            self.ids = np.concatenate([self.ids, new])
            found[missing] = places[unmet]
        return found - np.int64(1)


def in_order_met(ids: Array) -> Array:
    """Return the distinct ids in order of first appearance."""
    return ids[np.sort(np.unique(ids, return_index=True)[1])]


def occurrences(keys: Array) -> Array:
    """Return how often each key has come before.

    >>> occurrences(np.array([5, 3, 5, 5])).tolist()
    [0, 0, 1, 2]
    """
    order = np.argsort(keys, kind="stable")
    ordered = keys[order]
    counts = np.empty(len(keys), np.int64)
    counts[order] = np.arange(len(keys)) - np.searchsorted(ordered, ordered)
    return counts


def assign_rows(frontier: Array, centers: Array, size: int) -> tuple[Array, Array]:
    """Return the frontier and each edge's row: the first that expands its center.

    A center outside the frontier gets a row at the end, so that the audit sees its edges.
    """
    row_of = np.full(size, -1)
    row_of[frontier[::-1]] = np.arange(len(frontier) - 1, -1, -1)
    rows = row_of[centers]
    if len(strays := centers[rows < 0]):
        return assign_rows(np.concatenate([frontier, in_order_met(strays)]), centers, size)
    return frontier, rows


def share_rows(nodes: Array, rows: Array, capacity: Array) -> Array:
    """Cut a repeated node's edges into equal rows, where they are more than one row can hold."""
    _, firsts, groups, copies = np.unique(
        nodes, return_index=True, return_inverse=True, return_counts=True
    )
    totals = np.bincount(groups[rows], minlength=len(copies))
    shared = (totals > capacity[firsts]) & (totals % copies == 0)
    each = np.maximum(np.where(shared, totals // copies, totals), 1)
    group = groups[rows]
    copy = occurrences(group) // each[group]
    return np.argsort(groups, kind="stable")[pointers(copies)[group] + copy]


def as_rows(frontier: Array, rows: Array, neighbors: Array, edge_ids: Array | None) -> Rows:
    """Sort edges into their rows. Within a row they keep their order."""
    indptr = pointers(np.bincount(rows, minlength=len(frontier)))
    if (rows[1:] < rows[:-1]).any():
        order = np.argsort(rows, kind="stable")
        neighbors, edge_ids = neighbors[order], None if edge_ids is None else edge_ids[order]
    return Rows(frontier, indptr, neighbors, edge_ids)


def inherit_roots(batch: Batch) -> Batch:
    """Note which seed each node belongs to, in a batch where no two seeds share a node."""
    roots, first = {}, 0
    for node_type, table in batch.nodes.items():
        roots[node_type] = np.full(len(table.ids), -1)
        roots[node_type][: table.num_seeds] = np.arange(first, first := first + table.num_seeds)
    links = []
    for edge_type, rows in (item for drawn in batch.hops for item in drawn.items()):
        near, far = (roots[end] for end in edge_type.ends(batch.direction))
        centers = rows.frontier[cells(rows.indptr)[0]]
        links += [(near, centers, far, rows.neighbors), (far, rows.neighbors, near, centers)]
    spreading = True
    while spreading:
        spreading = False
        for known, parents, unknown, children in links:
            if (new := (known[parents] >= 0) & (unknown[children] < 0)).any():
                unknown[children[new]], spreading = known[parents[new]], True
    nodes = {t: replace(table, roots=roots[t].clip(0)) for t, table in batch.nodes.items()}
    return replace(batch, nodes=nodes)


def no_edges(frontier: Array) -> Rows:
    none = np.empty(0, np.int64)
    return Rows(frontier, np.zeros(len(frontier) + 1, np.int64), none, none)
