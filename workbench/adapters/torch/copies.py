"""Copy a torch loader or a batch, so that the user's own stays as it was."""

import copy
import sys
from collections.abc import Iterator, MutableMapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import fields, is_dataclass
from typing import Any

from workbench.registry import is_a


@contextmanager
def random_state_kept(loader: Any, seed: int | None = None) -> Iterator[None]:
    """Leave the random generators as they were, so the user's next epoch does not change."""
    torch = sys.modules["torch"]
    parts = loader, getattr(loader, "sampler", None)
    own: list[Any] = [getattr(part, "generator", None) for part in parts]
    generators = [torch.default_generator, *torch.cuda.default_generators, *own]
    states = {g: g.get_state() for g in generators if hasattr(g, "get_state")}
    try:
        for generator in states if seed is not None else ():
            generator.manual_seed(seed)
        yield
    finally:
        for generator, state in states.items():
            generator.set_state(state)


def borrow_random_state(loader: Any) -> AbstractContextManager[None] | None:
    return random_state_kept(loader, seed=0) if "torch" in sys.modules else None


def copy_loader(loader: Any, **changes: Any) -> Any:
    """Return a copy of a loader. It has no workers, so exceptions arrive as they were raised."""
    copied = copy.copy(loader)
    alone = {"num_workers": 0, "timeout": 0, "persistent_workers": False, "pin_memory": False}
    vars(copied).update(alone, _iterator=None, **changes)
    return copied


def moved(batch: Any, device: Any) -> Any:
    """Return a copy on a device. PyG's and GraphBolt's own ``to`` would move the batch itself."""
    if is_a(batch, "torch", "Tensor") or is_a(batch, "dgl", "DGLGraph"):
        return batch.to(device)
    if isinstance(batch, list | tuple):
        return getattr(type(batch), "_make", type(batch))([moved(part, device) for part in batch])
    if isinstance(batch, MutableMapping):
        copied = copy.copy(batch)
        copied.update({name: moved(part, device) for name, part in batch.items()})
        return copied
    if is_dataclass(batch) and not (isinstance(batch, type) or is_a(batch, "workbench")):
        record = copy.copy(batch)
        for field in fields(batch):
            object.__setattr__(record, field.name, moved(getattr(batch, field.name), device))
        return record
    return copy.copy(batch).to(device) if hasattr(batch, "to") else batch
