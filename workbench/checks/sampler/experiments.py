"""The graphs on which draws are counted, and how many rows each gets.

An experiment holds many copies of a few *stars*: nodes of one degree with the same neighbors in
the same order. One call thus yields hundreds of rows of one law, with no seed repeated.
"""

from collections.abc import Iterator
from math import ceil
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from workbench.checks.sampler.binomial import trials_to_see
from workbench.checks.sampler.cases import Case
from workbench.checks.sampler.laws import Law
from workbench.engine.request import Request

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


class Experiment(NamedTuple):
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
    Experiment(1, (Star(2), Star(3), Star(5), Star(10), Star(7, 3000, _TINY), Star(13, 3000))),
    Experiment(2, (Star(3), Star(4), Star(6, odd=True), Star(9), Star(7, 3000, _SKEWED)), "int32"),
    Experiment(3, (Star(2), Star(4), Star(5), Star(8), Star(64, 2000), Star(12, 3000, _TINY))),
    Experiment(5, (Star(6), Star(10), Star(17, 3000), Star(40, 2000), Star(150, 2000)), "int32"),
    Experiment(10, (Star(11, 2000), Star(25), Star(300, 4000))),
    Experiment(25, (Star(30, 1000), Star(600, 1500))),
    Experiment(1, (*(Star(degree, 1000) for degree in (4, 6, 8, 20)), Star(200, 1000)), calls=40),
    Experiment(4, tuple(Star(degree, 600) for degree in (5, 7, 9, 16, 33)), calls=10),
    Experiment(1, (Star(2),), nested=True, calls=50),
    Experiment(2, (Star(4, 2000), Star(10, 2000)), relays=1, calls=20),
    Experiment(2, (Star(5, 500),), relays=2, calls=10),
    Experiment(2, (Star(4, 200),), calls=200),
    Experiment(2, (Star(5, 1000),), calls=20, fresh=True),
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
    trials = trials_to_see(aim, min(float(chance), 0.5), level / star.degree)
    return ceil(trials / law.trials_per_row)


def _case(rng: Generator, experiment: Experiment, copies: dict[Star, int], calls: int) -> Case:
    edges: list[tuple[int, int, float]] = []
    num_nodes = pool_size = max(star.degree for star in copies)

    def add_node(neighbors: list[int], scores: list[float]) -> int:
        nonlocal num_nodes
        node, num_nodes = num_nodes, num_nodes + 1
        edges.extend(
            (node, node if n < 0 else n, s) for n, s in zip(neighbors, scores, strict=True)
        )
        return node

    seeds = []
    for star, count in copies.items():
        leaves = rng.permutation(star.degree)[_positions(star)].tolist()
        leaves[2:3] = [-1] if star.odd else leaves[2:3]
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
