"""Kernels that choose slots by score. They take a piece of the hop, as those in ``uniform`` do.

``scores`` stands in the order of the index, so a row's scores are one run of memory.
"""

from typing import Any

import numba
import numpy as np

from workbench.engine.backends.choosing import LATE, SLACK, TICKETS
from workbench.engine.backends.cpu.primitives import (
    below,
    count_up_to,
    fold,
    inline,
    log,
    look_ahead,
    prefetch,
    u64,
    uniform,
    whole_vectors,
)
from workbench.engine.backends.cpu.selection import scratch, select
from workbench.graph.arrays import Array
from workbench.graph.jit import kernel

ROWS_AHEAD = 4


@kernel
def reread(
    starts: Array, counts: Array, weights: Array, edge_ids: Array, scores: Array, gaps: Array
) -> bool:
    """Copy the rows' ``weights``, which are by edge id. Return whether all are chances."""
    are_valid = True
    for row in range(len(starts)):
        coming = min(row + ROWS_AHEAD, len(starts) - 1)
        prefetch(edge_ids, starts[coming])
        prefetch(scores, starts[coming])
        if not counts[row]:
            continue
        for slot in range(_slot(gaps, starts[row]), _slot(gaps, starts[row] + counts[row] - 1) + 1):
            scores[u64(slot)] = weight = weights[u64(edge_ids[u64(slot)])]
            are_valid &= (weight >= 0) & (weight < np.inf)
    return are_valid


@kernel
def count_positive(
    scores: Array, gaps: Array, starts: Array, counts: Array, enough: int, found: Array
) -> None:
    """Count each row's edges of weight above 0, stopping at ``enough``."""
    for row in range(len(starts)):
        look_ahead(scores, starts, row)
        positive = position = 0
        while position < counts[row] and positive < enough:
            positive += scores[_slot(gaps, starts[row] + position)] > 0
            position += 1
        found[row] = positive


@kernel
def highest(
    starts: Array, counts: Array, indptr: Array, slots: Array, scores: Array, gaps: Array
) -> None:
    """A score below all of a row's last few cannot win. In a row by time, that is nearly all."""
    keys, positions = scratch(_longest(counts))
    for row in range(len(starts)):
        count, out = counts[row], slots[indptr[row] : indptr[row + 1]]
        if not len(out):
            continue
        _read_row(scores, gaps, starts, counts, row, keys)
        least, kept = np.inf, 0
        for position in range(count - len(out), count):
            least = min(least, keys[position])
        for position in range(count):
            score = keys[position]
            keys[u64(kept)], positions[u64(kept)] = -score, position
            kept += score >= least
        select(keys, positions, kept, starts[row], out)


@kernel
def race(
    starts: Array,
    counts: Array,
    indptr: Array,
    first_row: int,
    key: Any,
    slots: Array,
    scores: Array,
    gaps: Array,
) -> None:
    """Time only the edges that may finish by a deadline, and extend it if too few of them did.

    ``-log(roll) >= 1 - roll``, which rules out most edges with no logarithm.
    """
    keys, positions = scratch(_longest(counts))
    weights, rolls, speeds = np.empty(len(keys)), np.empty(len(keys)), np.ones(len(keys))
    for row in range(len(starts)):
        count, out = counts[row], slots[indptr[row] : indptr[row + 1]]
        if not len(out):
            continue
        _read_row(scores, gaps, starts, counts, row, weights)
        row_key = fold(key, first_row + row)
        for position in range(whole_vectors(count)):
            rolls[position] = uniform(row_key, position)

        hoped = len(out) + 2.5 * np.sqrt(len(out)) + 2  # about this many finish by the deadline
        deadline = hoped / _rough_sum(weights, count) if count > hoped else np.inf
        for tries_left in range(2, -1, -1):
            if not (tries_left and 1e-200 < deadline < 1e200):
                deadline = np.inf
            runners, reach = 0, deadline * SLACK
            for position in range(count):
                positions[u64(runners)] = position
                runners += not 1 - rolls[position] > reach * weights[position]
            for runner in range(runners):
                at = u64(positions[runner])
                keys[runner], speeds[runner] = rolls[at], weights[at]
            for runner in range(whole_vectors(runners)):
                keys[runner] = _race_key(speeds[runner], keys[runner])
            finished = 0
            for runner in range(runners):
                finished += keys[runner] <= deadline
            if finished >= len(out):
                break
            deadline *= 8
        for runner in range(runners if deadline == np.inf else 0):
            if keys[runner] > LATE and speeds[runner] > 0:
                distance = -log(rolls[positions[runner]])
                keys[runner] = np.sqrt(distance / (speeds[runner] * LATE)) * LATE
        select(keys, positions, runners, starts[row], out)


@inline
def _race_key(weight: float, roll: float) -> Any:
    key = -log(roll) / weight
    return key if weight > 0 else np.inf


@numba.njit(fastmath={"reassoc"})  # type: ignore[untyped-decorator]
def _rough_sum(values: Array, count: int) -> float:
    """Add in any order. The result sets how long a race takes, never who wins it."""
    total = 0.0
    for at in range(count):
        total += values[at]
    return total


@kernel
def raffle(
    starts: Array,
    counts: Array,
    indptr: Array,
    first_row: int,
    key: Any,
    slots: Array,
    scores: Array,
    gaps: Array,
) -> None:
    weights = np.empty(_longest(counts))
    sold, bits = np.empty(len(weights), np.int64), weights.view(np.int64)
    for row in range(len(starts)):
        count, out = counts[row], slots[indptr[row] : indptr[row + 1]]
        if not len(out):
            continue
        _read_row(scores, gaps, starts, counts, row, weights)
        # Weights from 0 up are in the order of their bits, whose maximum vectorizes.
        heaviest, total = np.int64(_longest(bits[:count])).view(np.float64), 0
        for position in range(count):
            sold[position] = np.ceil(weights[position] / heaviest * TICKETS)
        for position in range(count):
            sold[position] = total = total + sold[position]
        row_key = fold(key, first_row + row)
        for step in range(len(out)):
            ticket = min(below(total, row_key, step), total - 1)
            out[step] = starts[row] + count_up_to(sold, 0, count, ticket)


@inline
def _slot(gaps: Array, slot: int) -> int:
    return slot + count_up_to(gaps, 0, len(gaps), slot)


@inline
def _read_row(
    scores: Array, gaps: Array, starts: Array, counts: Array, row: int, values: Array
) -> None:
    coming = min(row + ROWS_AHEAD, len(starts) - 1)
    for position in range(0, min(counts[coming], 256) + 15, 16):
        prefetch(scores, starts[coming] + position)
    start, count = starts[row], counts[row]
    first = _slot(gaps, start)
    if _slot(gaps, start + count - 1) == first + count - 1:
        for position in range(count):
            values[position] = scores[u64(first + position)]
    else:
        for position in range(count):
            values[position] = scores[_slot(gaps, start + position)]


@inline
def _longest(counts: Array) -> int:
    longest = 0
    for row in range(len(counts)):
        longest = max(longest, counts[row])
    return longest
