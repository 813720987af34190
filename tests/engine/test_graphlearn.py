"""The engine against outputs of the real GraphLearn: see tests/frameworks/graphlearn/record.py."""

import json
from pathlib import Path

import numpy as np
import pytest

import workbench as wb

RECORDED = json.loads(Path(__file__).with_name("graphlearn.json").read_text())
GRAPH = wb.Graph.from_edges(**RECORDED["graph"], weights=RECORDED["graph"]["edge_data"]["weight"])


def draw(seeds, fanouts, strategy):
    return wb.sample(GRAPH, seeds, fanouts, like="graphlearn", strategy=strategy)


@pytest.mark.parametrize("case", RECORDED["cases"], ids=lambda c: f"{c['strategy']}{c['fanouts']}")
@pytest.mark.parametrize("kind", ["nodes", "edges"])
def test_every_member_of_every_hop(case, kind):
    sample = draw(case["seeds"], case["fanouts"], case["strategy"])
    for hop, real in zip(sample.hops, case["hops"], strict=True):
        ours = getattr(hop, f"sparse_{kind}" if case["strategy"] == "full" else kind)
        for name, (dtype, values) in real[kind].items():
            member = np.asarray(getattr(ours, name))
            assert member.tolist() == values, (hop, name)
            assert member.dtype.name == dtype or name in ("offsets", "string_attrs"), name
        if "rows" in real:
            assert [row.ids.tolist() for row in hop.sparse_nodes] == real["rows"]


def ever_drawn(strategy):
    edge_ids = draw(np.arange(6).repeat(1000), [2], strategy).hops[0].edges.edge_ids
    return [np.unique(row).tolist() for row in edge_ids.reshape(6, -1)]


@pytest.mark.parametrize("strategy", ["random", "random_without_replacement"])
def test_uniform_strategies_draw_from_the_same_edges(strategy):
    assert ever_drawn(strategy) == RECORDED["ever_drawn"][strategy]
    assert "known-framework-bug" not in draw([1], [2], strategy).report.codes


@pytest.mark.parametrize(
    ("strategy", "missed"), [("edge_weight", [1, 0, 8]), ("in_degree", [1, 8])]
)
def test_graphlearn_never_draws_some_lightest_edges_and_we_warn(strategy, missed):
    """Under in_degree it does reach edge 0, whose end has more than the row's mean in-degree."""
    rows = list(zip(ever_drawn(strategy), RECORDED["ever_drawn"][strategy], strict=True))
    assert all(set(real) <= set(ours) for ours, real in rows)
    assert [edge for ours, real in rows for edge in ours if edge not in real] == missed
    assert "known-framework-bug" in draw([1], [2], strategy).report.codes


def test_graphlearn_misreads_int32_seeds_and_we_warn():
    sample = draw(np.int32(RECORDED["int32_seeds"]["seeds"]), [2], "topk")
    assert sample.hops[0].nodes.ids[0].tolist() != RECORDED["int32_seeds"]["first_row"]
    assert "known-framework-bug" in sample.report.codes
