"""Whole batches and training steps: the drop-in loaders beside PyG's and DGL's own."""

import sys
from importlib import import_module
from time import perf_counter

import numpy as np

from benchmarks.timing import milliseconds, print_table
from benchmarks.training import JOBS, in_each_framework, stepper, tensors

SCALE, SEEDS, WARM_UP, BATCHES, STEPS = 0.2, 1024, 3, 40, 12
OURS = {"pyg": "NeighborLoader", "dgl": "NeighborSampler"}


def in_turns(loaders, use, count):
    """Return each loader's median seconds. They alternate, and a batch lives until the next."""
    epochs, held, turns = [*map(iter, loaders)], {}, []
    for _ in range(WARM_UP + count):
        turns.append([])
        for number, epoch in enumerate(epochs):
            began = perf_counter()
            held[number] = next(epoch)
            use(held[number])
            turns[-1].append(perf_counter() - began)
    return np.median(turns[WARM_UP:], axis=0)


def compare(framework):
    import torch

    edges, x, y = tensors(SCALE)
    job, rows = JOBS[framework](edges, x, y), []
    kind = getattr(import_module(f"workbench.{framework}"), OURS[framework])
    seeds = torch.arange(len(x))
    cases = [("A batch", {}, job.features, BATCHES), ("A training step", {}, stepper(job), STEPS)]
    if framework == "dgl":
        cases.insert(1, ("A batch, not prefetched", {"prefetches": False}, job.features, BATCHES))
    for title, options, use, count in cases:
        loaders = [job.loader(seeds, SEEDS, one, **options) for one in (None, kind)]
        own, ours = in_turns(loaders, use, count)
        rows.append([title, milliseconds(own), milliseconds(ours), f"{own / ours:.2f}×"])
    print_table(f"{framework}, {edges.shape[1]:,} edges", ["", "Its own", "Ours", "Ratio"], rows)


if __name__ == "__main__":
    compare(sys.argv[1]) if sys.argv[1:] else in_each_framework(__spec__.name)
