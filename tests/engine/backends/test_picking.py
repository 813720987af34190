import gc
import subprocess
import sys

import numpy as np
import pytest

import workbench as wb
from tests.support import refused
from workbench.engine.backends import arrays, dispatch
from workbench.engine.backends.dispatch import pick_backend
from workbench.engine.parsing import read_request


@pytest.fixture(scope="module")
def large():
    ends = np.arange(dispatch.LARGE_GRAPH) % 5000
    return wb.Graph.from_edges(ends, ends[::-1])


def auto(graph, seeds, fanouts, **options):
    return pick_backend("auto", graph, read_request(graph, seeds, fanouts, **options)).name


def test_a_small_graph_never_loads_a_compiler():
    script = """
import sys, workbench as wb
graph = wb.Graph.from_edges([1, 2], [0, 0])
assert wb.sample(graph, [0] * 5000, [15, 10]).backend == "numpy"
assert not {"numba", "llvmlite", "cupy"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_auto_compiles_for_a_large_draw_on_a_large_graph(large):
    assert auto(large, range(32), [15, 10, 5]) == "numba"
    assert auto(large, [0], [-1]) == auto(large, [0], [2], strategy="degree") == "numba"
    assert auto(large, [0, 1, 2], [15, 10]) == "numpy"


def test_only_auto_falls_back(large, monkeypatch):
    dispatch._numba.cache_clear()
    monkeypatch.setitem(sys.modules, "workbench.engine.backends.cpu.backend", None)
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert auto(large, range(1024), [15]) == "numpy"
    for name in ("numba", "cupy"):
        assert name in refused("backend-unavailable", pick_backend, name, large).message


def test_a_copy_is_made_once_and_goes_with_its_original():
    original, before = np.arange(3), len(arrays._copies)
    copy = arrays.copy_of([original], "test", original.copy)
    assert arrays.copy_of([original], "test", original.copy) is copy
    del original
    gc.collect()
    assert len(arrays._copies) <= before
