"""What the counts of ``check_sampler`` rest on: one test, exact laws, and graphs to count on.

Every question is put as a count of independent trials with a known chance, so the p-value is an
exact binomial tail. Nothing rests on a normal or chi-squared approximation.

An experiment holds many copies of a few *stars*: nodes of one degree with the same neighbors in
the same order. One call thus yields hundreds of rows of one law, with no seed repeated.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import combinations, combinations_with_replacement
from math import ceil, comb, factorial, prod
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from workbench._forking import cached_property
from workbench.checks.sampler.cases import Case
from workbench.checks.sampler.worker import HopRows
from workbench.engine.request import Request
from workbench.graph.arrays import Array, pair_keys

# The test, and its power


POWER = 0.99
"""A bias counts as visible if it is caught in this share of runs."""


def p_values(hits: ArrayLike, trials: ArrayLike, chances: ArrayLike) -> Array:
    """Return twice the smaller tail: under the stated chances, ``P(p <= level) <= level``.

    >>> p_values([0, 5], 10, 0.5).round(3).tolist()
    [0.002, 1.0]
    """
    from scipy.special import bdtr, bdtrc

    counts, chances = np.asarray(hits, dtype=np.int64), np.clip(chances, 0, 1)
    tails = np.minimum(bdtr(counts, trials, chances), bdtrc(counts - 1, trials, chances))
    return np.minimum(2 * tails, 1)


@cache
def accepted(trials: int, chance: float, level: float) -> tuple[int, int]:
    """Return the fewest and the most hits whose p-value is above ``level``.

    >>> accepted(1000, 0.5, 1e-6)
    (423, 577)
    """

    def passes(hits: int) -> bool:
        return bool(p_values(hits, trials, chance) > level)

    middle = round(trials * chance)
    above = bisect_left(range(middle + 1, trials + 1), True, key=lambda hits: not passes(hits))
    return bisect_left(range(middle), True, key=passes), middle + above


def smallest_bias(trials: int, chance: float, level: float) -> float:
    """Return the least factor on ``chance`` that the test catches with ``POWER``.

    >>> round(smallest_bias(45_000, 0.1, 4e-6), 3)
    1.1
    """
    from scipy.special import bdtri

    most = accepted(trials, chance, level)[1]
    return float(bdtri(most, trials, 1 - POWER)) / chance if most < trials else np.inf


def _trials_to_see(bias: float, chance: float, level: float) -> int:
    """Return how many trials catch ``chance`` multiplied by ``bias`` with ``POWER``."""
    trials = 1000
    while (seen := smallest_bias(trials, chance, level)) > bias:
        trials = ceil(trials * min(max(((seen - 1) / (bias - 1)) ** 1.8, 1.005), 100))
    return trials


@dataclass(frozen=True, eq=False)
class Tally:
    """Event ``i`` came up in ``hits[i]`` of ``trials[i]`` trials, and has ``chances[i]``."""

    title: str
    axis: str
    labels: Array
    hits: Array
    trials: Array
    chances: Array
    level: float
    """The chance of a false alarm that the events share equally."""

    @property
    def event_level(self) -> float:
        return self.level / len(self.hits)

    @cached_property
    def p_values(self) -> Array:
        return p_values(self.hits, self.trials, self.chances)

    @cached_property
    def deviations(self) -> Array:
        """How many standard deviations each count lies from its expectation."""
        expected = self.trials * self.chances
        return abs(self.hits - expected) / np.sqrt(np.maximum(expected * (1 - self.chances), 0.01))

    def accepted(self, event: int) -> tuple[int, int]:
        """Return the fewest and the most hits that raise no alarm."""
        return accepted(int(self.trials[event]), float(self.chances[event]), self.event_level)

    def worst(self, among: Array | bool = True) -> int | None:
        """Return the event that fails by most, if any fails. One that never came up tells most."""
        failed = np.flatnonzero((self.p_values <= self.event_level) & among)
        ranked = max(failed, key=lambda i: (self.hits[i] == 0, self.deviations[i]), default=None)
        return None if ranked is None else int(ranked)


class Event(NamedTuple):
    """What was counted, in words and in code."""

    words: str
    unit: str
    code: str
    """A list with a bool for each trial, from ``calls[call][row]``: a row's sorted positions."""


@dataclass(frozen=True, eq=False)
class Alarm:
    """A count that chance does not explain."""

    code: str
    kind: str
    table: DrawTable
    tally: Tally
    index: int
    event: Event
    earlier: DrawTable | None = None
    """The table of another hop that this one moves with."""


# The exact distribution of what one row draws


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


# The experiments, and how many rows each gets


FALSE_ALARM = 5e-4
"""The most that a correct sampler's chance of failing a run can be, over all tests together."""

BIAS, LEAST_CHANCE = 1.1, 0.1
"""Enough rows are drawn to catch a neighbor of this chance that is favored by this factor."""

SHARES = {"neighbors": 0.6, "subsets": 0.1, "parts": 0.1, "pairs of rows": 0.1, "first look": 0.1}
"""How a table's part of ``FALSE_ALARM`` is divided among its tests."""


class Star(NamedTuple):
    degree: int
    rows: int = 0
    """A fixed number of rows, which tests for a coarser bias."""
    weights: tuple[float, ...] = (1, 2, 1.5)
    """Repeated along the edges."""
    odd: bool = False
    """One edge is a self-loop, and two are parallel."""


class DrawExperiment(NamedTuple):
    fanout: int
    stars: tuple[Star, ...]
    id_dtype: str = "int64"
    calls: int = 100
    relays: int = 0
    """The stars lie this many single edges away from the seeds, so a later hop draws from them."""
    nested: bool = False
    """A star's neighbors are stars like it, so two hops draw by one law."""
    fresh: bool = False


_TINY, _SKEWED = (2**-14, 2**-12, 2**-13), (1, 64, 0, 8)

EXPERIMENTS = (
    DrawExperiment(1, (Star(2), Star(3), Star(5), Star(10), Star(7, 3000, _TINY), Star(13, 3000))),
    DrawExperiment(
        2, (Star(3), Star(4), Star(6, odd=True), Star(9), Star(7, 3000, _SKEWED)), "int32"
    ),
    DrawExperiment(3, (Star(2), Star(4), Star(5), Star(8), Star(64, 2000), Star(12, 3000, _TINY))),
    DrawExperiment(
        5, (Star(6), Star(10), Star(17, 3000), Star(40, 2000), Star(150, 2000)), "int32"
    ),
    DrawExperiment(10, (Star(11, 2000), Star(25), Star(300, 4000))),
    DrawExperiment(25, (Star(30, 1000), Star(600, 1500))),
    DrawExperiment(
        1, (*(Star(degree, 1000) for degree in (4, 6, 8, 20)), Star(200, 1000)), calls=40
    ),
    DrawExperiment(4, tuple(Star(degree, 600) for degree in (5, 7, 9, 16, 33)), calls=10),
    DrawExperiment(1, (Star(2),), nested=True, calls=50),
    DrawExperiment(2, (Star(4, 2000), Star(10, 2000)), relays=1, calls=20),
    DrawExperiment(2, (Star(5, 500),), relays=2, calls=10),
    DrawExperiment(2, (Star(4, 200),), calls=200),
    DrawExperiment(2, (Star(5, 1000),), calls=20, fresh=True),
)
LEVEL = FALSE_ALARM / len(EXPERIMENTS)
"""Each experiment's part, which its tables share equally."""


def planned_cases(rng: Generator, request: Request, budget: float) -> Iterator[Case]:
    """Yield each experiment as a case. The budget multiplies the calls, or thins them out."""
    for experiment in () if request.ranks else EXPERIMENTS:  # the audit judges a ranking
        stars = [s for s in experiment.stars if request.replace or s.degree > experiment.fanout]
        level = LEVEL / (len(stars) + experiment.nested) * SHARES["neighbors"]
        rows = [star.rows or _rows(star, experiment.fanout, request, level) for star in stars]
        calls = max(ceil(experiment.calls * budget), 4)
        copies = [ceil(count / experiment.calls) for count in rows]
        yield _case(rng, experiment, dict(zip(stars, copies, strict=True)), calls)


def _positions(star: Star) -> list[int]:
    return [1 if star.odd and edge == 4 else edge for edge in range(star.degree)]


def _rows(star: Star, fanout: int, request: Request, level: float) -> int:
    weights = np.resize(star.weights if request.weighted else 1, star.degree)
    law = Law(tuple(_positions(star)), tuple(weights.tolist()), fanout, request.replace)
    in_a_row = law.singles * law.trials_per_row
    chance = law.singles[in_a_row >= LEAST_CHANCE - 1e-9].min()
    aim = BIAS - 0.002  # counts are whole, so power wavers a little as the rows are rounded up
    trials = _trials_to_see(aim, min(float(chance), 0.5), level / star.degree)
    return ceil(trials / law.trials_per_row)


def _case(rng: Generator, experiment: DrawExperiment, copies: dict[Star, int], calls: int) -> Case:
    edges: list[tuple[int, int, float]] = []
    num_nodes = pool_size = max(star.degree for star in copies)

    def add_node(neighbors: list[int], scores: list[float]) -> int:
        nonlocal num_nodes
        node, num_nodes = num_nodes, num_nodes + 1
        for neighbor, score in zip(neighbors, scores, strict=True):
            edges.append((node, node if neighbor < 0 else neighbor, score))
        return node

    seeds = []
    for star, count in copies.items():
        leaves = rng.permutation(star.degree)[_positions(star)].tolist()
        if star.odd:
            leaves[2] = -1  # a self-loop
        scores = np.resize(star.weights, star.degree).tolist()
        for _ in range(count):
            inner = [add_node(leaves, scores) for _ in leaves] if experiment.nested else leaves
            node = add_node(inner, scores)
            for _ in range(experiment.relays):
                node = add_node([node], [1])
            seeds.append(node)
    if not (experiment.nested or experiment.relays):
        edges.append((1, pool_size - 1, 1))  # leaves differ in in-degree as well as out-degree

    # Node 0 stays a leaf, as code that takes 0 for "none" would lose it. Edges are dealt out
    # position by position, so that they are unsorted but every copy lists them in the same order.
    ids = np.concatenate([[0], 1 + rng.permutation(pool_size - 1), np.arange(pool_size, num_nodes)])
    centers, neighbors, weights = map(np.array, zip(*edges, strict=True))
    first = np.unique(centers, return_index=True, return_inverse=True)
    order = np.argsort(np.arange(len(edges)) - first[1][first[2]], kind="stable")
    return Case(
        ids[centers[order]],
        ids[neighbors[order]],
        weights[order].astype(float),
        num_nodes,
        (1,) * experiment.relays + (experiment.fanout,) * (1 + experiment.nested),
        (tuple(seeds),),
        experiment.id_dtype,
        int(rng.integers(2**30)),
        calls,
        experiment.fresh,
    )


# The rows of many batches, sorted into a table for each hop and law


_shared_law = lru_cache(256)(Law)  # a law keeps what it has computed


@dataclass(frozen=True, eq=False)
class DrawTable:
    """Rows that should be independent draws by one law."""

    law: Law
    hop: int
    nodes: Array
    """``(calls, rows)``: the node that each row expands."""
    drawn: Array
    """``(calls, rows, fanout)``: the positions that each row drew, sorted."""
    neighbors: Array
    """The first row's neighbor at each position, to name it by."""

    @property
    def title(self) -> str:
        return f"degree {self.law.degree}, fanout {self.law.fanout}, hop {self.hop + 1}"

    def by_node(self) -> DrawTable:
        """Return the table with each call's rows in order of node id."""
        cells = np.arange(len(self.nodes))[:, None], np.argsort(self.nodes, axis=1)
        return replace(self, nodes=self.nodes[cells], drawn=self.drawn[cells])

    @property
    def rows(self) -> Array:
        return self.drawn.reshape(-1, self.law.fanout)

    @cached_property
    def counts(self) -> Array:
        """``(calls, rows, degree)``: in how many of a row's trials each neighbor came up."""
        rows, degree = self.rows, self.law.degree
        cells = (np.arange(len(rows))[:, None] * degree + rows).ravel()
        counts = np.bincount(cells, minlength=len(rows) * degree).reshape(*self.nodes.shape, degree)
        return np.minimum(counts, self.law.trials_per_row).astype(np.int16)

    @cached_property
    def outcomes(self) -> Array:
        """``(calls, rows)``: a hash that is equal where two rows drew the same positions."""
        return hashed(self.drawn)


def hashed(rows: Array) -> Array:
    factors = np.random.default_rng(0).integers(2**64, size=rows.shape[-1], dtype=np.uint64)
    return rows.astype(np.uint64) @ factors


def tabulate(case: Case, request: Request, batches: Sequence[Sequence[HopRows]]) -> list[DrawTable]:
    """Return the tables of batches that passed the audit, leaving out rows that had no choice."""
    edges_of, places = (
        defaultdict[int, list[int]](list),
        np.zeros(len(case.centers), dtype=np.int64),
    )
    for edge, node in enumerate(case.centers.tolist()):
        places[edge] = len(edges_of[node])
        edges_of[node].append(edge)
    keys = pair_keys(case.centers, case.neighbors, case.num_nodes)
    keys, first_edges = np.unique(keys, return_index=True)

    tables = []
    for hop, fanout in enumerate(case.fanouts):
        for law, members in _laws(case, request, edges_of, fanout):
            found = [_rows_of(batch[hop], members, fanout) for batch in batches]
            if width := min(len(nodes) for nodes, _ in found):
                nodes = np.stack([nodes[:width] for nodes, _ in found])
                ids = np.stack([ids[:width] for _, ids in found])
                wanted = pair_keys(nodes[..., None], ids, case.num_nodes)
                drawn = np.sort(places[first_edges[np.searchsorted(keys, wanted)]])
                names = case.neighbors[edges_of[nodes[0, 0]]]
                tables.append(DrawTable(law, hop, nodes, drawn, names))
    return tables


def _laws(
    case: Case, request: Request, edges_of: dict[int, list[int]], fanout: int
) -> Iterator[tuple[Law, Array]]:
    """Yield each law by which some nodes draw, with a mask of those nodes."""
    scores = request.scores(case.graph(request).edge_set())
    scores = np.ones(len(case.centers)) if scores is None else scores

    nodes_by_shape = defaultdict(list)
    for node, edges in edges_of.items():
        first: dict[int, int] = {}
        neighbors = case.neighbors[edges].tolist()
        positions = tuple(first.setdefault(n, place) for place, n in enumerate(neighbors))
        nodes_by_shape[positions, tuple(scores[edges].tolist())].append(node)

    for (positions, weights), nodes in nodes_by_shape.items():
        if np.count_nonzero(weights) > (1 if request.replace else fanout):
            members = np.zeros(case.num_nodes, dtype=bool)
            members[nodes] = True
            yield _shared_law(positions, weights, fanout, request.replace), members


def _rows_of(hop: HopRows, members: Array, fanout: int) -> tuple[Array, Array]:
    rows = np.flatnonzero(members[hop.frontier] & (np.diff(hop.indptr) == fanout))
    return hop.frontier[rows], hop.neighbors[hop.indptr[rows, None] + np.arange(fanout)]
