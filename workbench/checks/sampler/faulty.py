"""A few lines of NumPy that go wrong the way a framework's sampler does, for the gallery.

``check_sampler`` imports them in another process, so they stay clear of the widget libraries.
"""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from workbench.graph.arrays import Array
from workbench.graph.core import Graph
from workbench.graph.sets import read_nodes

HopEdges = list[tuple[list[int], list[int]]]


def one_hop(graph: Graph, seeds: list[int], local: dict[int, int]) -> HopEdges:
    """Number the nodes in ``local``, then read the edges back by those numbers, as a model does."""
    nodes, src, dst = list(seeds), [], []
    for seed in seeds:
        local.setdefault(seed, len(local))
    for row, seed in enumerate(seeds):
        for neighbor in graph.neighbors(seed).tolist():
            if neighbor not in local:
                local[neighbor] = len(local)
                nodes.append(neighbor)
            src.append(local[neighbor])
            dst.append(row)
    return [([nodes[i] for i in src], [nodes[i] for i in dst])]


def floyd(rng: np.random.Generator, weights: Array, fanout: int, *, miss: int) -> list[int]:
    """Floyd's method draws from ``0..last``. With ``miss=1`` it stops one short."""
    if len(weights) <= fanout:
        return list(range(len(weights)))
    chosen: list[int] = []
    for last in range(len(weights) - fanout, len(weights)):
        position = int(rng.integers(last + 1 - miss))
        chosen.append(last if position in chosen else position)
    return chosen


def by_weight(rng: np.random.Generator, weights: Array, fanout: int, *, miss: int) -> list[int]:
    """Draw by weight, with replacement. With ``miss=1`` the last neighbor is left out."""
    totals = np.cumsum(weights[: -1 if miss and weights[:-1].any() else None])
    draws = rng.random(fanout) * totals[-1] if weights.any() else []
    return np.searchsorted(totals, draws, side="right").tolist()


def sampler(choose: Callable[..., list[int]], *, miss: int) -> Callable[..., Any]:
    """Return a ``make_sampler`` that draws each row with ``choose``."""

    def make_sampler(graph: Graph, fanouts: list[int], random_state: int) -> Any:
        rng, index = np.random.default_rng(random_state), graph.edge_set().index("in")
        weights = np.ones(graph.num_edges) if graph.weights is None else graph.weights

        def row(node: int, fanout: int) -> list[int]:
            slots = slice(*index.spans(node))
            neighbors, chances = index.neighbors[slots], weights[index.edge_ids[slots]]
            chosen = chances > 0 if fanout < 0 else choose(rng, chances, fanout, miss=miss)
            return neighbors[chosen].tolist()

        def draw(seeds: Array) -> list[dict[int, list[int]]]:
            hops, nodes = (
                [],
                read_nodes(seeds, graph.node_sets, graph.node_types[0], "seeds").values.tolist(),
            )
            for fanout in fanouts:
                hops.append({node: row(node, fanout) for node in dict.fromkeys(nodes)})
                nodes += [neighbor for found in hops[-1].values() for neighbor in found]
            return hops

        return draw

    return make_sampler


def times_drawn(make_sampler: Callable[..., Any]) -> dict[str, int]:
    """Count 1,000 draws of one neighbor, among four that weigh the same."""
    draw = make_sampler(Graph.from_edges([1, 2, 3, 4], [0, 0, 0, 0]), [1], 0)
    counts = Counter(draw([0])[0][0][0] for _ in range(1000))
    return {f"neighbor {node}": counts[node] for node in (1, 2, 3, 4)}
