"""One input to a sampler, and the rules that the sampler claims to follow."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from workbench.graph import Graph
from workbench.graph.arrays import Array
from workbench.graph.types import Direction
from workbench.sampling.conventions import Convention, Strategy
from workbench.sampling.fanouts import reorder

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


@dataclass(frozen=True)
class Rules:
    """The options of ``check_sampler``, with the convention's defaults filled in."""

    convention: Convention
    strategy: Strategy
    replace: bool
    direction: Direction

    @property
    def ranks(self) -> bool:
        """Whether the draw takes the highest scores, and so is not random."""
        return self.strategy in ("topk", "recent")

    @property
    def options(self) -> dict[str, Any]:
        """The keywords of ``audit`` and ``sample``."""
        return {
            "like": self.convention.name,
            "strategy": self.strategy,
            "replace": self.replace,
            "direction": self.direction,
        }

    def columns(self, case: Case) -> dict[str, Array]:
        """Return the edges as ``from_edges`` takes them, with only the scores that are read."""
        ends = case.neighbors, case.centers
        src, dst = ends if self.direction == "in" else ends[::-1]
        columns = {"src": src, "dst": dst}
        if self.strategy in ("weighted", "topk"):
            columns["weights"] = case.scores
        elif self.strategy == "recent":
            columns["times"] = case.scores
        return columns

    def graph(self, case: Case) -> Graph:
        columns: dict[str, Any] = self.columns(case)
        return Graph.from_edges(**columns, num_nodes=case.num_nodes, id_dtype=case.id_dtype)

    def fanouts(self, case: Case) -> list[int]:
        """Return the fanouts as the convention's user would type them."""
        return reorder(case.fanouts, self.convention)


def small_case(edges: list[tuple[int, int]], num_nodes: int, seeds: Seeds, fanout: int) -> Case:
    """Return one call of one hop on the edges ``(center, neighbor)``."""
    centers, neighbors = np.array(edges, dtype=np.int64).reshape(-1, 2).T
    return Case(centers, neighbors, np.ones(len(edges)), num_nodes, (fanout,), (seeds,))
