import json
import mmap
import os
import pickle
import sys
import zlib
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from tests.support import refused
from workbench.graph import sets, store
from workbench.graph.store import is_store, read_store, store_of
from workbench.views import html

VERSION_1 = Path(__file__).parent / "stores" / "version-1.wbg"
BUYS, FOLLOWS = ("user", "buys", "item"), ("user", "follows", "user")


def shop():
    """The graph in the folder of stores. Those files are never written again."""
    days = np.array(["2024-03-02", "2024-03-01", "2024-03-03"], dtype="datetime64[D]")
    graph = wb.Graph.from_edges(
        {BUYS: ([0.0, 1.0, 2.0], [1, 1, 0]), FOLLOWS: ([], [])},
        num_nodes={"user": 3, "item": 2, "store": 0},
        id_dtype="int16",
        names={"user": ["Zoë", "007", ""], "item": [2**53 + 1, 7]},
        weights={BUYS: np.array([0.5, 2, 0], np.float32)},
        times={BUYS: days},
        node_data={"item": {"x": np.arange(6.0).reshape(2, 3).T[:2], "tag": ["<b>", None]}},
        edge_data={BUYS: {"gift": [True, False, True], "note": ["a\0", "書", "c"]}},
    )
    graph.edge_set(BUYS).index("in", by_time=True)
    return graph


def contents(graph):
    def listed(array):
        return None if array is None else (array.dtype, array.tolist())

    def data(owner):
        return [(name, listed(column)) for name, column in owner.data.items()]

    def indexes(edges):
        ways = [(way, by_time) for way in ("in", "out") for by_time in (False, True)]
        return [list(map(listed, vars(edges.index(w, by_time=t)).values())) for w, t in ways]

    return (
        graph.id_dtype,
        [note.code for note in graph.notes if note.code != "no-checksums"],
        [(n.type, n.count, listed(n.names), data(n)) for n in graph.node_sets.values()],
        [
            (e.type, e.shape, *map(listed, (e.src, e.dst, e.weights, e.times)), data(e), indexes(e))
            for e in graph.edge_sets.values()
        ],
    )


@pytest.fixture
def path(tmp_path):
    shop().save(tmp_path / "shop.wbg")
    return tmp_path / "shop.wbg"


def rewrite_manifest(path, change):
    data = path.read_bytes()
    offset = store.HEADER.unpack_from(data)[1]
    manifest = json.loads(data[offset:])
    change(manifest)
    text = json.dumps(manifest).encode()
    header = store.HEADER.pack(store.MAGIC, offset, len(text), zlib.crc32(text))
    path.write_bytes(header + data[len(header) : offset] + text)


def test_everything_comes_back(path):
    graph = read_store(path)
    assert contents(graph) == contents(shop())
    assert graph.notes == shop().notes != ()
    assert graph.ids_of(["007"], node_type="user").tolist() == [1]


@pytest.mark.parametrize("name", ["version-1.wbg", "version-1-with-checksums.wbg"])
def test_version_1_still_opens(name):
    assert contents(read_store(VERSION_1.with_name(name), verify=True)) == contents(shop())


def test_a_mapped_graph_can_be_pickled(path):
    assert contents(pickle.loads(pickle.dumps(read_store(path)))) == contents(shop())


def test_opening_and_sampling_neither_index_nor_decode(path, monkeypatch):
    monkeypatch.setattr(sets, "build_index", None)
    monkeypatch.setattr(store, "decode_objects", None)
    graph = read_store(path)
    assert wb.sample(graph, {"item": [1]}, [-1]).hops[0]["buys"].src.tolist() == [0, 1]
    assert wb.sample(graph, {"user": [2]}, [1], direction="out").num_edges == 1
    owner = neighbors = graph.edge_set(BUYS).index("in").neighbors
    while isinstance(owner, np.ndarray):
        owner = owner.base
    assert isinstance(owner.obj, mmap.mmap) and not neighbors.flags.writeable


def test_a_store_past_the_memory_limit_can_be_sampled(tmp_path, monkeypatch):
    graph = wb.Graph.from_edges(*np.random.default_rng(0).integers(1000, size=(2, 100_000)))
    graph.save(tmp_path / "g")
    monkeypatch.setenv("WORKBENCH_MEMORY_GB", str(2**-13))
    refused("too-large", wb.Graph.from_edges(*graph.edges()).neighbors, 0)
    for way in ("in", "out"):
        ours, expected = (
            wb.sample(g, [1, 2], [5, 5], direction=way) for g in (wb.load(tmp_path / "g"), graph)
        )
        assert ours.report.ok and ours.node_ids.tolist() == expected.node_ids.tolist()


def test_objects_come_back_as_they_were(tmp_path):
    values = [(0, (1, "a")), b"\xff", date(2024, 1, 2), datetime(2024, 1, 2, 3), 2**70, "\ud800"]
    values += [Decimal("0.10"), {1: [2.5]}, frozenset([3]), None, np.int8(4)]
    names = np.fromiter(values, dtype=object)
    wb.Graph.from_edges([0], [1], names=names).save(tmp_path / "g")
    assert read_store(tmp_path / "g").names.tolist() == values


def test_a_failed_save_leaves_the_earlier_store(path):
    graph = wb.Graph.from_edges([0], [0], node_data={"model": [object()]})
    assert "'model'" in refused("invalid-argument", graph.save, path).message
    assert list(path.parent.iterdir()) == [path]
    assert contents(read_store(path)) == contents(shop())


@pytest.mark.skipif(sys.platform == "win32", reason="Windows refuses to replace a mapped file")
def test_saving_over_a_mapped_store_leaves_its_graph_whole(path):
    mapped = read_store(path)
    assert store_of(mapped) == path and store_of(shop()) is None
    wb.Graph.from_edges([0], [1]).save(path)
    assert read_store(path).num_edges == 1
    assert contents(mapped) == contents(shop())
    assert store_of(mapped) is None


def test_only_a_store_is_replaced(tmp_path):
    (edges := tmp_path / "edges.csv").write_text("0,1\n")
    for target in (edges, tmp_path, tmp_path / "missing" / "g"):
        refused("invalid-argument", shop().save, target)
        assert not is_store(target)
        refused("unreadable-file", read_store, target)
    assert edges.read_text() == "0,1\n" and list(tmp_path.iterdir()) == [edges]


@pytest.mark.parametrize("kept", [10, 28, 500, -1])
def test_a_truncated_store_is_refused(path, kept):
    path.write_bytes(path.read_bytes()[:kept])
    assert "truncated" in refused("unreadable-file", read_store, path).message


def test_a_newer_store_is_refused(path):
    rewrite_manifest(path, lambda manifest: manifest.update(version=2, nodes="another layout"))
    assert "version 2" in refused("unreadable-file", read_store, path).message


def test_a_changed_manifest_is_refused(path):
    path.write_bytes(path.read_bytes().replace(b'"int16"', b'"int32"'))
    assert "checksum" in refused("unreadable-file", read_store, path).message


@pytest.mark.parametrize("change", [{"dtype": "O"}, {"shape": [4]}, {"offset": 2**40}])
def test_an_entry_that_does_not_fit_is_refused(path, change):
    rewrite_manifest(path, lambda manifest: manifest["edges"][0]["arrays"]["src"].update(change))
    assert "damaged" in refused("unreadable-file", read_store, path).message


@pytest.mark.parametrize("pattern", ["*/*.gml", "*/*.graphml", "cora/cora.cites", "*/*.net"])
def test_real_files_come_back(real_graphs, tmp_path, pattern):
    graph = wb.load(min(real_graphs.glob(pattern)))
    graph.save(tmp_path / "g")
    mapped = wb.load(tmp_path / "g")
    assert repr(contents(mapped)) == repr(contents(graph))  # NaN equals NaN in a repr
    assert mapped.report.codes == graph.report.codes


def test_a_store_without_checksums_opens_and_says_that_it_cannot_be_verified(tmp_path):
    graph = wb.load(VERSION_1)
    assert "no-checksums" in graph.report.codes
    graph.save(tmp_path / "new.wbg")
    assert "no-checksums" not in wb.load(tmp_path / "new.wbg").report.codes


@pytest.fixture
def verified(monkeypatch):
    """The names of the arrays that have been held to their checksums."""
    names, crc32 = [], store.Reader._crc32

    def noting(reader, *place):
        if place in getattr(reader, "_checksums", ()):  # and so not the manifest
            names.append(reader._checksums[place][0])
        return crc32(reader, *place)

    monkeypatch.setattr(store.Reader, "_crc32", noting)
    return names


@pytest.fixture
def featured(tmp_path):
    columns = {"x": np.arange(12.0).reshape(4, 3), "label": [0, 1, 0, 1]}
    wb.Graph.from_edges([1, 2, 3], [0, 0, 1], node_data=columns).save(tmp_path / "g.wbg")
    return tmp_path / "g.wbg"


def flip(path, array):
    """Change the file in place, and leave its size and time as they were."""
    before, at = path.stat(), path.read_bytes().index(array.tobytes())
    with path.open("r+b") as file:
        file.seek(at)
        file.write(bytes([array.tobytes()[0] ^ 1]))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_only_what_is_used_is_verified_and_once(featured, verified, backend, monkeypatch):
    monkeypatch.setattr(html, "SURVEYED_EDGES", 0)
    graph = wb.load(featured)
    assert "x (float64 × 3)" in graph._repr_html_() and "x" in graph.node_data
    assert repr(graph) and repr(graph.node_set()) and verified == []
    for _ in range(2):
        sample = wb.sample(graph, [0], [2, 2], backend=backend)
    assert verified == ["indptr", "neighbors", "edge_ids"]
    assert sample.hops[0].nodes.labels.tolist() == [[1, 0]] and verified[3:] == ["label"]
    wb.Workbench(graph).to_html(featured.with_suffix(".html"))
    assert "x" not in verified


def test_a_process_remembers_what_it_verified_until_the_file_changes(
    featured, verified, monkeypatch
):
    monkeypatch.setattr(store, "SETTLED_SECONDS", -1)
    for _ in range(3):
        x = pickle.loads(pickle.dumps(wb.load(featured))).node_data["x"].copy()
    assert verified == ["x"]
    saved = featured.stat().st_ctime_ns
    flip(featured, x)
    while featured.stat().st_ctime_ns == saved:  # what SETTLED_SECONDS waits for
        featured.chmod(0o600)
    assert "'x'" in refused("unreadable-file", wb.load(featured).node_data.get, "x").message


def test_verify_reads_everything_again(featured):
    graph = wb.load(featured)
    flip(featured, graph.node_data["x"].copy())
    refused("unreadable-file", wb.load, featured, verify=True)
    refused("unreadable-file", graph.save, featured.with_name("copy"))


@pytest.mark.skipif(sys.platform == "win32", reason="Windows refuses to truncate a mapped file")
def test_a_store_truncated_before_its_first_use_is_refused(featured):
    graph = wb.load(featured)
    os.truncate(featured, 0)
    assert "truncated" in refused("unreadable-file", graph.edges).message


def test_a_workbench_on_a_damaged_store_reports_it(featured):
    flip(featured, wb.load(featured).edge_set().index("in").indptr.copy())
    bench = wb.Workbench(featured)
    assert (bench.sample, bench.report.codes) == (None, {"unreadable-file"})


def test_a_value_that_holds_itself_is_refused(tmp_path):
    (column := np.empty(1, object))[0] = nest = []
    nest.append(nest)
    graph = wb.Graph.from_edges([0], [0], node_data={"nest": column})
    assert "nested" in refused("invalid-argument", graph.save, tmp_path / "g").message
