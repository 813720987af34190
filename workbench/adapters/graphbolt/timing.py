"""Time a GraphBolt datapipe, by running its stages one after another."""

from collections.abc import Iterator
from typing import Any

from workbench.adapters.graphbolt.loaders import stages_of
from workbench.adapters.graphbolt.redrawing import transformer_of
from workbench.pipeline.stopwatch import (
    COPYING,
    GATHERING,
    LOADING,
    SAMPLING,
    TRANSFORM,
    Stopwatch,
    TimedLoader,
)
from workbench.registry import is_a

_PLUMBING = (
    "Prefetcher",
    "PrefetcherIterDataPipe",
    "ShardingFilterIterDataPipe",
    "_IterDataPipeSerializationWrapper",
)
"""Stages of torch's that GraphBolt's DataLoader inserts, and that change no batch."""


def time_stages(loader: Any, stopwatch: Stopwatch) -> TimedLoader | None:
    source, *stages = [*stages_of(loader)][::-1]
    if not is_a(source, "dgl.graphbolt", "ItemSampler"):
        return None
    if not all(transformer_of(stage) or _only_passes_on(stage) for stage in stages):
        return TimedLoader(lambda: stopwatch.each(LOADING, loader))
    steps = [stopwatch.timed(_name(s, f), f) for s in stages if (f := transformer_of(s))]

    def epoch() -> Iterator[Any]:
        own = object.__new__(type(source))  # it counts its epochs
        vars(own).update(vars(source))
        for minibatch in stopwatch.each(SAMPLING, own):
            for step in steps:
                minibatch = step(minibatch)
            yield minibatch

    pools = [s.dataloader for s in stages if is_a(s, "dgl.graphbolt", "MultiprocessingWrapper")]
    return TimedLoader(epoch, pools[0].num_workers if pools else None)


def _only_passes_on(stage: Any) -> bool:
    return type(stage).__module__.startswith("dgl.") or type(stage).__name__ in _PLUMBING


def _name(stage: Any, function: Any) -> str:
    if is_a(stage, "dgl.graphbolt", "CopyTo"):
        return COPYING
    if is_a(getattr(function, "__self__", stage), "dgl.graphbolt", "FeatureFetcher"):
        return GATHERING
    unwrapped = getattr(function, "func", function)
    is_its_own = str(getattr(unwrapped, "__module__", "")).startswith("dgl.")
    return SAMPLING if is_its_own or is_a(stage, "dgl.graphbolt", "SubgraphSampler") else TRANSFORM
