"""Negative samples: nodes drawn to stand in for a missing link."""

from typing import Any

import numpy as np

from workbench.findings import Fix, one_of, refusal
from workbench.findings.limits import require_memory
from workbench.findings.words import listing
from workbench.graph import Graph, Nodes
from workbench.graph.arrays import Array, frozen, pair_keys, pointers
from workbench.graph.counters import Purpose, below, read_whole, stream
from workbench.graph.sets import EdgeSet
from workbench.graph.types import DIRECTIONS, Direction, EdgeTypeName, opposite
from workbench.sampling.conventions import convention
from workbench.sampling.drawing import as_graph
from workbench.sampling.eligibility import bisect
from workbench.sampling.seeds import read_seeds

_STRATEGIES = {
    "uniform": "uniform",
    "degree": "degree",
    "weighted": "weighted",
    "random": "uniform",
    "in_degree": "degree",
    "node_weight": "weighted",
}


def sample_negatives(
    graph: Graph,
    seeds: Any,
    count: int,
    *,
    strategy: str = "uniform",
    strict: bool = False,
    edge_type: EdgeTypeName | None = None,
    direction: str = "out",
    like: str | None = None,
    random_state: int = 0,
) -> Nodes:
    """Draw ``count`` destinations for each seed, with replacement, as ``(seeds, count)`` Nodes.

    Args:
        strategy: ``"uniform"``, ``"degree"`` or ``"weighted"`` (by the nodes' ``weight`` column);
            or GraphLearn's ``"random"``, ``"in_degree"`` and ``"node_weight"``.
        strict: Never draw the seed itself or a node it has an edge to. Otherwise, as in every
            framework, a negative can be a real edge.
        edge_type: Left out, the one type that starts at the seeds' node type.
        direction: ``"in"`` draws sources for seeds that are destinations.

    >>> graph = Graph.from_edges([0, 0], [1, 2], num_nodes=4)
    >>> sample_negatives(graph, [0], 3, strict=True).ids.tolist()
    [[3, 3, 3]]
    """
    graph, like = as_graph(graph, like)
    way = one_of("direction", direction, DIRECTIONS)
    if edge_type is not None and not isinstance(seeds, dict | Nodes):
        seeds = {graph.edge_set(edge_type).type.ends(way)[0]: seeds}
    given = read_seeds(graph, seeds, convention(like)).ids
    starting = [t for t in graph.edge_types if [t.ends(way)[0]] == list(given)]
    edges = graph.edge_set(starting[0] if edge_type is None and len(starting) == 1 else edge_type)
    if edges.type not in starting:
        message = f"The seeds are of type {listing(given)}, but {edges.type} needs "
        raise refusal("wrong-node-type", f"{message}{edges.type.ends(way)[0]}.", argument="seeds")
    (ids,) = given.values()
    return draw_negatives(graph, edges, way, ids, count, strategy, strict, random_state)


def draw_negatives(
    graph: Graph,
    edges: EdgeSet,
    way: Direction,
    seeds: Array,
    count: int,
    strategy: str,
    strict: bool,
    random_state: int,
) -> Nodes:
    """Hold a raffle among the nodes. A strict draw steps over the barred nodes' tickets."""
    if not isinstance(strict, int | np.bool_ | np.integer | None):
        message = f"strict is a {type(strict).__name__}, but must be True or False."
        raise refusal("invalid-argument", message, argument="strict")
    count, state = read_whole(count, "count"), read_whole(random_state, "random_state")
    require_memory(64 * len(seeds) * count, f"{len(seeds) * count:,} negatives", argument="count")
    strategy = _STRATEGIES[one_of("strategy", strategy, _STRATEGIES)]
    sold = edges.per_node(
        ("tickets", way, strategy), opposite(way), lambda: _tickets(graph, edges, way, strategy)
    )

    # A hub is the seed of many links, so what it bars is listed once.
    distinct, owner_of = np.unique(seeds, return_inverse=True)
    owners, barred = _barred(edges, way, distinct if strict and count else seeds[:0])
    indptr = np.searchsorted(owners, np.arange(len(distinct) + 1))
    withheld = pointers(sold[barred + 1] - sold[barred])
    left = sold[-1] - np.diff(withheld[indptr])[owner_of]
    if count and len(stuck := np.flatnonzero(left == 0)):
        raise refusal(
            "no-negatives",
            f"There is no negative for seed {listing(seeds[stuck])}.",
            cause="Every other node that could be drawn is already linked to it." if strict else "",
            fixes=[Fix("Allow real edges", "strict=False")] if strict else [],
            argument="seeds",
            nodes=seeds[stuck],
            rows=stuck,
        )

    rows, slots = np.repeat(np.arange(len(seeds)), count), np.tile(np.arange(count), len(seeds))
    key = stream(state, Purpose.NEGATIVES, graph.edge_types.index(edges.type))
    tickets = np.minimum(below(left[rows], key, rows, slots), left[rows] - 1)
    gaps = sold[barred] - (withheld[:-1] - withheld[indptr[owners]])
    first, stop = indptr[owner_of[rows]], indptr[owner_of[rows] + 1]
    passed = bisect(first, stop, lambda draws, i: gaps[i] <= tickets[draws])
    tickets += withheld[passed] - withheld[first]
    ids = (np.searchsorted(sold, tickets, side="right") - 1).reshape(len(seeds), count)
    real = frozen(np.ones(ids.shape, dtype=bool))
    return Nodes(graph, edges.type.ends(way)[1], frozen(ids, graph.id_dtype), real)


def _tickets(graph: Graph, edges: EdgeSet, way: Direction, strategy: str) -> Array:
    """Return the number of each node's first ticket, and the total."""
    nodes = graph.node_sets[edges.type.ends(way)[1]]
    if strategy == "uniform":
        return np.arange(nodes.count + 1)
    if strategy == "degree":
        return pointers(edges.degrees(opposite(way)))
    if (weights := nodes.weights) is None:
        message = "Negatives by weight need a node column named 'weight', but there is none."
        raise refusal("invalid-weights", message, argument="strategy", node_type=nodes.type)
    if len(bad := np.flatnonzero(~np.isfinite(weights) | (weights < 0))):
        message = f"The weight of node {listing(bad)} is negative, infinite or NaN."
        raise refusal("invalid-weights", message, node_type=nodes.type, nodes=bad)
    shares = weights.astype(np.float64) / (weights.max(initial=0) or 1)
    return pointers(np.ceil(shares * 2.0**32).astype(np.int64))


def _barred(edges: EdgeSet, way: Direction, seeds: Array) -> tuple[Array, Array]:
    """Return each seed's position and each node that it may not draw, sorted, once each."""
    if not len(seeds):
        return seeds, seeds
    index, width = edges.index(way), max(edges.shape)
    rows, slots = index.slots(seeds)
    keys = pair_keys(rows, index.neighbors[slots], width)
    if edges.type.src == edges.type.dst:
        keys = np.append(keys, pair_keys(np.arange(len(seeds)), seeds, width))
    owners, nodes = np.divmod(np.unique(keys), width)
    return owners, nodes
