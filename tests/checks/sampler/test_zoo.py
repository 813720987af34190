"""Every broken sampler is caught with its own code, and every correct one passes."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import workbench as wb
from tests.checks.sampler.zoo import BROKEN, CORRECT

BUDGETS = {
    "a neighbor 1.1 times as often": 1,
    "half of a hub is favored": 0.5,
    "only 256 of a hub": 0.5,
}
"""A tenth of the usual budget is enough for the rest."""


def check(name):
    make_sampler, options = (BROKEN | CORRECT)[name][-2:]
    return wb.check_sampler(make_sampler, budget=BUDGETS.get(name, 0.1), progress=False, **options)


@pytest.fixture(scope="module")
def reports(request):
    """Each check mostly waits for its own process, so those selected run two at a time."""
    items = [item for item in request.session.items if item.path == request.path]
    names = [item.callspec.params["name"] for item in items]
    pool = ThreadPoolExecutor(2)
    yield {name: pool.submit(check, name) for name in names}
    pool.shutdown(cancel_futures=True)


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_sampler_gets_its_code_and_a_small_counterexample(name, reports):
    report = reports[name].result()
    assert (report.codes, report.ok) == ({BROKEN[name][0]}, False), report
    assert "hub" in name or report.counterexample.graph.num_edges <= 10, report
    compile(report.counterexample.script(), name, "exec")


@pytest.mark.parametrize("name", CORRECT)
def test_a_correct_sampler_passes(name, reports):
    report = reports[name].result()
    assert (report.codes, report.counterexample, report.unchecked) == (set(), None, {}), report
