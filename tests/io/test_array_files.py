"""Matrix Market, NumPy, Parquet and OGB."""

import gzip

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse

import workbench as wb
from tests.io.support import columns, pairs
from tests.support import refused

MATRIX = np.array([[0, 0.5, 0], [2, 0, 0], [0, 0, 0]])
BANNER = "%%MatrixMarket matrix coordinate"


def test_matrix_market(read, tmp_path):
    scipy.io.mmwrite(tmp_path / "a.mtx", scipy.sparse.coo_array(MATRIX))
    np.testing.assert_array_equal(wb.load(tmp_path / "a.mtx").to_scipy().toarray(), MATRIX)
    symmetric = read("%MatrixMarket matrix coordinate pattern symmetric\n3 3 2\n2 1\n3 3\n")
    assert (pairs(symmetric), symmetric.weights) == ([(1, 0), (2, 2), (0, 1)], None)
    assert read(f"{BANNER} real general\n% a, b\n2 2 1\n1 2 1,5\n").weights.tolist() == [1.5]
    assert read(f"{BANNER} real general\n2 3 1\n1 3 1\n").node_types == ("row", "column")


@pytest.mark.parametrize("body", ["2 2 2\n1 2 1\n", "2 2 1\n1 3 1\n", "2 2\n", "2 2 1\n1 x 1\n"])
def test_damaged_matrix_market(read, body):
    refused("unreadable-file", read, f"{BANNER} real general\n{body}")


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_scipy_npz(tmp_path, layout):
    scipy.sparse.save_npz(tmp_path / "a.npz", scipy.sparse.coo_array(MATRIX).asformat(layout))
    np.testing.assert_array_equal(wb.load(tmp_path / "a.npz").to_scipy().toarray(), MATRIX)


def test_the_adj_layout_leaves_pickled_extras_alone(tmp_path):
    arrays = {"labels": [2, 0, 1], "node_names": list("abc"), "extra": np.array({}, dtype=object)}
    for prefix, matrix in (("adj", MATRIX), ("attr", np.eye(3, 5))):
        for part in ("data", "indices", "indptr", "shape"):
            arrays[f"{prefix}_{part}"] = getattr(scipy.sparse.csr_array(matrix), part)
    np.savez(tmp_path / "a.npz", **arrays)
    graph = wb.load(tmp_path / "a.npz")
    assert pairs(graph) == [("a", "b"), ("b", "a")]
    assert columns(graph.node_data) == {"label": [2, 0, 1], "features": np.eye(3, 5).tolist()}
    assert "'extra'" in graph.report["read-as"].message
    np.savez(tmp_path / "a.npz", **arrays | {"adj_indices": [1, 7]})
    refused("unreadable-file", wb.load, tmp_path / "a.npz")


def test_an_edge_index_with_its_attributes(tmp_path):
    index = np.array([[0, 1, 3], [1, 0, 0]], dtype="int32")
    np.savez(tmp_path / "a.npz", edge_index=index, edge_weight=[1, 2, 3], x=np.eye(5), y=range(5))
    graph = wb.load(tmp_path / "a.npz")
    assert (graph.num_nodes, graph.id_dtype, graph.weights.tolist()) == (5, "int32", [1, 2, 3])
    assert (pairs(graph), list(graph.node_data)) == ([(0, 1), (1, 0), (3, 0)], ["x", "label"])
    np.savez(tmp_path / "b.npz", dst=index[1], src=index[0])
    np.savez(tmp_path / "c.npz", index)
    np.save(tmp_path / "d.npy", index.T.astype(">i8"))
    for name in ("b.npz", "c.npz", "d.npy"):
        assert pairs(wb.load(tmp_path / name)) == pairs(graph)


@pytest.mark.parametrize("array", [np.arange(5), np.ones((2, 2, 2)), np.ones((30, 20)) / 3])
def test_arrays_that_hold_no_edges(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(wb.WorkbenchError, match=r"a\.npy"):
        wb.load(tmp_path / "a.npy")


def test_parquet_and_feather(tmp_path):
    frame = pd.DataFrame(
        {
            "dst": np.array([2**64 - 1, 5], dtype="uint64"),
            "src": pd.Categorical(["007", "5"]),
            "time": pd.to_datetime(["2024-01-01 01:00+01:00"] * 2),
            "embedding": [[1.0, 2.0], [3.0, 4.0]],
        }
    )
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_feather(tmp_path / "a.feather")
    (tmp_path / "a.gz").write_bytes(gzip.compress((tmp_path / "a.parquet").read_bytes()))
    (tmp_path / "parts").mkdir()
    for part in (0, 1):
        frame[part : part + 1].to_parquet(tmp_path / f"parts/part-{part}.parquet")
    for name in ("a.parquet", "a.feather", "a.gz", "parts"):
        graph = wb.load(tmp_path / name)
        assert pairs(graph) == [("007", str(2**64 - 1)), ("5", "5")]
        assert graph.times[0] == np.datetime64("2024-01-01T00")
        assert columns(graph.edge_data) == {"embedding": [[1, 2], [3, 4]]}


OGB = {
    "num-node-list": "2\n3\n",
    "num-edge-list": "1\n2\n",
    "edge": "0,1\n0,1\n1,2\n",
    "edge_year": "2001\n2002\n2003\n",
    "node-feat": "0.5,1\n" * 5,
    "node-label": "0\n1\n0\n1\n2\n",
}


@pytest.fixture
def ogb(write):
    def folder(files):
        for stem, content in files.items():
            path = write(gzip.compress(content.encode()), f"data/raw/{stem}.csv.gz")
        return next(parent for parent in path.parents if parent.name == "data")

    return folder


def test_ogb_graphs_are_joined_end_to_end(ogb):
    graph = wb.load(ogb(OGB), time="year")
    assert (pairs(graph), graph.times.tolist()) == ([(0, 1), (2, 3), (3, 4)], [2001, 2002, 2003])
    assert graph.node_data["graph"].tolist() == [0, 0, 1, 1, 1]
    assert graph.node_data["features"].shape == (5, 2) and graph.node_data.label_name


@pytest.mark.parametrize(
    "damage", [{"edge": "0,2\n0,1\n1,2\n"}, {"edge": "0,1\n"}, {"node-label": "0\n"}]
)
def test_ogb_files_must_agree(ogb, damage):
    refused("unreadable-file", wb.load, ogb(OGB | damage))


def test_typed_ogb(ogb):
    writes = "relations/author___writes___paper"
    files = {"num-node-dict": "author,paper\n2,3\n", "node-feat/paper/node_year": "1\n2\n3\n"}
    graph = wb.load(ogb(files | {f"{writes}/edge": "1,2\n", f"{writes}/num-edge-list": "1\n"}))
    assert (graph.num_nodes, pairs(graph, ("author", "writes", "paper"))) == (5, [(1, 2)])
    assert columns(graph.node_set("paper").data) == {"year": [1, 2, 3]}
