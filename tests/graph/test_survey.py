import json

from hypothesis import given
from hypothesis import strategies as st

import workbench as wb

NODES = st.integers(0, 5)


@given(st.lists(st.tuples(NODES, NODES), min_size=1, max_size=14))
def test_each_trait_names_exactly_its_edges_and_nodes(edges):
    report = wb.Graph.from_edges(*zip(*edges, strict=True), num_nodes=6).report
    expected = {
        "self-loops": [i for i, (a, b) in enumerate(edges) if a == b],
        "parallel-edges": [i for i, edge in enumerate(edges) if edge in edges[:i]],
        "one-way-edges": [i for i, (a, b) in enumerate(edges) if (b, a) not in edges],
        "isolated-nodes": [n for n in range(6) if not any(n in edge for edge in edges)],
    }
    found = {d.code: list(d.evidence.edge_ids or d.evidence.nodes) for d in report}
    assert found == {code: ids for code, ids in expected.items() if ids} | {
        "degree-distribution": []
    }


def test_the_degree_distribution_is_plain_data():
    found = wb.example("tiny").report["degree-distribution"]
    spread = json.loads(json.dumps(found.to_dict()))["evidence"]["details"]["in"]
    assert spread == {"least": 0, "median": 1, "mean": 1.7, "most": 6, "histogram": [2, 4, 3, 1]}


def test_weights_that_cannot_be_sampled():
    graph = wb.Graph.from_edges([0] * 4, [1] * 4, weights=[0, -1, float("nan"), 2])
    assert graph.report["unusable-weights"].evidence.edge_ids == (1, 2)
    assert "unusable-weights" not in wb.example("tiny").report.codes


def test_reverses_are_looked_for_under_the_reverse_type():
    buys = {("user", "buys", "item"): ([0, 1], [0, 0])}
    assert wb.Graph.from_edges(buys).report["one-way-edges"].evidence.count == 2
    for name in ("rev_buys", "bought_by"):
        graph = wb.Graph.from_edges(buys | {("item", name, "user"): ([0, 0], [1, 0])})
        assert graph.report.codes == {"degree-distribution"}
