"""Run a copy of a torch loader, so that the user's own stays as it was."""

import copy
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def random_state_kept(loader: Any) -> Iterator[None]:
    """Leave the random generators as they were, so the user's next epoch does not change."""
    torch = sys.modules["torch"]
    own: list[Any] = [getattr(part, "generator", None) for part in (loader, loader.sampler)]
    states = {g: g.get_state() for g in [torch.default_generator, *own] if hasattr(g, "get_state")}
    try:
        yield
    finally:
        for generator, state in states.items():
            generator.set_state(state)


def copy_loader(loader: Any, **changes: Any) -> Any:
    """Return a copy of a loader. It has no workers, so exceptions arrive as they were raised."""
    copied = copy.copy(loader)
    alone = {"num_workers": 0, "timeout": 0, "persistent_workers": False, "pin_memory": False}
    vars(copied).update(alone, _iterator=None, **changes)
    return copied
