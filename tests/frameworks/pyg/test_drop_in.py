"""Our loaders by themselves. These also run with neither pyg-lib nor torch-sparse."""

import copy
import gc
import io

import numpy as np
import pytest
import torch
import torch_geometric.transforms as T
from torch_geometric.data import Data
from torch_geometric.nn import GraphSAGE

import workbench as wb
from tests.frameworks.planted import faults
from tests.frameworks.pyg.graphs import BUYS, plain, same, typed
from workbench.pyg import LinkNeighborLoader, NeighborLoader

TIMES = torch.arange(20) % 12


@pytest.mark.parametrize("make", [plain, typed])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"replace": True},
        {"disjoint": True},
        {"is_sorted": True},
        {"subgraph_type": "induced"},
        {"subgraph_type": "bidirectional"},
        {"weight_attr": "edge_weight"},
        {"weight_attr": "edge_weight", "replace": True},
        {"time_attr": "time"},
        {"time_attr": "edge_time", "temporal_strategy": "last"},
        {"time_attr": "time", "temporal_strategy": "last", "replace": True},
    ],
    ids=str,
)
def test_the_audit_finds_no_fault(make, options):
    data, times = make(), TIMES if "time_attr" in options else None
    nodes, links = torch.arange(20), data.edge_stores[0].edge_index[:, :20]
    if make is typed:
        nodes, links = ("user", nodes), (BUYS, links)
    options = {"batch_size": 8, "shuffle": True, **options}
    report = wb.audit_loader(NeighborLoader(data, [2, 2], nodes, times, **options))
    assert faults(report) <= {"unreached-type"} and "the features (" in " ".join(report.checked), (
        report
    )
    report = wb.audit_loader(LinkNeighborLoader(data, [2, 2], links, None, times, **options))
    assert faults(report) <= {"target-leak", "unreached-type"}, report


@pytest.mark.parametrize("strategy", ["uniform", "weighted"])
def test_check_sampler_passes(strategy):
    def make_sampler(graph, fanouts, random_state):
        torch.manual_seed(random_state)
        data = Data(
            edge_index=torch.tensor(np.stack(graph.edges())).long(), num_nodes=graph.num_nodes
        )
        if strategy == "weighted":
            data.w = torch.tensor(graph.weights)
        loader = NeighborLoader(data, fanouts, weight_attr="w" if "w" in data else None)

        def draw(seeds):
            loader.input_data.node = torch.tensor(seeds).long()
            return loader(torch.arange(len(seeds)))

        return draw

    report = wb.check_sampler(make_sampler, like="pyg", strategy=strategy, progress=False)
    assert report.ok, report


def test_masks_that_pyg_misreads():
    data = plain()
    for mask in ((data.y > 1).numpy(), (data.y > 1).tolist()):
        (batch,) = NeighborLoader(data, [0], mask, batch_size=99)
        assert batch.n_id.tolist() == batch.input_id.tolist() == np.flatnonzero(mask).tolist()


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        ({"input_nodes": [60]}, "id-out-of-range", "60"),
        ({"input_nodes": torch.tensor([-1])}, "id-out-of-range", "-1"),
        ({"input_nodes": [1.5]}, "id-not-integer", "1.5"),
        ({"input_nodes": torch.ones(9, dtype=bool)}, "id-not-integer", "9 entries"),
        ({"input_nodes": torch.arange(60) % 2}, "mask-as-ids", "zeros and ones"),
        ({"num_neighbors": [-2]}, "invalid-fanout", "-2"),
        ({"weight_attr": "wieght"}, "invalid-argument", "edge_weight"),
        ({"time_attr": "when"}, "invalid-argument", "'time'"),
        ({"time_attr": "edge_time"}, "invalid-times", "each seed"),
        ({"time_attr": "time", "input_time": TIMES}, "invalid-argument", "60 seeds"),
        ({"temporal_strategy": "latest"}, "invalid-argument", "'last'"),
        ({"subgraph_type": "induced", "disjoint": True}, "invalid-argument", "disjoint"),
    ],
)
def test_bad_input_is_refused(options, code, words):
    with pytest.raises(wb.WorkbenchError, match=words) as raised:
        next(iter(NeighborLoader(plain(), **{"num_neighbors": [2], **options})))
    assert raised.value.report[0].code == code


def test_bad_links_are_refused_at_once():
    with pytest.raises(wb.WorkbenchError, match="30"):
        LinkNeighborLoader(typed(), [2], (BUYS, torch.tensor([[0], [30]])))


@pytest.mark.parametrize("layout", [torch.sparse_csr, torch.sparse_coo])
def test_a_torch_adj_t(layout):
    data = T.RemoveDuplicatedEdges()(Data(x=plain().x, edge_index=plain().edge_index))
    data.edge_weight = torch.rand(data.num_edges)
    matrix = T.ToSparseTensor(layout=layout)(data)
    listed, cut = (NeighborLoader(d, [-1, -1])([3, 8]) for d in (data, matrix))
    dense = [torch.zeros(60, 60) for _ in range(2)]
    dense[0][tuple(listed.n_id[listed.edge_index])] = listed.edge_weight
    dense[1][cut.n_id[None, :], cut.n_id[:, None]] = cut.adj_t.to_dense()
    assert torch.equal(*dense) and cut.adj_t.layout == layout and "edge_index" not in cut


def test_memory_is_reused_only_once_nothing_refers_to_it():
    data = plain(width=30_000)
    loader = NeighborLoader(data, [-1])
    batch = loader([*range(20)])
    address, row, saved = batch.x.data_ptr(), batch.x[3].numpy(), io.BytesIO()
    loss = (batch.x @ (weights := torch.ones(30_000, requires_grad=True))).sum()
    expected = batch.x.sum(0)
    torch.save(batch.x, saved)
    assert saved.tell() < 1.01 * batch.x.nbytes
    del batch
    assert loader([*range(1, 21)]).x.data_ptr() != address and (row == data.x[3].numpy()).all()
    del row
    other = loader([*range(1, 21)])
    loss.backward()
    assert other.x.data_ptr() != address and torch.allclose(weights.grad, expected, atol=1e-4)
    del loss
    gc.collect()  # torch.save leaves a cycle
    assert loader([*range(20)]).x.data_ptr() == address


def test_features_are_read_anew_and_keep_their_gradient():
    data = plain(width=30_000)
    loader = NeighborLoader(data, [-1])
    data.x = torch.nn.Parameter(data.x + 1)
    (batch := loader([*range(20)])).x.sum().backward()
    assert data.x.grad[:, 0].nonzero().ravel().tolist() == sorted(batch.n_id.tolist())


def test_a_copy_draws_the_same():
    loader = NeighborLoader(plain(), [-1])
    same(copy.deepcopy(loader)([1, 2]), loader([1, 2]))


def test_the_model_checks_take_it():
    loader, model = NeighborLoader(plain(), [3], batch_size=8), GraphSAGE(5, 8, 2, 4)
    assert faults(wb.audit_model(model, loader)) == {"too-few-hops"}
    assert wb.sweep(model, loader, [[1, 1], [-1, -1]]).recommend(error=1e-4) == [-1, -1]
    assert wb.trace(loader).report.ok
