import json
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import workbench as wb
from tests.support import refused
from workbench.graph.core import fingerprint

VERSION_1 = Path(__file__).with_name("data") / "settings-v1.json"


@pytest.fixture(autouse=True)
def folder_for_a_scripts_copies(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(script):
    exec(script, scope := {})
    return scope["sample"]


def test_setting_a_trait_draws_again():
    bench = wb.Workbench("karate", seeds=[0], fanouts=[2, 5])
    assert bench.sample.hop_fanouts == [2, 5]
    bench.like = "dgl"
    assert (bench.fanouts, bench.sample.hop_fanouts) == ([2, 5], [5, 2])
    bench.seeds, bench.id_dtype = [1, 2], np.int64
    assert (bench.sample.seeds.tolist(), bench.id_dtype) == ([1, 2], "int64")


def test_the_int32_story():
    bench = wb.Workbench("karate", seeds=np.arange(3), like="dgl")
    good = bench.sample
    bench.id_dtype = "int32"
    assert (bench.seed_dtype, bench.report.codes) == ("int64", {"id-dtype-mismatch"})
    assert bench.sample is good
    bench.apply(bench.report[0].fixes[1])
    assert bench.report.codes == {"known-framework-bug"}
    bench.apply(bench.report[0].fixes[0])
    assert (bench.report.codes, bench.id_dtype) == (set(), "int64")


def test_an_array_of_seeds_brings_its_dtype():
    bench = wb.Workbench("tiny")
    bench.seeds = np.array([1], "int16")
    assert (bench.seeds, bench.seed_dtype) == ([1], "int16")


def test_an_unknown_setting_is_a_type_error():
    with pytest.raises(TypeError, match="fanout"):
        wb.Workbench("tiny", fanout=[2])


GOOD = [
    ("karate", {"like": "pyg", "strategy": "weighted", "random_state": 7, "id_dtype": "int16"}),
    ("tiny", {"seed_dtype": "int8", "replace": True, "seed_times": 6, "exclude": ([1], [0])}),
    ("shop", {"fanouts": {("user", "buys", "item"): [1, 2], "rev_buys": [2, 1]}}),
    ("shop", {"targets": {"buys": ([0], [1])}, "negatives": 2, "exclude": "self"}),
    (wb.example("shop"), {"strategy": "recent", "seed_dtype": "int32"}),
    (wb.Graph.from_edges([1, 2], [0, 0], weights=[np.nan, 1], times=["2020-01-01"] * 2), {}),
    (wb.example("power_law"), {"direction": "out"}),
]
BAD = [
    ("id-dtype-mismatch", {"like": "dgl", "id_dtype": "int32", "seed_dtype": "int64"}),
    ("id-overflow", {"id_dtype": "int8"}),
    ("id-overflow", {"seeds": [300], "seed_dtype": "int8"}),
    ("id-out-of-range", {"seeds": [5000], "seed_dtype": "int8"}),
    ("id-not-integer", {"seeds": ["'); import os #", float("nan")]}),
    ("invalid-fanout", {"fanouts": [-2]}),
    ("invalid-argument", {"like": 'd"g\\l'}),
    ("invalid-argument", {"id_dtype": "float32"}),
]


@pytest.mark.parametrize(("source", "settings"), GOOD)
def test_code_and_saved_settings_give_the_same_sample(source, settings, tmp_path):
    bench = wb.Workbench(source, **settings)
    assert bench.report.ok
    bench.save(tmp_path / "bench.json")
    for again in (run(bench.code()), wb.Workbench.restore(tmp_path / "bench.json").sample):
        comparison = wb.compare(bench.sample, again)
        assert comparison.same_edges
        assert not any(fact.differs for fact in comparison.facts)


@pytest.mark.parametrize(("code", "settings"), BAD)
def test_code_gives_the_same_error(code, settings):
    bench = wb.Workbench("power_law", **settings)
    assert (bench.sample, bench.report.codes) == (None, {code})
    refused(code, run, bench.code())


def test_a_file_is_found_again_and_a_change_is_noticed(tmp_path):
    path = tmp_path / "a" / "it's edges.csv"
    path.parent.mkdir()
    path.write_text("src,dst\na,b\nb,c\n")
    bench = wb.Workbench(path, seeds=[1, 2])
    assert run(bench.code()).num_edges == bench.sample.num_edges
    bench.save(path.with_name("bench.json"))
    moved = path.parent.rename(tmp_path / "b")
    assert wb.Workbench(moved / "bench.json").report.codes == set()
    (moved / path.name).write_text("src,dst\na,b\na,c\n")
    assert wb.Workbench.restore(moved / "bench.json").report.codes == {"graph-changed"}
    (moved / path.name).unlink()
    refused("unreadable-file", wb.Workbench.restore, moved / "bench.json")


def test_version_1_keeps_opening():
    bench = wb.Workbench.restore(VERSION_1)
    assert bench.report.codes == set()
    assert wb.compare(bench.sample, wb.Workbench("shop", **GOOD[2][1]).sample).same_edges


def test_version_2_shows_the_draw_that_was_saved(tmp_path):
    for name in ("links-v2.json", "walks-v2.json"):
        wb.Workbench.restore(VERSION_1.with_name(name)).save(tmp_path / name)
    for folder in (VERSION_1.parent, tmp_path):
        links, walks = (wb.Workbench.restore(folder / f"{n}-v2.json") for n in ("links", "walks"))
        for sample in (links.sample, run(links.code())):
            assert sample.links.negatives.ids.tolist() == [[20, 4, 33, 23, 30, 22, 0, 8]]
        for sample in (walks.sample, run(walks.code())):
            assert sample.walks[:2].tolist() == [[0, 7, 4, 4, 4, 4, 4], [1, 0, 2, 0, 2, 0, 2]]
        assert walks.strict is None and links.q_direction == "back"  # neither draw depends on it


@pytest.mark.parametrize("change", [{"version": 4}, {"format": "other"}, {"settings": 3}])
def test_other_settings_files_are_refused(change, tmp_path):
    (tmp_path / "bench.json").write_text(json.dumps(json.loads(VERSION_1.read_text()) | change))
    refused("unreadable-file", wb.Workbench.restore, tmp_path / "bench.json")


def test_an_unreadable_file_is_a_finding(tmp_path):
    bench = wb.Workbench(tmp_path / "missing.csv")
    assert (bench.sample, bench.report.codes) == (None, {"unreadable-file"})
    refused("unreadable-file", run, bench.code())


def test_a_foreign_batch_is_shown_until_a_setting_changes(tmp_path):
    foreign = wb.as_sample(wb.example("tiny"), [([9], [0])], seeds=[0], fanouts=[1])
    bench = wb.Workbench(foreign)
    assert bench.sample is foreign
    assert "phantom-edge" in bench.report.codes
    bench.random_state = 1
    assert (bench.report.codes, bench.sample.hop_fanouts) == (set(), [1])
    foreign.save(tmp_path / "batch")
    assert "phantom-edge" in wb.Workbench(tmp_path / "batch").report.codes


def test_a_sample_brings_its_settings():
    sample = wb.sample(wb.example("tiny"), [0, 1], [1, 3], like="dgl", replace=True, random_state=4)
    assert wb.compare(sample, run(wb.Workbench(sample).code())).same_edges


@pytest.mark.parametrize("times", [np.int32, np.float32, "datetime64[s]"])
def test_a_script_keeps_the_dtypes_of_weights_and_times(times):
    columns = {"weights": np.float32([0.1, 0.7]), "times": np.array([3, 4]).astype(times)}
    graph = wb.Graph.from_edges([1, 2], [0, 0], **columns)
    again = run(wb.Workbench(graph).code()).graph
    assert fingerprint(again) == fingerprint(graph)


def test_a_script_keeps_names_that_are_tuples():
    bench = wb.Workbench(nx.grid_2d_graph(3, 3), seeds=[0], fanouts=[2])
    assert run(bench.code()).graph.names.tolist() == bench.graph.names.tolist()
