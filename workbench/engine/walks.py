"""Random walks: uniform or weighted, with node2vec's bias and with restarts.

A step rolls for a restart, and then proposes edges until one passes a roll against its bias. After
``MOST_TRIES`` it weighs the whole row instead, so an extreme ``p`` or ``q`` cannot stall it.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from workbench._forking import cached_property
from workbench._late import late
from workbench.engine.backends.arrays import ArrayBackend, Numbering, sell_tickets
from workbench.engine.batch import Batch, NodeTable, Rows
from workbench.engine.replay import Odds
from workbench.engine.request import Request
from workbench.engine.samples import Hop
from workbench.findings.limits import require_memory
from workbench.graph.arrays import Array, cells, frozen, pair_keys, pointers
from workbench.graph.core import Graph
from workbench.graph.ids import Direction, EdgeType, opposite
from workbench.graph.randomness import Purpose, below, stream, uniform

MOST_TRIES = 24


def draw_walks(graph: Graph, request: Request, backend: ArrayBackend) -> Walked:
    (seeds,), length = request.seeds.values(), len(request.fanouts)
    require_memory(16 * len(seeds) * (length + 1), f"{len(seeds):,} walks of {length:,} steps")
    keys = [stream(request.random_state, Purpose.WALK, step) for step in range(length)]
    walk = late("engine.backends.cpu.walks:walk") if backend.name == "numba" else _walk
    nodes, slots = walk(terrain_of(graph, request), seeds, keys, request.restart)
    return Walked(graph, request, nodes, slots)


class Terrain(NamedTuple):
    """What a step reads, in the order of the index's slots. An array not needed is empty."""

    indptr: Array
    neighbors: Array
    sold: Array
    """The running sum of the edges' raffle tickets, if they have weights."""
    pairs: Array
    """Every ``node * num_nodes + other`` in order, for the others that are beside that node."""
    pair_pointers: Array
    biases: Array
    """For going back, staying beside the last node, and going on; the largest is 1."""


def terrain_of(graph: Graph, request: Request) -> Terrain:
    edges, way = graph.edge_set(), request.direction
    index, scores, none = edges.index(way), request.scores(edges), frozen(np.empty(0, np.int64))
    indptr = index.indptr if index.listed is None else frozen(pointers(edges.degrees(way)))

    def sell() -> Array:
        require_memory(40 * edges.count, f"Weighing {edges.count:,} edges")
        weights, rows = np.asarray(scores)[index.edge_ids].astype(float), cells(indptr)[0]
        return frozen(sell_tickets(weights, rows, len(indptr) - 1))

    def sort_pairs() -> tuple[Array, Array]:
        require_memory(24 * edges.count, f"Sorting {edges.count:,} edges")
        nodes, others = edges.ends(beside)
        keys = np.sort(pair_keys(nodes, others, graph.num_nodes))
        return frozen(keys), frozen(pointers(edges.degrees(beside)))

    biases = min(request.p, 1, request.q) / np.array([request.p, 1, request.q])
    sold = none if scores is None else edges.derived(("tickets", request.strategy, way), sell)
    beside = opposite(way) if request.q_direction == "back" else way
    pairs = (none, none) if biases.min() == 1 else edges.derived(("pairs", beside), sort_pairs)
    return Terrain(indptr, index.neighbors, sold, *pairs, biases)


def _walk(terrain: Terrain, seeds: Array, keys: list[int], restart: float) -> tuple[Array, Array]:
    """Return the nodes, and the slot of each step's edge: -1 for a restart, or after the end."""
    nodes, slots = np.full((len(seeds), len(keys) + 1), -1), np.full((len(seeds), len(keys)), -1)
    nodes[:, 0], before = seeds, np.full(len(seeds), -1)
    for step, key in enumerate(keys):
        walks = np.flatnonzero(nodes[:, step] >= 0)
        restarts = uniform(key, walks, np.zeros(1, int)) < restart
        nodes[walks[restarts], step + 1] = seeds[walks[restarts]]
        walks = walks[~restarts]
        walks = walks[_room(terrain, nodes[walks, step])[1] > 0]
        slots[walks, step] = _step(terrain, key, walks, nodes[walks, step], before[walks])
        nodes[walks, step + 1] = terrain.neighbors[slots[walks, step]]
        before = np.where(slots[:, step] >= 0, nodes[:, step], -1)
    return nodes, slots


def _room(terrain: Terrain, here: Array) -> tuple[Array, Array]:
    """Return where each node's slots, or its tickets, begin, and how many it has."""
    first, last = terrain.indptr[here], terrain.indptr[here + 1]
    if len(terrain.sold):
        first, last = terrain.sold[first], terrain.sold[last]
    return first, last - first


def _step(terrain: Terrain, key: int, walks: Array, here: Array, before: Array) -> Array:
    (first, count), chosen = _room(terrain, here), np.empty(len(walks), np.int64)
    undecided = np.arange(len(walks))
    for attempt in range(MOST_TRIES):
        own, rolls = undecided, np.array([2 * attempt + 1])
        picks = first[own] + np.minimum(below(count[own], key, walks[own], rolls), count[own] - 1)
        chosen[own] = terrain.sold.searchsorted(picks, "right") - 1 if len(terrain.sold) else picks
        biases = _biases(terrain, before[own], terrain.neighbors[chosen[own]])
        if not len(undecided := own[uniform(key, walks[own], rolls + 1) >= biases]):
            break
    rolls = uniform(key, walks[undecided], np.array([2 * MOST_TRIES + 1]))
    for at, roll in zip(undecided, rolls, strict=True):
        sums = np.cumsum(step_weights(terrain, here[at], before[at]))
        chosen[at] = terrain.indptr[here[at]] + sums.searchsorted(roll * sums[-1])
    return chosen


def _biases(terrain: Terrain, before: Array, proposed: Array) -> Array:
    if not len(terrain.pairs):
        return np.ones(len(proposed))
    wanted = pair_keys(before, proposed, len(terrain.indptr) - 1)
    is_beside = terrain.pairs.take(terrain.pairs.searchsorted(wanted), mode="clip") == wanted
    kinds = np.where(proposed == before, 0, np.where(is_beside, 1, 2))
    return np.where(before < 0, 1, terrain.biases[kinds])


def step_weights(terrain: Terrain, here: int, before: int) -> Array:
    """Return what the chance of each of a node's slots is in proportion to."""
    first, last = terrain.indptr[here : here + 2]
    weights = np.diff(terrain.sold[first : last + 1]) if len(terrain.sold) else 1
    return weights * _biases(terrain, np.full(last - first, before), terrain.neighbors[first:last])


def walk_odds(hop: Hop, row: int) -> Odds:
    request, walks, step = hop.request, np.asarray(hop.batch.walks), hop.number
    walk, before = np.flatnonzero(walks[:, step] >= 0)[row], -1
    if step:
        earlier = hop.batch.hops[step - 1][hop.edge_type].indptr
        own = np.count_nonzero(walks[:walk, step - 1] >= 0)
        before = walks[walk, step - 1] if earlier[own + 1] > earlier[own] else -1
    index = hop.graph.edge_set().index(request.direction)
    edge_ids = index.edge_ids[slice(*index.spans(walks[walk, step]))]
    weights = step_weights(terrain_of(hop.graph, request), walks[walk, step], before)
    chances = (1 - request.restart) * weights / (weights.sum() or 1)

    if hop.rows.indptr[row + 1] > hop.rows.indptr[row]:
        summary, instead = "", "The walk took another edge."
    else:
        instead = "The walk ends here." if walks[walk, step + 1] < 0 else "The walk restarted."
        summary = ", which ends here" if walks[walk, step + 1] < 0 else ", which restarts"
    return Odds(
        f"as step {step + 1:,} of walk {walk:,}{summary}",
        lambda edge_id: float(chances[edge_ids == edge_id].sum()),
        lambda _: instead,
    )


@dataclass(frozen=True, eq=False)
class Walked:
    """Walks as a ``Batch``: a hop for each step, with a row for each walk that has not ended.

    That costs more than the walks, and so is made on first use.
    """

    graph: Graph
    request: Request
    walks: Array
    slots: Array

    @cached_property
    def _batch(self) -> Batch:
        edges, moved = self.graph.edge_set(), self.slots >= 0
        edge_ids = np.full(self.slots.shape, -1)
        edge_ids[moved] = edges.index(self.request.direction).edge_ids[self.slots[moved]]
        steps = [edges.type] * moved.shape[1]
        return batch_of(self.graph, steps, self.request.direction, self.walks, moved, edge_ids)

    @property
    def nodes(self) -> Mapping[str, NodeTable]:
        return self._batch.nodes

    @property
    def hops(self) -> tuple[Mapping[EdgeType, Rows], ...]:
        return self._batch.hops

    def map(self, convert: Callable[[Array], Array]) -> Batch:
        return self._batch.map(convert)


def batch_of(
    graph: Graph,
    steps: Sequence[EdgeType],
    direction: Direction,
    walks: Array,
    moved: Array,
    edge_ids: Array | None,
) -> Batch:
    """``moved`` marks the steps that follow an edge. The first node of every walk is a seed."""
    types = np.array([steps[0].ends(direction)[0], *(t.ends(direction)[1] for t in steps)])
    local_ids, nodes = np.full(walks.T.shape, -1), {}
    local_ids[0] = np.arange(len(walks))
    for node_type, node_set in graph.node_sets.items():
        seeds = walks[: len(walks) * (node_type == types[0]), 0]
        later = (walks.T >= 0) & (types == node_type)[:, None]
        later[0] = False
        table = Numbering(node_set.count, seeds, None)
        local_ids[later] = table.add(walks.T[later], None)
        nodes[node_type] = NodeTable(table.ids, len(seeds))

    hops, met = [], []
    known = {node_type: table.num_seeds for node_type, table in nodes.items()}
    for step, edge_type in enumerate(steps):
        alive, went, reached = walks[:, step] >= 0, moved[:, step], str(types[step + 1])
        ids = None if edge_ids is None else edge_ids[went, step]
        rows = Rows(local_ids[step, alive], pointers(went[alive]), local_ids[step + 1, went], ids)
        known[reached] = max(known[reached], int(rows.neighbors.max(initial=-1)) + 1)
        hops.append({edge_type: rows})
        met.append(dict(known))
    return Batch(nodes, tuple(hops), direction, tuple(met), walks)
