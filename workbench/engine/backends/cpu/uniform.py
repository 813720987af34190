"""Kernels that choose slots uniformly.

Each takes a piece of the hop: the ``starts``, ``counts`` and ``indptr`` of some rows, of which
``first_row`` is the first. ``slots`` is the whole hop's.
"""

from typing import Any

import numpy as np

from workbench.engine.backends.cpu.primitives import below, fold, inline, u64
from workbench.graph.arrays import Array
from workbench.graph.jit import kernel

LANES = 64
"""Rows that take each step of Floyd's method together, in vector registers."""

FEW = 64
"""Up to this fanout a roll is compared with every earlier choice; past it, choices are marked."""


@kernel
def count_taken(counts: Array, fanout: int, replaces: bool, indptr: Array) -> None:
    indptr[0] = total = 0
    for row in range(len(counts)):
        total += fanout * (counts[row] > 0) if replaces else min(counts[row], fanout)
        indptr[row + 1] = total


@kernel
def with_replacement(
    starts: Array, counts: Array, indptr: Array, first_row: int, key: Any, slots: Array
) -> None:
    for row in range(len(starts)):
        row_key, at = fold(key, first_row + row), indptr[row]
        for step in range(indptr[row + 1] - at):
            slots[u64(at + step)] = starts[row] + below(counts[row], row_key, step)


@kernel
def without_replacement(
    starts: Array, counts: Array, indptr: Array, first_row: int, key: Any, slots: Array, fanout: int
) -> None:
    if fanout <= FEW:
        _floyd_in_lanes(starts, counts, indptr, first_row, key, slots, fanout)
        return
    for row in range(len(starts)):
        start, count, at = starts[row], counts[row], indptr[row]
        if count <= fanout:
            for position in range(count):
                slots[at + position] = start + position
            continue
        row_key, chosen = fold(key, first_row + row), np.zeros(count, np.bool_)
        for step in range(fanout):
            last = count - fanout + step
            roll = below(last + 1, row_key, step)
            position = last if chosen[roll] else roll
            chosen[position], slots[at + step] = True, start + position


@inline
def _floyd_in_lanes(
    starts: Array, counts: Array, indptr: Array, first_row: int, key: Any, slots: Array, fanout: int
) -> None:
    """A short row needs no branch: with no position to spare, step ``j`` can only take ``j``."""
    chosen, row_keys = np.empty((fanout, LANES), np.int64), np.empty(LANES, np.uint64)
    spare, rolls = np.zeros(LANES, np.int64), np.empty(LANES, np.int64)
    for first in range(0, len(starts), LANES):
        used = min(LANES, len(starts) - first)
        for lane in range(used):
            spare[lane] = max(counts[u64(first + lane)] - fanout, 0)
        for lane in range(LANES):
            row_keys[lane] = fold(key, first_row + first + lane)
        for step in range(fanout):
            for lane in range(LANES):
                rolls[lane] = below(spare[lane] + step + 1, row_keys[lane], step)
            for earlier in range(step):
                for lane in range(LANES):
                    repeats = chosen[earlier, lane] == rolls[lane]
                    rolls[lane] = spare[lane] + step if repeats else rolls[lane]
            for lane in range(LANES):
                chosen[step, lane] = rolls[lane]
        for lane in range(used):
            row = u64(first + lane)
            start, at = starts[row], indptr[row]
            for step in range(indptr[row + u64(1)] - at):
                slots[u64(at + step)] = start + chosen[step, lane]
