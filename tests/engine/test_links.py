import numpy as np
import pytest

import workbench as wb
from tests.support import refused
from workbench.engine.conventions import conventions

SHOP = wb.example("shop")
GRAPH = wb.Graph.from_edges([0, 0, 1, 2], [1, 1, 0, 1], num_nodes=5, times=[1, 5, 5, 2])


@pytest.mark.parametrize(
    ("options", "edge_ids"),
    [
        ({}, [3]),
        ({"exclude": "self"}, [2, 3]),
        ({"exclude": "none"}, [0, 1, 2, 3]),
        ({"like": "pyg"}, [0, 1, 2, 3]),
        ({"like": "dgl", "exclude": "reverse"}, [3]),
        ({"exclude": ([1], [2])}, []),
    ],
)
def test_what_is_excluded_and_whether_that_leaks(options, edge_ids):
    sample = wb.sample_links(GRAPH, ([0], [1]), [-1], **options)
    assert sorted(sample.hops[0].edge_ids) == edge_ids
    assert ("target-leak" in sample.report.codes) == (len(edge_ids) > 1)


def test_the_reverse_type_is_inferred_or_given():
    assert wb.sample_links(SHOP, {"buys": ([1], [3])}, [-1]).hops[0]["rev_buys"].src.tolist() == [0]
    graph = wb.Graph.from_edges({("u", "to", "i"): ([0], [0]), ("i", "back", "u"): ([0], [0])})
    assert wb.sample_links(graph, {"to": ([0], [0])}, [-1]).num_edges == 1
    assert (
        wb.sample_links(graph, {"to": ([0], [0])}, [-1], reverse_types={"to": "back"}).num_edges
        == 0
    )


def test_with_times_earlier_history_stays_and_is_no_leak():
    sample = wb.sample_links(GRAPH, ([0], [1]), [-1], seed_times=[5])
    assert sorted(sample.hops[0].edge_ids) == [0, 3]
    assert "target-leak" not in sample.report.codes
    assert (
        "target-leak"
        in wb.sample_links(GRAPH, ([0], [1]), [-1], seed_times=[5], like="pyg").report.codes
    )


@pytest.mark.parametrize("seed_times", [None, [3, 7]])
def test_links_locate_targets_and_negatives_among_the_nodes(seed_times):
    sample = wb.sample_links(
        GRAPH, ([0, 2], [1, 1]), [2], negatives=3, strict=True, seed_times=seed_times
    )
    links, ids = sample.links, sample.node_ids
    assert (ids[links.src_index].tolist(), ids[links.dst_index].tolist()) == ([0, 2], [1, 1])
    assert ids[links.negative_index].tolist() == links.negatives.ids.tolist()
    assert 1 not in links.negatives.ids
    if seed_times:
        assert sample.request.seed_times["node"][links.negative_index].tolist() == [
            [3] * 3,
            [7] * 3,
        ]


def test_seed_edges_come_from_a_traversal():
    assert wb.sample_links(GRAPH, next(GRAPH.edge_batches(4)), [-1]).num_edges == 0


def test_typed_negatives_are_of_the_destination_type():
    negatives = wb.sample_negatives(SHOP, {"user": [0]}, 40, strict=True)
    assert (negatives.type, set(negatives.ids.ravel())) == ("item", {3, 4})
    refused("wrong-node-type", wb.sample_negatives, SHOP, {"item": [0]}, 1, edge_type="buys")


@pytest.mark.parametrize("like", conventions())
def test_negatives_are_strict_unless_like_a_framework(like):
    karate = wb.example("karate")
    barred = {0, *karate.neighbors(0, direction="out").tolist()}
    for strict in (None, False, True):
        options = {"like": like, "strict": strict}
        linked = wb.sample_links(karate, ([0], [1]), [2], negatives=30, **options).links.negatives
        for drawn in (linked, wb.sample_negatives(karate, [0], 30, **options)):
            is_strict = like == "default" if strict is None else strict
            assert barred.isdisjoint(drawn.ids.ravel().tolist()) == is_strict


def test_a_target_that_the_graph_lacks_is_no_negative():
    graph = wb.Graph.from_edges([0], [1], num_nodes=6)
    sample = wb.sample_links(graph, ([0, 5, 0], [2, 0, 3]), [1], negatives=2000)
    shares = [np.bincount(row, minlength=6) / 2000 for row in sample.links.negatives.ids]
    of_0, of_5 = [0, 0, 0, 0, 0.5, 0.5], [0, 0.25, 0.25, 0.25, 0.25, 0]
    assert np.allclose(shares, [of_0, of_5, of_0], rtol=0.15, atol=0)
    assert "false-negative" not in wb.audit(graph, sample).codes
    refused("no-negatives", wb.sample_links, graph, ([0] * 4, [2, 3, 4, 5]), [1], negatives=1)


def test_strict_negatives_that_do_not_exist():
    complete = wb.Graph.from_edges([0, 0], [1, 2])
    assert refused("no-negatives", wb.sample_negatives, complete, [1, 0], 1).evidence.nodes == (0,)
    bench = wb.Workbench(complete, targets=([0], [1]), negatives=4)
    bench.apply(bench.report["no-negatives"].fixes[0])
    assert bench.sample.links.negatives.shape == (1, 4)
    refused("invalid-weights", wb.sample_negatives, complete, [0], 1, strategy="node_weight")
