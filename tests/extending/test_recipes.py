"""Each recipe of docs/architecture.md, followed from outside the package."""

import ast
import re
from collections import Counter
from importlib import import_module
from pathlib import Path

import pytest

import workbench as wb
from tests import conformance
from tests.checks.batch.support import clean, only
from workbench import registry
from workbench.checks.batch import table
from workbench.checks.table import Check
from workbench.engine.replay import replay
from workbench.engine.request import STRATEGIES, Strategy
from workbench.findings import finding
from workbench.io import files, readers
from workbench.io.options import Loaded

TINY = wb.example("tiny")
SOURCES = sorted(Path(wb.__file__).parent.rglob("*.py"))


@pytest.fixture
def toy(monkeypatch):
    monkeypatch.setattr(registry, "_REGISTERED", [])
    module = import_module("tests.extending.toy")
    if module.FRAMEWORK not in registry.frameworks():  # an earlier test imported it
        registry.register(module.FRAMEWORK)
    return module


@pytest.fixture
def net(toy):
    return toy.Net([[1, 2, 3, 4, 5], [0, 2], [0], [4], [5, 0], []])


def test_a_frameworks_graph_is_loaded_and_drawn(net):
    sample = wb.sample(net, [0], [1, 3])
    assert (sample.like, sample.hop_fanouts, set(sample.hops[0].src)) == ("toy", [3, 1], {0})
    assert "Toy 0.9 to 1.0" in sample.report["known-framework-bug"].cause
    assert wb.Workbench(net).like == "toy"


def test_a_frameworks_batches_and_loaders_are_audited(toy, net):
    feeder = toy.Feeder(net, [0, 1, 2, 3], [1, 2])
    checked = set(clean(wb.audit_loader(feeder)).checked)
    assert {"2 batches", "the counts against the fanouts", "seeds lost or repeated"} <= checked
    only("fanout-order", wb.audit(net, feeder.draw([0]), fanouts=[2, 1]))
    only("id-out-of-range", wb.audit_loader(toy.Feeder(net, [6], [1])))


@pytest.mark.parametrize("check", conformance.CHECKS)
def test_a_frameworks_loader_conforms(toy, net, check):
    check(lambda: toy.Feeder(net, [0, 1, 2, 3], [1, 2]))


def test_a_known_bug_is_blamed_only_in_its_releases(toy, net, monkeypatch):
    feeder = toy.Feeder(net, [0], [3])
    assert wb.audit_loader(feeder).codes == {"fanout-exceeded", "known-framework-bug"}
    monkeypatch.setattr(toy, "__version__", "1.1")
    assert wb.audit_loader(feeder).codes == {"fanout-exceeded"}


def test_a_frameworks_loader_is_traced_and_its_error_explained(toy, net):
    traced = wb.trace(toy.Feeder(net, [0, 1, 1], [1, 2]))
    assert [stage.label for stage in traced.stages] == ["seeds()", "Feeder([1, 2])"]
    assert traced.report.codes == {"duplicate-seeds"}
    assert wb.explain("RuntimeError: Toy lost node 7")[0].message == "Toy has no node 7."


def test_a_frameworks_sampler_is_checked(toy):
    report = wb.check_sampler("toy", budget=0.05, progress=False)
    assert report[0].code == "fanout-exceeded" and report.counterexample.fanouts == [3], report


def test_a_check_is_one_function_and_one_row(monkeypatch):
    def lonely_seeds(audit):
        if not audit.drawn:
            yield finding("no-neighbors", "No seed has a neighbor.")

    needs = [lambda audit: "" if audit.request.fanouts else "no fanouts were given"]
    row = Check(lonely_seeds, "edges", "company", "some seed has company", "no-neighbors", needs)
    monkeypatch.setattr(table, "CHECKS", [*table.CHECKS, row])
    assert wb.audit(TINY, [{9: []}], fanouts=[1]).codes == {"no-neighbors"}
    assert "some seed has company" in wb.audit(TINY, [{0: [1]}], fanouts=[1]).checked
    assert wb.audit(TINY, [{9: []}]).unchecked["company"] == "no fanouts were given"


def test_a_strategy_is_one_row(monkeypatch):
    def lightness(edges, request):
        return edges.derived("lightness", lambda: -edges.weights.astype(float))

    row = Strategy(lightness, "lightest first", ranks=True, column="weights")
    monkeypatch.setitem(STRATEGIES, "lightest", row)
    sample = wb.sample(TINY, [0], [1], strategy="lightest")
    assert sample.hops[0].src.tolist() == [5]
    assert "lightest first" in replay(sample, 0, TINY.edge_types[0], 0).steps[0].reason
    clean(wb.audit(TINY, sample))
    only("not-top-ranked", wb.audit(TINY, [{0: [1]}], strategy="lightest"))
    assert wb.Workbench("tiny", strategy="lightest").widget().controls.replace.disabled


def test_a_file_format_is_a_reader_and_two_rows(monkeypatch, tmp_path):
    def read_arrows(path, options):
        pairs = re.findall(r"(\d+)->(\d+)", path.read_text())
        return Loaded(wb.Graph.from_edges(*zip(*[map(int, p) for p in pairs], strict=True)))

    monkeypatch.setitem(files.OPENINGS, "arrows", r"ARROWS\n")
    monkeypatch.setitem(readers.READERS, "arrows", read_arrows)
    (tmp_path / "graph.txt").write_text("ARROWS\n0->1 1->2")
    assert wb.load(tmp_path / "graph.txt").neighbors(2).tolist() == [1]


def test_only_a_frameworks_folder_names_its_classes():
    packages = registry.packages() | {"torch_sparse"}
    for path in (path for path in SOURCES if "adapters" not in path.parts):
        tested = re.findall(r'is_a\([^,()]+, "(\w+)', path.read_text(encoding="utf-8"))
        assert not packages & set(tested), path


def test_each_class_has_a_name_of_its_own():
    trees = (ast.parse(path.read_text(encoding="utf-8")) for path in SOURCES)
    names = Counter(n.name for tree in trees for n in tree.body if isinstance(n, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []
