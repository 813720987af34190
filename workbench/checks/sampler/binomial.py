"""The one statistical test in use, and its power.

Every question is put as a count of independent trials with a known chance, so the p-value is an
exact binomial tail. Nothing rests on a normal or chi-squared approximation.
"""

from bisect import bisect_left
from functools import cache
from math import ceil

import numpy as np
from numpy.typing import ArrayLike

from workbench.graph.arrays import Array

POWER = 0.99
"""A bias counts as visible if it is caught in this share of runs."""


def p_values(hits: ArrayLike, trials: ArrayLike, chances: ArrayLike) -> Array:
    """Return twice the smaller tail: under the stated chances, ``P(p <= level) <= level``.

    >>> p_values([0, 5], 10, 0.5).round(3).tolist()
    [0.002, 1.0]
    """
    from scipy.special import bdtr, bdtrc

    counts, chances = np.asarray(hits, dtype=np.int64), np.clip(chances, 0, 1)
    tails = np.minimum(bdtr(counts, trials, chances), bdtrc(counts - 1, trials, chances))
    return np.minimum(2 * tails, 1)


@cache
def accepted(trials: int, chance: float, level: float) -> tuple[int, int]:
    """Return the fewest and the most hits whose p-value is above ``level``.

    >>> accepted(1000, 0.5, 1e-6)
    (423, 577)
    """

    def passes(hits: int) -> bool:
        return bool(p_values(hits, trials, chance) > level)

    middle = round(trials * chance)
    fewest = bisect_left(range(middle), True, key=passes)
    return fewest, middle + bisect_left(
        range(middle + 1, trials + 1), True, key=lambda h: not passes(h)
    )


def smallest_bias(trials: int, chance: float, level: float) -> float:
    """Return the least factor on ``chance`` that the test catches with ``POWER``.

    >>> round(smallest_bias(45_000, 0.1, 4e-6), 3)
    1.1
    """
    from scipy.special import bdtri

    most = accepted(trials, chance, level)[1]
    return float(bdtri(most, trials, 1 - POWER)) / chance if most < trials else np.inf


def trials_to_see(bias: float, chance: float, level: float) -> int:
    """Return how many trials catch ``chance`` multiplied by ``bias`` with ``POWER``."""
    trials = 1000
    while (seen := smallest_bias(trials, chance, level)) > bias:
        trials = ceil(trials * min(max(((seen - 1) / (bias - 1)) ** 1.8, 1.005), 100))
    return trials
