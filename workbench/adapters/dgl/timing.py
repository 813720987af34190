"""Time DGL's ``DataLoader``. It gathers when it prefetches, or when a feature is first read."""

import copy
import sys
from collections.abc import Iterator
from typing import Any

from workbench.adapters.dgl.inputs import model_inputs
from workbench.adapters.dgl.loaders import is_loader, samples_links
from workbench.adapters.dgl.redrawing import copy_sampler
from workbench.adapters.dgl.sampler import DROP_IN
from workbench.adapters.torch.copies import copy_loader
from workbench.adapters.torch.timing import with_workers
from workbench.pipeline.stopwatch import GATHERING, SAMPLING, Stopwatch, TimedLoader
from workbench.registry import is_a


def time_stages(loader: Any, stopwatch: Stopwatch) -> TimedLoader | None:
    if not is_loader(loader):
        return None
    outer, collate = copy_sampler(loader.graph_sampler), copy.copy(loader.collate_fn)
    sampler = outer.sampler if samples_links(outer) else outer
    if is_a(sampler, "dgl", "BlockSampler"):
        sampler.assign_lazy_features = stopwatch.timed(GATHERING, sampler.assign_lazy_features)
    collate.sample_func = stopwatch.timed(SAMPLING, outer.sample)
    order = {"dataset": _in_epoch_order(loader), "shuffle": False, "cpu_affinity_enabled": True}
    copied = copy_loader(loader, collate_fn=collate, use_prefetch_thread=False, **order)

    def with_features_read() -> Iterator[Any]:
        for batch in copied:
            model_inputs(batch)
            yield batch

    has_drop_in = is_a(sampler, "dgl", "NeighborSampler") and not is_a(sampler, "workbench")
    return TimedLoader(
        lambda: stopwatch.each(GATHERING, with_features_read()),
        loader.num_workers,
        with_workers(loader, **order),
        dict.fromkeys((SAMPLING, GATHERING) if has_drop_in else (), DROP_IN),
    )


def _in_epoch_order(loader: Any) -> Any:
    """DGL shuffles its dataset in place, which would change the user's later epochs."""
    if not (loader.shuffle and hasattr(loader.dataset, "_indices")):
        return loader.dataset
    dataset = copy.copy(loader.dataset)
    dataset._indices = dataset._indices[sys.modules["torch"].randperm(len(dataset._indices))]
    return dataset
