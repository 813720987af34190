"""One input to a sampler."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from workbench.engine.fanouts import reorder
from workbench.engine.request import Request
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
