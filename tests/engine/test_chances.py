"""The chance that the screen states is the share of draws that hold the edge."""

from itertools import permutations

import numpy as np
import pytest

import workbench as wb
from workbench.engine.replay import Contest, race_chances


@pytest.mark.parametrize("weights", [[1, 2, 3, 4, 9], [1e-200, 1, 1, 1e200], [5, 5, 5, 1e-9, 1e-9]])
@pytest.mark.parametrize("fanout", [1, 2, 3])
def test_a_race_against_every_order_of_drawing(weights, fanout):
    weights, expected = np.array(weights, float), np.zeros(len(weights))
    for order in permutations(range(len(weights)), fanout):
        left = [np.delete(weights, order[:n]).sum() for n in range(fanout)]
        expected[[*order]] += np.prod(weights[[*order]] / left)
    assert race_chances(weights, np.arange(len(weights)), fanout) == pytest.approx(
        expected, abs=1e-4
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"replace": True},
        {"strategy": "weighted"},
        {"strategy": "weighted", "replace": True},
        {"strategy": "weighted", "like": "pyg"},
        {"strategy": "topk"},
    ],
    ids=str,
)
@pytest.mark.parametrize(("degree", "fanout"), [(6, 5), (6, -1), (300, 15), (300, 120)])
def test_chances_against_the_engines_own_draws(options, degree, fanout):
    weights = np.r_[0, 0, np.random.default_rng(0).lognormal(0, 2, degree - 2)]
    graph, rows = wb.Graph.from_edges(range(1, degree + 1), [0] * degree, weights=weights), 2000
    hop = wb.sample(graph, [0] * rows, [fanout], **options).hops[0]
    held = np.unique(hop.sparse_edges.indices[:, 0] * degree + hop.edge_ids) % degree
    asked = np.r_[0, 1, np.argsort(weights)[[degree // 2, -2, -1]]]
    shares = np.bincount(held, minlength=degree)[asked] / rows
    assert Contest(hop, 0).chances(asked) == pytest.approx(shares, abs=0.04)
