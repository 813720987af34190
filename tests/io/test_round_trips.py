"""Conversions that need no framework: networkx and scipy."""

import sys

import numpy as np
import pytest

import workbench as wb
from tests.io.support import pairs
from tests.support import refused


def described(graph):
    data = [column.tolist() for column in graph.edge_data.values()]
    return sorted(zip(pairs(graph), graph.weights, graph.times, *data, strict=True))


def test_networkx_round_trip_keeps_everything():
    tiny = wb.example("tiny")
    back = wb.load(tiny.to_networkx())
    assert described(back) == described(tiny)
    for name, column in tiny.node_data.items():
        np.testing.assert_array_equal(back.node_data[name], column)


def test_networkx_gets_names_and_types():
    assert "Medici" in wb.example("florentine").to_networkx()
    shop = wb.example("shop").to_networkx()
    assert (len(shop), shop.number_of_edges()) == (10, 24)
    first = shop.edges[("user", "u0"), ("item", "tea"), ("buys", 0)]
    assert first == {"weight": 5, "time": 1, "edge_type": "buys"}


def test_scipy_round_trip_keeps_the_edge_order():
    tiny = wb.example("tiny")
    back = wb.load(tiny.to_scipy())
    assert (back.num_nodes, pairs(back), list(back.weights)) == (
        10,
        pairs(tiny),
        list(tiny.weights),
    )
    refused("ambiguous-type", wb.example("shop").to_scipy)


@pytest.mark.parametrize("like", ["default", "pyg", "graphlearn"])
def test_a_sample_holds_each_drawn_edge(like):
    tiny = wb.example("tiny")
    sample = wb.sample(tiny, [0, 1], [3, 3], like=like)
    drawn = {
        edge for hop in sample.hops for edge in zip(hop.src, hop.dst, hop.edge_ids, strict=True)
    }
    network, matrix = sample.to_networkx(), sample.to_scipy()
    assert set(network.edges) == drawn
    assert [node for node, seed in network.nodes(data="seed") if seed] == [0, 1]
    entries = zip(
        sample.node_ids[matrix.row], sample.node_ids[matrix.col], matrix.data, strict=True
    )
    assert set(entries) == {(src, dst, tiny.weights[edge]) for src, dst, edge in drawn}


def test_an_edge_that_two_hops_draw_stands_once():
    sample = wb.sample(wb.Graph.from_edges([1], [0]), [0], [1, 1])
    assert (sample.num_edges, sample.to_scipy().toarray().tolist()) == (2, [[0, 0], [1, 0]])


def test_a_missing_framework_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "dgl", None)
    assert "dgl" in refused("backend-unavailable", wb.example("tiny").to_dgl).message


@pytest.mark.parametrize("method", ["to_pyg", "to_dgl"])
@pytest.mark.parametrize(
    ("features", "words"),
    [
        (["stock", "prize"], "'prize', but the nodes have 'label', 'weight', 'stock', 'price'"),
        (["fruit"], "does not hold numbers"),
        (3, "names 3"),
        ({"stock", "price"}, "no order"),
    ],
)
def test_features_must_name_columns_of_numbers(method, features, words):
    export = getattr(wb.example("tiny"), method)
    assert words in refused("invalid-argument", export, features=features).message
