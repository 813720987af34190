import numpy as np
import pytest

import workbench as wb
from tests.support import refused

SHOP = wb.example("shop")
ONE_WAY = wb.Graph.from_edges({("user", "buys", "item"): ([0, 1], [4, 4])})


def test_fanouts_by_edge_type_in_either_spelling():
    hops = [{"buys": 0, "rev_buys": 2}, {"buys": 1, "rev_buys": 0}]
    for fanouts, like in (
        (hops, None),
        (hops[::-1], "dgl"),
        ({"buys": [0, 1], "rev_buys": [2, 0]}, "pyg"),
    ):
        first, second = wb.sample(SHOP, {"user": [1]}, fanouts, like=like).hops
        assert first["rev_buys"].src.tolist() == [0, 3]
        assert second["user", "buys", "item"].dst.tolist() == [0, 3]
        assert first["buys"].num_edges == second["rev_buys"].num_edges == 0


def test_bare_accessors_raise_where_types_are_several():
    sample = wb.sample(SHOP, {"user": [1]}, [2])
    for bare in (
        lambda: sample.hops[0].src,
        lambda: sample.node_ids,
        lambda: wb.sample(SHOP, [1], [2]),
    ):
        refused("ambiguous-type", bare)
    assert sample.node_ids_of("item").tolist() == [0, 3]


def test_graphlearn_follows_one_edge_type_a_hop():
    sample = wb.sample(
        SHOP, {"user": [1]}, [{"buys": 3}, {"rev_buys": 2}], like="graphlearn", strategy="topk"
    )
    assert sample.hops[0].nodes.ids.tolist() == [[0, 3, 0]]
    assert sample.hops[1].nodes.shape == (3, 2)
    refused("invalid-fanout", wb.sample, SHOP, {"user": [1]}, [3], like="graphlearn")


def test_graphbolt_shares_one_fanout_among_edge_types():
    graph = wb.Graph.from_edges(
        {("a", "x", "c"): ([0, 1, 2], [0] * 3), ("b", "y", "c"): ([5, 6], [0] * 2)}
    )
    assert wb.sample(graph, {"c": [0]}, [2], like="dgl").num_edges == 4
    hop = wb.sample(graph, {"c": [0] * 50}, [2], like="graphbolt").hops[0]
    assert (hop["x"].sparse_nodes.offsets + hop["y"].sparse_nodes.offsets).tolist() == [2] * 50
    assert set(zip(hop["y"].src.tolist(), hop["y"].edge_ids.tolist(), strict=True)) == {
        (5, 0),
        (6, 1),
    }


def test_a_shared_fanout_meets_a_bug_in_graphbolt():
    shared, each = ([2], [{"buys": 2, "rev_buys": 2}])
    assert wb.sample(SHOP, {"user": [0]}, shared, like="graphbolt").report.codes == {
        "known-framework-bug"
    }
    assert wb.sample(SHOP, {"user": [0]}, each, like="graphbolt").report.codes == set()


def test_a_missing_fanout_and_its_fix():
    found = refused("missing-fanout", wb.sample, SHOP, {"user": [1]}, {"rev_buys": [2, 2]})
    assert wb.sample(SHOP, {"user": [1]}, **found.fixes[0].settings).hops[1]["buys"].fanout == 0


def test_ids_of_the_wrong_type():
    found = refused("wrong-node-type", wb.sample, ONE_WAY, {"user": [4]}, [2])
    assert wb.sample(ONE_WAY, fanouts=[2], **found.fixes[0].settings).report.codes == set()
    refused("id-out-of-range", wb.sample, ONE_WAY, {"user": [9]}, [2])
    refused("unknown-type", wb.sample, ONE_WAY, {"shop": [0]}, [2])


def test_a_type_that_no_edge_reaches():
    assert (
        wb.sample(ONE_WAY, {"user": [0]}, [2]).report["unreached-type"].evidence.node_type == "item"
    )
    assert wb.sample(SHOP, {"user": [0]}, [2]).report.codes == set()


@pytest.mark.parametrize(("like", "drawn"), [("default", [2]), ("graphbolt", [2]), ("pyg", [2, 1])])
def test_a_tie_follows_the_convention(like, drawn):
    graph = wb.Graph.from_edges([1, 2, 3], [0, 0, 0], times=[5, 4, 6])
    assert wb.sample(graph, [0], [-1], like=like, seed_times=[5]).hops[0].src.tolist() == drawn


def test_each_root_carries_its_own_time_through_the_hops():
    graph = wb.Graph.from_edges([1, 2, 3], [0, 1, 1], times=[1, 2, 8])
    sample = wb.sample(graph, [0, 0], [-1, -1], like="pyg", seed_times=[3, 9])
    assert sample.node_ids.tolist() == [0, 0, 1, 1, 2, 2, 3]
    assert sample.roots.tolist() == [0, 1, 0, 1, 0, 1, 1]
    assert sample.report.codes == set()


def test_times_are_compared_exactly():
    graph = wb.Graph.from_edges([1, 2], [0, 0], times=[2**53, 2**53 + 1])
    assert wb.sample(graph, [0], [-1], seed_times=[2**53 + 1]).hops[0].src.tolist() == [1]
    assert wb.sample(graph, [0], [-1], seed_times=[2.0**53], like="pyg").hops[0].src.tolist() == [1]
    dated = wb.Graph.from_edges(
        [1, 2], [0, 0], times=np.array(["2020-01-02T00:00:01", "2020-01-01"], "M8[ns]")
    )
    assert wb.sample(dated, [0], [1], seed_times="2020-01-02", strategy="recent").hops[
        0
    ].src.tolist() == [2]


def test_invalid_times():
    timed = wb.Graph.from_edges([1], [0], times=[1])
    refused("invalid-times", wb.sample, wb.Graph.from_edges([1], [0]), [0], [1], seed_times=[1])
    refused("invalid-times", wb.sample, wb.Graph.from_edges([1], [0]), [0], [1], strategy="recent")
    refused("invalid-times", wb.sample, timed, [0], [1], seed_times=[np.nan])
    refused("invalid-times", wb.sample, timed, [0], [1], seed_times=["2020-01-01"])
    refused("invalid-argument", wb.sample, timed, [0], [1], seed_times=[1, 2])
