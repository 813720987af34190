"""Negative samples: nodes drawn to stand in for a missing link."""

from typing import Any, NamedTuple

import numpy as np

from workbench.engine.conventions import Convention, convention
from workbench.engine.drawing import as_graph
from workbench.engine.eligibility import bisect
from workbench.engine.seeds import read_seeds
from workbench.findings import Fix, one_of, refusal
from workbench.findings.limits import require_memory
from workbench.findings.words import listing
from workbench.graph.arrays import Array, frozen, pair_keys, pointers
from workbench.graph.core import Graph
from workbench.graph.elements import Nodes
from workbench.graph.ids import DIRECTIONS, Direction, EdgeTypeName, opposite
from workbench.graph.randomness import Purpose, below, read_whole, stream
from workbench.graph.sets import EdgeSet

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
    strict: bool | None = None,
    edge_type: EdgeTypeName | None = None,
    direction: str = "out",
    like: str | None = None,
    random_state: int = 0,
) -> Nodes:
    """Draw ``count`` destinations for each seed, with replacement, as ``(seeds, count)`` Nodes.

    Args:
        strategy: ``"uniform"``, ``"degree"`` or ``"weighted"`` (by the nodes' ``weight`` column);
            or GraphLearn's ``"random"``, ``"in_degree"`` and ``"node_weight"``.
        strict: Never draw the seed itself or a node it has an edge to. That is the default,
            but like a framework a negative can be a real edge.
        edge_type: Left out, the one type that starts at the seeds' node type.
        direction: ``"in"`` draws sources for seeds that are destinations.

    >>> graph = Graph.from_edges([0, 0], [1, 2], num_nodes=4)
    >>> sample_negatives(graph, [0], 3).ids.tolist()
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
    strict = read_strict(strict, convention(like))
    return draw_negatives(graph, edges, way, ids, count, strategy, strict, random_state)


def read_strict(strict: object, rules: Convention) -> bool:
    if not isinstance(strict, int | np.bool_ | np.integer | None):
        message = f"strict is a {type(strict).__name__}, but must be True or False."
        raise refusal("invalid-argument", message, argument="strict")
    return rules.strict_negatives if strict is None else bool(strict)


def draw_negatives(
    graph: Graph,
    edges: EdgeSet,
    way: Direction,
    seeds: Array,
    count: int,
    strategy: str,
    strict: bool,
    random_state: int,
    partners: Array | None = None,
) -> Nodes:
    """``partners`` has a node for each seed that it is linked to, though the graph may lack that.

    A strict draw that hits one of them is made again, which leaves the rest in proportion.
    """
    count, state = read_whole(count, "count"), read_whole(random_state, "random_state")
    require_memory(64 * len(seeds) * count, f"{len(seeds) * count:,} negatives", argument="count")
    strategy = _STRATEGIES[one_of("strategy", strategy, _STRATEGIES)]
    sold = edges.per_node(
        ("tickets", way, strategy), opposite(way), lambda: _tickets(graph, edges, way, strategy)
    )
    key = stream(state, Purpose.NEGATIVES, graph.edge_types.index(edges.type))
    rows, slots = np.repeat(np.arange(len(seeds)), count), np.tile(np.arange(count), len(seeds))
    width = max(edges.shape)

    barred = _barred(edges, way, seeds if strict and count else seeds[:0], width)
    ids = _Raffle(sold, barred, width).draw(seeds, key, rows, slots)
    if strict and partners is not None:
        links = pair_keys(seeds, partners, width)
        if (hit := np.isin(pair_keys(seeds[rows], ids, width), links)).any():
            again = _Raffle(sold, np.union1d(barred, links), width)
            ids[hit] = again.draw(seeds, key, rows[hit], count + slots[hit])
    ids = frozen(ids.reshape(len(seeds), count), graph.id_dtype)
    return Nodes(graph, edges.type.ends(way)[1], ids, frozen(np.ones(ids.shape, dtype=bool)))


class _Raffle(NamedTuple):
    """A raffle among the nodes, in which a seed steps over the tickets of those that it bars."""

    sold: Array
    barred: Array
    """Each ``seed * width + node`` in order. A hub is the seed of many links, but listed once."""
    width: int

    def draw(self, seeds: Array, key: int, rows: Array, slots: Array) -> Array:
        """Return a node for each (row, slot), where a row is a position in ``seeds``."""
        sold, (owners, barred) = self.sold, np.divmod(self.barred, self.width)
        first, stop = (owners.searchsorted(seeds, side)[rows] for side in ("left", "right"))
        withheld = pointers(sold[barred + 1] - sold[barred])
        left = sold[-1] - (withheld[stop] - withheld[first])
        if len(stuck := np.unique(rows[left == 0])):
            allow = Fix("Allow real edges", "strict=False", {"strict": False})
            raise refusal(
                "no-negatives",
                f"There is no negative for seed {listing(seeds[stuck])}.",
                cause="Every other node that could be drawn is linked to it." if sold[-1] else "",
                fixes=[allow] if sold[-1] else [],
                argument="seeds",
                nodes=seeds[stuck],
                rows=stuck,
            )
        tickets = np.minimum(below(left, key, rows, slots), left - 1)
        gaps, skipped = sold[barred] - withheld[:-1], withheld[first]
        passed = bisect(first, stop, lambda draws, i: gaps[i] + skipped[draws] <= tickets[draws])
        return np.searchsorted(sold, tickets + withheld[passed] - skipped, side="right") - 1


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


def _barred(edges: EdgeSet, way: Direction, seeds: Array, width: int) -> Array:
    """Return the pairs of a seed with itself and with its neighbors, sorted, once each."""
    if not len(seeds := np.unique(seeds)):
        return np.empty(0, np.int64)
    index = edges.index(way)
    rows, slots = index.slots(seeds)
    keys = pair_keys(seeds[rows], index.neighbors[slots], width)
    if edges.type.src == edges.type.dst:
        keys = np.append(keys, pair_keys(seeds, seeds, width))
    return np.unique(keys)
