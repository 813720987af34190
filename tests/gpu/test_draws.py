import gc
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings

import workbench as wb
from tests.engine.backends.cases import (
    EVERY_RULE,
    assert_agrees,
    assert_same_batch,
    every_way,
    random_case,
    skewed_graph,
    states,
    stored_in_64_bits,
    subnormal_cases,
)
from tests.gpu.conftest import real_cupy
from tests.support import refused
from workbench.engine.backends.arrays import ArrayBackend
from workbench.engine.backends.cuda import backend as cuda
from workbench.engine.backends.dispatch import NUMPY, pick_backend
from workbench.engine.hop_loop import draw
from workbench.engine.parsing import read_request

SMALL = skewed_graph(500, 12_000)


@pytest.fixture(scope="module")
def large():
    return skewed_graph(100_000, 3_000_000)


def moved(graph, xp):
    """Return the same graph, made of arrays on the GPU."""
    sets = graph.edge_sets
    return wb.Graph.from_edges(
        {t: (xp.asarray(e.src), xp.asarray(e.dst)) for t, e in sets.items()},
        num_nodes={t: nodes.count for t, nodes in graph.node_sets.items()},
        id_dtype=graph.id_dtype,
        weights={t: xp.asarray(e.weights) for t, e in sets.items()},
        times={t: xp.asarray(e.times) for t, e in sets.items()},
    )


def assert_agrees_when_replayed(graph, request, on_host=None):
    """The second draw has other numbers and other seeds, and the third is the first again."""
    seeds = {t: ids[::-1] for t, ids in request.seeds.items()}
    backend, other = pick_backend("cupy", graph), replace(request, seeds=seeds, random_state=7)
    batches = [(one, draw(graph, one, backend)) for one in (request, other, request)]
    for one, batch in batches:
        assert_same_batch(batch, draw(on_host or graph, one, NUMPY))


@pytest.mark.parametrize(("like", "strategy"), EVERY_RULE)
@settings(max_examples=20 if real_cupy() else 6)
@given(state=states)
def test_the_kernels_and_the_array_path_agree_with_numpy(xp, like, strategy, state):
    graph, request = random_case(state, like, strategy)
    assert_agrees_when_replayed(moved(graph, xp) if state % 2 else graph, request, graph)
    assert_agrees(ArrayBackend("cupy", xp), graph, request)


def test_they_agree_on_long_rows(xp):
    for request in every_way(SMALL):
        assert_agrees(pick_backend("cupy", SMALL), SMALL, request)
        assert_agrees(ArrayBackend("cupy", xp), SMALL, request)


def test_an_index_of_64_bits(xp):
    graph = stored_in_64_bits(skewed_graph(50, 900).astype("int32"))
    request = read_request(graph, range(9), [4, 4], strategy="weighted", seed_times=500)
    assert_agrees_when_replayed(graph, request)


def test_subnormal_weights_keep_their_value(xp):
    for graph, request in subnormal_cases():
        assert_agrees(pick_backend("cupy", graph), graph, request)


@pytest.mark.parametrize(("name", "value"), [("NODES_PER_ENTRY", 0), ("BUFFER_SHARE", 1e-9)])
def test_with_hashed_nodes_or_with_no_room_for_buffers(xp, monkeypatch, name, value):
    monkeypatch.setattr(cuda, name, value)
    graph = skewed_graph(500, 12_000)
    assert_agrees_when_replayed(graph, read_request(graph, [5, 9, 5, 0], [15, 10, 5]))


def test_one_plan_serves_batches_of_several_sizes(xp):
    graph, (src, dst) = skewed_graph(500, 12_000), SMALL.edges()
    for count in (16, 9, 13, 0, 1, 16):
        options = {"seed_times": range(0, 50 * count, 50), "exclude": (src[:count], dst[:count])}
        request = read_request(graph, dst[:count], [4, 3], **options)
        assert_agrees(pick_backend("cupy", graph), graph, request)


@pytest.mark.parametrize("id_dtype", ["int32", "int64"])
def test_a_sample_stays_on_the_device_in_the_graphs_dtype(xp, id_dtype):
    graph, dtypes = SMALL.astype(id_dtype), set()
    sample = wb.sample(graph, [3, 1, 4], [5, 5], backend="cupy")
    sample.drawn.map(lambda array: dtypes.add((type(array), array.dtype.name)))
    assert dtypes == {(xp.ndarray, id_dtype)}
    assert_same_batch(sample.batch, wb.sample(graph, [3, 1, 4], [5, 5]).batch)
    assert sample.backend == "cupy" and not sample.hops[1].src.flags.writeable


def test_a_graph_and_seeds_on_the_gpu_serve_every_use(xp, tmp_path):
    graph, seeds, times = moved(SMALL, xp), xp.asarray([3, 1, 4]), xp.asarray([900, 20, 500])
    sample = wb.sample(graph, seeds, [5, 5], seed_times=times)
    seeds[:], times[:] = 0, 0
    expected = wb.sample(SMALL, [3, 1, 4], [5, 5], seed_times=[900, 20, 500])
    assert sample.backend == "cupy" and sample.seeds.tolist() == [3, 1, 4]
    assert wb.audit(graph, sample).ok and str(sample) == str(expected)
    sample.save(tmp_path / "sample.npz")
    graph.save(tmp_path / "graph.wbg")
    stored = wb.load(tmp_path / "graph.wbg")
    for again in (
        pickle.loads(pickle.dumps(sample)),
        wb.load_sample(tmp_path / "sample.npz"),
        wb.sample(stored, [3, 1, 4], [5, 5], seed_times=[900, 20, 500]),
        wb.sample(
            graph, xp.asarray([3, 1, 4]), [5, 5], seed_times=[900.5, 20, 500], backend="numpy"
        ),
    ):
        assert again.num_edges and np.array_equal(again.roots[:3], [0, 1, 2])
    assert_same_batch(pickle.loads(pickle.dumps(sample)).batch, expected.batch)
    assert np.array_equal(stored.weights, SMALL.weights) and np.array_equal(
        stored.times, SMALL.times
    )
    assert np.array_equal(
        wb.sample_walks(graph, [1], 5).walks, wb.sample_walks(SMALL, [1], 5).walks
    )


def test_arrays_on_the_gpu_are_read_wherever_arrays_are(xp):
    src, dst = xp.asarray([1, 2, 3], "int32"), xp.asarray([0, 0, 1], "int32")
    graph = wb.Graph.from_edges(src, dst, weights=[1.0, 2, 3])
    assert graph.id_dtype == "int32" and wb.load(xp.stack([src, dst])).num_edges == 3
    seeds = xp.asarray([0], "int32")
    drawn = wb.sample(graph, seeds, [-1], like="dgl", exclude=(src[:1], dst[:1]))
    assert drawn.hops[0].src.tolist() == [2]
    assert wb.sample_links(wb.Graph.from_edges(src, dst), (src, dst), [1]).num_nodes == 4
    assert wb.audit(graph, [(src[:2], dst[:2])], seeds=seeds, fanouts=[2]).ok
    assert not wb.audit(graph, [(src[1:], dst[:2])], seeds=seeds, fanouts=[2]).ok


def test_bad_input_on_the_gpu_is_refused_as_on_the_host(xp):
    graph, ids = moved(SMALL.astype("int32"), xp), xp.asarray([0, 1])
    for seed in (500, -1, 2**32):
        assert str(seed) in refused("id-out-of-range", wb.sample, graph, ids * seed, [2]).message
    assert wb.sample(graph, ids, [2]).report.codes >= {"id-dtype-mismatch"}
    refused("id-dtype-mismatch", wb.sample, graph, ids, [2], like="dgl")
    refused("invalid-times", wb.sample, graph, ids, [2], seed_times=xp.asarray([1, np.nan]))
    refused("id-out-of-range", wb.Graph.from_edges, ids, ids - 1)
    faulty = wb.Graph.from_edges(ids, ids, weights=ids - 0.5, times=xp.asarray([1, np.nan]))
    assert (
        "edge 0"
        in refused("invalid-weights", wb.sample, faulty, [0], [1], strategy="weighted").message
    )
    refused("invalid-times", wb.sample, faulty, [0], [1], seed_times=1)


def test_a_hop_that_is_too_large_is_refused(xp, monkeypatch):
    options = {"replace": True, "backend": "cupy"}
    for fanout in (10**9, 10**12, 2**62):
        found = refused("too-large", wb.sample, SMALL, range(4), [fanout], **options)
        assert "on the GPU" in found.message
    monkeypatch.setenv("WORKBENCH_MEMORY_GB", "1000")
    refused("id-overflow", wb.sample, SMALL.astype("int32"), range(4), [2**29], **options)


# What only a GPU can show


@pytest.mark.parametrize("strategy", ["uniform", "weighted", "topk"])
@pytest.mark.parametrize("seed_times", [None, 700])
def test_a_large_batch_agrees_though_its_threads_race(cupy, large, strategy, seed_times):
    options = {"strategy": strategy, "seed_times": seed_times}
    request = read_request(large, range(1024), [15, 10, 5], **options)
    expected = draw(large, request, pick_backend("auto", large, request))
    for graph in (large, moved(large, cupy)):
        for _ in range(10):
            assert_same_batch(draw(graph, request, pick_backend("cupy", graph)), expected)


@pytest.mark.parametrize("own_streams", [True, False])
def test_threads_may_draw_at_once(cupy, large, own_streams):
    def draw(state, backend):
        return wb.sample(large, range(200), [10, 10], random_state=state, backend=backend).batch

    def on_a_stream(state):
        with streams[state % 3]:
            return draw(state, "cupy")

    streams = [
        cupy.cuda.Stream(non_blocking=True) if own_streams else cupy.cuda.Stream.null
        for _ in range(3)
    ]
    with ThreadPoolExecutor(4) as pool:
        for state, batch in enumerate(pool.map(on_a_stream, range(60))):
            assert_same_batch(batch, draw(state, "numpy"))


def test_the_graph_stays_on_the_device_until_it_is_dropped(cupy):
    def used():
        gc.collect()
        return cupy.get_default_memory_pool().used_bytes()

    before, graph = used(), skewed_graph()
    wb.sample(graph, [0], [5], backend="cupy", strategy="weighted")
    resident = used()
    wb.sample(graph, [1], [5], backend="cupy", strategy="weighted")
    assert used() == resident >= before + 8 * graph.num_edges
    del graph
    assert used() == before


@pytest.mark.parametrize("id_dtype", ["int32", "int64"])
def test_torch_shares_the_samples_memory(on_gpu, id_dtype):
    sample = wb.sample(SMALL.astype(id_dtype), range(64), [10, 5], backend="cupy")
    tensors, (rows,) = sample.to_torch(), sample.drawn.hops[1].values()
    block = tensors.hops[1].block
    with on_gpu() as device:
        assert block.indices.device == device and str(block.indices.dtype) == f"torch.{id_dtype}"
    assert block.indices.data_ptr() == rows.neighbors.data.ptr
    assert block.indptr.data_ptr() == rows.indptr.data.ptr
    assert np.array_equal(tensors.hops[1].src.cpu(), sample.hops[1].src)


def test_another_stream_of_torchs_gets_a_copy(xp, device, monkeypatch):
    import torch

    sample = wb.sample(SMALL, range(64), [10], backend="cupy")
    other = torch.cuda.Stream() if xp is real_cupy() else SimpleNamespace(cuda_stream=2)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device=None: other)
    ids, (table,) = sample.to_torch().node_ids, sample.drawn.nodes.values()
    assert ids.data_ptr() != table.ids.data.ptr and ids.tolist() == table.ids.tolist()


def test_a_sample_outlives_the_next_on_another_stream_of_torchs(device, cupy):
    import torch

    def nodes(state, backend):
        drawn = wb.sample(SMALL, range(64), [10], random_state=state, backend=backend)
        return drawn.to_torch().node_ids

    for state in range(3):
        nodes(state, "cupy")
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        late = nodes(3, "cupy") + 0
        nodes(4, "cupy")
        assert torch.equal(late.cpu(), nodes(3, "numpy"))
