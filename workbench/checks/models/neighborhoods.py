"""Choose seeds whose whole neighborhoods fit in one batch."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from workbench.engine.request import LABOR, LADIES, ROWS
from workbench.engine.samples import Sample
from workbench.graph.arrays import Array, cells
from workbench.graph.core import Graph
from workbench.graph.ids import EdgeType
from workbench.job.batch.redrawing import Redraw

FAR = np.iinfo(np.int32).max
"""The distance of a node that no path joins to the seeds."""


@dataclass(eq=False)
class Neighborhoods:
    graph: Graph
    redraw: Redraw
    edge_types: list[EdgeType]
    are_disjoint: bool
    """Each seed gets its own copies of its neighbors."""
    left_out: set[int] = field(default_factory=set)
    """The items that were too large even alone."""

    def expanded(self, items: Array, depth: int, most_edges: int) -> dict[str, Array] | None:
        """Return a mask of the nodes that ``depth`` hops expand, or None past ``most_edges``."""
        direction, total = self.redraw.request.direction, 0
        done = {t: np.zeros(nodes.count, bool) for t, nodes in self.graph.node_sets.items()}
        frontier = self.redraw.nodes_of(items)
        for hop in range(depth):
            met: dict[str, list[Array]] = {}
            for edge_type in self.edge_types:
                center, neighbor = edge_type.ends(direction)
                if center not in frontier:
                    continue
                index = self.graph.edge_sets[edge_type].index(direction)
                uses = depth - hop if self.redraw.is_layered else 1  # each block draws them again
                total += uses * int(index.degrees(frontier[center]).sum())
                if total > most_edges:
                    return None
                if hop + 1 < depth:
                    slots = index.slots(frontier[center])[1]
                    met.setdefault(neighbor, []).append(index.neighbors[slots])
            for node_type, ids in frontier.items():
                done[node_type][ids] = True
            frontier = {t: np.concatenate(parts) for t, parts in met.items()}
            if not self.are_disjoint:
                frontier = {t: np.unique(ids[~done[t][ids]]) for t, ids in frontier.items()}
        return done

    def groups(self, items: Array, depth: int, most_edges: int) -> Iterator[Array]:
        """Cut the items into groups that each have at most ``most_edges``."""
        if self.expanded(items, depth, most_edges) is not None:
            yield items
        elif len(items) == 1:
            self.left_out.add(int(items[0]))
        else:
            for half in np.array_split(items, 2):
                yield from self.groups(half, depth, most_edges)

    def one_group(self, items: Array, depth: int, most_edges: int) -> Array:
        """Join groups from the first on, for as long as they fit together."""
        chosen = items[:0]
        for group in self.groups(items, depth, most_edges):
            joined = np.concatenate([chosen, group])
            if len(chosen) and self.expanded(joined, depth, most_edges) is None:
                break
            chosen = joined
        return chosen


def distances(
    sample: Sample, starts: dict[str, Array], *, along: bool = True, against: bool = False
) -> dict[str, Array]:
    """Return each node's distance from some seeds, along the way that edges were drawn or back."""
    batch, steps = sample.batch, []
    may_hide_reverses = batch.added_edges or sample.request.scheme not in (ROWS, LABOR, LADIES)
    for hop in batch.hops:
        for edge_type, rows in hop.items():
            center, neighbor = edge_type.ends(batch.direction)
            centers = rows.frontier[cells(rows.indptr)[0]]
            if along or may_hide_reverses:
                steps.append((center, centers, neighbor, rows.neighbors))
            if against or may_hide_reverses:
                steps.append((neighbor, rows.neighbors, center, centers))
    found = {t: np.full(len(table.ids), FAR) for t, table in batch.nodes.items()}
    for node_type, ids in starts.items():
        table = batch.nodes[node_type]
        found[node_type][np.flatnonzero(np.isin(table.ids[: table.num_seeds], ids))] = 0
    depth = 0
    while any((level == depth).any() for level in found.values()):
        for center, centers, neighbor, neighbors in steps:
            met = neighbors[found[center][centers] == depth]
            found[neighbor][met[found[neighbor][met] == FAR]] = depth + 1
        depth += 1
    return found
