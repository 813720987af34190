"""Trace a ``Pipeline``: run a little of it, and note what passes through each stage."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from workbench.findings import Diagnostic, Fix, WorkbenchError, finding
from workbench.findings.words import plural
from workbench.graph.arrays import Array
from workbench.graph.sets import read_nodes
from workbench.pipeline.casting import cast_row
from workbench.pipeline.coverage import COVERAGE, check_coverage, given_twice
from workbench.pipeline.outline import outline
from workbench.pipeline.rows import Columns
from workbench.pipeline.running import Run, Stage
from workbench.pipeline.scope import Scope
from workbench.pipeline.sources import SEEDS, SeedSource, Streamed
from workbench.pipeline.stages import Batching, Cast, Map, Sampling, Shuffle, Zip
from workbench.pipeline.steps import Step, Trace
from workbench.pipeline.streams import used_up
from workbench.pipeline.structure import CHECKED, check_structure

_ABOUT_ONE_BATCH = ("duplicate-seeds", "no-neighbors", "padding-collides")
"""Warnings about the seeds that happened to be drawn, which stay on their own sample."""


class TracedRun(Run):
    """The first epoch, observed."""

    peeks = True

    def __init__(self, step_of: dict[Stage, Step], like: str | None) -> None:
        super().__init__(epoch=0)
        self.step_of, self.like = step_of, like
        self.seeds: dict[Stage, list[Array | None]] = defaultdict(list)
        """For each row of a stage, its column of seeds, if it has one."""
        self.ended: set[Stage] = set()

    def read(self, stage: Stage, rows: Iterator[Columns] | None = None) -> Iterator[Columns]:
        step, seeds = self.step_of[stage], list[Array | None]()
        self.seeds[stage] = seeds  # of a stage that is read twice, the later reading
        for row in super().read(stage, rows):
            if not seeds:
                step.show(row)
            ids: Any = row.get(SEEDS)
            whole = isinstance(ids, np.ndarray | np.generic) and ids.dtype.kind in "iu"
            seeds.append(np.atleast_1d(ids).copy() if whole and np.ndim(ids) < 2 else None)
            if isinstance(stage, Sampling):
                said = {*_ABOUT_ONE_BATCH, *(found.code for found in step.findings)}
                step.mark(d for d in next(iter(row.values())).report if d.code not in said)
            yield row
        self.ended.add(stage)


def trace_pipeline(root: Stage, scope: Scope, like: str | None) -> Trace:
    root.origin.used = True
    tree_only = like == "mindspore"
    steps, step_of = outline(root, past=tree_only)
    run, limit = TracedRun(step_of, None if tree_only else like), scope.rows(step_of[root].batched)
    streams = [stage for stage in step_of if isinstance(stage, Streamed)]
    size = math.prod(stage.size for stage in step_of if isinstance(stage, Batching))
    for stage in streams:
        stage.stream.probe(min(limit * size, 2**30), scope)
    try:
        scope.ran(sum(1 for _ in islice(run.read(root), limit)), limit, step_of[root])
    except WorkbenchError as error:
        failed = step_of[run.failed or root]
        failed.mark(_with_last_cast(found, failed) for found in error.report)
        scope.stopped()
    for stage in streams:
        step_of[stage].mark(_check_stream(stage, run))
    for part, step in step_of.items():
        if part in run.ended:
            step.length = len(run.seeds[part])
        if isinstance(part, Zip):
            step.mark(_check_zip(part, step))
        elif isinstance(part, SeedSource) and not any(isinstance(s, Zip) for s in step_of):
            step.mark(_check_seeds(part))  # beside other columns, such as times, repeats are meant
        elif isinstance(part, Cast | Sampling) and not run.failed:
            step.mark(_check_every_seed(part))
        elif isinstance(part, Map):
            feeds = any(isinstance(s, Sampling) and part in s.upstream() for s in step_of)
            step.mark(_check_map(part, run, feeds))
    check_structure(steps, tree_only=tree_only)
    checked = [*CHECKED, COVERAGE, *scope.checked]
    return Trace("a Pipeline", steps, checked, scope.unchecked)


def _with_last_cast(found: Diagnostic, step: Step) -> Diagnostic:
    """Say which stage gave the seeds the dtype that was refused, if one did."""
    while found.code == "id-dtype-mismatch" and step.inputs:
        step = step.inputs[0]
        if any(c.was and c.dtype == found.evidence.details["seeds"] for c in step.columns[:1]):
            return replace(found, cause=f"{found.cause} Here {step.label} made them so.")
    return found


def _check_seeds(stage: SeedSource) -> Iterator[Diagnostic]:
    types = np.zeros(stage.length) if stage.node_types is None else stage.node_types
    for node_type in np.unique(types):
        yield from given_twice(stage.source[types == node_type])


def _check_every_seed(stage: Cast | Sampling) -> list[Diagnostic]:
    """Where seeds arrive as they were given, one in a late batch can be checked without a run."""
    source, *between = stage.inputs[0].upstream()
    plain = all(isinstance(s, Shuffle | Batching | Cast) for s in between)
    if not (plain and isinstance(source, SeedSource) and source.node_types is None):
        return []
    try:
        if isinstance(stage, Cast):
            cast_row({SEEDS: source.source}, stage.dtype, stage.columns)
        else:
            read_nodes(source.source, stage.graph.node_sets, stage.graph.node_set().type, SEEDS)
    except WorkbenchError as error:
        return list(error.report)
    return []


def _check_stream(stage: Streamed, run: TracedRun) -> Iterator[Diagnostic]:
    stream, rows = stage.stream, len(run.seeds[stage])
    kept = f"{used_up(stream.kept)}, but the pipeline keeps them for its next epoch."
    yield from stream.findings(kept if stream.kept else "")
    if stage in run.ended and stage.length not in (None, rows):
        yield finding(
            "epoch-coverage",
            f"The source has a length of {stage.length:,}, but gave {plural(rows, 'row')}.",
            cause="Its __len__ and its __iter__ disagree.",
        )


def _check_zip(stage: Zip, step: Step) -> list[Diagnostic]:
    """A zip ends with its shortest input, and the rest of the others is never seen."""
    lengths = {s: p.length for s, p in zip(stage.inputs, step.inputs, strict=True)}
    known = {part: length for part, length in lengths.items() if length is not None}
    if len(set(known.values())) < 2:
        return []
    longest, shortest = max(known, key=known.__getitem__), min(known.values())
    cause = f"zip ends with its shortest input, after {shortest:,} of {known[longest]:,}."
    fixes = [Fix("Zip inputs of one length, before any shuffle or batch")]
    if all(isinstance(s, SeedSource | Shuffle | Batching) for s in longest.upstream()):
        rest = islice(Run(0).read(longest), shortest, None)
        lost = np.concatenate([np.ravel(row[SEEDS]) for row in rest]).astype(np.int64)
        return check_coverage(lost, lost[:0], cause=cause, fixes=fixes)
    lost = np.arange(shortest, known[longest])
    return check_coverage(lost, lost[:0], cause=cause, fixes=fixes, noun="row")


def _check_map(stage: Map, run: TracedRun, feeds_sample: bool) -> list[Diagnostic]:
    """Catch a function that hands back its own seeds, but not each of them once.

    One that returns other values is a lookup, and so may be one that returns as many as it took.
    """
    if not all(
        isinstance(s, SeedSource | Shuffle | Batching | Cast | Map | Zip) for s in stage.upstream()
    ):
        return []
    pairs = list(zip(run.seeds[stage.inputs[0]], run.seeds[stage], strict=False))
    own = [(a, b) for a, b in pairs if a is not None and b is not None and np.isin(b, a).all()]
    if not own or len(own) < len(pairs):
        return []
    given, seen = (np.concatenate(side).astype(np.int64) for side in zip(*own, strict=True))
    if len(given) == len(seen) and not feeds_sample:
        return []
    cause = f"{stage.origin.arguments} does not return each of its seeds once."
    span = "An epoch" if stage in run.ended else "The start of an epoch"
    return check_coverage(given, seen, cause=cause, span=span)
