from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from tests.support import refused
from workbench.engine import sample_file

SHOP = wb.example("shop")
VERSION_1 = Path(__file__).with_name("data") / "sample-v1.npz"


def linked():
    return wb.sample_links(
        SHOP, {"buys": ([0], [1])}, [2, 2], negatives=1, seed_times=[2], like="pyg"
    )


def test_a_sample_comes_back_whole(tmp_path):
    sample = linked()
    sample.save(tmp_path / "batch")
    loaded = wb.load_sample(tmp_path / "batch")
    assert wb.compare(sample, loaded).same_edges
    assert list(loaded.report) == list(sample.report) != []
    assert loaded.hops[1]["buys"].roots.tolist() == sample.hops[1]["buys"].roots.tolist()
    assert loaded.links.negatives.ids.tolist() == sample.links.negatives.ids.tolist()
    assert loaded.graph.node_set("item").names[1] == "mug"


def test_version_1_keeps_opening():
    loaded = wb.load_sample(VERSION_1, graph=SHOP)
    assert wb.compare(loaded, linked()).same_edges
    assert loaded.hops[0]["buys"].edges.weights.any()


def test_walks_of_version_2_keep_the_rule_that_drew_them():
    graph = wb.Graph.from_edges([0, 1, 1, 2, 0, 3], [1, 2, 3, 0, 3, 3])
    loaded = wb.load_sample(VERSION_1.with_name("walks-v2.npz"), graph=graph)
    (bench := wb.Workbench(loaded)).update()
    assert loaded.walks.tolist() == bench.sample.walks.tolist() == [[0, 3, 3]] + [[0, 1, 3]] * 5


def test_a_wrong_batch_keeps_its_findings(tmp_path):
    wb.as_sample(wb.Graph.from_edges([0], [1]), [([1], [1])], seeds=[1]).save(tmp_path / "bad")
    assert "phantom-edge" in wb.load_sample(tmp_path / "bad").report.codes


def test_the_file_is_small_whatever_the_graph(tmp_path):
    wb.sample(wb.example("power_law", num_nodes=20_000), [0], [3, 3]).save(tmp_path / "batch")
    assert (tmp_path / "batch").stat().st_size < 10_000


def test_another_graph_is_noticed():
    refused("graph-changed", wb.load_sample, VERSION_1, graph=wb.example("tiny"))


@pytest.mark.parametrize(
    "content", [b"", b"0 1\n", VERSION_1.read_bytes()[:-200], None], ids=range(4)
)
def test_other_files_are_refused(tmp_path, content):
    path = tmp_path / "batch.npz"
    if content is None:
        np.savez(path, workbench_sample=np.array([{}], dtype=object))
    else:
        path.write_bytes(content)
    refused("unreadable-file", wb.load_sample, path)


def test_a_newer_file_is_refused(monkeypatch):
    monkeypatch.setattr(sample_file, "VERSION", 0)
    assert "Upgrade" in refused("unreadable-file", wb.load_sample, VERSION_1).cause
