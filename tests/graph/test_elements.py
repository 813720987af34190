import numpy as np
import pytest

import workbench as wb
from tests.support import refused


@pytest.fixture
def hop():
    """Rows of 3, 0 and 1 neighbors."""
    return wb.sample(wb.example("tiny").astype("int32"), [1, 9, 3], [4]).hops[0]


def test_nodes_have_graphlearns_members(hop):
    nodes = hop.nodes
    assert nodes.ids.tolist() == [[2, 2, 7, -1], [-1] * 4, [8, -1, -1, -1]]
    members = ("ids", "int_attrs", "float_attrs", "weights", "labels")
    assert [getattr(nodes, m).dtype for m in members] == [
        "int32",
        "int64",
        "float32",
        "float32",
        "int32",
    ]
    assert nodes.int_attrs.shape == nodes.string_attrs.shape == (3, 4, 1)
    assert nodes.string_attrs[2, :2, 0].tolist() == ["lime", ""]
    assert (nodes.labels[2, :2].tolist(), nodes.weights[1, 0], nodes.int_attrs[1, 0, 0]) == (
        [2, -1],
        0,
        0,
    )


def test_edges_have_graphlearns_members(hop):
    edges = hop.edges
    assert edges.edge_ids[0].tolist() == [6, 7, 8, -1]
    assert edges.weights[0].tolist() == [1, 2, 3, 0]
    assert edges.times[0].tolist() == [2, 6, 4, 0]
    assert edges.dst_nodes.ids[0].tolist() == [1] * 4
    assert edges.src_nodes.string_attrs[0, 2, 0] == "kiwi"


def test_members_are_none_where_the_graph_has_none():
    nodes = wb.sample(wb.Graph.from_edges([1], [0]), [0], [1]).hops[0].nodes
    members = ("int_attrs", "float_attrs", "string_attrs", "weights", "labels")
    assert [getattr(nodes, member) for member in members] == [None] * 5


def test_a_feature_matrix_counts_as_its_columns():
    graph = wb.Graph.from_edges([1], [0], node_data={"x": np.eye(2), "z": [0.5, 1.5]})
    assert next(graph.node_batches(2)).float_attrs.tolist() == [[1, 0, 0.5], [0, 1, 1.5]]


def test_sparse_rows(hop):
    sparse = hop.sparse_nodes
    assert sparse.offsets.tolist() == [3, 0, 1]
    assert sparse.indices.tolist() == [[0, 0], [0, 1], [0, 2], [2, 0]]
    assert (sparse.shape, sparse.dense_shape) == ((4,), (3, 3))
    assert [row.ids.tolist() for row in sparse] == [[2, 2, 7], [], [8]]
    assert [row.edge_ids.tolist() for row in hop.sparse_edges] == [[6, 7, 8], [], [11]]
    assert [sparse.next().shape, next(sparse).shape, next(sparse).shape] == [(3,), (0,), (1,)]
    with pytest.raises(StopIteration):
        sparse.next()


def test_dense_and_sparse_convert_both_ways(hop):
    assert hop.sparse_nodes.to_dense(width=4).ids.tolist() == hop.nodes.ids.tolist()
    assert hop.sparse_edges.to_dense().edge_ids.tolist() == hop.edges.edge_ids[:, :3].tolist()
    assert hop.nodes.to_sparse().offsets.tolist() == [3, 0, 1]
    assert hop.edges.to_sparse().src_ids.tolist() == hop.src.tolist()
    refused("invalid-argument", hop.sparse_nodes.to_dense, width=2)


def test_every_table_has_a_rich_repr(hop):
    for table in (hop, hop.nodes, hop.edges, hop.sparse_nodes, hop.sparse_edges):
        assert ">7" in table._repr_html_()


def test_an_unsigned_attribute_never_wraps():
    graph = wb.Graph.from_edges([0], [1], node_data={"hash": np.array([7, 2**64 - 1], np.uint64)})
    fits, too_large = graph.node_batches(1)
    assert fits.int_attrs.tolist() == [[7]]
    assert str(2**64 - 1) in refused("id-overflow", getattr, too_large, "int_attrs").message
