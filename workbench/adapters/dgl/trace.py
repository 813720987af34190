"""Trace DGL's ``DataLoader``."""

import copy
from itertools import islice
from typing import Any

import numpy as np

from workbench.adapters.dgl.loader import DglLoader, copy_sampler, samples_links
from workbench.adapters.torch.loader import copy_loader
from workbench.findings import Diagnostic
from workbench.findings.words import plural
from workbench.graph.ids import as_array, dtype_name
from workbench.job.batch.reading import by_type
from workbench.job.loader import Epoch, GraphLoader
from workbench.pipeline.steps import Column, Scope, Trace, Tracer, TraceStep, flatten
from workbench.pipeline.streams import Borrowed
from workbench.pipeline.trace import COVERAGE, check_coverage, draw_step, seed_step
from workbench.registry import is_a


def _trace(loader: Any, read: GraphLoader | None, scope: Scope) -> Trace | None:
    if not (read and DglLoader.recognizes(loader)):
        return None
    dataset, sampler, source = loader.dataset, loader.graph_sampler, seed_step(read)
    batch = TraceStep("batch", "", (source,), batches=True)
    names = []
    if is_a(sampler, "dgl", "BlockSampler"):
        names = ["input_nodes", "output_nodes", "blocks"]
    if samples_links(sampler):
        negatives = ["negatives"] if sampler.negative_sampler else []
        names = ["input_nodes", "pairs", *negatives, "blocks"]
    if hasattr(dataset, "batch_size"):
        options = {"shuffle": loader.shuffle, "drop_last": dataset.drop_last}
        chosen = [f"{name}=True" for name, on in options.items() if on]
        batch.arguments = ", ".join([str(dataset.batch_size), *chosen])
        batch.length = len(dataset)
        first: Any = list(islice(dataset, scope.rows(True)))
        batch.show(flatten(first[0], "seeds") if first else {})
        batch.mark(_check_order(dataset, read.epoch, scope))
    else:  # the user's own batches of ids
        borrowed = Borrowed(dataset, scope.rows(True), scope)
        source.mark(borrowed.findings())
        first = borrowed.stream.peek()
    draw = draw_step(read, batch, _dgl_copy(loader, first), scope, names)
    return Trace("a DGL DataLoader", [source, batch, draw], scope)


def _columns(value: Any) -> Column | None:
    if not is_a(value, "dgl", "DGLGraph"):
        return None
    nodes = plural(value.num_nodes(), "node")
    if value.is_block:
        nodes = f"{value.num_src_nodes():,} → {plural(value.num_dst_nodes(), 'node')}"
    edges = plural(value.num_edges(), "edge")
    return Column("", dtype_name(value.idtype), about=f"{nodes}, {edges}")


def _dgl_copy(loader: Any, batches: Any) -> Any:
    collate = copy.copy(loader.collate_fn)
    collate.sample_func = copy_sampler(loader.graph_sampler, fused=False).sample
    quiet = {"cpu_affinity_enabled": True}  # or DGL warns about it
    return copy_loader(loader, dataset=batches, collate_fn=collate, shuffle=False, **quiet)


def _check_order(dataset: Any, epoch: Epoch, scope: Scope) -> list[Diagnostic]:
    if epoch.partial or len(epoch.items) > 1:
        scope.unchecked[COVERAGE] = epoch.partial or "they are split by type"
        return []
    (given,) = epoch.items.values()
    seen = [given[:0], *(as_array(ids) for batch in dataset for ids in by_type(batch).values())]
    scope.checked.append(COVERAGE)
    cause = "The loader's batches do not add up to its indices."
    return check_coverage(given, np.concatenate(seen), cause=cause, may_drop=epoch.may_drop)


TRACER = Tracer(_trace, _columns)
