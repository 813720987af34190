"""Random numbers as a hash of where they are used.

There is no generator to advance. The number for (random state, purpose, hop, edge type, row, slot)
is always the same, so every back end agrees at any thread count and one row can be replayed alone.
Saved work depends on these numbers: golden vectors pin them.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from numbers import Integral
from typing import Any, Generic, TypeVar

import numpy as np

from workbench.findings import one_of, refusal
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
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= _MASK
    ):
        message = f"{argument} is {value!r}, but must be a whole number from {least} up."
        raise refusal("invalid-argument", message, argument=argument)
    return int(value)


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


Item = TypeVar("Item")

ORDERS = ("by_order", "shuffle", "random")


@dataclass
class Traversal(Generic[Item]):
    """Batches of ``Nodes`` or ``Edges``. Every loop over it is the same epoch, from the start."""

    count: int
    size: int
    order: str
    random_state: int
    view: Callable[[Array], Item]

    def __post_init__(self) -> None:
        self.size = read_whole(self.size, "size", least=1)
        self.order = one_of("order", self.order, ORDERS)
        self.random_state = read_whole(self.random_state, "random_state")
        self._cursor: Iterator[Item] | None = None

    def __len__(self) -> int:
        return -(-self.count // self.size)

    def __iter__(self) -> Iterator[Item]:
        key = stream(self.random_state, Purpose.ORDER)
        shuffled = permutation(self.count, key) if self.order == "shuffle" else None
        for start in range(0, self.count, self.size):
            ids = np.arange(start, min(start + self.size, self.count))
            if self.order == "random":
                ids = below(self.count, key, ids, np.zeros_like(ids))
            yield self.view(ids if shuffled is None else shuffled[ids])

    def __next__(self) -> Item:
        if self._cursor is None:
            self._cursor = iter(self)
        return next(self._cursor)

    def __repr__(self) -> str:
        return f"Traversal({len(self):,} batches of {self.size:,}, order={self.order!r})"
