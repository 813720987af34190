import multiprocessing
import os
import subprocess
import sys
import threading
import weakref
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
from workbench.engine.backends.cpu import backend, buffers, copying, kernels, numbering, plain
from workbench.engine.backends.cpu.threads import BorrowedThreads, Threads, _pool
from workbench.engine.backends.dispatch import NUMPY
from workbench.engine.hop_loop import draw, draw_edge_lists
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


def in_pieces(patch, threads, piece, in_stages):
    patch.setattr(Threads, "count", lambda _: threads)
    for module in (backend, plain):
        patch.setattr(module, "PIECE", piece)
    patch.setattr(plain, "MOST_EDGES" if in_stages else "FEW_EDGES", -1)


@pytest.fixture(params=["in one call", "in stages"])
def threaded(request, monkeypatch):
    in_pieces(monkeypatch, 3, 500, request.param == "in stages")


@pytest.fixture(params=["in one call", "in stages"])
def either_way(request, monkeypatch):
    if request.param == "in stages":
        monkeypatch.setattr(plain, "MOST_EDGES", -1)


@pytest.mark.parametrize("like", ["default", "pyg"])
@pytest.mark.parametrize("fanouts", [[0, 3], [3, 0], [70], [5, 4, 3]])
@pytest.mark.parametrize("seeds", [[], [7, 2, 7], range(100)])
@pytest.mark.parametrize("threads", [(), (1, 1), (2, 7), (5, 100)], ids=str)
def test_a_plain_draw_takes_one_call(like, fanouts, seeds, threads, monkeypatch):
    if threads:
        in_pieces(monkeypatch, *threads, in_stages=False)
    request = read_request(GRAPH, seeds, fanouts, like=like, direction="out", random_state=5)
    assert_same_batch(NUMBA.draw_at_once(GRAPH, request), draw(GRAPH, request, NUMPY))


def test_a_plain_draw_agrees_however_its_threads_race(monkeypatch):
    in_pieces(monkeypatch, 4, 64, in_stages=False)
    request = request_for(0, [15, 10, 5])
    expected = draw(GRAPH, request, NUMPY)
    for _ in range(200):
        assert_same_batch(NUMBA.draw_at_once(GRAPH, request), expected)


def test_a_helper_that_finds_no_memory_is_not_waited_for(monkeypatch):
    def lead_elsewhere(self, lead, help_out, helpers):
        with ThreadPoolExecutor(1) as pool:
            led = pool.submit(lead)
            help_out()
            led.result()

    def claim_and_fail(shared):
        states = shared[3][:, plain.STATE]
        while states[299_999] == plain.UNPOSTED:
            pass
        states[299_999] = plain.CLAIMED
        raise MemoryError

    in_pieces(monkeypatch, 2, 4, in_stages=False)
    monkeypatch.setattr(Threads, "together", lead_elsewhere)
    monkeypatch.setattr(plain, "_help", claim_and_fail)
    with pytest.raises(MemoryError):
        wb.sample(GRAPH, np.zeros(300_000, int), [4], backend="numba")


@settings(max_examples=40)
@given(state=states)
def test_edge_lists_agree_with_numpy(state):
    def lists(backend):
        made = draw_edge_lists(graph, request, backend, lambda *shape: [np.full(shape, -1)] * 2)
        arrays = [a for pair in (*made.nodes.values(), *made.edges.values()) for a in pair]
        return [None if a is None else a.tolist() for a in arrays], made[2:]

    graph, request = random_case(state, "pyg", "uniform")
    with pytest.MonkeyPatch.context() as patch:
        if state % 2:
            in_pieces(patch, 3, 9, in_stages=False)
            patch.setattr(copying, "PIECE_EDGES", 9)
        assert lists(NUMBA) == lists(NUMPY)


@pytest.mark.parametrize("width", [1, 4, 8, 9, 400, 5000])
@pytest.mark.parametrize("count", [0, 1, 700])
def test_rows_of_any_width_are_taken(width, count, monkeypatch):
    monkeypatch.setattr(copying, "PIECE_BYTES", 256)
    rng = np.random.default_rng(0)
    matrix, ids = rng.integers(256, size=(50, width), dtype=np.uint8), rng.integers(50, size=count)
    NUMBA.take_rows(matrix, ids, out := np.empty((count, width), np.uint8))
    assert np.array_equal(out, matrix[ids])
    for bad in (-1, 50):
        with pytest.raises(IndexError, match="fewer rows"):
            NUMBA.take_rows(matrix, np.append(ids, bad), np.empty((count + 1, width), np.uint8))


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
        in_pieces(patch, count, piece, in_stages=True)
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


def test_a_library_without_openmp_lends_only_its_number_of_threads(monkeypatch):
    monkeypatch.setattr(Threads, "count", lambda _: 5)
    threads, seen = BorrowedThreads("no such library", lambda: 3), []
    threads.run(range(9), id, seen.append)
    assert threads.count() == 3 and seen == [*range(9)]


def test_help_that_comes_too_late_holds_nothing(monkeypatch):
    def help_out():
        pass

    monkeypatch.setattr(Threads, "count", lambda _: 2)
    busy, held = threading.Event(), weakref.ref(help_out)
    _pool(1).submit(busy.wait)
    try:
        Threads().together(int, help_out, 1)
        help_out = None
        assert held() is None
    finally:
        busy.set()


def test_an_error_in_any_thread_reaches_the_caller(threaded):
    with pytest.raises(ZeroDivisionError):
        Threads().run(range(-20, 5), lambda piece: 1 / piece, id)


def test_an_interrupted_draw_leaves_nothing_behind(monkeypatch):
    in_pieces(monkeypatch, 3, 500, in_stages=True)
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
def test_a_damaged_index_raises_rather_than_crashes(damage, threaded):
    graph = wb.Graph.from_edges([0, 1], [0, 1])
    index = graph.edge_set().index("in")
    arrays = {name: getattr(index, name) for name in ("indptr", "neighbors", "edge_ids")}
    arrays = {name: frozen(damage.get(name, array), array.dtype) for name, array in arrays.items()}
    graph.edge_set().adopt_index(Index(**arrays), "in")
    with pytest.raises(IndexError, match="damaged"):
        wb.sample(graph, [0, 1], [2], backend="numba")
