"""Run a copy of a torch loader, so that the user's own stays as it was."""

import copy
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

from workbench.pipelines.running import diagnose
from workbench.pipelines.scope import Scope
from workbench.pipelines.steps import Step, flatten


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


def run_loader(copied: Any, step: Step, scope: Scope, names: Sequence[str] = ()) -> int | None:
    """Run the first batches into ``step``; return the number of the one that failed, if any."""
    count, limit = 0, scope.rows(step.batched)
    try:
        for batch in islice(copied, limit):
            if not count:
                step.show(flatten(dict(zip(names, batch, strict=False)) if names else batch))
            count += 1
    except Exception as error:
        step.mark(diagnose(error, step.name, count, "batch"))
        scope.stopped()
        return count
    scope.ran(count, limit, step)
    return None
