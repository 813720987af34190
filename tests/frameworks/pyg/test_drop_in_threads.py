"""The drop-ins work on torch's own threads: GNU's OpenMP from pip, and LLVM's from conda."""

import multiprocessing
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import torch

from tests.frameworks.pyg.graphs import plain, same
from workbench.adapters.pyg.drop_in import NeighborLoader
from workbench.adapters.torch import serving
from workbench.engine.backends.cpu.threads import Threads


@pytest.fixture
def threads(monkeypatch):
    """A team of five, which has started."""
    monkeypatch.setattr(Threads, "count", lambda _: 99)
    before = torch.get_num_threads()
    torch.set_num_threads(5)
    threads = serving._compiled().threads
    threads.run(range(5), id)  # the compiler's imports start threads of their own
    torch.ones(2**20).sum()
    yield threads
    torch.set_num_threads(before)


def meet(threads, count):
    """Return the threads that took part, which must all be at work at once."""
    barrier, met = threading.Barrier(count, timeout=30), set()
    threads.run(range(count), lambda _: (barrier.wait(), met.add(threading.get_native_id())))
    return met


@pytest.mark.parametrize("count", [2, 5])
def test_no_thread_is_started_or_ended(threads, count):
    def alive():
        return {thread.id for thread in psutil.Process().threads()}

    before, pythons = alive(), {thread.native_id for thread in threading.enumerate()}
    met = meet(threads, count)
    assert len(met) == count and met & pythons == {threading.get_native_id()}
    assert met <= before == alive()


def test_threads_that_have_no_work_never_enter_python(threads):
    helped = []
    threads.together(lambda: None, lambda: helped.append(1), 2)
    assert helped == [1, 1]


def test_errors_and_interrupts_reach_the_caller_and_the_team_goes_on(threads):
    with pytest.raises(ZeroDivisionError):
        threads.run(range(-20, 5), lambda piece: 1 / piece)
    with pytest.raises(KeyboardInterrupt):  # a job in the background ignores the signal itself
        threads.run(range(20), id, lambda _: signal.default_int_handler(signal.SIGINT, None))
    assert len(meet(threads, 5)) == 5


def test_a_signals_own_exception_is_the_one_raised(threads):
    def time_out(*_):
        raise TimeoutError

    before = signal.signal(signal.SIGALRM, time_out)
    try:
        for number in range(300):
            with pytest.raises(TimeoutError):
                signal.setitimer(signal.ITIMER_REAL, 1e-4 + 1e-6 * number)
                while True:
                    threads.together(int, int, 1)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    assert len(meet(threads, 5)) == 5


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_does_not_wait_for_its_parents_team(threads):
    child = multiprocessing.get_context("fork").Process(target=meet, args=(threads, 2), daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


@pytest.mark.parametrize("options", [{}, {"replace": True}])
@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
def test_a_large_batch_is_that_of_numpy_in_any_thread(threads, monkeypatch, options, dtype):
    def batch():
        torch.manual_seed(0)
        return NeighborLoader(data, [15, 10, 5], **options)(range(500))

    data = plain(60_000, 900_000, width=50)
    data.edge_index = data.edge_index.to(dtype)
    with ThreadPoolExecutor(1) as pool:
        batches = batch(), pool.submit(batch).result()
    monkeypatch.setattr(serving, "_compiled", lambda: None)
    for ours in batches:
        assert ours.num_edges > 150_000 and torch.equal(ours.x, data.x[ours.n_id])
        same(ours, batch())
