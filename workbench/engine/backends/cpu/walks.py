"""Walks. Many step together, so their cache misses overlap."""

from typing import Any

import numpy as np

from workbench.engine.backends.cpu.buffers import empty
from workbench.engine.backends.cpu.kernels import (
    DAMAGED,
    below,
    count_up_to,
    fold,
    inline,
    prefetch,
    uniform,
)
from workbench.engine.backends.cpu.threads import Threads
from workbench.engine.walks import MOST_TRIES, Terrain
from workbench.graph.arrays import Array
from workbench.graph.jit import kernel

TOGETHER = 128
PIECE_WALKS = 8 * TOGETHER

Rule = tuple[Array, Array, Array]
"""The fields of a ``Terrain`` that a bias depends on."""


def walk(terrain: Terrain, seeds: Array, keys: list[int], restart: float) -> tuple[Array, Array]:
    count, length, steps = len(seeds), len(keys), np.array(keys, np.uint64)
    nodes = empty(count * (length + 1)).reshape(count, length + 1)
    slots = empty(count * length).reshape(count, length)
    nodes[:, 0] = seeds

    def work(start: int) -> None:
        _walk(tuple(terrain), steps, restart, start, min(start + PIECE_WALKS, count), nodes, slots)

    Threads().run(range(0, count, PIECE_WALKS), work)
    return nodes, slots


@kernel
def _walk(
    terrain: Any, keys: Array, restart: float, start: int, stop: int, nodes: Array, slots: Array
) -> None:
    indptr, neighbors, sold, pairs, pair_pointers, biases = terrain
    rule = pair_pointers, pairs, biases
    for first in range(start, stop, TOGETHER):
        last = min(first + TOGETHER, stop)
        for step in range(len(keys)):
            for walk in range(first, last):
                here, key, slot, to = nodes[walk, step], fold(keys[step], walk), -1, -1
                if here >= 0 and restart > 0 and uniform(key, 0) < restart:
                    to = nodes[walk, 0]
                elif here >= 0:
                    low, high = indptr[here], indptr[here + 1]
                    if not 0 <= low <= high <= len(neighbors):
                        raise ValueError(DAMAGED)
                    slot = _propose(sold, low, high, key, 0)
                    if len(pairs) and slot >= 0 and step and slots[walk, step - 1] >= 0:
                        row = low, high, nodes[walk, step - 1]
                        slot = _biased(rule, neighbors, sold, row, key, slot)
                    prefetch(neighbors, slot)
                slots[walk, step], nodes[walk, step + 1] = slot, to
            for walk in range(first, last):
                if slots[walk, step] >= 0:
                    nodes[walk, step + 1] = to = neighbors[slots[walk, step]]
                    if not 0 <= to < len(indptr) - 1:
                        raise ValueError(DAMAGED)
                    prefetch(indptr, to)


@inline
def _propose(sold: Array, low: int, high: int, key: Any, attempt: int) -> int:
    """Return a slot in proportion to its tickets, or -1 at a dead end."""
    first, count = (sold[low], sold[high] - sold[low]) if len(sold) else (low, high - low)
    if count == 0:
        return -1
    pick = first + min(below(count, key, 2 * attempt + 1), count - 1)
    return count_up_to(sold, low, high, pick) - 1 if len(sold) else pick


@inline
def _bias(rule: Rule, before: int, proposed: Any) -> float:
    indptr, pairs, biases = rule
    if not 0 <= proposed < len(indptr) - 1:
        raise ValueError(DAMAGED)
    if proposed == before:
        return biases[0]
    if biases[1] == biases[2]:
        return biases[1]
    wanted, low = before * (len(indptr) - 1) + proposed, indptr[before]
    place = count_up_to(pairs, low, indptr[before + 1], wanted)
    return biases[1] if place > low and pairs[place - 1] == wanted else biases[2]


@inline
def _biased(
    rule: Rule, neighbors: Array, sold: Array, row: tuple[int, int, int], key: Any, slot: int
) -> int:
    low, high, before = row
    for attempt in range(MOST_TRIES):
        if uniform(key, 2 * attempt + 2) < _bias(rule, before, np.int64(neighbors[slot])):
            return slot
        slot = _propose(sold, low, high, key, attempt + 1)
    sums, total = np.empty(high - low), 0.0
    for slot in range(low, high):
        weight = sold[slot + 1] - sold[slot] if len(sold) else 1
        total += weight * _bias(rule, before, np.int64(neighbors[slot]))
        sums[slot - low] = total
    return low + int(np.searchsorted(sums, uniform(key, 2 * MOST_TRIES + 1) * total))
