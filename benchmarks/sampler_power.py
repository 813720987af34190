"""The false alarms and the power of check_sampler's statistics, calculated and simulated.

    python -m benchmarks.sampler_power [RUNS]

The tables are those of a real run, filled with simulated draws, and judged by the real tests.
"""

import sys
from dataclasses import replace

import numpy as np
from scipy.stats import binom

import workbench as wb
from benchmarks.timing import print_table
from workbench.checks.sampler.distributions import any_alarm, bias_alarm, neighbor_tally
from workbench.checks.sampler.statistics import (
    BIAS,
    FALSE_ALARM,
    LEAST_CHANCE,
    LEVEL,
    planned_cases,
    tabulate,
)
from workbench.checks.sampler.worker import hop_rows
from workbench.engine.parsing import read_method

SETTINGS = [("uniform", False), ("weighted", False), ("uniform", True), ("weighted", True)]

LOOSE = 1000
"""False alarms are too rare to count, so they are also counted at this many times the level."""


def planned_tables(strategy, with_replacement):
    """Return each experiment's tables, at the size that a run gives them."""
    request = read_method(None, strategy, with_replacement)
    experiments = []
    for case in planned_cases(np.random.default_rng(0), request, 1):
        drawn = wb.sample(
            case.graph(request), case.calls[0], case.fanouts, backend="numpy", **request.method
        )
        experiments.append(tabulate(case, request, [hop_rows(drawn)] * case.repeats))
    return experiments


def redrawn(table, rng):
    """Fill a table with fair draws."""
    law = table.law
    if law.subsets:
        drawn = rng.choice([*law.subsets], table.nodes.shape, p=[*law.subsets.values()])
    elif law.replace:
        drawn = rng.choice(law.degree, table.drawn.shape, p=law.singles)
    else:
        times = rng.standard_exponential((*table.nodes.shape, law.degree)) / law.weights
        drawn = np.argpartition(times, law.fanout)[..., : law.fanout]
    return replace(table, drawn=np.sort(drawn))


def calculated(experiments):
    """Return the summed size of the single-neighbor tests, and each table's power and rows."""
    size, powers = 0, []
    for tables in experiments:
        for table in tables:
            tally = neighbor_tally(table, LEVEL / len(tables))
            trials, power = tally.trials[0], 1
            for event, chance in enumerate(tally.chances):
                fewest, most = tally.accepted(event)
                size += binom.cdf(fewest - 1, trials, chance) + binom.sf(most, trials, chance)
                if LEAST_CHANCE - 1e-9 <= chance <= 1 / BIAS:
                    power = min(power, binom.sf(most, trials, chance * BIAS))
            powers.append((power, table))
    return size, powers


def simulated_power(table, level, runs, rng):
    """Draw the rarest neighbor that the promise covers ``BIAS`` times as often, with fanout 1."""
    chances = table.law.singles
    place = np.where(chances >= LEAST_CHANCE - 1e-9, chances, 1).argmin()
    skewed = chances * (1 - BIAS * chances[place]) / (1 - chances[place])
    skewed[place] = BIAS * chances[place]
    draws = (rng.choice(len(skewed), table.drawn.shape, p=skewed) for _ in range(runs))
    return sum(bool(bias_alarm([replace(table, drawn=drawn)], level)) for drawn in draws)


def false_alarms(experiments, runs, rng):
    """Count the fair runs that fail, at the true level and at the loose one."""
    counts = np.zeros(2, dtype=int)
    for _ in range(runs):
        fair = [[redrawn(table, rng) for table in tables] for tables in experiments]
        if loose := [tables for tables in fair if any_alarm(tables, LEVEL * LOOSE)]:
            counts += any(any_alarm(tables, LEVEL) for tables in loose), True
    return counts


def main(runs=10):
    rng, lines = np.random.default_rng(0), []
    for strategy, with_replacement in SETTINGS:
        experiments = planned_tables(strategy, with_replacement)
        size, powers = calculated(experiments)
        first = experiments[0]
        power, hardest = max(powers[: len(first)], key=lambda pair: pair[1].nodes.size)
        caught = simulated_power(hardest, LEVEL / len(first), 20 * runs, rng)
        alarms, loose = false_alarms(experiments, runs, rng)
        lines.append(
            [
                strategy + ", replace" * with_replacement,
                f"{size:.1e}",
                f"{alarms} of {runs}",
                f"{loose} of {runs}",
                f"{hardest.nodes.size:,}",
                f"{power:.1%}",
                f"{caught} of {20 * runs}",
            ]
        )
    title = (
        f"False alarms (at most {FALSE_ALARM:g} a run; {FALSE_ALARM * LOOSE:g} when loose), "
        f"and power against {BIAS} times the chance in the largest table"
    )
    header = ["draws", "neighbor tests", "simulated", "loose", "rows", "power", "simulated"]
    print_table(title, header, lines)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
