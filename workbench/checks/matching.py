"""Look pairs of nodes up among many, by binary search."""

from collections.abc import Sequence

import numpy as np

from workbench.findings.limits import require_memory
from workbench.graph.arrays import Array, compact_dtype
from workbench.graph.ids import Direction
from workbench.graph.sets import EdgeSet


class PairIndex:
    """Pairs in sorted order. The copies of one pair stand together, ordered by ``ties``.

    >>> index = PairIndex(np.array([3, 1, 3]), np.array([0, 2, 0]))
    >>> places = index.find(np.array([3, 2]), np.array([0, 2]))
    >>> places.tolist(), index.copies(places[:1]).tolist()
    ([1, -1], [2])
    """

    def __init__(self, first: Array, second: Array, ties: Sequence[Array] = ()) -> None:
        require_memory(32 * len(first), f"Indexing {len(first):,} pairs of nodes")
        self._pairs, self._ties = (first, second), ties
        self._positions: Array | None = None
        self.keys = np.sort(_keys(first, second))

    def find(self, first: Array, second: Array) -> Array:
        """Return the place of each pair's first copy, or -1."""
        if not len(self.keys):
            return np.full(len(first), -1)
        wanted = _keys(first, second)
        if len(wanted) > 1000:  # sorted queries stay in the cache
            order, places = np.argsort(wanted), np.empty(len(wanted), np.int64)
            places[order] = self.keys.searchsorted(wanted[order])
        else:
            places = self.keys.searchsorted(wanted)
        return np.where(self.keys.take(places, mode="clip") == wanted, places, -1)

    def holds(self, first: Array, second: Array) -> Array:
        return self.find(first, second) >= 0

    def copies(self, places: Array) -> Array:
        """Return how many copies there are, from each of ``places`` on."""
        return self.keys.searchsorted(self.keys[places], side="right") - places

    def positions(self, places: Array) -> Array:
        """Return where the pairs at ``places`` stood in the input: for a graph, their edge ids."""
        if self._positions is None:
            order = np.lexsort((*self._ties[::-1], _keys(*self._pairs)))
            self._positions = order.astype(compact_dtype(len(order)))
        return self._positions[places]


def _keys(first: Array, second: Array) -> Array:
    return first.astype(np.int64, copy=False) << 32 | second


def edge_index(
    edges: EdgeSet, direction: Direction, *, timed: bool = False, weighted: bool = False
) -> PairIndex:
    """Index a graph's (center, neighbor) pairs, once. Of parallel edges, the likeliest is first."""

    def build() -> PairIndex:
        ties = [edges.weights == 0] if weighted and edges.weights is not None else []
        ties += [edges.times] if timed and edges.times is not None else []
        return PairIndex(*edges.ends(direction), ties)

    return edges.derived(("pairs", direction, timed, weighted), build)
