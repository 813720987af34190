import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from workbench import _progress
from workbench.graph import arrays, index


@given(
    edges=st.lists(st.tuples(*[st.integers(0, 6)] * 3), max_size=40),
    chunk=st.integers(1, 50),
    direction=st.sampled_from(["in", "out"]),
    by_time=st.booleans(),
    compiled_from=st.sampled_from([0, 10**9]),
)
def test_rows_are_in_stable_order(edges, chunk, direction, by_time, compiled_from):
    src, dst, times = np.array(edges, dtype=np.int64).reshape(-1, 3).T
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(arrays, "CHUNK", chunk)
        patch.setattr(index, "COMPILED_FROM", compiled_from)
        graph = wb.Graph.from_edges(src, dst, num_nodes=8, times=times)
        built = graph.edge_set().index(direction, by_time=by_time)
    centers, neighbors = (dst, src) if direction == "in" else (src, dst)
    order = np.lexsort((times * by_time, centers))
    assert built.edge_ids.tolist() == order.tolist()
    assert built.neighbors.tolist() == neighbors[order].tolist()
    assert built.indptr.tolist() == np.searchsorted(centers[order], range(9)).tolist()
    assert graph.degrees(direction=direction).tolist() == np.bincount(centers, minlength=8).tolist()


def test_the_other_direction_is_indexed_on_first_use():
    graph = wb.Graph.from_edges([0, 1], [1, 2])
    wb.sample(graph, [1], [1])
    assert graph.edge_set().has_index("in") and not graph.edge_set().has_index("out")
    assert graph.neighbors(1, direction="out").tolist() == [2]


def test_building_makes_no_temporary_as_large_as_the_graph(monkeypatch):
    for module in (arrays, index):
        monkeypatch.setattr(module, "CHUNK", 2**12)
    monkeypatch.setattr(index, "COMPILED_FROM", 0)
    wb.Graph.from_edges([0], [0]).neighbors(0)  # loads the compiler
    ends = np.random.default_rng(0).integers(4_000, size=(2, 240_000))
    tracemalloc.start()
    wb.Graph.from_edges(*ends).edge_set().index("in")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.25 * ends.nbytes  # the edges and their index, both in 32 bits, make 1


def test_only_a_large_build_shows_progress(monkeypatch, capsys):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    wb.Graph.from_edges(range(99), range(99)).neighbors(0)
    assert not capsys.readouterr().err
    monkeypatch.setattr(_progress, "SHOWN_FROM", 99)
    wb.Graph.from_edges(range(99), range(99)).neighbors(0)
    shown = capsys.readouterr().err
    assert "Copying edges" in shown and "Indexing edges" in shown
