"""Draws against exact probabilities. The random state is fixed, so none of this is flaky."""

from collections import Counter
from itertools import permutations, product
from math import prod

import numpy as np
import pytest
from scipy.stats import chisquare

import workbench as wb
from workbench.engine.backends.arrays import floyd, log

ROWS = 30_000


def star(weights):
    """Node 0 has one in-edge from each of 1, 2, ..."""
    return wb.Graph.from_edges(np.arange(len(weights)) + 1, [0] * len(weights), weights=weights)


def draws(graph, fanout, **options):
    return wb.sample(graph, np.zeros(ROWS, int), [fanout], **options).hops[0].edges.edge_ids


def assert_follows(outcomes, chances):
    seen = Counter(outcomes)
    assert set(seen) <= {outcome for outcome, chance in chances.items() if chance}
    observed, expected = zip(
        *((seen[o], c * seen.total()) for o, c in chances.items() if c), strict=True
    )
    assert chisquare(observed, expected).pvalue > 1e-4


def subset_chances(weights, size):
    chances = Counter()
    for order in permutations(range(len(weights)), size):
        left = [sum(weights) - sum(weights[i] for i in order[:step]) for step in range(size)]
        chances[frozenset(order)] += prod(
            weights[i] / total for i, total in zip(order, left, strict=True)
        )
    return chances


@pytest.mark.parametrize("fanout", [1, 2, 4])
@pytest.mark.parametrize("strategy", ["uniform", "weighted"])
def test_subsets_without_replacement(strategy, fanout):
    weights = [1, 2, 3, 4, 0, 6]
    chances = subset_chances(weights if strategy == "weighted" else [1] * 6, fanout)
    assert_follows(
        map(frozenset, draws(star(weights), fanout, strategy=strategy).tolist()), chances
    )


@pytest.mark.parametrize("strategy", ["uniform", "weighted"])
def test_pairs_with_replacement_are_independent(strategy):
    weights = np.array([1, 2, 0, 5])
    shares = weights / 8 if strategy == "weighted" else [0.25] * 4
    chances = {pair: shares[pair[0]] * shares[pair[1]] for pair in product(range(4), repeat=2)}
    assert_follows(
        map(tuple, draws(star(weights), 2, strategy=strategy, replace=True).tolist()), chances
    )


@pytest.mark.parametrize("scale", [1e-300, 1e300])
@pytest.mark.parametrize("replace", [False, True])
def test_extreme_weights_keep_their_ratio(scale, replace):
    drawn = draws(star([scale, 3 * scale]), 1, strategy="weighted", replace=replace)
    assert_follows(drawn.ravel().tolist(), {0: 0.25, 1: 0.75})


def test_degree_follows_the_neighbors_degree_against_the_direction():
    graph = wb.Graph.from_edges([1, 2, 2, 2], [0, 0, 3, 4])
    assert_follows(draws(graph, 1, strategy="degree").ravel().tolist(), {0: 0.25, 1: 0.75})


def test_exclusion_and_time_leave_the_rest_uniform():
    graph = wb.Graph.from_edges([1, 2, 3, 4, 5, 6], [0] * 6, times=[3, 9, 1, 2, 4, 0])
    drawn = draws(graph, 2, seed_times=5, exclude=([4], [0]))
    assert_follows(map(frozenset, drawn.tolist()), subset_chances([1, 0, 1, 0, 1, 1], 2))


def test_rows_hops_and_states_are_independent():
    graph, chances = star([1] * 4), dict.fromkeys(product(range(4), repeat=2), 1 / 16)
    first, second = (h.edge_ids[:ROWS] for h in wb.sample(graph, [0] * ROWS, [1, 1]).hops)
    other = draws(graph, 1, random_state=1).ravel()
    for a, b in ((first[::2], first[1::2]), (first, second), (first, other)):
        assert_follows(zip(a.tolist(), b.tolist(), strict=True), chances)


def test_floyd_without_a_loop_is_floyd():
    counts = np.arange(13, 60).repeat(20)
    for count, rolls, picks in zip(
        counts, *floyd(counts, 12, 7, np.arange(len(counts))), strict=True
    ):
        chosen = []
        for last, roll in enumerate(rolls, count - 12):
            chosen.append(last if roll in chosen else roll)
        assert picks.tolist() == chosen


def test_the_portable_log_is_accurate():
    x = np.concatenate([np.geomspace(2.0**-53, 1, 2000), 1 - np.geomspace(2.0**-53, 0.5, 2000)])
    np.testing.assert_allclose(log(x), np.log(x), rtol=2e-15)


@pytest.mark.parametrize(
    ("strategy", "strict", "shares"),
    [
        ("uniform", False, [1, 1, 1, 1, 1]),
        ("uniform", True, [0, 0, 1, 0, 1]),
        ("degree", False, [0, 2, 1, 1, 2]),
        ("degree", True, [0, 0, 1, 0, 2]),
        ("weighted", True, [0, 0, 3, 0, 5]),
    ],
)
def test_negatives(strategy, strict, shares):
    weights = {"weight": [1, 2, 3, 4, 5]}
    graph = wb.Graph.from_edges([0, 0, 0, 1, 1, 2], [1, 1, 3, 2, 4, 4], node_data=weights)
    drawn = wb.sample_negatives(graph, [1, 0, 2], ROWS, strategy=strategy, strict=strict)
    assert_follows(drawn.ids[1].tolist(), {n: s / sum(shares) for n, s in enumerate(shares)})


@pytest.mark.parametrize("backend", ["numpy", "numba"])
@pytest.mark.parametrize("unit", [5e-324, np.exp(-720), 2.0**-901, 1e300])
def test_weights_of_any_size_keep_their_proportions(backend, unit):
    graph = wb.Graph.from_edges([1, 2, 3], [0, 0, 0], weights=np.array([1, 1, 2]) * unit)
    drawn = wb.sample(graph, [0] * 9000, [1], strategy="weighted", backend=backend)
    assert np.bincount(drawn.hops[0].edge_ids) == pytest.approx([2250, 2250, 4500], abs=200)
