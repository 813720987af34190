"""Trace a torch ``DataLoader``. Its order is read apart from its rows, which may be costly."""

import copy
import hashlib
from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np

from workbench.adapters.torch.loader import Order, copy_loader, index_sampler, intended_order
from workbench.findings import Diagnostic, Fix
from workbench.findings.words import plural
from workbench.graph.arrays import Array
from workbench.graph.ids import as_array
from workbench.job.loader import GraphLoader
from workbench.pipeline.rows import Columns, ragged, require_values
from workbench.pipeline.stages import diagnose
from workbench.pipeline.steps import (
    Scope,
    Trace,
    Tracer,
    TraceStep,
    describe,
    flatten,
    function_name,
)
from workbench.pipeline.streams import Borrowed
from workbench.pipeline.trace import COVERAGE, check_coverage, run_loader
from workbench.registry import is_a

MAX_INDICES = 5_000_000
"""The longest epoch whose order is read to its end. No row is fetched for that."""


def _trace(loader: Any, read: GraphLoader | None, scope: Scope) -> Trace | None:
    if not is_a(loader, "torch", "DataLoader"):
        return None
    source = TraceStep("dataset", type(loader.dataset).__name__)
    loader = read.copy() if read else loader
    streamed = is_a(loader.dataset, "torch", "IterableDataset")
    steps = (_iterable_steps if streamed else _indexed_steps)(loader, source, scope)
    return Trace("a torch DataLoader", [source, *steps], scope)


def _collate_step(loader: Any, before: TraceStep, length: int | None) -> TraceStep:
    size = "" if loader.batch_size is None else f"{loader.batch_size}, "
    arguments = f"{size}{function_name(loader.collate_fn)}"
    name = "convert" if loader.batch_sampler is None else "batch"  # rows may be batched already
    return TraceStep(name, arguments, (before,), batches=True, length=length)


# A dataset with an index


def _indexed_steps(loader: Any, source: TraceStep, scope: Scope) -> list[TraceStep]:
    dataset = loader.dataset
    source.length = len(dataset) if hasattr(dataset, "__len__") else None
    order, copied, batches = order_step(loader, source, scope)
    collate = _collate_step(loader, order, len(batches) if order.length is not None else None)
    rows = (lambda batch: batch) if loader.batch_sampler is not None else (lambda index: [index])
    if batches and (first := _fetch(dataset, rows(batches[0])[:1], source)):
        source.show(first[0])
        order.columns = source.columns
    if not source.findings and (failed := run_loader(copied, collate, scope)) is not None:
        indices = rows(batches[failed]) if failed < len(batches) else []
        _blame(loader, _fetch(dataset, indices, source), indices, source, collate)
    return [order, collate]


def order_step(
    loader: Any, source: TraceStep, scope: Scope, seeds: Array | None = None
) -> tuple[TraceStep, Any, list[Any]]:
    """Draw one epoch's order and check it. Return its step, a loader bound to it, and the order."""
    key = "sampler" if loader.batch_sampler is None else "batch_sampler"
    sampler = index_sampler(loader)
    step = TraceStep("sampler", type(sampler).__name__, (source,), columns=source.columns)
    total, size = source.length, loader.batch_size or 1
    most = min(MAX_INDICES if total is None else 4 * total + 1000, MAX_INDICES) // size + 1
    borrowed = Borrowed(sampler, most * size, scope)
    indices = copy.copy(loader.batch_sampler) if sampler is not getattr(loader, key) else None
    if indices is not None:
        indices.sampler = borrowed.stream.peek()
    try:
        batches = list(islice(borrowed.stream.peek() if indices is None else indices, most))
    except Exception as error:
        step.mark(diagnose(error, step.name, 0, "epoch"))
        batches = []
    step.mark(borrowed.findings())
    flat = [as_array(batch).ravel() for batch in (batches if key != "sampler" else [batches])]
    seen = np.concatenate(flat) if batches else np.empty(0, np.int64)
    if len(batches) == most or total is None or seen.dtype.kind not in "iu":
        scope.unchecked[COVERAGE] = "the epoch is too long, or its rows are not numbered"
    elif (order := intended_order(loader, total)).partial:
        step.length = len(seen)
        scope.unchecked[COVERAGE] = order.partial
    elif not step.findings:
        step.length = len(seen)
        step.mark(_check_order(order, step.arguments, seen.astype(np.int64), seeds))
        scope.checked.append(COVERAGE)
    return step, copy_loader(loader, **{key: batches}), batches


def _check_order(order: Order, sampler: str, seen: Array, seeds: Array | None) -> list[Diagnostic]:
    given = order.positions
    if seeds is not None and seen.max(initial=0) < len(seeds):
        given, seen = seeds[given], seeds[seen]
    return check_coverage(
        given,
        seen,
        cause=f"The loader's {sampler} does not give each position once.",
        fixes=[Fix("Let the loader shuffle, with no sampler of your own", "shuffle=True")],
        may_drop=order.may_drop,
        noun="row" if seeds is None else "seed",
    )


def _fetch(dataset: Any, indices: Iterable[Any], source: TraceStep) -> list[Columns]:
    rows = []
    for index in indices:
        try:
            rows.append(flatten(dataset[index]))
        except Exception as error:
            source.mark(diagnose(error, source.name, _number(index, len(rows))))
            break
    return rows


def _number(index: Any, fallback: int) -> int:
    array = as_array(index)
    return int(array) if array.ndim == 0 and array.dtype.kind in "iu" else fallback


def _blame(
    loader: Any, rows: list[Columns], indices: Any, source: TraceStep, collate: TraceStep
) -> None:
    """A batch failed. Put what its rows show in place of the bare exception."""
    numbers = [_number(index, position) for position, index in enumerate(indices)]
    if any(found.code == "stage-failed" for found in source.findings):
        collate.findings.clear()
        return
    for number, row in zip(numbers, rows, strict=False):
        try:
            require_values(row)
        except TypeError as error:
            collate.findings.clear()
            source.mark(diagnose(error, source.name, number))
            return
    if not rows or function_name(loader.collate_fn) != "default_collate":  # another may pad
        return
    for name in rows[0]:
        if found := ragged(name, [_shape(row.get(name, ())) for row in rows], numbers):
            collate.findings.clear()
            collate.mark([found])
            return


def _shape(value: Any) -> tuple[int, ...]:
    return (len(value),) if isinstance(value, list | tuple) else describe("", value).shape or ()


# A dataset that is read in order


def _iterable_steps(loader: Any, source: TraceStep, scope: Scope) -> list[TraceStep]:
    collate, size = _collate_step(loader, source, None), loader.batch_size or 1
    if is_a(loader.dataset, "torch", "IterDataPipe"):  # as GraphBolt's; it always starts again
        run_loader(copy_loader(loader), collate, scope)
        return [collate]
    wanted = min(scope.rows(True) * size, 2**30)
    borrowed = Borrowed(loader.dataset, wanted, scope)
    rows: list[Any] = []
    try:
        for row in islice(borrowed.stream.peek(), wanted):
            rows.append(row)
    except Exception as error:
        source.mark(diagnose(error, source.name, len(rows)))
        scope.stopped()
        return [collate]
    source.length = len(rows) if len(rows) < wanted else None
    if rows:
        source.show(flatten(rows[0]))
    if (failed := run_loader(copy_loader(loader, dataset=rows), collate, scope)) is not None:
        numbers = range(failed * size, min((failed + 1) * size, len(rows)))
        _blame(loader, [flatten(rows[n]) for n in numbers], numbers, source, collate)
    elif loader.num_workers > 1 and not borrowed.stream.once:
        source.mark(_check_workers(loader, rows, wanted, scope))
    if not loader.num_workers or loader.persistent_workers:  # else each epoch reads a fresh copy
        source.mark(borrowed.findings())
    return [collate]


def _check_workers(loader: Any, rows: list[Any], wanted: int, scope: Scope) -> list[Diagnostic]:
    """Each worker has a whole copy of the dataset. Unless it takes only its share, rows repeat."""
    numbers = {_fingerprint(row): number for number, row in enumerate(rows)}
    if len(numbers) < len(rows):
        scope.unchecked[COVERAGE] = "some rows are alike, so a repeat would not show"
        return []
    parts = {"batch_sampler": None, "batch_size": None, "collate_fn": _fingerprint}
    try:
        prints = list(islice(copy_loader(loader, num_workers=loader.num_workers, **parts), wanted))
    except Exception as error:
        return diagnose(error, "dataset", 0, "epoch")
    scope.checked.append(COVERAGE)
    seen = np.array([numbers[key] for key in prints if key in numbers], np.int64)
    whole = len(rows) < wanted and len(seen) == len(prints) < wanted
    shard = "info = get_worker_info()\nreturn islice(rows, info.id, None, info.num_workers)"
    return check_coverage(
        np.arange(len(rows)) if whole else np.unique(seen),
        seen,
        cause=f"Each of the {plural(loader.num_workers, 'worker')} reads its own copy of the "
        "dataset, and their shares do not add up to one epoch.",
        fixes=[Fix("In __iter__, give each worker its share", shard)],
        noun="row",
        span="An epoch" if whole else "The start of an epoch",
    )


def _fingerprint(row: Any) -> str:
    arrays = [as_array(value) for value in flatten(row).values()]
    parts = [repr(a.tolist()).encode() if a.dtype == object else a.tobytes() for a in arrays]
    return hashlib.sha256(b"|".join(parts)).hexdigest()


TRACER = Tracer(_trace)
