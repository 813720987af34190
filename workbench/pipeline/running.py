"""What every stage is, and the one loop that runs it."""

from __future__ import annotations

import traceback
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count

from workbench.findings import Diagnostic, Report, SourceLine, WorkbenchError, finding
from workbench.pipeline.origins import Origin
from workbench.pipeline.rows import Columns
from workbench.usercode.program import is_library, shown_name


@dataclass(frozen=True, eq=False)
class Stage:
    """One step of a pipeline. Its rows depend only on its inputs and the epoch."""

    origin: Origin
    inputs: tuple[Stage, ...]

    def rows(self, run: Run) -> Iterator[Columns]:
        raise NotImplementedError

    @property
    def length(self) -> int | None:
        """The rows in an epoch, where that is known without reading any."""
        return self.inputs[0].length

    def upstream(self) -> list[Stage]:
        """Return every stage that feeds this one, each after its inputs, and then this one."""
        return [*dict.fromkeys(stage for part in self.inputs for stage in part.upstream()), self]


class Run:
    """One epoch. Stages read their inputs through it, so a fault is pinned on the right stage."""

    peeks = False
    """A source that can be read only once keeps its rows for the next run."""
    like: str | None = None

    def __init__(self, epoch: int) -> None:
        self.epoch = epoch
        self.failed: Stage | None = None

    def read(self, stage: Stage, rows: Iterator[Columns] | None = None) -> Iterator[Columns]:
        rows, origin = rows or stage.rows(self), stage.origin
        for number in count():
            try:
                row = next(rows, None)
            except Exception as error:
                if self.failed:
                    raise
                self.failed = stage
                found = [located(d, origin.line) for d in diagnose(error, origin.name, number)]
                cause = error.__cause__ if isinstance(error, WorkbenchError) else error
                raise WorkbenchError(Report(found)) from cause
            if row is None:
                return
            yield row


def located(diagnostic: Diagnostic, line: SourceLine | None) -> Diagnostic:
    """Point a finding at a line, unless it has one."""
    evidence = diagnostic.evidence
    return replace(diagnostic, evidence=replace(evidence, source=evidence.source or line))


def diagnose(error: BaseException, stage: str, row: int, noun: str = "row") -> list[Diagnostic]:
    """Return our own findings as they are, and any other exception as ``stage-failed``."""
    if isinstance(error, WorkbenchError):
        return list(error.report)
    text = " ".join(str(error).split())
    said = f"{type(error).__name__}: {text if len(text) < 400 else f'{text[:400]}…'}"
    frames = [f for f in traceback.extract_tb(error.__traceback__) if not is_library(f.filename)]
    cause = ""
    if frames:
        last = frames[-1]
        cause = f"It was raised in {shown_name(last.filename)}, line {last.lineno}: {last.line}"
    return [
        finding(
            "stage-failed",
            f"The stage {stage} failed on {noun} {row}: {said.removesuffix(': ').rstrip('.')}.",
            cause=cause.removesuffix(": "),
            rows=[row],
            details={"exception": type(error).__name__, "text": str(error)},
        )
    ]
