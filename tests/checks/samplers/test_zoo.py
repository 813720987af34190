"""Every broken sampler is caught with its own code, and every correct one passes."""

import pytest

import workbench as wb
from tests.checks.samplers.zoo import BROKEN, CORRECT, ours

FAINT = {"a neighbor 1.1 times as often", "half of a hub is favored", "only 256 of a hub"}
"""These need the whole budget, or as much as half. A tenth is enough for the rest."""

NEEDS_A_HUB = {"one too many on hubs", "half of a hub is favored", "only 256 of a hub"}


def check(make_sampler, budget=0.1, **options):
    return wb.check_sampler(make_sampler, budget=budget, progress=False, **options)


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_sampler_gets_its_code_and_a_small_counterexample(name):
    code, make_sampler, options = BROKEN[name]
    report = check(make_sampler, 1 if name in FAINT else 0.1, **options)
    assert report.codes == {code}, report
    assert not report.ok
    if name not in NEEDS_A_HUB:
        assert report.counterexample.graph.num_edges <= 10, report


@pytest.mark.parametrize("name", CORRECT)
def test_a_correct_sampler_passes(name):
    make_sampler, options = CORRECT[name]
    report = check(make_sampler, **options)
    assert (report.codes, report.counterexample, report.unchecked) == (set(), None, {}), report


@pytest.mark.parametrize(
    "options",
    [
        {"like": "default", "strategy": "weighted", "replace": True},
        {"like": "default", "strategy": "recent", "direction": "out"},
        {"like": "dgl", "strategy": "degree"},
        {"like": "graphbolt", "strategy": "topk"},
        {"like": "pyg", "strategy": "weighted"},
        {"like": "graphlearn", "strategy": "random_without_replacement"},
    ],
    ids=lambda options: " ".join(map(str, options.values())),
)
def test_our_own_engine_passes(options):
    report = check(ours(**options), **options)
    assert (report.codes, report.unchecked) == (set(), {}), report
