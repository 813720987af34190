"""The exact distribution of what one row draws."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import combinations, combinations_with_replacement
from math import comb, factorial, prod

import numpy as np

from workbench._forking import cached_property
from workbench.graph.arrays import Array

MOST_SUBSETS = 500
"""A row with no more possible outcomes has them all listed."""

Subset = tuple[int, ...]


@dataclass(frozen=True)
class Law:
    """How ``fanout`` of a node's edges are drawn: one after another, in proportion to weight.

    A neighbor is known by its *position*: where its first edge stands among the node's edges.

    >>> law = Law(positions=(0, 1, 2), weights=(1, 1, 2), fanout=2)
    >>> {subset: round(chance, 3) for subset, chance in law.subsets.items()}
    {(0, 1): 0.167, (0, 2): 0.417, (1, 2): 0.417}
    """

    positions: tuple[int, ...]
    """Each edge's neighbor. Only a law with ``subsets`` may have parallel edges."""
    weights: tuple[float, ...]
    fanout: int
    replace: bool = False

    @property
    def degree(self) -> int:
        return len(self.positions)

    @property
    def trials_per_row(self) -> int:
        """With replacement every draw is a trial of its own; without, a row is one."""
        return self.fanout if self.replace else 1

    @cached_property
    def singles(self) -> Array:
        """By position, the chance that a trial holds the neighbor."""
        if self.replace:
            return np.bincount(self.positions, self.weights, self.degree) / sum(self.weights)
        if not self.subsets:
            return np.diag(self.pairs)
        chances = np.zeros(self.degree)
        for subset, chance in self.subsets.items():
            chances[list(set(subset))] += chance
        return chances

    @cached_property
    def subsets(self) -> dict[Subset, float]:
        """The chance of every sorted row of positions; empty where there are too many."""
        if comb(self.degree + (self.fanout - 1) * self.replace, self.fanout) > MOST_SUBSETS:
            return {}
        choose = combinations_with_replacement if self.replace else combinations
        chances: dict[Subset, float] = defaultdict(float)
        for edges in choose(range(self.degree), self.fanout):
            chances[tuple(sorted(self.positions[edge] for edge in edges))] += self._chance(edges)
        return dict(chances)

    @cached_property
    def pairs(self) -> Array:
        """The chance that a row holds both of two edges; on the diagonal, that it holds the one."""
        if self.replace:
            single, k = self.singles, self.fanout
            either = 1 - (1 - np.minimum(single[:, None] + single, 1)) ** k
            held = 1 - (1 - single) ** k
            both = held[:, None] + held - either
        else:
            kinds, sizes = self._kinds
            counts, chances = np.array([*self._tallies]), np.array([*self._tallies.values()])
            mean = chances @ counts
            ordered_pairs = (counts.T * chances) @ counts - np.diag(mean)
            ways = np.maximum(np.outer(sizes, sizes) - np.diag(sizes), 1)
            both, held = (ordered_pairs / ways)[np.ix_(kinds, kinds)], (mean / sizes)[kinds]
        np.fill_diagonal(both, held)
        return both

    @cached_property
    def match(self) -> float:
        """The chance that two independent rows hold the same positions."""
        if self.subsets:
            return sum(chance**2 for chance in self.subsets.values())
        if not self.replace:
            return sum(chance**2 / self._ways(tally) for tally, chance in self._tallies.items())
        # The sum of squared multinomial terms is one coefficient of a product of series.
        powers, series = np.arange(self.fanout + 1), np.ones(1)
        factorials = np.array([float(factorial(power)) for power in powers])
        for chance in self.singles:
            series = np.convolve(series, (chance**powers / factorials) ** 2)[: len(powers)]
        return float(series[-1] * factorials[-1] ** 2)

    def _chance(self, edges: Subset) -> float:
        if self.replace:
            orders = factorial(self.fanout) / prod(map(factorial, Counter(edges).values()))
            return orders * prod(self.weights[edge] / sum(self.weights) for edge in edges)
        kinds, sizes = self._kinds
        tally = tuple(np.bincount(kinds[list(edges)], minlength=len(sizes)).tolist())
        return self._tallies.get(tally, 0) / self._ways(tally)

    # Edges of equal weight are interchangeable, so it is enough to follow how many of each kind
    # have been drawn. That keeps a hub's exact chances cheap.

    @cached_property
    def _kinds(self) -> tuple[Array, Array]:
        """Each edge's kind, and each kind's number of edges."""
        return np.unique(self.weights, return_inverse=True, return_counts=True)[1:]

    @cached_property
    def _tallies(self) -> dict[Subset, float]:
        """Without replacement, the chance of each count of drawn edges by kind."""
        weights, sizes = np.unique(self.weights), self._kinds[1]
        tallies = {(0,) * len(sizes): 1.0}
        for _ in range(self.fanout):
            before, tallies = tallies, defaultdict(float)
            for tally, chance in before.items():
                left = (sizes - tally) * weights
                for kind in np.flatnonzero(left):
                    after = (*tally[:kind], tally[kind] + 1, *tally[kind + 1 :])
                    tallies[after] += float(chance * left[kind] / left.sum())
        return tallies

    def _ways(self, tally: Subset) -> int:
        return prod(map(comb, self._kinds[1].tolist(), tally))
