from itertools import count

import pytest

import workbench as wb
from tests.support import refused


def walker(edit=lambda walks: walks, **options):
    def make_sampler(graph, length, random_state):
        states = count(random_state)
        return lambda seeds: edit(
            wb.sample_walks(graph, seeds, length, random_state=next(states), **options).walks
        )

    return make_sampler


def check(make_sampler, **claims):
    return wb.check_sampler(make_sampler, scheme="walks", progress=False, **claims)


def test_right_walks_pass():
    options = {"p": 0.5, "q": 2, "restart": 0.1, "strategy": "weighted"}
    report = check(walker(**options), **options)
    assert not report.codes and report.plot().axes


@pytest.mark.parametrize(
    ("does", "claims", "code"),
    [
        ({"p": 2, "q": 0.5}, {"p": 0.5, "q": 2}, "biased-draws"),
        ({"q": 2, "q_direction": "forward"}, {"q": 2, "like": "dgl"}, "biased-draws"),
        ({}, {"strategy": "weighted"}, "biased-draws"),
        ({"edit": lambda walks: walks[:, :-1]}, {}, "malformed-batch"),
        ({"edit": lambda walks: walks.clip(0)}, {}, "phantom-edge"),
    ],
)
def test_wrong_walks_are_caught_and_open_on_the_screen(does, claims, code):
    report = check(walker(**does), **claims)
    assert report.codes == {code}
    assert wb.Workbench(report.counterexample).sample.walks is not None
    compile(report.counterexample.script(), "script", "exec")


def test_walk_options_need_the_scheme():
    refused("invalid-argument", wb.check_sampler, walker(), p=2)


def test_a_random_state_that_is_used_again_is_no_bias():
    def make_sampler(graph, length, state):
        return lambda seeds: wb.sample_walks(graph, seeds, length, random_state=state).walks

    assert check(make_sampler).codes == {"correlated-draws"}
