"""PyG's graphs and torch's sparse tensors in, and real layers on what comes out."""

import numpy as np
import pytest
import torch
import torch_geometric.transforms as T
from torch_geometric.data import Data, HeteroData, TemporalData
from torch_geometric.loader import NeighborLoader
from torch_geometric.nn import GCNConv, HeteroConv, SAGEConv

import workbench as wb
from tests.io.support import pairs
from tests.support import refused
from workbench.io.frameworks import to_graph

INDEX = torch.tensor([[3, 0, 3, 1], [1, 1, 1, 0]])
EDGES = [(3, 1), (0, 1), (3, 1), (1, 0)]


def data():
    return Data(
        x=torch.rand(6, 3, requires_grad=True),
        y=torch.arange(6),
        train_mask=torch.arange(6) < 2,
        edge_index=INDEX,
        edge_weight=torch.tensor([1.0, 2, 3, 4]),
        edge_attr=torch.rand(4, 2),
        time=torch.tensor([2**60 + 1, 2, 3, 4]),
    )


def hetero():
    graph = HeteroData()
    graph["user"].x, graph["item"].x = torch.rand(5, 3), torch.rand(2, 3)
    graph["user", "buys", "item"].edge_index = INDEX
    graph["user", "knows", "user"].edge_index = torch.tensor([[0], [4]])
    return graph


def test_data_comes_back_as_it_was():
    original = data()
    graph = wb.load(original)
    assert (graph.num_nodes, pairs(graph), graph.times[0]) == (6, EDGES, 2**60 + 1)
    assert next(iter(graph.node_batches(2))).labels.tolist() == [0, 1]
    back = graph.to_pyg()
    assert back.validate() and set(back.keys()) == {*original.keys(), "num_nodes"}
    assert all(torch.equal(back[name], value) for name, value in original)


def test_features_can_be_left_out_and_roles_named():
    original = data()
    original.born = torch.arange(6) * 10
    graph = to_graph(original, features=False, weight="time", time="born")
    assert not {"x", "edge_attr"} & {*graph.node_data, *graph.edge_data}
    assert (graph.weights[1], graph.times.tolist()) == (2, [30, 0, 30, 10])
    refused("invalid-argument", wb.load, original, weight="edge_wieght")


def test_hetero_data_and_its_reverses_match_to_undirected():
    graph, expected = wb.load(hetero(), directed=False), T.ToUndirected()(hetero())
    assert set(graph.edge_types) == set(expected.edge_types)
    back = graph.to_pyg()
    assert all(torch.equal(back[t].edge_index, expected[t].edge_index) for t in graph.edge_types)
    assert back["user"].num_nodes == 5


def test_sparse_layouts_keep_their_order():
    coo = torch.sparse_coo_tensor(INDEX, torch.tensor([1.0, 2, 3, 4]), (6, 6))
    assert pairs(wb.load(coo)) == EDGES
    for matrix in (coo, coo.to_sparse_csr(), coo.to_sparse_csc()):
        np.testing.assert_array_equal(wb.load(matrix).to_scipy().toarray(), coo.to_dense())
    for layout in (None, torch.sparse_csr):
        transposed = T.ToSparseTensor(layout=layout)(Data(edge_index=INDEX[:, 1:], num_nodes=6))
        assert sorted(pairs(wb.load(transposed))) == sorted(EDGES[1:])


def test_edge_index_and_events():
    assert (pairs(to_graph(INDEX.int())), to_graph(INDEX.int()).id_dtype) == (EDGES, "int32")
    assert (pairs(wb.load(INDEX)), wb.load(INDEX).names.tolist()) == (EDGES, [0, 1, 3])
    events = TemporalData(src=INDEX[0], dst=INDEX[1], t=torch.arange(4), msg=torch.rand(4, 2))
    assert wb.load(events).times.tolist() == [0, 1, 2, 3]


def test_a_whole_neighborhood_equals_the_loaders_batch():
    graph = wb.example("karate")
    theirs = next(iter(NeighborLoader(graph.to_pyg(), [-1, -1], input_nodes=torch.tensor([16]))))
    ours = wb.sample(graph, [16], [-1, -1], like="pyg").to_pyg()

    def edges(batch):
        columns = batch.e_id, *batch.n_id[batch.edge_index], batch.edge_weight
        return sorted(zip(*(column.tolist() for column in columns), strict=True))

    assert edges(ours) == edges(theirs)
    for name in ("batch_size", "num_sampled_nodes", "num_sampled_edges"):
        assert ours[name] == theirs[name], name


@pytest.mark.parametrize("like", ["default", "pyg"])
def test_layers_give_the_seeds_what_the_whole_graph_would(like):
    graph = wb.example("tiny").astype("int32")
    sources = graph, wb.sample(graph, [0, 4], [-1, -1], like=like)
    whole, batch = (source.to_pyg(features=["stock", "price"]) for source in sources)
    first, second = SAGEConv(2, 4), GCNConv(4, 3, normalize=False)

    def forward(d):
        return second(first(d.x, d.edge_index).relu(), d.edge_index, d.edge_weight)

    output = forward(batch)[: batch.batch_size]
    torch.testing.assert_close(output, forward(whole)[[0, 4]])
    torch.nn.functional.cross_entropy(output, batch.y[: batch.batch_size]).backward()


ACCOUNTS = {"age": [30, 40, 50], "is_fraud": [0, 1, 0], "income": [1.5, 2.5, 3.5], "town": [*"abc"]}


def test_x_holds_only_the_feature_matrix_or_the_columns_that_are_named():
    graph = wb.Graph.from_edges([0, 1], [1, 2], node_data=ACCOUNTS)
    assert graph.to_pyg().x is None and graph.to_pyg().is_fraud.tolist() == [0, 1, 0]
    assert graph.to_pyg(features="age").x.tolist() == [[30], [40], [50]]
    batch = wb.sample(graph, [2], [1]).to_pyg(features=["income", "age"])
    assert batch.x.tolist() == [[3.5, 50], [2.5, 40]] and batch.is_fraud.tolist() == [0, 1]

    graph = wb.Graph.from_edges([0, 1], [1, 2], node_data={**ACCOUNTS, "features": np.eye(3)})
    assert graph.to_pyg().x.tolist() == np.eye(3).tolist() and graph.to_pyg(features=[]).x is None
    assert graph.to_pyg(features=["age", "features"]).x[1].tolist() == [40, 0, 1, 0]
    batch = wb.sample(graph, [2], [1], like="pyg").to_pyg(features=["age", "income", "is_fraud"])
    assert wb.audit(graph, batch).ok


def test_features_are_named_for_each_node_type():
    source = hetero()
    source["user"].age, source["item"].price = torch.arange(5), torch.tensor([7.0, 8])
    for features in (["age"], {"user": "age"}):
        back = wb.load(source).to_pyg(features=features)
        assert back["user"].x.tolist() == [[age] for age in range(5)]
        assert torch.equal(back["item"].x, source["item"].x)
    refused("invalid-argument", wb.load(source).to_pyg, features={"item": ["age"]})


def test_a_typed_sample_runs_through_a_typed_layer():
    graph = wb.load(hetero(), directed=False)
    batch = wb.sample(graph, {"item": [1]}, [2, 2], like="pyg").to_pyg()
    layer = HeteroConv({edge_type: SAGEConv(3, 4) for edge_type in batch.edge_types})
    output = layer(batch.x_dict, batch.edge_index_dict)
    assert output["item"][: batch["item"].batch_size].shape == (1, 4)
