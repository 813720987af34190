"""How many edges a row had to draw from. It tells padding from draws, and short rows from full."""

from dataclasses import dataclass

import numpy as np

from workbench._forking import cached_property
from workbench.engine.backends.arrays import bisect
from workbench.engine.request import Request
from workbench.findings.limits import require_memory
from workbench.graph.arrays import Array, cells, pointers
from workbench.graph.sets import EdgeSet


@dataclass(eq=False)
class EligibleCounts:
    """The edges of ``nodes``, counted for each. ``times`` bounds them, if the edges have times."""

    edges: EdgeSet
    request: Request
    nodes: Array
    times: Array | None

    def __post_init__(self) -> None:
        if self.edges.times is None:
            self.times = None

    @cached_property
    def _slots(self) -> tuple[Array, Array]:
        """Where each node's edges that are early enough begin and end in the index."""
        bounds, times = self.times, self.edges.times
        index = self.edges.index(self.request.direction, by_time=bounds is not None)
        starts, stops = index.spans(self.nodes)
        if bounds is None or times is None:
            return starts, stops

        def early(rows: Array, slots: Array) -> Array:
            return self.request.in_time(times[index.edge_ids[slots]], bounds[rows])

        return starts, bisect(starts, stops, early)

    @cached_property
    def likely(self) -> Array:
        """The edges that are early enough and, if weights count, weigh more than 0."""
        edges, way, timed = self.edges, self.request.direction, self.times is not None
        starts, stops = self._slots
        if not self.request.weighted or (weights := edges.weights) is None:
            return stops - starts
        before = edges.derived(
            ("positive weights before", way, timed),
            lambda: pointers(weights[edges.index(way, by_time=timed).edge_ids] > 0),
        )
        return before[stops] - before[starts]

    def eligible(self, fanout: int | None) -> Array:
        """The edges that count towards a full row, were none excluded."""
        if self.request.skips_zero_weights(fanout):
            return self.likely
        return self._slots[1] - self._slots[0]

    def listed(self, wanted: Array) -> tuple[Array, Array]:
        """Return the row and the id of each edge that is early enough, for a mask of rows."""
        starts, stops = self._slots
        indptr = pointers((stops - starts) * wanted)
        require_memory(96 * int(indptr[-1]), f"Ranking {int(indptr[-1]):,} edges")
        rows, columns = cells(indptr)
        index = self.edges.index(self.request.direction, by_time=self.times is not None)
        return rows, index.edge_ids[starts[rows] + columns]

    def among(self, src: Array, dst: Array, fanout: int | None) -> Array:
        """Count the eligible edges that join one of these pairs."""
        edges, request = self.edges, self.request
        ids = edges.between(src, dst, self.request.direction)
        if request.skips_zero_weights(fanout) and edges.weights is not None:
            ids = ids[edges.weights[ids] > 0]
        centers, bounds = edges.ends(self.request.direction)[0][ids], self.times
        times = centers if bounds is None else np.asarray(edges.times)[ids]
        order = np.lexsort((times, centers))
        starts = centers[order].searchsorted(self.nodes)
        stops = centers[order].searchsorted(self.nodes, side="right")
        if bounds is not None:
            stops = bisect(starts, stops, lambda r, i: request.in_time(times[order[i]], bounds[r]))
        return stops - starts
