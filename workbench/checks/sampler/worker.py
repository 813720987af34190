"""The process that runs the sampler and audits its batches. ``process`` is the other end."""

import faulthandler
import os
import pickle
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from workbench.checks.batch.audit import as_sample
from workbench.checks.sampler.cases import Case, Seeds
from workbench.engine.batch import Batch
from workbench.engine.conventions import convention_of
from workbench.engine.request import WALKS, Request
from workbench.engine.samples import Sample
from workbench.findings import Diagnostic, SourceLine, WorkbenchError
from workbench.graph.arrays import Array
from workbench.graph.core import Graph
from workbench.job.batch.reading import malformed


class Job(NamedTuple):
    case: Case
    request: Request
    timeout: float
    audits: bool = True
    """Without an audit, each call is answered with ``Returned``."""


class HopRows(NamedTuple):
    """One hop of a batch that passed the audit, in global ids."""

    frontier: Array
    indptr: Array
    neighbors: Array


class Returned(NamedTuple):
    """A batch as text, and the convention of the framework whose object it is."""

    text: str
    like: str | None


class Rejected(NamedTuple):
    """The audit's errors, and the batch if it could be read at all."""

    errors: tuple[Diagnostic, ...]
    parts: tuple[Request, Batch] | None


class Raised(NamedTuple):
    kind: str
    text: str
    source: SourceLine | None
    missing_module: str | None = None


def serve() -> None:
    """Load the sampler, then answer every job: once for each call, until one fails."""
    jobs, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    for stream in (0, 1):  # whatever the sampler reads or prints stays out of the conversation
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    faulthandler.enable(all_threads=False)
    warnings.simplefilter("ignore")  # they would pass for a dying process's last words

    def answer(message: object) -> None:
        pickle.dump(message, answers)
        answers.flush()

    try:
        make_sampler = pickle.loads(pickle.load(jobs))
    except BaseException as error:
        answer(_raised(error))
        return
    answer(None)
    while jobs.peek(1):
        for message in _run(make_sampler, pickle.load(jobs)):
            answer(message)


def _run(make_sampler: Callable[..., Any], job: Job) -> Iterator[object]:
    case, request = job.case, job.request
    graph = case.graph(request)
    size = len(case.fanouts) if request.scheme == WALKS else case.listed_fanouts(request)
    for random_state, seeds in case.schedule():
        try:
            with _watchdog(job.timeout):
                if random_state is not None:
                    draw = make_sampler(graph, size, random_state)
                batch = draw(np.array(seeds, dtype=case.id_dtype))
        except BaseException as error:  # sys.exit() too
            yield _raised(error)
            return
        message = _audit(graph, batch, seeds, job) if job.audits else _describe(graph, batch)
        yield message
        if isinstance(message, Rejected):
            return


@contextmanager
def _watchdog(seconds: float) -> Iterator[None]:
    """Past the limit, write where the sampler is and exit. This works inside compiled code too."""
    faulthandler.dump_traceback_later(seconds, exit=True, file=sys.__stderr__ or 2)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()


def _audit(graph: Graph, batch: Any, seeds: Seeds, job: Job) -> list[HopRows] | Array | Rejected:
    case, request = job.case, job.request
    given = np.array(seeds, dtype=case.id_dtype)
    try:
        if request.scheme == WALKS:
            asked: dict[str, Any] = {"scheme": WALKS, "restart": request.restart}
        else:
            asked = {"fanouts": case.listed_fanouts(request)}
        sample = as_sample(graph, batch, seeds=given, **asked, **request.method)
        if sample.walks is not None and sample.walks.shape != (len(seeds), len(case.fanouts) + 1):
            wanted = len(seeds), len(case.fanouts) + 1
            raise malformed(f"The walks have the shape {sample.walks.shape}, not {wanted}.")
        report = sample.report
    except WorkbenchError as error:
        return Rejected(error.report.diagnostics, None)
    if not report.ok:
        errors = tuple(found for found in report if found.severity == "error")
        return Rejected(errors, (sample.request, sample.batch))
    return hop_rows(sample) if sample.walks is None else _ended_at_dead_ends(sample)


def _ended_at_dead_ends(sample: Sample) -> Array:
    """PyG's walks stay at a dead end, which is counted as ending there."""
    walks = np.array(sample.walks)
    is_stuck = sample.graph.degrees(direction=sample.request.direction)[walks[:, :-1]] == 0
    walks[:, 1:][is_stuck & (walks[:, 1:] == walks[:, :-1])] = -1
    return walks


def hop_rows(sample: Sample) -> list[HopRows]:
    (nodes,) = sample.batch.nodes.values()
    rows = [hop.rows for hop in sample.hops]
    return [HopRows(nodes.ids[r.frontier], r.indptr, nodes.ids[r.neighbors]) for r in rows]


def _describe(graph: Graph, batch: Any) -> Returned:
    parts = [batch, *batch] if isinstance(batch, list | tuple) else [batch]
    parts += [part[0] for part in parts if isinstance(part, list) and part]  # DGL's blocks
    like = next(filter(None, map(convention_of, parts)), None)
    shown = list(batch.hops) if isinstance(batch, Sample) else batch
    return Returned(" ".join(repr(shown).split()), like)


def _raised(error: BaseException) -> Raised:
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename != __file__]
    lines = [SourceLine(f.filename, f.lineno or 0, f.line or "") for f in frames]
    missing = error.name if isinstance(error, ModuleNotFoundError) else None
    return Raised(type(error).__name__, str(error), blamed_line(lines), missing)


def blamed_line(stack: list[SourceLine]) -> SourceLine | None:
    """Return the innermost line in the file of the outermost: the sampler's, not a library's."""
    return next((line for line in reversed(stack) if line.file == stack[0].file), None)
