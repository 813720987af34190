"""Rules that depend on the strategy: what is ranked highest, and what weighs nothing."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench as wb
from tests.checks.batch.support import clean, only

TINY, SHOP = wb.example("tiny"), wb.example("shop")
RANKED = "each row holds its highest edges"


@pytest.mark.parametrize(("strategy", "right", "wrong"), [("topk", 2, 3), ("recent", 6, 4)])
def test_a_lower_edge_in_place_of_a_higher(strategy, right, wrong):
    first = 1 if strategy == "topk" else 2
    assert RANKED in clean(wb.audit(TINY, [{0: [right, first]}], strategy=strategy)).checked
    found = only("not-top-ranked", wb.audit(TINY, [{0: [first, wrong]}], strategy=strategy))
    assert found.evidence.nodes == (0,) and f"{TINY.names[right]}→0" in found.message


def test_ties_and_edges_that_are_not_eligible():
    for tied in (4, 6):
        clean(wb.audit(TINY, [{0: [1, 2, 3, tied]}], strategy="topk", fanouts=[4]))
    for limit in ({"exclude": ([1], [0])}, {"targets": ([0], [1])}):
        clean(wb.audit(TINY, [{0: [2]}], strategy="topk", fanouts=[1], **limit))
    clean(wb.audit(TINY, [{0: [4]}], strategy="recent", seed_times=8))
    only("not-top-ranked", wb.audit(TINY, [{0: [5]}], strategy="recent", seed_times=8))


def test_parallel_edges_are_told_apart_by_their_ids():
    clean(wb.audit(TINY, [([7, 2], [1, 1])], strategy="topk"))
    clean(wb.audit(TINY, [([7, 2], [1, 1], [8, 7])], strategy="topk"))
    only("not-top-ranked", wb.audit(TINY, [([7, 2], [1, 1], [8, 6])], strategy="topk"))


def test_types_that_share_a_fanout_share_the_ranking():
    ends = {("a", "x", "a"): ([1], [0]), ("a", "y", "a"): ([2], [0])}
    graph = wb.Graph.from_edges(ends, weights={"x": [1], "y": [2]})
    asked = {"like": "graphbolt", "strategy": "topk", "fanouts": [1]}
    clean(wb.audit(graph, [{"y": ([2], [0])}], **asked))
    only("not-top-ranked", wb.audit(graph, [{"x": ([1], [0])}], **asked))


def test_a_graph_with_nothing_to_rank_by():
    report = wb.audit(wb.Graph.from_edges([1, 2], [0, 0]), [{0: [2]}], strategy="topk")
    assert "weights" in clean(report).unchecked["the ranking"]


@settings(max_examples=100)
@given(state=st.integers(0, 10**6), with_ids=st.booleans())
def test_any_row_is_judged_as_sorting_would(state, with_ids):
    rng = np.random.default_rng(state)
    weights, chosen = rng.integers(0, 4, 6), rng.permutation(6)[:3]
    graph = wb.Graph.from_edges(range(1, 7), [0] * 6, weights=weights)
    hop = (chosen + 1, [0] * 3, chosen)[: 2 + with_ids]
    is_right = sorted(weights[chosen]) == sorted(weights)[3:]
    assert wb.audit(graph, [hop], strategy="topk", fanouts=[3]).ok == is_right


def test_with_seed_times_a_tie_goes_to_the_oldest_edge():
    graph = wb.Graph.from_edges([1, 2], [0, 0], weights=[1, 1], times=[5, 3])
    assert wb.sample(graph, [0], [1], strategy="topk").hops[0].src.tolist() == [1]
    assert wb.sample(graph, [0], [1], strategy="topk", seed_times=9).hops[0].src.tolist() == [2]


@pytest.mark.parametrize("fanouts", [None, [7]])
def test_with_replacement_pyg_has_no_row_to_fill(fanouts):
    graph = wb.Graph.from_edges([1, 2, 3], [0, 0, 0], weights=[1, 0, 0])
    asked = {"like": "pyg", "strategy": "weighted", "fanouts": fanouts}
    only("zero-weight-edge", wb.audit(graph, [{0: [1] * 6 + [2]}], replace=True, **asked))
    clean(wb.audit(graph, [{0: [1] * 7}], replace=True, **asked))
    clean(wb.audit(graph, [{0: [1, 2, 3]}], replace=False, **asked))
    clean(wb.audit(graph, [{0: [1, 2, 3]}], replace=True, **{**asked, "fanouts": fanouts and [-1]}))


def test_graphlearns_full_takes_every_edge_for_a_fanout_of_0():
    asked = {"like": "graphlearn", "strategy": "full", "fanouts": [{"buys": 0}]}
    sample = wb.sample(SHOP, {"user": [0]}, **asked)
    assert sample.num_edges == 4
    clean(wb.audit(SHOP, sample, **asked))
