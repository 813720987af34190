"""Time PyG's node and link loaders. Their ``filter_fn`` gathers, and then transforms."""

from typing import Any

from workbench.adapters.pyg.sampler import DROP_IN
from workbench.adapters.torch.timing import timed_copy, with_workers
from workbench.pipeline.stopwatch import GATHERING, SAMPLING, Stopwatch, TimedLoader
from workbench.registry import is_a


def time_stages(loader: Any, stopwatch: Stopwatch) -> TimedLoader | None:
    if not is_a(loader, "torch_geometric", "NodeLoader", "LinkLoader"):
        return None
    copied = timed_copy(loader, stopwatch)
    vars(copied)["filter_fn"] = stopwatch.timed(GATHERING, copied.filter_fn)
    sampler = getattr(loader, "node_sampler", None) or loader.link_sampler
    has_drop_in = type(sampler).__name__ == "NeighborSampler"
    remedies = dict.fromkeys((SAMPLING, GATHERING) if has_drop_in else (), DROP_IN)
    return TimedLoader(
        lambda: stopwatch.each(SAMPLING, copied), loader.num_workers, with_workers(loader), remedies
    )
