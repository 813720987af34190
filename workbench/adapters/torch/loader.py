"""torch's ``DataLoader``, which DGL's and PyG's loaders extend."""

from collections.abc import Iterable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from workbench.graph.arrays import Array
from workbench.graph.ids import as_array, outside
from workbench.job.borrowing import detached
from workbench.job.loader import Loader
from workbench.job.stopwatch import LOADING, TRANSFORM, Stopwatch
from workbench.registry import is_a

_TRANSFORMS = ("transform", "transform_sampler_output")


class TorchLoader(Loader):
    iterated: ClassVar = {"torch.utils.data.dataloader": "DataLoader"}

    @classmethod
    def recognizes(cls, own: Any) -> bool:
        return is_a(own, "torch", "DataLoader")

    def timed(self, stopwatch: Stopwatch) -> Iterable[Any]:
        return stopwatch.each(LOADING, self.timed_copy(stopwatch))

    def timed_copy(self, stopwatch: Stopwatch) -> Any:
        """Return a copy without workers. Its transforms, and its dataset's, are timed."""
        copied = copy_loader(self.own)
        owners = [copied] if copied.dataset is self.own.dataset else [copied, copied.dataset]
        for members in (owner.__dict__ for owner in owners):
            for name in filter(members.get, _TRANSFORMS):
                members[name] = stopwatch.timed(TRANSFORM, members[name])
        return copied

    @property
    def workers(self) -> int | None:
        return self.own.num_workers


def copy_loader(loader: Any, **changes: Any) -> Any:
    """Return a copy of a loader. It has no workers, so exceptions arrive as they were raised."""
    copied = detached(loader)
    alone = {"num_workers": 0, "timeout": 0, "persistent_workers": False, "pin_memory": False}
    vars(copied).update(alone, **changes)
    return copied


class Order(NamedTuple):
    """Which positions of its dataset one epoch of a ``DataLoader`` is meant to hold."""

    positions: Array
    may_drop: int = 0
    partial: str = ""
    """Why the epoch need not hold each of them once, if it need not."""
    shuffled: bool | None = None
    ranks: int = 0


def index_sampler(loader: Any) -> Any:
    """Return what picks the loader's positions, one at a time or in batches."""
    if loader.batch_sampler is None:
        return loader.sampler
    return getattr(loader.batch_sampler, "sampler", loader.batch_sampler)


def intended_order(loader: Any, total: int) -> Order:
    sampler, positions = index_sampler(loader), np.arange(total)
    by_chance = is_a(sampler, "torch", "RandomSampler") and (
        sampler.replacement or sampler.num_samples != len(sampler.data_source)
    )
    share = f"this {type(sampler).__name__} picks its own share"
    batcher = loader.batch_sampler
    drops = getattr(batcher, "drop_last", False) and getattr(batcher, "batch_size", 0)
    if is_a(sampler, "torch", "DistributedSampler"):
        ranks = sampler.num_replicas
        may_drop = (
            total % ranks * sampler.drop_last + (len(sampler) % drops if drops else 0) * ranks
        )
        return Order(positions, may_drop, share, sampler.shuffle, ranks)
    if by_chance or is_a(sampler, "torch", "WeightedRandomSampler"):
        return Order(positions, partial=share, shuffled=True)
    listed = isinstance(sampler, list | range) or hasattr(sampler, "__array__")
    if is_a(sampler, "torch", "SubsetRandomSampler"):
        positions = as_array(sampler.indices)
    elif is_a(sampler, "torch", "RandomSampler", "SequentialSampler"):
        positions = np.arange(len(sampler.data_source))
    elif listed and sampler is loader.sampler and len(sampler) != total:
        positions = np.unique(as_array(sampler))  # the usual way to pick a split
    if positions.dtype.kind not in "iu" or len(outside(positions, total)):
        return Order(np.arange(total), partial="its sampler names rows that the dataset lacks")
    shuffled = True if is_a(sampler, "torch", "RandomSampler", "SubsetRandomSampler") else None
    shuffled = False if is_a(sampler, "torch", "SequentialSampler") else shuffled
    return Order(positions, len(positions) % drops if drops else 0, shuffled=shuffled)
