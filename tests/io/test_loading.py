"""Objects in memory, refusals, limits and progress."""

import gzip
import io
import json
import pickle
import zipfile

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse

import workbench as wb
from tests.io.support import columns, pairs, warnings_of
from tests.support import refused
from workbench import _progress

SRC, DST = [5, 7, 7], [7, 9, 5]
ROWS = list(zip(SRC, DST, strict=True))


@pytest.mark.parametrize(
    "source",
    [
        ROWS,
        [list(row) for row in ROWS],
        (SRC, DST),
        (np.array(SRC), pd.Series(DST)),
        np.array([SRC, DST]),
        np.array(ROWS, dtype=float),
        np.array(ROWS, dtype=[("from", "i2"), ("to", "u8")]),
        pd.DataFrame(ROWS),
        pd.DataFrame({"target": DST, "source": SRC}, index=[9, 8, 7]),
        pd.DataFrame({"target": DST, "source": SRC}).set_index("source"),
        pa.table({"src": SRC, "dst": DST}),
        {"u": SRC, "v": DST},
        [{"src": src, "dst": dst} for src, dst in ROWS],
        nx.DiGraph(ROWS),
        nx.DiGraph(ROWS).edges(data=True),
    ],
    ids=lambda source: type(source).__name__,
)
def test_edges_in_memory(source):
    graph = wb.load(source)
    assert (pairs(graph), graph.names.tolist(), graph.id_dtype) == (ROWS, [5, 7, 9], "int64")
    assert not graph.edge_data


def test_two_edges_are_told_from_two_columns():
    assert pairs(wb.load([(0, 1), (2, 3)])) == [(0, 1), (2, 3)]
    assert pairs(wb.load(([0, 1], [2, 3]))) == [(0, 2), (1, 3)]
    assert warnings_of(wb.load(np.array([[0, 1], [2, 3]])))


@pytest.mark.parametrize("source", [[], np.empty((2, 0), int), nx.Graph(), {"src": [], "dst": []}])
def test_empty_graphs(source):
    graph = wb.load(source, directed=False)
    assert (graph.num_nodes, graph.num_edges, len(graph.report.codes - {"read-as"})) == (0, 0, 0)


def test_networkx_keeps_any_node_and_its_attributes():
    original = nx.MultiGraph()
    original.add_node((0, 1), x=np.array([1, 2], "f4"), label=3, tags={"a": 1})
    original.add_node("1", x=np.array([3, 4], "f4"), label=4)
    original.add_edges_from([((0, 1), "1", {"cost": 2})] * 2 + [("1", "1", {"cost": 5})])
    graph = wb.load(original, weight="cost")
    assert graph.names.tolist() == [(0, 1), "1"]
    assert graph.weights.tolist() == [2, 2, 5, 2, 2]
    expected = {"x": [[1, 2], [3, 4]], "label": [3, 4], "tags": ["{'a': 1}", ""]}
    assert columns(graph.node_data) == expected


def test_scipy_keeps_every_stored_entry():
    graph = wb.load(scipy.sparse.coo_matrix(([1, 0, 2], ([2, 0, 2], [1, 1, 1])), shape=(4, 4)))
    assert (graph.num_nodes, pairs(graph)) == (4, [(2, 1), (0, 1), (2, 1)])
    assert graph.weights.tolist() == [1, 0, 2]


def test_shapes_that_read_two_ways_are_refused():
    refused("ambiguous-file", wb.load, np.arange(12).reshape(3, 4))
    refused("ambiguous-file", wb.load, np.array([[0, 2, 0], [1, 0, 3], [0, 1, 0]]))
    refused("ambiguous-file", wb.load, {"a": ["b"], "b": ["c"]})
    assert wb.load((SRC, DST, [0.5, 1, 2]), weight=2).weights.tolist() == [0.5, 1, 2]


def test_a_dense_adjacency_matrix():
    assert pairs(wb.load(np.eye(3, k=1))) == [(0, 1), (1, 2)]


def test_a_dataframe_is_copied_and_its_ids_are_checked():
    frame = pd.DataFrame({"src": [0, 1], "dst": [1, 0], "weight": [1.0, 2.0], "n": [3, 4]})
    graph = wb.load(frame)
    frame.iloc[0] = 9
    assert (graph.weights.tolist(), graph.edge_data["n"].tolist()) == ([1, 2], [3, 4])
    refused("id-precision-loss", wb.load, pd.DataFrame({"src": [2.0**53], "dst": [1]}))
    refused("id-not-integer", wb.load, pd.DataFrame({"src": [1.5], "dst": [1]}))
    refused("unreadable-file", wb.load, pd.DataFrame({"src": [1, None], "dst": [1, 2]}))
    assert pairs(wb.load(pd.DataFrame({"src": [2**70, "x"], "dst": [1, 1]})))[0][0] == str(2**70)


def test_a_graph_passes_through_and_a_store_is_mapped(tmp_path):
    tiny = wb.example("tiny")
    assert wb.load(tiny) is tiny
    tiny.save(tmp_path / "tiny")
    graph = wb.load(tmp_path / "tiny", weight="cost", id_dtype="int8")
    assert (pairs(graph), graph.id_dtype) == (pairs(tiny), "int8")
    np.testing.assert_array_equal(graph.weights, tiny.edge_data["cost"])
    refused("invalid-argument", wb.load, tiny, weight="price")
    refused("id-overflow", wb.load, wb.example("karate"), id_dtype="int8")


@pytest.mark.parametrize("source", [None, 3, b"1 2", io.StringIO("1 2"), [1, 2], [(1, 2), (3,)]])
def test_what_holds_no_graph(source):
    refused("invalid-argument", wb.load, source)


def test_a_missing_file_suggests_what_was_meant(write, tmp_path):
    write("1 2\n")
    assert "edges.csv" in refused("unreadable-file", wb.load, tmp_path / "edge.csv").fixes[0].code
    assert "wb.example" in refused("unreadable-file", wb.load, "karate").fixes[0].code
    assert "edges.csv" in refused("unreadable-file", wb.load, tmp_path).cause
    for name in ("", "1 2\n" * 200, "a\0b", tmp_path / "edges.csv" / "x"):
        refused("unreadable-file", wb.load, name)


def test_text_that_is_not_utf8(read):
    assert "UTF-8" in refused("unreadable-file", read, "José,Zoë\n".encode("latin-1")).message


def test_a_saved_sample_points_to_load_sample(tmp_path):
    wb.sample(wb.example("tiny"), [0], [2]).save(tmp_path / "a.npz")
    assert "load_sample" in refused("unreadable-file", wb.load, tmp_path / "a.npz").fixes[0].code


def test_pickles_are_refused_with_the_reason(write, tmp_path):
    data = pickle.dumps(nx.path_graph(3))
    np.save(tmp_path / "a.npy", np.array([[0], [1]], dtype=object))
    np.savez(tmp_path / "a.npz", edge_index=np.array([[0], [1]], dtype=object))
    with zipfile.ZipFile(tmp_path / "model", "w") as archive:
        archive.writestr("archive/data.pkl", data)
    write(data, "graph.csv")
    write(gzip.compress(data), "graph.gz")
    write(pickle.dumps([(0, 1)], protocol=0), "graph.pkl")
    for path in tmp_path.iterdir():
        problem = refused("unreadable-file", wb.load, path)
        assert "pickle" in problem.message and "code" in problem.cause


def npy_header(shape):
    buffer = io.BytesIO()
    header = {"descr": "<i8", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(buffer, header)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        f"%%MatrixMarket matrix coordinate real general\n{10**12} {10**12} 1\n1 1 1\n",
        f"%%MatrixMarket matrix coordinate real general\n2 2 {10**12}\n1 1 1\n",
        f"%%MatrixMarket matrix array real general\n{10**6} {10**6}\n1\n",
        f"*Vertices {10**12}\n*Arcs\n1 2\n",
        f"% sym unweighted\n% 1 {10**12} {10**12}\n1 2\n",
        npy_header((2, 10**12)),
    ],
)
def test_a_header_that_claims_too_much_is_refused(read, content):
    refused("too-large", read, content)


def test_archives_and_folders_that_claim_too_much(write, tmp_path):
    np.savez(tmp_path / "a.npz", edge_index=[[0], [1]], num_nodes=10**12)
    scipy.sparse.save_npz(tmp_path / "b.npz", scipy.sparse.coo_array((10**12, 10**12)))
    write(f"{10**12}\n", "raw/num-node-list.csv")
    for path in tmp_path.iterdir():
        refused("too-large", wb.load, path)


@pytest.mark.parametrize("content", ["10 20\n" * 99_999, json.dumps([[1, 2]] * 99_999)], ids=len)
def test_the_memory_limit_stops_a_file_that_unpacks_too_large(read, monkeypatch, content):
    monkeypatch.setenv("WORKBENCH_MEMORY_GB", "0.001")
    refused("too-large", read, gzip.compress(content.encode()))


def test_only_a_long_load_shows_progress(read, monkeypatch, capsys):
    content = "".join(f"{i} {i + 1}\n" for i in range(50_000))
    monkeypatch.setattr(_progress, "LOG_SECONDS", 0)
    monkeypatch.setattr(_progress, "QUIET_SECONDS", 3600)
    read(content)
    assert not capsys.readouterr().err
    monkeypatch.setattr(_progress, "QUIET_SECONDS", 0)
    read(content)
    assert "edges.csv" in capsys.readouterr().err
    shares = []
    with _progress.reporting_to(lambda name, share: shares.append(share)):
        read(content)
    assert any(0 < share < 1 for share in shares) and not capsys.readouterr().err
