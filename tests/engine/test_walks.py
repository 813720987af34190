"""Walks, against their exact transition chances."""

from collections import Counter

import numpy as np
import pytest

import workbench as wb
from tests.support import refused

TINY, KARATE, MISERABLES = map(wb.example, ("tiny", "karate", "les_miserables"))
WAYS = [
    {},
    {"strategy": "weighted"},
    {"p": 0.25, "q": 4},
    {"p": 3, "q": 0.5, "strategy": "weighted", "restart": 0.2},
    {"p": 1e6, "q": 1e6},  # nearly every try fails, so the whole row is weighed
]


@pytest.mark.parametrize("options", WAYS)
def test_the_second_step_has_node2vecs_chances(options):
    (src, dst), restart = MISERABLES.edges(), options.get("restart", 0)
    walks = wb.sample_walks(MISERABLES, [0] * 60_000, 2, backend="numba", **options).walks
    for middle in {*walks[:, 1].tolist()} - {0}:
        seen, exact = Counter(walks[walks[:, 1] == middle, 2].tolist()), np.zeros(77)
        for edge in np.flatnonzero(src == middle):
            is_beside = dst[edge] in dst[src == 0]
            divisor = (
                options.get("p", 1) if dst[edge] == 0 else 1 if is_beside else options.get("q", 1)
            )
            exact[dst[edge]] += (MISERABLES.weights[edge] if "strategy" in options else 1) / divisor
        exact *= (1 - restart) / exact.sum()
        exact[0] += restart
        expected, counts = seen.total() * exact, np.array([seen[node] for node in range(77)])
        assert (abs(counts - expected) <= 4.5 * np.sqrt(expected * (1 - exact)) + 1).all()


@pytest.mark.parametrize("backend", ["numpy", "numba"])
@pytest.mark.parametrize("direction", ["out", "in"])
@pytest.mark.parametrize(("options", "near"), [({}, 2), ({"q_direction": "forward"}, 3)])
def test_on_a_directed_graph_q_spares_a_node_with_an_edge_back(options, near, direction, backend):
    ends = [0, 1, 1, 2, 0, 3], [1, 2, 3, 0, 3, 3]
    graph = wb.Graph.from_edges(*(ends if direction == "out" else ends[::-1]))
    options = {"q": 100, "direction": direction, "backend": backend, **options}
    walked = wb.sample_walks(graph, [0] * 4000, 2, **options)
    assert 0.98 < (walked.walks[walked.walks[:, 1] == 1, 2] == near).mean() < 0.998
    (bench := wb.Workbench(walked)).update()
    assert np.array_equal(bench.sample.walks, walked.walks)


@pytest.mark.parametrize("options", [*WAYS, {"direction": "in", "strategy": "degree", "q": 2}])
@pytest.mark.parametrize("graph", [TINY, MISERABLES])
def test_the_back_ends_agree_and_the_hops_are_the_walks(graph, options):
    seeds = np.arange(1500) % graph.num_nodes
    plain, fast = (
        wb.sample_walks(graph, seeds, 5, backend=b, **options) for b in ("numpy", "numba")
    )
    assert np.array_equal(plain.walks, fast.walks) and wb.compare(plain, fast).same_edges
    assert plain.walks.shape == (1500, 6) and plain.walks[:, 0].tolist() == seeds.tolist()
    for step, hop in enumerate(plain.hops):
        assert hop.frontier.tolist() == [
            node for node in plain.walks[:, step].tolist() if node >= 0
        ]
    assert wb.audit(graph, plain).ok


def test_dead_ends_zero_weights_restarts_and_dtypes():
    graph = wb.Graph.from_edges([0, 1], [1, 2], weights=[1, 0], num_nodes=200, id_dtype="int32")
    for backend in ("numpy", "numba"):
        walked = wb.sample_walks(graph, [0, 9], 3, strategy="weighted", backend=backend)
        assert walked.walks.tolist() == [[0, 1, -1, -1], [9, -1, -1, -1]]
        assert walked.walks.dtype == "int32" and walked.report["no-neighbors"].evidence.nodes == (
            9,
        )
        assert wb.sample_walks(graph, [2], 2, restart=1, backend=backend).walks.tolist() == [
            [2] * 3
        ]
        assert wb.sample_walks(graph, [], 2, backend=backend).walks.shape == (0, 3)
    assert wb.sample(graph, [0], [1]).walks is None


@pytest.mark.parametrize(
    "options",
    [
        {"p": 0},
        {"q": "a"},
        {"restart": 1.5},
        {"p": np.nan},
        {"q_direction": "in"},
        {"strategy": "topk"},
        {"length": 0},
    ],
)
def test_bad_options_are_named(options):
    found = refused("invalid-argument", wb.sample_walks, TINY, [0], **{"length": 2, **options})
    assert found.evidence.argument in options


def test_what_cannot_be_walked_is_refused():
    refused("invalid-argument", wb.sample_walks, wb.example("shop"), {"user": [0]}, 2)
    refused("invalid-argument", wb.sample, TINY, [0], [2], scheme="walks")
    refused("too-large", wb.sample_walks, TINY, [0], 10**9)
    refused("backend-unavailable", wb.sample_walks, TINY, [0], 2, backend="cupy")


def test_golden_vectors():
    assert [
        wb.sample_walks(MISERABLES, [10], 6, random_state=7, **o).walks[0].tolist() for o in WAYS
    ] == GOLDEN


GOLDEN = [
    [10, 37, 35, 29, 36, 35, 10],
    [10, 28, 10, 38, 34, 29, 37],
    [10, 37, 10, 24, 68, 75, 68],
    [10, 28, 10, 38, 34, 36, 29],
    [10, 37, 35, 29, 36, 35, 10],
]
