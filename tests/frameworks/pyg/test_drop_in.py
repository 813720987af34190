"""Our loaders by themselves. These also run with neither pyg-lib nor torch-sparse."""

import copy
import io

import numpy as np
import pytest
import torch
import torch_geometric.loader
import torch_geometric.transforms as T
from torch_geometric.data import Data
from torch_geometric.nn import GraphSAGE

import workbench as wb
from tests.frameworks.planted import faults
from tests.frameworks.pyg.graphs import BUYS, plain, same, typed
from tests.support import refused
from workbench.adapters.pyg.drop_in import LinkNeighborLoader, NeighborLoader
from workbench.adapters.torch import serving

TIMES = torch.arange(20) % 12


@pytest.fixture(autouse=True)
def our_gather_from_a_megabyte(monkeypatch):
    monkeypatch.setattr(serving, "MANY_BYTES", 2**20)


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
    usual = {"unreached-type", "unused-times"}  # nodes and edges have unrelated times
    report = wb.audit_loader(NeighborLoader(data, [2, 2], nodes, times, **options))
    assert faults(report) <= usual and "the features (" in " ".join(report.checked), report
    report = wb.audit_loader(LinkNeighborLoader(data, [2, 2], links, None, times, **options))
    assert faults(report) <= {"target-leak", *usual}, report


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


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.bool, torch.complex64])
def test_large_tensors_of_any_shape_are_gathered(dtype):
    data = Data(edge_index=plain(edges=1_100_000).edge_index, num_nodes=60)
    w, x = torch.randn(1_100_000).relu().to(dtype), torch.randn(60, 20_000).relu().to(dtype)
    columns = {"edge_column": w[:, None], "edge_row": w[None, :].T, "edge_half": w.expand(2, -1).T}
    wide = {"x": x, "cube": x.view(60, 100, 200), "strided": x[:, ::2], "turned": x.T.clone().T}
    batch = NeighborLoader(data.update(columns | wide), [-1])(range(60))
    for ids, tensors in ((batch.e_id, columns), (batch.n_id, wide)):
        assert all(torch.equal(batch[name], tensor[ids]) for name, tensor in tensors.items())


@pytest.mark.parametrize("options", [{}, {"disjoint": True}, {"subgraph_type": "induced"}])
def test_a_batchs_tensors_are_torchs_own(options):
    data = plain(width=30_000)
    batch, saved = NeighborLoader(data, [-1], **options)(range(20)), io.BytesIO()
    torch.save(batch.x, saved)
    assert saved.tell() < 1.01 * batch.x.nbytes
    tensors = [value for value in batch.to_dict().values() if isinstance(value, torch.Tensor)]
    assert len({tensor.untyped_storage().data_ptr() for tensor in tensors}) == len(tensors)
    for tensor in tensors:
        assert tensor._base is None and not tensor.resize_(2 * tensor.numel()).zero_().any()
    assert data.x.resize_(120, 30_000)[:60].all()


EDITS = {
    "in place": lambda tensor: tensor,
    "through data": lambda tensor: tensor.data,
    "through numpy": lambda tensor: tensor.numpy(),
}


@pytest.mark.parametrize("view", EDITS.values(), ids=EDITS)
@pytest.mark.parametrize(
    "workers", [{}, {"num_workers": 1}, {"num_workers": 1, "persistent_workers": True}]
)
@pytest.mark.parametrize("time_attr", ["time", "edge_time"])
def test_an_edit_of_the_times_is_seen(view, workers, time_attr):
    data = plain(300_000, 600_000, width=1).sort(sort_by_row=False)
    data[time_attr].zero_().share_memory_()
    options = {"time_attr": time_attr, "is_sorted": True, "batch_size": 20, **workers}
    loader = NeighborLoader(data, [-1], torch.arange(20), TIMES, **options)
    (before,) = loader
    late = before.n_id[before.edge_index[0, 1]] if time_attr == "time" else before.e_id[1]
    view(data[time_attr])[int(late)] = 1000
    data.edge_index[0] = 0  # which PyG has copied
    (after,) = loader
    assert set(after.n_id.tolist()) <= set(before.n_id.tolist()) and len(after.n_id.unique()) > 21
    assert after.e_id.tolist() == [e for e in before.e_id.tolist() if e != before.e_id[1]]


@pytest.mark.parametrize("view", EDITS.values(), ids=EDITS)
@pytest.mark.parametrize("edges", [300, 300_000])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_an_edit_of_the_weights_is_seen(view, edges, dtype):
    data = plain(edges // 5, edges, width=1)
    data.edge_weight = data.edge_weight.to(dtype)
    loader = NeighborLoader(data, [99], replace=True, weight_attr="edge_weight")
    own = loader([7]).e_id.unique().tolist()
    for kept in own[:2]:
        view(data.edge_weight)[own] = 0
        view(data.edge_weight)[kept] = 1
        assert loader([7]).e_id.tolist() == [kept] * 99
    view(data.edge_weight)[own[0]] = float("nan")
    assert f"edge {own[0]} has nan" in refused("invalid-weights", loader, [7]).message


@pytest.mark.parametrize("view", EDITS.values(), ids=EDITS)
def test_an_audit_judges_by_the_graph_as_it_is_now(view):
    data = plain(60_000, 300_000, width=1)
    outdated = NeighborLoader(data, [-1])([7])
    assert wb.audit(data, outdated).ok
    view(data.edge_index)[0, int(outdated.e_id[0])] += 1
    assert wb.audit(data, NeighborLoader(data, [-1])([7])).ok and not wb.audit(data, outdated).ok


def test_features_are_read_anew_and_keep_their_gradient():
    data = plain(width=30_000)
    loader = NeighborLoader(data, [-1])
    data.x = torch.nn.Parameter(data.x + 1)
    (batch := loader([*range(20)])).x.sum().backward()
    assert data.x.grad[:, 0].nonzero().ravel().tolist() == sorted(batch.n_id.tolist())


def test_a_subclass_is_not_copied_and_another_base_sees_the_graph():
    class Counting(torch_geometric.loader.NeighborLoader):
        def filter_fn(self, out):
            return super().filter_fn(out).update({"share": len(out.node) / self.data.num_nodes})

    class Closing(NeighborLoader):
        def __del__(self):
            closed.append(self)

    closed, both = [], type("Both", (NeighborLoader, Counting), {})
    batch = (loader := Closing(plain(), [-1]))([1, 2])
    assert not closed and loader
    same(both(plain(), [-1])([1, 2]), batch.update({"share": batch.num_nodes / 60}))


def test_a_copy_draws_the_same():
    loader = NeighborLoader(plain(), [-1])
    same(copy.deepcopy(loader)([1, 2]), loader([1, 2]))


def test_the_model_checks_take_it():
    loader, model = NeighborLoader(plain(), [3], batch_size=8), GraphSAGE(5, 8, 2, 4)
    assert faults(wb.audit_model(model, loader)) == {"too-few-hops"}
    assert wb.sweep(model, loader, [[1, 1], [-1, -1]]).recommend(error=1e-4) == [-1, -1]
    assert wb.trace(loader).report.ok
