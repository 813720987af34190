"""The ways to draw other than a fanout for each row. ``table`` lists them."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from workbench.engine.backends.arrays import ArrayBackend, Numbering, race_keys, require_hop_fits
from workbench.engine.backends.dispatch import NUMPY
from workbench.engine.batch import Batch, NodeTable, Rows
from workbench.engine.hop_loop import Frontiers, Pool, draw
from workbench.engine.replay import EXACT_UP_TO, Odds, race_chances
from workbench.engine.request import ALL, INDUCED, LABOR, LADIES, ROWS, WALKS, Request
from workbench.engine.samples import Hop
from workbench.engine.walks import Walked, draw_walks, walk_odds
from workbench.findings import Fix, WorkbenchError, refusal
from workbench.graph.arrays import Array, cells, pair_keys, pointers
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


def row_chances(counts: Array, fanout: int) -> Array:
    """Return the chance that a row with so many eligible edges takes any one of them."""
    return np.ones(len(counts)) if fanout == ALL else (fanout / counts.clip(1)).clip(max=1)


def _labor_keeps(offer: Offer) -> Array:
    return offer.rolls(offer.neighbors) <= row_chances(offer.counts, offer.fanout)[offer.rows]


def _labor_scales(hop: Hop) -> Array | None:
    offer, taken = offer_of(hop), np.diff(hop.rows.indptr)
    expected = np.repeat(offer.counts * row_chances(offer.counts, offer.fanout), taken)
    return 1 / expected if expected.all() else None


def _labor_odds(hop: Hop, row: int) -> Odds:
    offer = offer_of(hop)
    chance = float(row_chances(offer.counts, offer.fanout)[row])
    limit = f"{offer.fanout}/{offer.counts[row]}" if chance < 1 else "1"

    def why_not(edge_id: int) -> str:
        roll = offer.rolls(offer.neighbors[offer.edge_ids == edge_id][:1])[0]
        return f"Its node rolled {roll:.3f} for the whole hop; this row's cut-off is {chance:.3f}."

    return Odds(
        f"each with chance {limit}, by a roll that all rows share",
        lambda edge_id: None if offer.place_of(row, edge_id) is None else chance,
        why_not,
    )


class LayerRace(NamedTuple):
    """The race among the nodes that a hop's rows can reach."""

    node_of: Array
    """For each edge on offer, its node's place in the arrays below."""
    shares: Array
    ranks: Array
    budget: int
    cut_off: float
    """The time of the first node that came too late."""


def run_race(offer: Offer) -> LayerRace:
    nodes, node_of = np.unique(offer.neighbors, return_inverse=True)
    keys = pair_keys(offer.rows, node_of, len(nodes))
    _, firsts, parallel = np.unique(keys, return_index=True, return_counts=True)
    entries = parallel / offer.counts[offer.rows[firsts]]
    importance = np.bincount(node_of[firsts], entries**2, minlength=len(nodes))
    shares = importance / (importance.sum() or 1)

    times = race_keys(shares, offer.rolls(nodes))
    order = np.argsort(times, kind="stable")
    budget = len(nodes) if offer.fanout == ALL else min(offer.fanout, len(nodes))
    cut_off = times[order[budget]] if budget < len(nodes) else np.inf
    return LayerRace(node_of, shares, np.argsort(order), budget, cut_off)


def _ladies_keeps(offer: Offer) -> Array:
    layer = run_race(offer)
    return layer.ranks[layer.node_of] < layer.budget


def _ladies_scales(hop: Hop) -> Array | None:
    """Divide by a node's chance to beat the cut-off, given the others' times. That is unbiased.

    The race is run again, so a layer that the engine did not draw has no scales.
    """
    layer = run_race(offer := offer_of(hop))
    kept = layer.ranks[layer.node_of] < layer.budget
    if hop.edge_ids is None or not np.array_equal(offer.edge_ids[kept], hop.edge_ids):
        return None
    chances = -np.expm1(-layer.shares[layer.node_of[kept]] * layer.cut_off)
    return 1 / (offer.counts[offer.rows[kept]] * chances)


def _ladies_odds(hop: Hop, row: int) -> Odds:
    layer = run_race(offer := offer_of(hop))
    count = len(layer.shares)

    def chance(edge_id: int) -> float | None:
        if (place := offer.place_of(row, edge_id)) is None:
            return None
        if layer.budget in (0, count):
            return float(layer.budget > 0)
        found = race_chances(layer.shares, layer.node_of[[place]], layer.budget)
        return float(found.clip(1e-12, 1 - 1e-12)[0])

    def why_not(edge_id: int) -> str:
        node = layer.node_of[offer.edge_ids == edge_id][0]
        return (
            f"Its node has {100 * layer.shares[node]:.2g}% of the layer's importance, and came "
            f"{layer.ranks[node] + 1:,} of {count:,}; the cut-off is {layer.budget:,}."
        )

    summary = f"since the layer takes {layer.budget:,} of {count:,} nodes by importance"
    return Odds(summary, chance, why_not, layer.budget > EXACT_UP_TO)


def draw_induced(graph: Graph, request: Request, backend: ArrayBackend) -> Batch:
    members = draw(graph, replace(request, scheme=ROWS), backend).nodes

    def is_inside(offer: Offer) -> Array:
        table = members[offer.edge_type.ends(request.direction)[1]]
        return holds(table, offer.neighbors, offer.roots)

    every_edge = dict.fromkeys(graph.edge_types, ALL)
    fanouts = (every_edge,) * (len(request.fanouts) + 1)
    return draw_thinned(graph, replace(request, fanouts=fanouts), is_inside)


def holds(table: NodeTable, nodes: Array, roots: Array | None) -> Array:
    """Whether the table has each node; where seeds have their own copies, under that root."""
    if table.roots is None or roots is None:
        return np.isin(nodes, table.ids)
    return np.isin(pair_keys(roots, nodes, 2**32), pair_keys(table.roots, table.ids, 2**32))


def _induced_odds(hop: Hop, row: int) -> Odds:
    return Odds(
        "as a row takes every edge within the subgraph",
        lambda _: None,
        lambda _: "Its node is not in the subgraph.",
    )


class Scheme(NamedTuple):
    draw: Callable[[Graph, Request, ArrayBackend], Batch | Walked]
    backends: tuple[str, ...]
    odds: Callable[[Hop, int], Odds] | None = None
    """None for rows, whose draws ``contest`` replays."""
    edge_scales: Callable[[Hop], Array | None] = lambda _: None


def _row_scales(hop: Hop) -> Array | None:
    counts = np.diff(hop.rows.indptr)
    return 1 / np.repeat(counts, counts) if hop.request.strategy == "uniform" else None


BY_NAME = {
    ROWS: Scheme(draw, ("numpy", "numba", "cupy"), edge_scales=_row_scales),
    INDUCED: Scheme(draw_induced, ("numpy", "numba"), _induced_odds),
    LABOR: Scheme(
        lambda graph, request, _: draw_thinned(graph, request, _labor_keeps),
        ("numpy",),
        _labor_odds,
        _labor_scales,
    ),
    LADIES: Scheme(
        lambda graph, request, _: draw_thinned(graph, request, _ladies_keeps),
        ("numpy",),
        _ladies_odds,
        _ladies_scales,
    ),
    WALKS: Scheme(draw_walks, ("numpy", "numba"), walk_odds),
}


def edge_scales(hop: Hop) -> Array | None:
    scheme, request = BY_NAME.get(hop.request.scheme), hop.request
    is_known = request.scheme == ROWS or (hop.fanout is not None and not request.unknown_limit)
    is_known &= request.scheme == ROWS or bool(hop.graph.num_edges) or not hop.num_edges
    return scheme.edge_scales(hop) if scheme and is_known else None


def require_drawable(graph: Graph, request: Request) -> None:
    """Refuse a setting that the scheme would ignore."""
    scheme = request.scheme

    def refused(argument: str, reason: str, /, **instead: object) -> WorkbenchError:
        fixes = [Fix(f"Use {k}={v!r}", f"{k}={v!r}", instead) for k, v in instead.items()]
        message = f"The scheme {scheme!r} {reason}."
        return refusal("invalid-argument", message, fixes=fixes, argument=argument)

    if scheme != ROWS and request.convention.expands == "cells":
        raise refused(
            "like", f"cannot expand padding, as {request.convention.title} does", like="default"
        )
    if scheme in (LABOR, LADIES) and request.strategy != "uniform":
        raise refused("strategy", "sets its own chances", strategy="uniform")
    if scheme in (LABOR, LADIES, WALKS) and request.replace:
        raise refused("replace", "has no draw with replacement", replace=False)
    if scheme != WALKS:
        return
    if len(graph.edge_types) > 1 or len(graph.node_types) > 1:
        raise refused("graph", "needs one node type and one edge type: use graph.to_homogeneous()")
    if request.ranks:
        raise refused("strategy", "steps at random, so it cannot rank edges", strategy="uniform")
    if request.seed_times is not None or request.excluded:
        raise refused("seed_times", "takes no times and excludes no edges")
    if any(fanout != 1 for hop in request.hops for fanout in hop.values()):
        raise refused("fanouts", "takes one edge at each step", fanouts=[1] * len(request.hops))
