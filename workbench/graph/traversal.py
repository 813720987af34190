"""One epoch over a graph's nodes or edges, in batches."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from workbench.findings import one_of
from workbench.graph.arrays import Array
from workbench.graph.counters import Purpose, below, permutation, read_whole, stream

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
