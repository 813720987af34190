"""The sampler's own process, and the arguments of check_sampler."""

import os
import subprocess
import sys
import threading
from importlib.util import find_spec

import psutil
import pytest

import workbench as wb
from tests.checks.sampler import zoo
from tests.support import refused

UNGUARDED = """
import workbench as wb

def make_sampler(graph, fanouts, random_state):
    raise KeyError("from the script")

print(wb.check_sampler(make_sampler, budget=0.01)[0].cause)
"""


def check(make_sampler, **options):
    return wb.check_sampler(make_sampler, budget=0.01, progress=False, **options)


@pytest.mark.parametrize("how", [["script.py"], ["-c", UNGUARDED], ["-c", "import script"]])
def test_a_script_needs_no_main_guard_and_shows_progress(how, tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED)
    done = subprocess.run([sys.executable, *how], cwd=tmp_path, capture_output=True, timeout=300)
    assert done.stdout.split() == b"'from the script'".split()
    assert b"Auditing batches\n" in done.stderr and b"\r" not in done.stderr


def test_a_module_that_only_this_process_has_is_sent_along(monkeypatch):
    module = type(sys)("loaded_by_hand")
    exec("def make_sampler(*_): raise KeyError(WORD)\nWORD = 'here'", vars(module))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    assert check(module.make_sampler)["sampler-crashed"].cause == "'here'"


def test_a_hang_is_located_and_leaves_no_process():
    def make_sampler(graph, fanouts, random_state):
        while True:
            pass

    before = set(psutil.Process().children())
    found = check(make_sampler, timeout=0.2)["sampler-crashed"]
    assert "no answer" in found.message
    assert found.evidence.source.text in ("while True:", "pass")
    assert set(psutil.Process().children()) <= before


@pytest.mark.parametrize(("action", "says"), [(list, "raised nothing"), (os.abort, "the sampler")])
def test_a_seed_out_of_range_must_raise(action, says):
    def make_sampler(graph, fanouts, random_state):
        draw = zoo.loop(graph, fanouts, random_state)
        return lambda seeds: action() if graph.num_nodes in seeds else draw(seeds)

    report = check(make_sampler)
    assert (report.ok, report.codes, report.counterexample) == (True, {"accepts-bad-seed"}, None)
    assert says in report[0].message


def test_refusing_an_unusual_input_is_only_a_warning():
    def make_sampler(graph, fanouts, random_state):
        if min(fanouts) < 0:
            raise NotImplementedError
        return zoo.loop(graph, fanouts, random_state)

    report = check(make_sampler)
    assert (report.ok, report.codes) == (True, {"sampler-crashed"})
    assert list(report.unchecked) == ["a fanout of -1"]
    assert report.smallest_bias["degree 10, fanout 1, hop 1"] > 1.1  # at a hundredth of the budget
    assert "observed" in report.plot().axes[0].get_ylabel()


@pytest.mark.parametrize(
    "options",
    [{"budget": 0}, {"budget": 1e9}, {"timeout": "long"}, {"like": "torch"}, {"replace": 1}],
)
def test_a_bad_option_is_refused(options):
    found = refused("invalid-argument", wb.check_sampler, zoo.loop, **options)
    assert found.evidence.argument in options


def test_what_cannot_be_run_is_refused():
    lock = threading.Lock()
    assert "lock" in refused("invalid-argument", check, lambda *_: lock).cause
    assert "function" in refused("invalid-argument", check, 3).message
    assert "graphbolt" in refused("invalid-argument", check, "dlg").message
    assert "weighted" in refused("invalid-argument", check, "dgl", strategy="topk").message
    if not find_spec("dgl"):
        assert "dgl" in refused("backend-unavailable", check, "dgl").message
