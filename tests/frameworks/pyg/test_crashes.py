"""The line and the values of a live exception, and the causes that only those values show."""

import pytest
import torch
import torch.nn.functional as F
import torch_geometric.transforms as T
from torch_geometric import nn
from torch_geometric.data import Data, HeteroData
from torch_geometric.loader import DataLoader, NeighborLoader
from torch_sparse import SparseTensor

import workbench as wb

BUYS = ("user", "buys", "item")


@pytest.fixture
def data():
    ring = torch.stack([torch.arange(50), (torch.arange(50) + 20) % 50])
    return Data(x=torch.ones(50, 2), y=torch.arange(50) % 3, edge_index=ring)


@pytest.fixture
def shop():
    shop = HeteroData()
    shop["user"].x, shop["item"].x = torch.ones(6, 2), torch.ones(4, 2)
    shop[BUYS].edge_index = torch.tensor([[0, 1, 5], [0, 1, 3]])
    return shop


def explained(function):
    with pytest.raises(Exception) as caught:
        function()
    return wb.explain(caught.value)


def test_an_unknown_error_shows_computed_arguments_and_the_layers_weights(data):
    layers = torch.nn.ModuleList([torch.nn.Linear(7, 3)])
    report = explained(lambda: layers[0](data.x[:5]).sum())
    values = dict(report.evidence.values)
    assert report.codes == set()
    assert values["data.x[:5]"] == "Tensor (5, 2) float32 on cpu"
    assert "in_features=7" in values["layers[0]"]
    assert "(3, 7)" in values["self.weight in Linear.forward"]


def test_what_a_property_gave_is_shown(data):
    assert explained(lambda: data.edge_attr.float()).evidence.values == (
        ("data.edge_attr", "None"),
    )


def test_a_column_is_not_taken_for_a_node(data):
    assert explained(lambda: data.x[:, 9]).codes == set()


def test_the_labels_are_blamed_and_not_the_output(data):
    target = data.y.float()[:, None]
    (found,) = explained(lambda: F.cross_entropy(data.x, target.squeeze(1)))
    assert found.message.startswith("`target.squeeze(1)` is float32")
    assert "target.squeeze(1).long()" in found.fixes[0].code
    (found,) = explained(lambda: F.cross_entropy(data.x, data.y))
    assert "class 2, but the output has 2 columns" in found.message


class Two(torch.nn.Module):
    def __init__(self, make, between=lambda x: x):
        super().__init__()
        self.first, self.second, self.between = make(), make(), between

    def forward(self, x, edge_index):
        return self.second(self.between(self.first(x, edge_index)), edge_index)


@pytest.mark.parametrize(
    "make",
    [
        lambda shop: Two(lambda: nn.HeteroConv({t: nn.SAGEConv(2, 2) for t in shop.edge_types})),
        lambda shop: nn.to_hetero(Two(lambda: nn.SAGEConv(2, 2)), shop.metadata()),
        lambda shop: nn.to_hetero(Two(lambda: nn.SAGEConv(2, 2), F.relu), shop.metadata()),
    ],
)
def test_a_type_that_is_only_a_source(make, shop):
    (found,) = explained(lambda: make(shop)(shop.x_dict, shop.edge_index_dict))
    assert (found.code, found.evidence.node_type) == ("unreached-type", "user")
    shop = T.ToUndirected()(shop)
    make(shop)(shop.x_dict, shop.edge_index_dict)


def test_a_type_that_is_only_a_source_is_not_blamed_for_another_error(shop):
    conv = nn.HeteroConv({BUYS: nn.SAGEConv(9, 2)})
    assert explained(lambda: conv(shop.x_dict, shop.edge_index_dict)).codes == set()


def test_one_graph_for_a_list_and_a_list_for_one_graph(data):
    assert "given one graph" in explained(lambda: list(DataLoader(data)))[0].message
    graphs = [data]
    assert "graphs[0]" in explained(lambda: NeighborLoader(graphs, [2]))[0].fixes[0].code


def test_an_adjacency_the_wrong_way_round(shop):
    adj = SparseTensor.from_edge_index(shop[BUYS].edge_index, sparse_sizes=(6, 4))
    x, conv = (shop["user"].x, shop["item"].x), nn.SAGEConv(2, 2)
    assert "conv(x, adj.t())" in explained(lambda: conv(x, adj))[0].fixes[0].code
    conv(x, adj.t())


def test_one_graphs_mask_on_anothers_rows(data):
    part = data.subgraph(torch.arange(9))
    (found,) = explained(lambda: part.x[data.y > 0])
    assert "50 rows (the nodes of `data`), but the other 9 rows (the nodes of `part`)" in str(found)


def test_two_devices(data):
    weights = torch.ones(50, 2, device="meta")
    (found,) = explained(lambda: data.x * weights)
    assert "on cpu, `data.x`; on meta, `weights`" in found.message


def test_a_transposed_edge_list(data):
    data.edge_index = data.edge_index.t().contiguous().t()
    assert "not contiguous" in explained(lambda: list(NeighborLoader(data, [2])))[0].message


def crashed(data, step, **options):
    """Return the errors of a recorded job that fails in its first step, and the exception."""
    with pytest.raises(Exception) as caught, wb.record() as run:
        for batch in NeighborLoader(data, [2], batch_size=4, **options):
            step(batch)
    return [found for found in run.report if found.severity == "error"], caught.value


def test_a_recorded_crash_says_whose_rows_met_and_explain_still_does(data):
    (found,), error = crashed(data, lambda batch: batch.x @ batch.n_id)
    values = dict(found.evidence.values)
    assert found.code == "model-crashed" and not found.fixes
    assert "its rows are the batch's 8 nodes" in values["batch.x"]
    assert "it points into all the graph's 50 nodes" in values["batch.n_id"]
    assert wb.explain(error).evidence.values == found.evidence.values


def test_what_the_recording_has_named_is_not_said_twice(data):
    (found,), _ = crashed(data, lambda batch: batch.x[batch.n_id])
    assert found.code == "wrong-id-space"


def test_a_missing_file_and_a_failing_loader_are_one_finding_each(data, tmp_path):
    (found,), _ = crashed(data, lambda batch: (tmp_path / "missing").read_text())
    assert found.code == "model-crashed" and not found.fixes and not found.cause
    (found,), _ = crashed(data, print, transform=lambda batch: batch.x.view(7))
    assert found.code == "sampler-crashed" and "batch.x" in dict(found.evidence.values)
