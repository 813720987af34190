"""Find the lowest of a row's keys, lowest first. Ties go to the one that stands earlier."""

import numpy as np

from workbench.engine.backends.cpu.primitives import inline, whole_vectors
from workbench.graph.arrays import Array
from workbench.graph.jit import kernel

FEW = 32
"""Up to this many keys are ranked all against all, in vector registers and with no branch."""


@inline
def scratch(longest: int) -> tuple[Array, Array]:
    """Return ``keys`` and ``positions`` for rows of up to that many keys."""
    return np.zeros(longest + FEW), np.empty(longest + FEW, np.int64)


@inline
def select(keys: Array, positions: Array, count: int, start: int, out: Array) -> None:
    """Fill ``out`` with ``start`` plus the positions of the lowest of ``keys[:count]``."""
    if count > FEW:
        _by_heap(keys, positions, count, start, out)
        return
    for spare in range(count, whole_vectors(count)):
        keys[spare] = np.inf
    for place in range(count):
        key, rank = keys[place], 0
        for other in range(whole_vectors(count)):
            rank += _after(key, place, keys[other], other)
        positions[FEW + rank] = positions[place]
    for step in range(len(out)):
        out[step] = start + positions[FEW + step]


@kernel
def _by_heap(keys: Array, positions: Array, count: int, start: int, out: Array) -> None:
    """Keep the best so far at the front of the arrays, as a heap with the worst on top."""
    taken = len(out)
    for place in range(taken // 2 - 1, -1, -1):
        _sink(keys, positions, taken, place, keys[place], positions[place])
    for place in range(taken, count):
        if keys[place] < keys[0]:
            _sink(keys, positions, taken, 0, keys[place], positions[place])
    for size in range(taken - 1, -1, -1):
        out[size] = start + positions[0]
        _sink(keys, positions, size, 0, keys[size], positions[size])


@inline
def _sink(keys: Array, positions: Array, size: int, place: int, key: float, position: int) -> None:
    while 2 * place + 1 < size:
        child, right = 2 * place + 1, min(2 * place + 2, size - 1)
        child += _after(keys[right], positions[right], keys[child], positions[child])
        if _after(key, position, keys[child], positions[child]):
            break
        keys[place], positions[place], place = keys[child], positions[child], child
    keys[place], positions[place] = key, position


@inline
def _after(key: float, position: int, other_key: float, other_position: int) -> bool:
    return (key > other_key) | (key == other_key) & (position > other_position)
