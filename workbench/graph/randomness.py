"""Random numbers as a hash of where they are used.

There is no generator to advance. The number for (random state, purpose, hop, edge type, row, slot)
is always the same, so every back end agrees at any thread count and one row can be replayed alone.
Saved work depends on these numbers: golden vectors pin them.
"""

from enum import IntEnum
from numbers import Integral
from typing import Any

import numpy as np

from workbench.findings import refusal
from workbench.graph.arrays import Array

# The increment and the two multipliers of SplitMix64.
GOLDEN = 0x9E3779B97F4A7C15
MULTIPLIERS = (0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
_MASK = 2**64 - 1


class Purpose(IntEnum):
    """Keeps the numbers of unrelated draws apart."""

    NEIGHBORS = 1
    NEGATIVES = 2
    ORDER = 3
    BATCH = 4
    EXAMPLE = 5
    LAYER = 6
    WALK = 7


def read_whole(value: object, argument: str, least: int = 0) -> int:
    """Return an option such as a random state or a batch size, checked."""
    if isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= _MASK:
        return int(value)
    message = f"{argument} is {value!r}, but must be a whole number from {least} up."
    raise refusal("invalid-argument", message, argument=argument)


def stream(random_state: int, purpose: Purpose, *place: int) -> int:
    """Return the 64-bit key of one stream of numbers, such as one hop of one edge type."""
    key = 0
    for counter in (random_state, int(purpose), *place):
        key = (key + (counter + 1) * GOLDEN) & _MASK
        key = ((key ^ key >> 30) * MULTIPLIERS[0]) & _MASK
        key = ((key ^ key >> 27) * MULTIPLIERS[1]) & _MASK
        key ^= key >> 31
    return key


def _fold(keys: Any, counters: Array) -> Array:
    """One round of ``stream``, for arrays, where uint64 wraps by itself."""
    u64 = np.uint64
    keys = (counters.astype(u64) + u64(1)) * u64(GOLDEN) + keys
    keys = (keys ^ keys >> u64(30)) * u64(MULTIPLIERS[0])
    keys = (keys ^ keys >> u64(27)) * u64(MULTIPLIERS[1])
    return keys ^ keys >> u64(31)


def uniform(key: int, rows: Array, slots: Array) -> Array:
    """Return a float64 strictly between 0 and 1 for each (row, slot), which broadcast."""
    bits = _fold(_fold(np.uint64(key), rows), slots)
    return ((bits >> np.uint64(12)).astype(np.float64) + 0.5) * 2.0**-52


def below(bounds: Any, key: int, rows: Array, slots: Array) -> Array:
    """Return an int64 in ``0..bound-1`` for each (row, slot)."""
    return (uniform(key, rows, slots) * bounds).astype(np.int64)


def permutation(count: int, key: int) -> Array:
    """Return ``0..count-1`` in a random order."""
    return np.argsort(_fold(np.uint64(key), np.arange(count)), kind="stable")
