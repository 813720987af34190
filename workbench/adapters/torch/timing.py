"""Time torch's ``DataLoader``, and the transforms that it or its dataset holds."""

import copy
from types import MethodType
from typing import Any

from workbench.adapters.torch.copies import copy_loader
from workbench.pipeline.stopwatch import LOADING, TRANSFORM, Stopwatch, TimedLoader
from workbench.registry import is_a

_TRANSFORMS = ("transform", "transform_sampler_output")


def time_stages(loader: Any, stopwatch: Stopwatch) -> TimedLoader | None:
    if not is_a(loader, "torch", "DataLoader"):
        return None
    copied = timed_copy(loader, stopwatch)
    return TimedLoader(
        lambda: stopwatch.each(LOADING, copied), loader.num_workers, with_workers(loader)
    )


def timed_copy(loader: Any, stopwatch: Stopwatch, **changes: Any) -> Any:
    def transforms_of(owner: Any) -> dict[str, Any]:
        members = getattr(owner, "__dict__", {})
        return {n: stopwatch.timed(TRANSFORM, members[n]) for n in _TRANSFORMS if members.get(n)}

    copied = _rebound(copy_loader(loader, **transforms_of(loader), **changes), loader)
    if of_dataset := transforms_of(loader.dataset):
        vars(copied)["dataset"] = dataset = copy.copy(loader.dataset)
        vars(dataset).update(of_dataset)
    return copied


def with_workers(loader: Any, **changes: Any) -> Any:
    """Return a copy that starts workers of its own, or None if the loader has none."""
    if not loader.num_workers:
        return None
    copied = copy.copy(loader)
    vars(copied).update(changes, _iterator=None)
    return copied


def _rebound(copied: Any, loader: Any) -> Any:
    """A loader that collates with a method of its own would not see the copy's transforms."""
    collate = loader.collate_fn
    if getattr(collate, "__self__", None) is loader:
        vars(copied)["collate_fn"] = MethodType(collate.__func__, copied)
    return copied
