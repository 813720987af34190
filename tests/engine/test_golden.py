"""Saved settings depend on these draws. A change that moves one breaks users' work."""

import numpy as np
import pytest

import workbench as wb
from workbench.graph.randomness import Purpose, stream, uniform

GRAPH = wb.example("power_law", num_nodes=30)
EDGE_IDS = {
    ("uniform", False): [102, 110, 13, 37, 152, 247, 9, 230, 275, 74],
    ("uniform", True): [110, 110, 13, 37, 152, 37, 46, 19, 222, 274],
    ("weighted", False): [102, 252, 149, 220, 37, 152, 32, 209, 53, 203],
    ("weighted", True): [110, 149, 28, 37, 152, 37, 35, 35, 204, 227],
    ("degree", False): [102, 149, 252, 220, 106, 37, 0, 200, 209, 242],
    ("degree", True): [149, 149, 13, 37, 106, 37, 60, 232, 272, 62],
}


def test_the_hash():
    assert stream(0, Purpose.NEIGHBORS, 0, 0) == 0x68AC638DA2EDDA0C
    assert uniform(1, np.array([0, 2**40]), np.array([0, 3])).tolist() == [
        0.3681895156516696,
        0.3540528959377319,
    ]


@pytest.mark.parametrize(("strategy", "replace"), EDGE_IDS)
def test_neighbors(strategy, replace):
    options = {"strategy": strategy, "replace": replace, "random_state": 2024, "backend": "numpy"}
    first, second = wb.sample(GRAPH, [0, 7], [3, 2], **options).hops
    assert [*first.edge_ids, *second.edge_ids[-4:]] == EDGE_IDS[strategy, replace]


def test_negatives_and_shuffling():
    assert wb.sample_negatives(GRAPH, [0], 5, strict=True).ids.tolist() == [[19, 5, 29, 21, 27]]
    assert next(GRAPH.node_batches(5, order="shuffle")).ids.tolist() == [16, 21, 28, 29, 25]
