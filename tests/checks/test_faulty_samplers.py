import pytest

from workbench.checks.sampler.faulty import by_weight, floyd, sampler, times_drawn


@pytest.mark.parametrize("choose", [floyd, by_weight])
def test_only_the_broken_sampler_misses_the_last_neighbor(choose):
    assert times_drawn(sampler(choose, miss=1))["neighbor 4"] == 0
    assert all(200 < count < 300 for count in times_drawn(sampler(choose, miss=0)).values())
