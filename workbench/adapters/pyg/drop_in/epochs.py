"""Make an epoch a function of one key, whichever process draws each of its batches.

A worker is never told that an epoch has begun, and a persistent one is never seeded again. All that
reaches it is a batch's list of positions, so that list carries the batch's key.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch

from workbench.adapters.torch.serving import current_rank, next_key
from workbench.graph.randomness import Purpose, stream


class KeyedPositions(list[int]):
    key: int


@dataclass
class KeyedBatches:
    """Wraps a ``BatchSampler``. A persistent iterator keeps it, so ``key`` is set in place."""

    batches: Any = None
    key: int = 0

    def __iter__(self) -> Iterator[KeyedPositions]:
        return _keyed(self.batches, self.key)

    def __len__(self) -> int:
        return len(self.batches)


def _keyed(batches: Iterable[Any], key: int) -> Iterator[KeyedPositions]:
    for number, positions in enumerate(batches):
        keyed = KeyedPositions(map(int, positions))
        keyed.key = stream(key, Purpose.BATCH, number)
        yield keyed


@dataclass
class Positions(Sequence[Any]):
    """PyG's dataset is a ``range``. This one hands a batch's list on as it is, key and all."""

    every: range

    def __getitem__(self, position: Any) -> Any:
        return self.every[position]

    def __getitems__(self, positions: Any) -> Any:
        return positions

    def __len__(self) -> int:
        return len(self.every)


def epoch_key(loader: Any) -> int:
    """Take the number that torch draws for a new iterator, also where it makes none.

    So the generator moves alike with and without persistent workers, and shuffles as under PyG.
    """
    generator = loader.generator or torch.default_generator
    before, key = generator.get_state(), next_key(generator)
    if loader._iterator is None:
        generator.set_state(before)
    return stream(key, Purpose.ORDER, current_rank())


@contextmanager
def seeded_by(positions: Any) -> Iterator[None]:
    """Seed torch for one batch, so that its negatives and its transform repeat too."""
    if not isinstance(positions, KeyedPositions):
        yield
        return
    generator = torch.default_generator
    before = generator.get_state()
    try:
        generator.manual_seed(positions.key)
        yield
    finally:
        generator.set_state(before)
