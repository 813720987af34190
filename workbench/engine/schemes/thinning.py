"""What the schemes share that look at all of a hop's eligible edges, and keep some of them."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from workbench.engine.backends import NUMPY
from workbench.engine.backends.arrays import require_hop_fits
from workbench.engine.backends.numbering import Numbering
from workbench.engine.batch import Batch, Rows
from workbench.engine.engine import Frontiers, draw
from workbench.engine.hop import Hop
from workbench.engine.pools import Pool
from workbench.engine.request import Request
from workbench.graph.arrays import Array, cells, pointers
from workbench.graph.core import Graph
from workbench.graph.ids import EdgeType
from workbench.graph.randomness import Purpose, stream, uniform


class Offer(NamedTuple):
    """Every eligible edge of one hop along one edge type, row after row."""

    request: Request
    hop: int
    edge_type: EdgeType
    counts: Array
    """For each row. The arrays below have a value for each edge."""
    rows: Array
    neighbors: Array
    edge_ids: Array
    roots: Array | None

    @property
    def fanout(self) -> int:
        return self.request.hops[self.hop][self.edge_type]

    def rolls(self, nodes: Array) -> Array:
        """Return each node's one random number in this hop. All rows and edge types share it."""
        types = sorted({end for t in self.request.edge_types for end in (t.src, t.dst)})
        kind = types.index(self.edge_type.ends(self.request.direction)[1])
        key = stream(self.request.random_state, Purpose.LAYER, self.hop, kind)
        return uniform(key, nodes, np.zeros(1, np.int64))

    def place_of(self, row: int, edge_id: int) -> int | None:
        found = np.flatnonzero((self.rows == row) & (self.edge_ids == edge_id))
        return int(found[0]) if len(found) else None


class Odds(NamedTuple):
    """How one row drew, for the inspector."""

    summary: str
    chance: Callable[[int], float | None]
    """Takes an edge id. None where the edge is not eligible, or has no one chance."""
    why_not: Callable[[int], str]
    """Says how the engine came to pass over an eligible edge."""
    is_rough: bool = False


def offer_to(pool: Pool, hop: int, nodes: Array, roots: Array | None) -> Offer:
    eligible = pool.filter.eligible(nodes.astype(np.int64), roots)
    require_hop_fits(int(eligible.counts.sum()))
    rows, positions = cells(pointers(eligible.counts))
    slots, index = eligible.slots(rows, positions), eligible.index
    edges = rows, index.neighbors[slots].astype(np.int64), index.edge_ids[slots].astype(np.int64)
    inherited = None if roots is None else roots[rows]
    return Offer(pool.request, hop, pool.edges.type, eligible.counts, *edges, inherited)


def offer_of(hop: Hop) -> Offer:
    """Return again what a hop chose from."""
    pool = Pool((hop.graph.edge_sets[hop.edge_type],), hop.request, NUMPY)
    return offer_to(pool, hop.number, hop.frontier, hop.roots)


def draw_thinned(graph: Graph, request: Request, keep: Callable[[Offer], Array]) -> Batch:
    """Run the engine's hop loop, with ``keep`` marking the edges that each hop takes."""

    def expand(
        pool: Pool, hop: int, frontiers: Frontiers, tables: Mapping[str, Numbering]
    ) -> dict[EdgeType, Rows]:
        near, far = pool.edges.type.ends(request.direction)
        centers = tables[near]
        frontier = np.arange(len(centers))[frontiers[near]]
        roots = None if centers.roots is None else centers.roots[frontier]
        offer = offer_to(pool, hop, centers.ids[frontier], roots)
        kept = keep(offer)
        indptr = pointers(np.bincount(offer.rows[kept], minlength=len(frontier)))
        inherited = None if offer.roots is None else offer.roots[kept]
        neighbors = tables[far].add(offer.neighbors[kept], inherited)
        return {pool.edges.type: Rows(frontier, indptr, neighbors, offer.edge_ids[kept])}

    return draw(graph, request, NUMPY, expand)
