import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings

import workbench as wb
from tests.sampling.backends.cases import (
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
from workbench.sampling.backends import pick_backend
from workbench.sampling.backends.arrays import ArrayBackend
from workbench.sampling.parsing import read_request


@pytest.fixture(scope="module")
def graph():
    return skewed_graph(100_000, 3_000_000)


@pytest.mark.parametrize(("like", "strategy"), EVERY_RULE)
@settings(max_examples=30)
@given(state=states)
def test_the_kernels_agree_with_numpy(like, strategy, state):
    graph, request = random_case(state, like, strategy)
    assert_agrees(pick_backend("cupy", graph), graph, request)


def test_every_kernel_and_the_array_path_agree_on_long_rows(cupy):
    for graph in (skewed_graph(), stored_in_64_bits(skewed_graph().astype("int32"))):
        for request in every_way(graph):
            assert_agrees(pick_backend("cupy", graph), graph, request)
            assert_agrees(ArrayBackend("cupy", cupy), graph, request)


def test_subnormal_weights_keep_their_value():
    for graph, request in subnormal_cases():
        assert_agrees(pick_backend("cupy", graph), graph, request)


@pytest.mark.parametrize("strategy", ["uniform", "weighted"])
@pytest.mark.parametrize("seed_times", [None, 700])
def test_a_large_batch_agrees_though_its_threads_race(graph, strategy, seed_times):
    options = {"strategy": strategy, "seed_times": seed_times}
    request = read_request(graph, range(1024), [15, 10, 5], **options)
    for _ in range(3):
        assert_agrees(pick_backend("cupy", graph), graph, request)


def test_threads_may_draw_at_once_on_their_own_streams(cupy, graph):
    def draw(state, backend):
        return wb.sample(graph, range(200), [10, 10], random_state=state, backend=backend).batch

    def on_a_stream(state):
        with cupy.cuda.Stream(non_blocking=True):
            return draw(state, "cupy")

    with ThreadPoolExecutor(4) as pool:
        for state, batch in enumerate(pool.map(on_a_stream, range(12))):
            assert_same_batch(batch, draw(state, "numpy"))


def test_the_graph_stays_on_the_device_until_it_is_dropped(cupy):
    def used():
        gc.collect()
        return cupy.get_default_memory_pool().used_bytes()

    before, graph = used(), skewed_graph()
    wb.sample(graph, [0], [5], backend="cupy")
    resident = used()
    wb.sample(graph, [1], [5], backend="cupy")
    assert used() == resident >= before + 8 * graph.num_edges
    del graph
    assert used() == before


@pytest.mark.parametrize("id_dtype", ["int32", "int64"])
def test_torch_shares_the_samples_memory(graph, id_dtype):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("torch was built without CUDA")
    sample = wb.sample(graph.astype(id_dtype), range(64), [10, 5], backend="cupy")
    tensors, (rows,) = sample.to_torch(), sample.drawn.hops[1].values()
    block = tensors.hops[1].block
    assert block.indices.is_cuda and block.indices.dtype == getattr(torch, id_dtype)
    assert block.indices.data_ptr() == rows.neighbors.data.ptr
    assert block.indptr.data_ptr() == rows.indptr.data.ptr
    assert np.array_equal(tensors.hops[1].src.cpu(), sample.hops[1].src)
