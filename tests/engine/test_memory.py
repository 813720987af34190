"""Memory follows the edges and the answer, or the work is refused."""

import tracemalloc
from contextlib import contextmanager

import numpy as np
import pytest
from hypothesis import given, settings

import workbench as wb
from tests.engine.backends.cases import EVERY_RULE, assert_same_batch, random_case, states
from tests.support import refused
from workbench.engine.backends.cpu.buffers import Buffers
from workbench.engine.backends.dispatch import NUMPY, pick_backend
from workbench.engine.hop_loop import draw
from workbench.graph import sets


@contextmanager
def at_most(mebibytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < mebibytes * 2**20
    finally:
        tracemalloc.stop()


def test_many_small_relations_cost_their_edges(tmp_path):
    ends = np.random.default_rng(0).integers(0, 100_000, (200, 2, 20))
    edges = {("n", f"r{k}", "n"): tuple(pair) for k, pair in enumerate(ends)}
    graph, seeds = wb.Graph.from_edges(edges, num_nodes={"n": 100_000}), ends[:5, 1, 0]
    with at_most(12):  # a pointer for every node of every relation is 150 MiB
        drawn = wb.sample(graph, seeds, [3, 3], strategy="degree")
        assert wb.audit(graph, drawn).ok and drawn.num_edges >= 5
        graph.save(tmp_path / "g.wbg")
    assert (tmp_path / "g.wbg").stat().st_size < 2**18
    again = wb.sample(wb.load(tmp_path / "g.wbg"), seeds, [3, 3], strategy="degree")
    assert_same_batch(again.batch, drawn.batch)


@pytest.mark.parametrize(("like", "strategy"), EVERY_RULE)
@settings(max_examples=5)
@given(state=states)
def test_an_index_of_listed_nodes_draws_the_same(like, strategy, state):
    expected = draw(*random_case(state, like, strategy), NUMPY)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("workbench.graph.index.is_sparse", lambda *_: True)
        patch.setattr(sets, "is_sparse", lambda *_: True)
        graph, request = random_case(state, like, strategy)
        for name in ("numpy", "numba"):
            assert_same_batch(draw(graph, request, pick_backend(name, graph)), expected)


def test_kept_batches_hold_their_edges_and_not_the_room_for_all_fanouts():
    graph = wb.Graph.from_edges(np.arange(200_000), np.arange(1, 200_001))
    options = {"fanouts": [15, 10, 5], "backend": "numba"}
    wb.sample(graph, range(1024), **options)
    with at_most(300):  # the room of each is over 32 MiB, and some waits to be used again
        kept = [wb.sample(graph, range(k, k + 1024), **options) for k in range(50)]
    assert all(sample.num_edges for sample in kept)


def test_a_first_hop_that_is_kept_does_not_hold_the_last():
    graph = wb.Graph.from_edges(*np.random.default_rng(0).integers(100_000, size=(2, 2_000_000)))
    hops = wb.sample(graph, range(1024), [15, 10, 5], backend="numba").batch.hops
    for rows in hops[0].values():
        assert all(a.base.nbytes == a.nbytes for a in (rows.indptr, rows.neighbors, rows.edge_ids))


def test_strict_negatives_list_a_hubs_neighbors_once():
    graph = wb.Graph.from_edges([0] * 30_000, range(1, 30_001), num_nodes=30_010)
    with at_most(8):
        negatives = wb.sample_negatives(graph, [0] * 256, 5, strict=True).ids
    assert set(negatives.ravel().tolist()) == set(range(30_001, 30_010))


def test_attributes_and_ranges_are_held_to_the_limit(monkeypatch):
    data = {"x": np.ones((2, 500), np.float32), "text": ["a" * 100_000, "b"]}
    graph = wb.Graph.from_edges([1], [0], node_data=data)
    few, many = (wb.sample(graph, [1, 0], [k], replace=True).hops[0].nodes for k in (2, 20_000))
    hubs = next(iter(graph.node_batches(2)))._select(np.zeros(2000, int))
    monkeypatch.setenv("WORKBENCH_MEMORY_GB", "0.002")
    with at_most(2):
        for name in ("float_attrs", "string_attrs"):
            assert name in refused("too-large", getattr, many, name).message
        for count in (10**8, 10**30):
            refused("too-large", wb.sample, graph, range(count), [1])
        assert few.float_attrs.shape == (2, 2, 500) and len(hubs.string_attrs[-1, 0]) == 100_000


def test_a_buffer_is_lent_again_only_when_no_view_of_it_is_left():
    buffers = Buffers(most_bytes=2**20, idle=2)
    first = buffers.empty(2**14)
    address, view = first.ctypes.data, first[5:]
    del first
    second = buffers.empty(2**14)
    assert second.ctypes.data != address
    del view
    assert buffers.empty(2**14).ctypes.data == address
