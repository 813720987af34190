import json
import mmap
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
from workbench.graph import container, sets
from workbench.graph.container import is_store
from workbench.graph.store import read_store, store_of

VERSION_1 = Path(__file__).parent / "stores" / "version-1.wbg"
BUYS, FOLLOWS = ("user", "buys", "item"), ("user", "follows", "user")


def shop():
    """The graph in VERSION_1. That file is never written again."""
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
        [note.code for note in graph.notes],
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
    offset = container.HEADER.unpack_from(data)[1]
    manifest = json.loads(data[offset:])
    change(manifest)
    text = json.dumps(manifest).encode()
    header = container.HEADER.pack(container.MAGIC, offset, len(text), zlib.crc32(text))
    path.write_bytes(header + data[len(header) : offset] + text)


def test_everything_comes_back(path):
    graph = read_store(path)
    assert contents(graph) == contents(shop())
    assert graph.notes == shop().notes != ()
    assert graph.ids_of(["007"], node_type="user").tolist() == [1]


def test_version_1_still_opens():
    assert contents(read_store(VERSION_1)) == contents(shop())


def test_a_mapped_graph_can_be_pickled(path):
    assert contents(pickle.loads(pickle.dumps(read_store(path)))) == contents(shop())


def test_opening_and_sampling_neither_index_nor_decode(path, monkeypatch):
    monkeypatch.setattr(sets, "build_index", None)
    monkeypatch.setattr(container, "decode_objects", None)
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
    graph = wb.load(VERSION_1, verify=True)
    assert "no-checksums" in graph.report.codes - wb.load(VERSION_1).report.codes
    graph.save(tmp_path / "new.wbg")
    assert "no-checksums" not in wb.load(tmp_path / "new.wbg", verify=True).report.codes
