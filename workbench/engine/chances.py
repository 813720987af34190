"""The chance that an edge is among those that a weighted row takes without replacement."""

import numpy as np

from workbench.graph.arrays import Array

EXACT_UP_TO = 100
"""Past this fanout, the race's cut-off hardly varies, and its mean stands in for it."""
_STEP = 0.1
"""With many distinct weights, those within this much of each other's logarithm count as one."""


def race_chances(weights: Array, asked: Array, fanout: int) -> Array:
    """Return the chance of each position ``asked``. The weights are above 0, and over a fanout.

    An edge finishes the race at an exponential time, and is taken if fewer than ``fanout`` others
    have finished by then. That is integrated over time; the error is under a tenth of a percent.

    >>> race_chances(np.array([1.0, 1.0, 2.0]), np.array([0, 2]), 2).round(4).tolist()
    [0.5833, 0.8333]
    """
    logs = np.log(weights)
    speeds, group, sizes = np.unique(logs, return_inverse=True, return_counts=True)
    if len(speeds) > 64:
        _, group, sizes = np.unique(np.round(logs / _STEP), return_inverse=True, return_counts=True)
        speeds = np.bincount(group, logs) / sizes
    step = 0.6 / np.sqrt(min(fanout, EXACT_UP_TO) + 3)
    times = np.arange(-logs.max() - np.log(len(logs)) - 14, 4 - logs.min(), step)  # logarithms too
    finished = -np.expm1(-_rates(speeds, times))
    expected = sizes @ finished
    if fanout > EXACT_UP_TO:
        cut_off = np.interp(fanout, expected, times)
        return -np.expm1(-_rates(logs[asked], np.array([cut_off])))[:, 0]

    # The number that have finished has this generating function, which a Fourier transform reads.
    most = int(fanout + 10 * np.sqrt(fanout) + 20)
    times, finished = times[expected < most], finished[:, expected < most]
    points = min(2 * most, len(weights)) + 1 | 1
    turns = np.exp(-2j * np.pi * np.arange(points // 2 + 1) / points) - 1
    together = sum(
        size * np.log(1 + np.outer(p, turns)) for size, p in zip(sizes, finished, strict=True)
    )
    chances = []
    for position, rates in zip(asked, _rates(logs[asked], times), strict=True):
        others = np.exp(together) / (1 + np.outer(finished[group[position]], turns))
        has_room = np.fft.irfft(others, points)[:, :fanout].sum(axis=1)
        chances.append(step * (rates * np.exp(-rates)) @ has_room)
    return np.clip(chances, 0, 1)


def _rates(log_speeds: Array, log_times: Array) -> Array:
    return np.exp(np.add.outer(log_speeds, log_times).clip(-700, 700))
