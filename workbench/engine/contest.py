"""The edges that compete for one row, and the chance of each. No other row is needed."""

from bisect import bisect_right
from dataclasses import dataclass, replace

import numpy as np

from workbench._forking import cached_property
from workbench.engine.backends import NUMPY
from workbench.engine.backends.choosing import HopRule, choose, race_keys
from workbench.engine.chances import race_chances
from workbench.engine.eligibility import Eligible
from workbench.engine.engine import rule_for
from workbench.engine.hop import Hop
from workbench.engine.pools import Pool, competing
from workbench.graph.arrays import Array
from workbench.graph.ids import EdgeType
from workbench.graph.randomness import uniform

Edge = tuple[EdgeType, int]


@dataclass(frozen=True, eq=False)
class Contest:
    """A *position* counts the row's eligible edges from 0."""

    hop: Hop
    row: int

    @cached_property
    def pool(self) -> Pool:
        graph, request = self.hop.graph, self.hop.request
        own = graph.edge_sets[self.hop.edge_type]
        members = next(m for m in competing(graph, request, self.hop.number) if own in m)
        return Pool(members, request, NUMPY)

    @cached_property
    def rule(self) -> HopRule:
        return rule_for(self.pool, self.hop.number)

    @cached_property
    def eligible(self) -> Eligible:
        roots = None if self.hop.roots is None else self.hop.roots[[self.row]]
        return self.pool.filter.eligible(self.hop.frontier[[self.row]].astype(np.int64), roots)

    @property
    def count(self) -> int:
        return int(self.eligible.counts[0])

    @cached_property
    def edge_ids(self) -> Array:
        """The id in the pool of the edge at each position."""
        positions = np.arange(self.count)
        return self.eligible.index.edge_ids[self.eligible.slots(0 * positions, positions)]

    def edge_at(self, position: int) -> Edge:
        edge_id, firsts = int(self.edge_ids[position]), self.pool.first_ids
        member = bisect_right(firsts, edge_id) - 1
        return self.pool.members[member].type, edge_id - firsts[member]

    def position_of(self, edge_id: int) -> int | None:
        """Return where one of the hop's own edges stands; None if it is not eligible."""
        member = [edges.type for edges in self.pool.members].index(self.hop.edge_type)
        found = np.flatnonzero(self.edge_ids == edge_id + self.pool.first_ids[member])
        return int(found[0]) if len(found) else None

    @cached_property
    def scores(self) -> Array | None:
        return None if self.rule.scores is None else self.rule.scores[self.edge_ids].astype(float)

    @cached_property
    def picks(self) -> Array:
        """The positions that the engine takes, in order."""
        # The row keeps its number, and so its random numbers, behind rows that are empty.
        alone = self.eligible
        starts, counts = (np.pad(array, (self.row, 0)) for array in (alone.starts, alone.counts))
        return choose(replace(alone, starts=starts, counts=counts), self.rule)[1]

    def rolls(self, positions: Array) -> Array:
        """Return the random numbers of some edges in a race."""
        return uniform(self.rule.key, np.full(len(positions), self.row), positions)

    @cached_property
    def keys(self) -> Array:
        """What a draw by score without replacement sorts by, lowest first."""
        assert self.scores is not None
        if self.rule.ranks:
            return -self.scores
        return race_keys(self.scores, self.rolls(np.arange(self.count)))

    def rank_of(self, position: int) -> int:
        own = self.keys[position]
        return 1 + int((self.keys < own).sum() + (self.keys[:position] == own).sum())

    def chances(self, positions: Array) -> Array:
        """Return the chance that the row holds each of these, at least once."""
        rule, scores, count = self.rule, self.scores, self.count
        fanout = count if rule.fanout < 0 else rule.fanout
        if not (fanout and len(positions)):
            return np.zeros(len(positions))
        if rule.replaces:
            weights = np.ones(count) if scores is None else scores / (scores.max() or 1)
            return 1 - (1 - weights[positions] / (weights.sum() or 1)) ** fanout
        if scores is None:
            return np.full(len(positions), min(fanout / count, 1.0))
        runners = scores > 0
        if rule.ranks or runners.sum() <= fanout:  # nothing is left to chance
            return np.isin(positions, self.picks).astype(float)
        chances, runs = np.zeros(len(positions)), runners[positions]
        places = np.cumsum(runners)[positions[runs]] - 1
        chances[runs] = race_chances(scores[runners], places, fanout).clip(1e-12, 1 - 1e-12)
        return chances
