"""What ``watch(model=, every=10)`` adds to a training step, and how long ``audit_model`` takes."""

import sys
from contextlib import ExitStack, contextmanager
from itertools import islice
from time import perf_counter
from unittest.mock import patch

import workbench as wb
from benchmarks.timing import milliseconds, print_table
from benchmarks.training import JOBS, in_each_framework, stepper, tensors
from workbench.checks.loaders.following import Follower
from workbench.checks.models.observing import ModelWatch

SCALE, EVERY = 0.05, 10


def timed(action, *arguments, **options):
    began = perf_counter()
    return action(*arguments, **options), perf_counter() - began


@contextmanager
def own_time():
    """Collect the time of every way into the watcher. Two whole runs differ by more than that."""
    spent = []

    def clocked(method):
        def call(*arguments, **options):
            result, seconds = timed(method, *arguments, **options)
            spent.append(seconds)
            return result

        return call

    with ExitStack() as stack:
        for owner, name in ((Follower, "look_at"), (ModelWatch, "begin"), (ModelWatch, "_called")):
            stack.enter_context(patch.object(owner, name, clocked(getattr(owner, name))))
        yield spent


def compare(framework):
    import torch

    edges, x, y = tensors(SCALE)
    job, rows = JOBS[framework](edges, x, y), []
    step = stepper(job)

    def train(batches, count):
        for batch in islice(batches, count):
            step(batch)

    for size, steps in ((1024, 4 * EVERY), (32, 30 * EVERY)):
        loader = job.loader(torch.arange(len(x)), size)
        watched = wb.watch(loader, model=job.model, every=EVERY)
        with own_time() as spent:
            train(batches := iter(watched), EVERY)
            spent.clear()
            plain = timed(train, batches, steps)[1] - sum(spent)
        assert "the model's inputs" in repr(watched.report) and watched.report.ok
        report, audit = timed(wb.audit_model, job.model, loader, forward=job.forward, loss=job.loss)
        assert "the model's hops, its outputs and the loss" in repr(report), report
        figures = milliseconds(plain / steps), f"{sum(spent) / plain:.1%}", f"{audit:.0f} s"
        rows.append([framework, f"{size:,}", *figures])
    header = ["Framework", "Seeds", "A training step", "Watching adds", "audit_model"]
    print_table(f"On {edges.shape[1]:,} edges", header, rows)


if __name__ == "__main__":
    compare(sys.argv[1]) if sys.argv[1:] else in_each_framework(__spec__.name)
