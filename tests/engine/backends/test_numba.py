import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings

import workbench as wb
from tests.engine.backends.cases import (
    EVERY_RULE,
    assert_agrees,
    assert_same_batch,
    random_case,
    skewed_graph,
    states,
    stored_in_64_bits,
)
from tests.support import refused
from workbench.engine.backends import arrays
from workbench.engine.backends.cpu import backend, buffers, kernels, numbering, small
from workbench.engine.backends.cpu.threads import Threads
from workbench.engine.parsing import read_request
from workbench.engine.request import STRATEGIES
from workbench.graph.arrays import frozen
from workbench.graph.index import Index
from workbench.graph.randomness import uniform

NUMBA = backend.NumbaBackend()
GRAPH = skewed_graph()


def request_for(state, fanouts=(10, 10), **options):
    seeds = np.random.default_rng(state).integers(0, GRAPH.num_nodes, 300)
    return read_request(GRAPH, seeds, fanouts, random_state=state, **options)


def check(state):
    assert_agrees(NUMBA, GRAPH, request_for(state))


@pytest.fixture
def threaded(monkeypatch):
    monkeypatch.setattr(Threads, "count", lambda _: 3)
    monkeypatch.setattr(backend, "PIECE", 500)
    monkeypatch.setattr(small, "MOST_EDGES", -1)


@pytest.fixture(params=["in one call", "in stages"])
def either_way(request, monkeypatch):
    if request.param == "in stages":
        monkeypatch.setattr(small, "MOST_EDGES", -1)


@pytest.mark.parametrize("like", ["default", "pyg"])
@pytest.mark.parametrize("fanouts", [[0, 3], [3, 0], [70], [5, 4, 3]])
@pytest.mark.parametrize("seeds", [[], [7, 2, 7], range(100)])
def test_a_small_draw_takes_one_call(like, fanouts, seeds):
    request = read_request(GRAPH, seeds, fanouts, like=like, direction="out", random_state=5)
    assert_same_batch(
        NUMBA.draw_at_once(GRAPH, request),
        wb.sample(
            GRAPH, seeds, fanouts, like=like, direction="out", random_state=5, backend="numpy"
        ).batch,
    )


@pytest.mark.parametrize(("like", "strategy"), EVERY_RULE)
@settings(max_examples=20)
@given(state=states)
def test_agrees_with_numpy(like, strategy, state):
    assert_agrees(NUMBA, *random_case(state, like, strategy))


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize(("count", "piece"), [(1, 7), (2, 50), (5, 1)])
@settings(max_examples=6)
@given(state=states)
def test_agrees_at_any_thread_count(strategy, count, piece, state):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Threads, "count", lambda _: count)
        patch.setattr(backend, "PIECE", piece)
        patch.setattr(small, "MOST_EDGES", -1)
        assert_agrees(NUMBA, *random_case(state, "default", strategy))


@settings(max_examples=20)
@given(state=states)
def test_agrees_on_a_graph_too_large_for_a_direct_table_or_32_bits(state):
    graph, request = random_case(state, "graphbolt", "uniform")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(numbering, "MOST_DIRECT", 0)
        assert_agrees(NUMBA, stored_in_64_bits(graph), request)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("fanouts", [(15, 10, 5), (64, 1), (65, 1), (400,)])
def test_agrees_on_long_rows(strategy, replace, fanouts):
    assert_agrees(NUMBA, GRAPH, request_for(1, fanouts, strategy=strategy, replace=replace))


def test_the_logarithm_has_the_same_bits():
    rolls = np.append(uniform(7, np.zeros(1), np.arange(20_000)), [2.0**-53, 1 - 2.0**-53, 0.5])
    assert [kernels.log(roll) for roll in rolls] == arrays.log(rolls).tolist()


def test_many_threads_may_draw_at_once(threaded):
    with ThreadPoolExecutor(4) as pool:
        assert len(list(pool.map(check, range(16)))) == 16


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks its workers")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_worker_draws_after_its_parent_did(threaded):
    check(0)
    worker = multiprocessing.get_context("fork").Process(target=check, args=(1,), daemon=True)
    worker.start()
    worker.join(60)
    assert worker.exitcode == 0


def test_numbas_thread_setting_is_followed_and_work_may_outlast_the_main_thread():
    script = """
import threading, numba
from workbench.engine.backends.cpu.threads import Threads
def late():
    threading.main_thread().join()
    Threads().run(range(4), id, print)
print(Threads().count())
numba.set_num_threads(2)
print(Threads().count())
threading.Thread(target=late).start()
"""
    env = {**os.environ, "NUMBA_NUM_THREADS": "3"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=env, text=True)
    assert printed.split() == ["3", "2", "0", "1", "2", "3"]


def test_an_error_in_any_thread_reaches_the_caller(threaded):
    with pytest.raises(ZeroDivisionError):
        Threads().run(range(-20, 5), lambda piece: 1 / piece, id)


def test_an_interrupted_draw_leaves_nothing_behind(threaded, monkeypatch):
    relabel, calls = backend.DirectNumbering.relabel, iter(range(8))

    def interrupted(table, ids):
        relabel(table, ids)
        if next(calls, None) is None:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(backend.DirectNumbering, "relabel", interrupted)
        check(0)
    check(1)


@pytest.mark.parametrize("base", [2**31 - 5, 2**32 - 5])
def test_marks_never_wrap_around(base, either_way):
    check(0)
    numbering._idle[-1].base = base
    for state in range(3):
        check(state)


def test_later_batches_leave_an_earlier_one_alone(either_way):
    def draw(state, backend):
        return wb.sample(GRAPH, range(3000), [15], random_state=state, backend=backend)

    first, edge_ids = draw(0, "numba"), draw(1, "numba").hops[0].edge_ids[5:]
    assert edge_ids.nbytes >= buffers.LEAST_BYTES
    for state in range(2, 6):
        draw(state, "numba")
    assert_same_batch(first.batch, draw(0, "numpy").batch)
    assert np.array_equal(edge_ids, draw(1, "numpy").hops[0].edge_ids[5:])


def test_a_buffer_serves_again_once_its_last_view_is_gone():
    view = buffers.empty(20_000)[3:]
    address = view.base.ctypes.data
    other = buffers.empty(20_000)
    assert other.ctypes.data != address
    del view
    assert buffers.empty(20_000).ctypes.data == address


@pytest.mark.parametrize("fanout", [10**12, 2**63 - 1])
def test_a_hop_past_the_memory_limit_is_refused(fanout):
    refused("too-large", wb.sample, GRAPH, range(9), [fanout], replace=True, backend="numba")
    assert_agrees(NUMBA, GRAPH, request_for(0, [fanout]))


@pytest.mark.parametrize(
    "damage", [{"indptr": [0, 9, 2]}, {"indptr": [-4, 1, 2]}, {"neighbors": [10**9, -1]}]
)
def test_a_damaged_index_raises_rather_than_crashes(damage, either_way):
    graph = wb.Graph.from_edges([0, 1], [0, 1])
    index = graph.edge_set().index("in")
    arrays = {name: getattr(index, name) for name in ("indptr", "neighbors", "edge_ids")}
    arrays = {name: frozen(damage.get(name, array), array.dtype) for name, array in arrays.items()}
    graph.edge_set().adopt_index(Index(**arrays), "in")
    with pytest.raises(IndexError, match="damaged"):
        wb.sample(graph, [0, 1], [2], backend="numba")
