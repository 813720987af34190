import numpy as np
import pytest

import workbench as wb
from tests.support import refused

from_edges = wb.Graph.from_edges


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("int8", "int8"),
        ("int32", "int32"),
        ("uint8", "int16"),
        ("uint64", "int64"),
        ("float32", "int64"),
    ],
)
def test_from_edges_keeps_the_ids_and_their_dtype(given, kept):
    graph = from_edges(np.array([5, 0], given), np.array([2, 2], given))
    src, dst = graph.edges()
    assert (src.tolist(), dst.tolist(), graph.num_nodes) == ([5, 0], [2, 2], 6)
    assert graph.id_dtype == src.dtype == graph.neighbors(2).dtype == kept


def test_a_graph_is_immutable():
    src, weights = np.array([0, 1], "int32"), np.array([1.0, 2.0])
    graph = from_edges(src, [1, 0], weights=weights)
    src[0] = weights[0] = 9
    assert (graph.edges()[0][0], graph.weights[0]) == (0, 1)
    for array in (*graph.edges(), graph.weights, graph.degrees(), graph.names):
        assert not array.flags.writeable


def test_neighbors_and_degrees_count_parallel_edges_and_self_loops():
    graph = wb.example("tiny")
    assert graph.neighbors(1).tolist() == [2, 2, 7]
    assert graph.neighbors(4, direction="out").tolist() == [0, 4]
    assert graph.degrees()[[0, 9]].tolist() == [6, 0]


def test_overflow_names_the_id_or_the_edge_count():
    assert (
        "2147483648" in refused("id-overflow", from_edges, [0], [2**31], id_dtype="int32").message
    )
    found = refused("id-overflow", from_edges([0] * 200, [1] * 200).astype, "int8")
    assert "200 edges" in found.message
    assert found.fixes[0].settings == {"id_dtype": "int16"}
    assert from_edges([0] * 127, [127] * 127).astype("int8").edges()[1][0] == 127


@pytest.mark.parametrize(
    ("code", "src", "options"),
    [
        ("id-precision-loss", np.array([2**24], "float32"), {}),
        ("id-precision-loss", np.array([2**53], "float64"), {}),
        ("id-not-integer", [1.5], {}),
        ("id-not-integer", [float("nan")], {}),
        ("id-not-integer", ["a"], {}),
        ("id-not-integer", [None], {}),
        ("id-overflow", [2**70], {}),
        ("id-out-of-range", [-1], {}),
        ("id-out-of-range", [3], {"num_nodes": 3}),
        ("too-large", [10**12], {}),
        ("invalid-argument", [0, 1], {}),
        ("invalid-argument", [0], {"weights": [1, 2]}),
        ("invalid-argument", [0], {"id_dtype": "float32"}),
        ("invalid-argument", [0], {"num_nodes": 2, "node_data": {"x": [1]}}),
        ("invalid-weights", [0], {"weights": ["heavy"]}),
        ("invalid-times", [0], {"times": ["yesterday"]}),
    ],
)
def test_bad_edges_are_refused(code, src, options):
    refused(code, from_edges, src, [0], **options)


def test_exact_floats_are_cast_with_a_note():
    assert "id-not-integer" in from_edges(np.array([2.0**24 - 1], "float32"), [0]).report.codes
    assert "id-not-integer" not in from_edges([1], [0]).report.codes


def test_names_are_looked_up_exactly():
    graph = from_edges([0], [1], names=["007", "7"])
    assert graph.ids_of(["7", "007"]).tolist() == [1, 0]
    assert from_edges([0], [1], names=[2**53, 2**53 + 1]).ids_of([2**53 + 1]).tolist() == [1]
    assert "'8'" in refused("id-out-of-range", graph.ids_of, ["8"]).message


def test_a_bare_accessor_raises_where_it_is_ambiguous():
    shop = wb.example("shop")
    assert (shop.num_nodes, shop.num_edges) == (10, 24)
    refused("ambiguous-type", shop.edges)
    refused("ambiguous-type", lambda: shop.names)
    refused("unknown-type", shop.edges, edge_type="sells")
    assert shop.neighbors(3, edge_type="buys").tolist() == [1, 3]


def test_to_homogeneous_numbers_the_types_one_after_another():
    merged = wb.example("shop").to_homogeneous()
    src, dst = merged.edges()
    assert (merged.names[src[1]], merged.names[dst[1]]) == ("user u0", "item mug")
    assert merged.edge_data["edge_type"].tolist() == [0] * 12 + [1] * 12
    assert len(merged.times) == 24


@pytest.mark.parametrize("order", ["by_order", "shuffle"])
def test_an_epoch_visits_everything_once_and_ends_short(order):
    graph = wb.example("tiny")
    nodes = [batch.ids.tolist() for batch in graph.node_batches(4, order=order)]
    assert [len(batch) for batch in nodes] == [4, 4, 2]
    visited = np.concatenate(nodes).tolist()
    assert sorted(visited) == list(range(10))
    assert (visited == sorted(visited)) == (order == "by_order")
    for batch in graph.edge_batches(5, order=order):
        assert batch.src_ids.tolist() == graph.edges()[0][batch.edge_ids].tolist()


def test_random_order_repeats_and_follows_the_random_state():
    graph = wb.example("power_law")
    first, again, other = (
        next(graph.node_batches(1000, order="random", random_state=s)).ids for s in (0, 0, 1)
    )
    assert first.tolist() == again.tolist() != other.tolist()
    assert 550 < len(set(first.tolist())) < 700
