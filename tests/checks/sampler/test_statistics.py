"""The exact chances, and the promised level and power, with no sampler process."""

from collections import Counter
from itertools import combinations, permutations, product

import numpy as np
import pytest
from scipy.stats import binom, binomtest

from benchmarks.sampler_power import SETTINGS, planned_tables, redrawn
from workbench.checks.sampler import statistics
from workbench.checks.sampler.distributions import any_alarm, neighbor_tally
from workbench.checks.sampler.statistics import (
    EXPERIMENTS,
    FALSE_ALARM,
    LEVEL,
    SHARES,
    Law,
    accepted,
    p_values,
)


def by_brute_force(positions, weights, fanout, replace):
    edges, chances = range(len(weights)), Counter()
    for drawn in product(edges, repeat=fanout) if replace else permutations(edges, fanout):
        chance, left = 1, sum(weights)
        for edge in drawn:
            chance, left = chance * weights[edge] / left, left - weights[edge] * (not replace)
        chances[tuple(sorted(positions[edge] for edge in drawn))] += chance
    return chances


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("weights", [(1, 1, 1, 1, 1), (1, 2, 1.5, 1, 2), (1, 64, 0, 8, 1)])
def test_a_law_agrees_with_listing_every_order_of_draws(weights, replace, monkeypatch):
    parallel = (0, 1, 2, 1, 4), weights, 3, replace
    assert Law(*parallel).subsets == pytest.approx(by_brute_force(*parallel))

    monkeypatch.setattr(statistics, "MOST_SUBSETS", 0)  # take the way that hubs take
    law = Law((0, 1, 2, 3, 4), weights, 3, replace)
    chances = by_brute_force(law.positions, weights, 3, replace)
    assert law.match == pytest.approx(sum(chance**2 for chance in chances.values()))
    for i, j in combinations(range(5), 2):
        both = sum(chance for row, chance in chances.items() if i in row and j in row)
        assert law.pairs[i, j] == pytest.approx(both)
    draws = [sum(chance * row.count(i) for row, chance in chances.items()) for i in range(5)]
    assert law.singles * law.trials_per_row == pytest.approx(draws)


@pytest.mark.parametrize(("trials", "chance"), [(10, 0.5), (4000, 0.002), (48_000, 0.1), (50, 1)])
def test_a_test_rejects_no_more_often_than_its_level(trials, chance):
    fewest, most = accepted(trials, chance, 1e-3)
    assert binom.cdf(fewest - 1, trials, chance) + binom.sf(most, trials, chance) <= 1e-3
    assert p_values(2, 20, 0.5) == pytest.approx(binomtest(2, 20).pvalue)


def test_the_levels_add_up_to_less_than_one_in_a_thousand():
    assert LEVEL * len(EXPERIMENTS) * sum(SHARES.values()) == pytest.approx(FALSE_ALARM)
    assert FALSE_ALARM < 1e-3


@pytest.mark.parametrize(("strategy", "replace"), SETTINGS)
def test_a_tenth_more_is_caught_in_99_of_100_runs_and_fair_draws_pass(strategy, replace):
    rng, rarest = np.random.default_rng(1), []
    for experiment, tables in zip(EXPERIMENTS, planned_tables(strategy, replace), strict=True):
        assert not any_alarm([redrawn(table, rng) for table in tables], LEVEL)
        promised = {star.degree for star in experiment.stars if not star.rows}
        for table in (table for table in tables if table.law.degree in promised):
            tally = neighbor_tally(table, LEVEL / len(tables))
            for event, chance in enumerate(tally.chances):
                if 0.1 <= round(chance, 9) <= 1 / 1.1:
                    most = tally.accepted(event)[1]
                    assert binom.sf(most, tally.trials[event], 1.1 * chance) >= 0.99, table.title
                    rarest.append(chance)
    assert min(rarest) < 0.105
