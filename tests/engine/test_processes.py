"""Graphs and samples in other processes: forks, pickles, and a cache that is not ours alone."""

import copy
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

import workbench as wb
from tests.support import refused

FORK = """
import os, signal, threading, time, workbench as wb
from workbench.graph import sets

graph, parent, inside = wb.Graph.from_edges([1, 2], [0, 0]), os.getpid(), threading.Event()

def slowly(function):
    def slow(*args, **kwargs):
        if os.getpid() == parent and not inside.is_set():
            inside.set()
            time.sleep(0.5)
        return function(*args, **kwargs)
    return slow

{patch}
draw = lambda: wb.sample(graph, [0], [2], backend="{backend}").num_edges
threading.Thread(target=draw).start()
assert inside.wait(60)
if not (child := os.fork()):
    signal.alarm(100)
    os._exit(draw() != 2)
assert os.waitpid(child, 0)[1] == 0
"""
WHILE = {
    "indexing": ("numpy", "sets.build_index = slowly(sets.build_index)"),
    "importing": (
        "numba",
        "import sys; pause = slowly(id)\n"
        "sys.addaudithook(lambda e, a: e == 'import' and 'llvmlite' in a[0] and pause(0))",
    ),
    "compiling": (
        "numba",
        "from workbench.graph.jit import _OptionalCache as C\n"
        "C.load_overload = slowly(C.load_overload)",
    ),
}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
@pytest.mark.parametrize("moment", WHILE)
def test_a_child_samples_though_another_thread_was(moment):
    backend, patch = WHILE[moment]
    subprocess.run([sys.executable, "-c", FORK.format(backend=backend, patch=patch)], check=True)


def test_a_fork_survives_garbage_whose_finalizer_ends_a_thread():
    """The iterator of a loader with workers is such garbage."""
    script = """
import gc, threading
from workbench import _forking
class Workers:
    def __init__(self):
        self.cycle, self.stop = self, threading.Event()
        self.thread = threading.Thread(target=self.stop.wait)
        self.thread.start()
    def __del__(self):
        self.stop.set(), self.thread.join()
for allocations in range(1, 30):
    gc.disable(), gc.collect(), Workers()
    gc.set_threshold(gc.get_count()[0] + allocations), gc.enable()
    _forking._wait_for_other_threads()
    assert gc.isenabled()
gc.collect()
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)


def test_a_damaged_or_missing_cache_only_costs_time(tmp_path):
    script = """
import numpy as np
from workbench.graph.jit import place
ids, out = np.arange(2), np.zeros(2, int)
place(ids, ids, ids + 5, ids.copy(), out, out.copy())
print(out, sum(place.stats.cache_hits.values()))
"""

    def run(before=""):
        env = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)}
        return subprocess.check_output([sys.executable, "-c", before + script], env=env, text=True)

    run()
    for file in tmp_path.rglob("*.nb?"):
        file.write_bytes(file.read_bytes()[:40])
    assert [run(), run()] == ["[5 6] 0\n", "[5 6] 1\n"]  # and it mends itself
    assert run("import tempfile; tempfile.TemporaryFile = lambda **_: open('/')") == "[5 6] 0\n"


@pytest.fixture
def graph():
    ends = np.random.default_rng(0).integers(0, 5000, (2, 50_000))
    return wb.Graph.from_edges(*ends, weights=ends[0] + 1.0, node_data={"x": np.ones((5000, 2))})


def test_a_mapped_graph_is_pickled_by_its_path(graph, tmp_path):
    graph.save(path := tmp_path / "g.wbg")
    drawn = wb.sample(wb.load(path).astype("int32"), [0], [2])
    expected, saved = drawn.hops[0].nodes.float_attrs, pickle.dumps(drawn)
    again = pickle.loads(saved)
    assert len(saved) < 5000 and again.graph.id_dtype == "int32" and again.report.ok
    assert np.array_equal(again.hops[0].nodes.float_attrs, expected)

    wb.example("karate").save(path)
    assert "written again" in refused("unreadable-file", pickle.loads, saved).message
    assert pickle.loads(pickle.dumps(drawn)).graph.num_edges == 50_000  # now it travels whole
    path.unlink()
    assert "path" in refused("unreadable-file", pickle.loads, saved).cause


@pytest.mark.parametrize("copier", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_is_read_only(graph, copier):
    drawn = wb.sample(graph, [0], [2])
    again, nodes = copier(drawn), copier(drawn.hops[0].nodes)
    own = again.graph
    arrays = own.edge_set().src, own.weights, own.node_data["x"], again.node_ids, nodes.ids
    assert not any(array.flags.writeable for array in (*arrays, *again.request.seeds.values()))


def test_a_pickle_does_not_grow_with_use(graph):
    fresh = len(pickle.dumps(graph))
    assert wb.sample(graph, [0], [2], strategy="degree").num_edges and graph.report.ok
    assert len(pickle.dumps(graph)) == fresh
