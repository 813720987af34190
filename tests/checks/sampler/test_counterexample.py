"""What a user gets back: the report, its plot, the counterexample and its script."""

import pickle
import subprocess
import sys
from functools import cache, partial

import cloudpickle
import numpy as np
import pytest

import workbench as wb
from tests.checks.sampler import zoo
from workbench.checks.sampler.counterexample import sampler_source


@cache
def checked(name):
    _, make_sampler, options = zoo.BROKEN[name]
    return wb.check_sampler(make_sampler, budget=0.1, progress=False, **options)


def run(script, folder):
    (folder / "bug.py").write_text(script, encoding="utf-8")
    return subprocess.run([sys.executable, "bug.py"], cwd=folder, capture_output=True, text=True)


def test_a_fault_that_needs_int32_and_two_calls_keeps_just_those():
    report = checked("stale buffer on int32")
    example = report.counterexample
    assert (example.graph.id_dtype, example.graph.num_edges) == ("int32", 2)
    assert (len(example.calls), len(example.seeds), example.fanouts) == (2, 1, [1])
    assert example.sample.report.codes == {"phantom-edge"}
    assert pickle.loads(pickle.dumps(report)).counterexample.script() == example.script()

    draw = zoo.stale_buffer_on_int32(example.graph, example.fanouts, example.random_state)
    audits = [wb.audit(example.graph, draw(seeds), seeds=seeds) for seeds in example.calls]
    assert [audit.codes for audit in audits] == [set(), {"phantom-edge"}]
    with pytest.raises(wb.WorkbenchError, match="Counterexample for phantom-edge"):
        report.raise_for_errors()


def test_bias_is_told_as_observed_against_expected():
    report = checked("never the last")
    details = report["biased-draws"].evidence.details
    assert (details["observed"], details["expected"]) == (0, details["trials"] / 2)
    assert details["p_value"] < details["level"] < 1e-3
    (axes,) = report.plot().axes
    assert sorted(bar.get_height() for bar in axes.containers[0]) == [0, 1]
    assert "<img" in report._repr_html_()
    assert "def loop(" in report.counterexample._repr_html_()


@pytest.mark.parametrize(
    ("name", "says"),
    [
        ("stale buffer on int32", "phantom-edge"),
        ("never the last", "further off than chance"),
        ("every call the same", "further off than chance"),
        ("unseeded", "one random state, two results"),
        ("raises on isolated nodes", "ZeroDivisionError"),
    ],
)
def test_the_script_fails_until_the_sampler_is_fixed(name, says, tmp_path):
    script = checked(name).counterexample.script()
    assert "zoo" not in script and "pickle" not in script
    assert says in run(script, tmp_path).stderr
    fixed = sampler_source(zoo.loop, None)
    mended = run(script.replace("def reproduce(", f"{fixed}\ndef reproduce("), tmp_path)
    assert mended.returncode == 0, mended.stderr


def scaled(factor):
    offset = 0.5

    def make_sampler(number):
        return np.floor(number * factor + offset)

    return make_sampler


@pytest.mark.parametrize(
    ("function", "is_source"),
    [
        (scaled(2), True),
        (lambda n: scaled(2)(n), True),
        (partial(np.multiply, 2), None),
        (scaled(np.array(2)), False),
    ],
)
def test_a_sampler_is_quoted_as_source_where_it_has_any(function, is_source):
    code, names = sampler_source(function, lambda: cloudpickle.dumps(function)), {}
    exec(code, names)
    assert names["make_sampler"](21) == 42
    assert is_source in (None, "pickle" not in code)
