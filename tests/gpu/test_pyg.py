"""PyG's loaders on a graph that is on the GPU. The same loader on the CPU is the judge."""

import copy
import pickle

import pytest

pytest.importorskip("torch_geometric")

import torch
import torch_geometric.transforms as T
from torch_geometric import EdgeIndex
from torch_geometric.data import Data

import workbench as wb
from tests.frameworks.planted import faults
from tests.frameworks.pyg.graphs import BUYS, KNOWS, plain, same, typed
from tests.gpu.conftest import real_cupy
from tests.gpu.waits import waits_by_step
from tests.support import refused
from workbench.adapters.pyg.drop_in import LinkNeighborLoader, NeighborLoader
from workbench.io import frameworks

TIMES = torch.arange(20) % 12


def epoch(kind, data, *args, **options):
    torch.manual_seed(1)
    return [*kind(data, *args, **{"batch_size": 8, "shuffle": True, **options})]


def compare(on_gpu, kind, data, *args, **options):
    expected = epoch(kind, data, *args, **options)
    with on_gpu() as device:
        loader = kind(data := data.clone().to(device), *args, **options)
        assert loader._structure.graph().gpu == 0
        batches = epoch(kind, data, *args, **options)
    for batch, on_cpu in zip(batches, expected, strict=True):
        drawn = [s[name] for s in batch.stores for name in ("n_id", "e_id", "x") if name in s]
        assert {tensor.device for tensor in drawn} == {device}
        if options.get("subgraph_type") == "bidirectional" and "e_id" in batch:
            for name in ("e_id", "edge_attr", "edge_weight", "edge_time"):
                del batch[name], on_cpu[name]  # of two edges that PyG merges, a GPU keeps either
        same(batch.cpu(), on_cpu)


@pytest.mark.parametrize("make", [plain, typed])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"replace": True},
        {"disjoint": True},
        {"num_neighbors": [-1, 2]},
        {"num_neighbors": [0]},
        {"subgraph_type": "induced"},
        {"subgraph_type": "bidirectional"},
        {"weight_attr": "edge_weight"},
        {"weight_attr": "edge_weight", "replace": True},
        {"time_attr": "time"},
        {"time_attr": "edge_time", "temporal_strategy": "last"},
    ],
    ids=str,
)
def test_the_batches_are_those_of_the_cpu(on_gpu, make, options):
    data, times = make(), TIMES if "time_attr" in options else None
    nodes, links = torch.arange(20), data.edge_stores[0].edge_index[:, :20]
    if make is typed:
        nodes, links = ("user", nodes), (BUYS, links)
    options = {"num_neighbors": [3, 2], **options}
    compare(on_gpu, NeighborLoader, data, input_nodes=nodes, input_time=times, **options)
    options |= {"edge_label_time": times, "neg_sampling": "binary"}
    compare(on_gpu, LinkNeighborLoader, data, edge_label_index=links, **options)


def test_seeds_that_have_their_own_times_and_types_that_have_none(on_gpu):
    data = typed()
    del data["item"].time, data[KNOWS].edge_weight
    compare(on_gpu, NeighborLoader, data, [2, 2], "user", time_attr="time")
    compare(on_gpu, NeighborLoader, data, [2, 2], "user", weight_attr="edge_weight")


@pytest.mark.parametrize("dtype", [torch.float16, torch.float64, torch.bool, torch.int64])
def test_weights_of_any_dtype_and_stride_on_a_large_int32_graph(on_gpu, dtype):
    data = plain(300, 40_000)
    data.edge_index, data.w = data.edge_index.int(), (data.edge_attr * 2).relu().to(dtype)
    expected = epoch(
        NeighborLoader,
        Data(**{**data.to_dict(), "w": data.w[:, 1]}),
        [3],
        range(9),
        weight_attr="w",
    )
    with on_gpu() as device:
        data = data.to(device)
        data.w = data.w[:, 1]
        for ours, theirs in zip(
            epoch(NeighborLoader, data, [3], range(9), weight_attr="w"), expected, strict=True
        ):
            same(ours.cpu(), theirs)


@pytest.mark.parametrize("layout", [torch.sparse_csr, torch.sparse_coo])
def test_a_torch_adj_t(on_gpu, cupy, layout):
    data = T.RemoveDuplicatedEdges()(Data(x=plain().x, edge_index=plain().edge_index))
    data.edge_weight = torch.rand(data.num_edges)
    data = T.ToSparseTensor(layout=layout)(data)
    expected = epoch(NeighborLoader, data, [2, 2])[0]
    batch = epoch(NeighborLoader, data.cuda(), [2, 2])[0]
    assert batch.n_id.is_cuda and torch.equal(
        batch.adj_t.to_dense().cpu(), expected.adj_t.to_dense()
    )


def test_an_edge_index_of_pygs_own_class(on_gpu):
    data = plain()
    data.edge_index = EdgeIndex(data.edge_index)
    compare(on_gpu, NeighborLoader, data, [3, 2])


def test_edits_are_seen(on_gpu):
    with on_gpu() as device:
        data = plain().to(device)
        weighted = NeighborLoader(data, [3], replace=True, weight_attr="edge_weight")
        timed = NeighborLoader(data, [-1], torch.arange(20), TIMES, time_attr="time")
        for _ in range(3):
            assert weighted(range(9)).num_edges and timed(range(20)).time[20:].max() > 0
        data.edge_weight.data.zero_(), data.time.data.mul_(1000)
        assert not weighted(range(9)).num_edges and timed(range(20)).time[20:].max() == 0
        data.edge_weight.data[data.edge_index[1] == 4] = -1
        refused("invalid-weights", weighted, range(9))


def test_a_batch_is_torchs_own_and_outlives_the_next(on_gpu):
    with on_gpu() as device:
        loader = NeighborLoader(plain().to(device), [3, 3])
        batch = loader(range(8))
        kept = batch.clone()
        loader(range(8, 16)).n_id.resize_(10_000).fill_(-1)
        loader(range(16, 24))
        same(batch, kept)
        for copied in (copy.deepcopy(loader), pickle.loads(pickle.dumps(loader))):
            assert copied._structure.graph().gpu == 0


def test_the_audit_reads_it(on_gpu):
    with on_gpu() as device:
        loader = NeighborLoader(plain().to(device), [2, 2], batch_size=8, weight_attr="edge_weight")
        report = wb.audit_loader(loader)
    assert not faults(report) and "the features (" in " ".join(report.checked), report


def test_with_workers_it_draws_on_the_cpu(on_gpu):
    expected = epoch(NeighborLoader, plain(), [2, 2], time_attr="time")
    with on_gpu() as device:
        batches = epoch(NeighborLoader, plain().to(device), [2, 2], time_attr="time", num_workers=1)
    for batch, on_cpu in zip(batches, expected, strict=True):
        assert batch.x.device == device
        same(batch.cpu(), on_cpu)


@pytest.mark.parametrize(
    ("make", "options"),
    [(plain, {}), (plain, {"weight_attr": "edge_weight"}), (typed, {"input_nodes": "user"})],
)
def test_a_batch_waits_once_for_its_sizes(xp, device, make, options):
    if xp is real_cupy():
        pytest.skip("only the stand-in counts CuPy's waits")
    loader = NeighborLoader(make().to(device), [3, 2], batch_size=10, shuffle=True, **options)
    assert len([*loader]) > 2
    xp.reads.clear()
    assert not any(waits_by_step(loader)) and len(xp.reads) == len(loader)


def test_it_draws_on_torchs_stream_and_copies_only_sizes_to_the_host(on_gpu, cupy):
    data = plain(3000, 90_000).cuda()
    loader, stream = NeighborLoader(data, [5, 5], weight_attr="edge_weight"), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(3):
            assert loader(range(64)).num_edges
        torch.cuda._sleep(200_000_000)
        data.edge_weight.zero_()  # a draw on any other stream would come before this
        assert not loader(range(64)).num_edges
        with torch.profiler.profile() as profile:
            loader(range(64))
    names = [event.name for event in profile.events()]
    assert sum("Memcpy DtoH" in name for name in names) == 1 == names.count("cudaGraphLaunch"), (
        names
    )


@pytest.mark.parametrize("dtype", [torch.int64, torch.float32, torch.bfloat16, torch.bool])
def test_the_digest_of_a_tensor_on_a_gpu_sees_any_edit(on_gpu, monkeypatch, dtype):
    monkeypatch.setattr(frameworks, "CHUNK", 4)
    with on_gpu() as device:
        edits = [0, 0, 1, 0, 1, 0], [0, 1, 0, 0, 1, 0], [1, 0, 0, 0, 0, 1], [0] * 6, [0] * 6
        tensors = [torch.tensor(values, dtype=dtype, device=device) for values in edits]
        assert len({*map(frameworks._digest_in_place, tensors)}) == 4
