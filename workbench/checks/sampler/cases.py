"""One input to a sampler."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from workbench.engine.parsing import reorder
from workbench.engine.request import ALL, Request
from workbench.graph.arrays import Array
from workbench.graph.core import Graph

Seeds = tuple[int, ...]

STATE_STEP = 1_000_003
"""Random states lie this far apart, so that ``random_state + call`` never meets another."""


@dataclass(frozen=True, eq=False)
class Case:
    """A graph, and the calls made on one sampler. It reads the same under every convention.

    Edge ``i`` offers ``neighbors[i]`` to ``centers[i]``, whichever way the sampler follows edges.
    """

    centers: Array
    neighbors: Array
    scores: Array
    """Each edge's weight or time, if the strategy reads one."""
    num_nodes: int
    fanouts: tuple[int, ...]
    """From the seeds outward."""
    calls: tuple[Seeds, ...]
    id_dtype: str = "int64"
    random_state: int = 0
    repeats: int = 1
    """How many times the calls are made."""
    fresh: bool = False
    """Every call goes to a new sampler, with another random state."""

    @property
    def num_calls(self) -> int:
        return len(self.calls) * self.repeats

    def schedule(self) -> Iterator[tuple[int | None, Seeds]]:
        """Yield each call's seeds, after the random state of the new sampler it needs, if any."""
        for number, seeds in enumerate(self.calls * self.repeats):
            is_new = self.fresh or number == 0
            yield self.random_state + number * STATE_STEP if is_new else None, seeds

    def until(self, call: int) -> Self:
        """Return the case that ends with this call."""
        if self.fresh:
            state, seeds = list(self.schedule())[call]
            return replace(self, calls=(seeds,), random_state=state or 0, repeats=1, fresh=False)
        if len(self.calls) == 1:
            return replace(self, repeats=call + 1)
        return replace(self, calls=(self.calls * self.repeats)[: call + 1], repeats=1)

    def with_edges(self, kept: Array) -> Self:
        """Return the case with the edges that a mask or a list of ids selects."""
        centers, neighbors, scores = self.centers[kept], self.neighbors[kept], self.scores[kept]
        return replace(self, centers=centers, neighbors=neighbors, scores=scores)

    def columns(self, request: Request) -> dict[str, Any]:
        """Return the edges as ``from_edges`` takes them, with only the scores that are read."""
        inward = request.direction == "in"
        src, dst = (self.neighbors, self.centers) if inward else (self.centers, self.neighbors)
        column = request.scoring.column
        return {"src": src, "dst": dst} | ({column: self.scores} if column else {})

    def graph(self, request: Request) -> Graph:
        columns = self.columns(request)
        return Graph.from_edges(**columns, num_nodes=self.num_nodes, id_dtype=self.id_dtype)

    def listed_fanouts(self, request: Request) -> list[int]:
        """Return the fanouts as the convention's user would type them."""
        return reorder(self.fanouts, request.convention)


def small_case(edges: list[tuple[int, int]], num_nodes: int, seeds: Seeds, fanout: int) -> Case:
    """Return one call of one hop on the edges ``(center, neighbor)``."""
    centers, neighbors = np.array(edges, dtype=np.int64).reshape(-1, 2).T
    return Case(centers, neighbors, np.ones(len(edges)), num_nodes, (fanout,), (seeds,))


FEATURES = (
    "isolated nodes, hubs, self-loops, parallel and unsorted edges, int32 and int64 ids, "
    "repeated seeds, up to 3 hops, several calls on one sampler"
)

SIMPLEST = small_case([(0, 1), (1, 0)], 2, (0,), 1)
"""Tried first. It is the same graph in either direction."""

_FANOUTS = [(2,), (1, 3), (3,), (3, 2), (1,), (2, 1, 3), (5,), (2, 2), (4, 1), (10,), (2, 5)]


def ordinary_cases(rng: Generator, count: int) -> Iterator[Case]:
    """Yield ``count`` small graphs, each with its own mix of oddities, then a few larger ones."""
    for number in range(count):
        yield _case(rng, int(rng.integers(8, 40)), _FANOUTS[number % len(_FANOUTS)], odd=0.4)
    for id_dtype in ("int64", "int32"):
        yield replace(_case(rng, 24, (3, 2), calls=20), id_dtype=id_dtype)
        yield replace(_case(rng, 400, (70,), hub=300, seeds=40), id_dtype=id_dtype)
        yield replace(_case(rng, 400, (15, 10), hub=300, seeds=12), id_dtype=id_dtype)
    yield _case(rng, 1500, (300,), hub=1100, seeds=4, calls=2)
    yield _case(rng, 1500, (2,), seeds=1200, calls=2)


def unusual_cases(rng: Generator, request: Request) -> Iterator[tuple[str, Case]]:
    """Yield, with their names, valid inputs that a sampler may choose to refuse."""
    if not request.convention.cycles:  # a table that is filled by cycling needs a width
        for fanouts in (ALL,), (2, ALL), (ALL, 1):
            yield "a fanout of -1", _case(rng, 20, fanouts)
        yield "a fanout of -1", _case(rng, 400, (ALL,), hub=300)
        for fanouts in (0,), (2, 0), (0, 2):
            yield "a fanout of 0", _case(rng, 20, fanouts)
    yield "a call with no seeds", replace(SIMPLEST, calls=((0,), (), (1,)))
    yield "a graph with no edges", small_case([], 3, (2, 0), 2)
    # Past 2**16 an id no longer fits 16 bits, nor a pair of ids 32.
    case, ids = _case(rng, 30, (3, 2), seeds=10), 70_000 - 1 - rng.permutation(30) * 300
    case = replace(case, centers=ids[case.centers], neighbors=ids[case.neighbors], id_dtype="int32")
    calls = tuple(tuple(ids[list(seeds)].tolist()) for seeds in case.calls)
    yield "70,000 nodes", replace(case, num_nodes=70_000, calls=calls)


def _case(
    rng: Generator,
    num_nodes: int,
    fanouts: tuple[int, ...],
    *,
    odd: float = 1,
    hub: int = 0,
    seeds: int = 0,
    calls: int = 3,
) -> Case:
    """Make a graph that has each oddity with chance ``odd``."""
    isolated, loops, parallel, unsorted, zeros, repeats = rng.random(6) < odd
    nodes = np.arange(num_nodes)
    degrees = rng.choice([1, 1, 2, 2, 3, 3, 4, 5, 6, 7], num_nodes)
    degrees[hub_id := rng.integers(1, num_nodes - 1)] = hub or rng.integers(5, num_nodes - 1)
    offered = nodes[:-1] if isolated else nodes
    if isolated:  # the last node has no edge at all, so the largest id does not tell the size
        degrees[(rng.random(num_nodes) < 0.2) & (nodes != hub_id)] = degrees[-1] = 0
    others = [offered[offered != node] for node in nodes]
    rows = [
        rng.choice(o, min(d, len(o)), replace=False) for o, d in zip(others, degrees, strict=True)
    ]
    centers = np.repeat(nodes, [len(row) for row in rows])
    neighbors = np.concatenate([np.sort(row) for row in rows])
    if loops:
        neighbors = np.where(rng.random(len(centers)) < 0.15, centers, neighbors)
    edges = np.repeat(
        np.arange(len(centers)), rng.choice([1, 1, 1, 2, 3], len(centers)) if parallel else 1
    )
    edges = rng.permutation(edges) if unsorted else edges
    scores = rng.choice([0, 0.25, 1, 1, 2, 3.5][0 if zeros else 1 :], len(edges))

    def some_seeds(call: int) -> Array:
        chosen = rng.choice(nodes, seeds or rng.integers(1, 7), replace=False)
        if call == 1:  # the rows where a slip by one shows
            chosen = rng.permutation(np.union1d(chosen, [0, hub_id, num_nodes - 1]))
        return rng.permutation([*chosen, *rng.choice(chosen, 2)]) if repeats and call else chosen

    return Case(
        centers[edges],
        neighbors[edges],
        scores,
        num_nodes,
        fanouts,
        tuple(tuple(some_seeds(call).tolist()) for call in range(calls)),
        str(rng.choice(["int32", "int64"])),
        int(rng.integers(2**30)),
    )
