"""Run cases on the sampler, and say how each ended."""

import linecache
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from workbench.checks.sampler.cases import Case
from workbench.checks.sampler.graphs import SIMPLEST
from workbench.checks.sampler.process import Died, SamplerProcess
from workbench.checks.sampler.tallies import Alarm
from workbench.checks.sampler.worker import HopRows, Job, Raised, Rejected
from workbench.engine.batch import Batch
from workbench.engine.request import Request
from workbench.findings import Diagnostic, Fix, finding
from workbench.findings.words import listing, plural

HUNG, DIED = "hung", "died"


@dataclass(frozen=True, eq=False)
class Failure:
    """A finding, and the case that shows it."""

    finding: Diagnostic
    case: Case
    signature: Hashable
    """Equal for two cases that fail in the same way. Shrinking keeps it."""
    parts: tuple[Request, Batch] | None = None
    """The bad batch, where there is one and it could be read."""
    alarm: Alarm | None = None
    first_run: list[list[tuple[int, int]]] | None = None
    """Each call's edges in another process, if that is what they differ from."""

    @property
    def is_fatal(self) -> bool:
        return self.signature in (HUNG, DIED)


class TrialResult(NamedTuple):
    batches: list[list[HopRows]]
    """The batches before the first failure."""
    failures: list[Failure]
    """Every error of the first call that had any."""


@dataclass
class Trials:
    """A sampler under test."""

    process: SamplerProcess
    request: Request
    timeout: float
    budget: float
    on_call: Callable[[], object]
    calls: int = field(default=0, init=False)
    work: float = field(default=0, init=False)
    """The calls so far, with a large one counted as several. Budgets are in this, not in time."""
    slowest: float = field(default=0, init=False)
    """The longest that a good call took, in seconds, once its process was warm."""

    def run(self, case: Case, timeout: float | None = None) -> TrialResult:
        """Make the calls of a case and audit every batch, until one fails."""
        if timeout and not self.process.is_warm:  # a short limit leaves no time to import
            self.run(SIMPLEST)
        batches: list[list[HopRows]] = []
        was_warm, began = self.process.is_warm, time.monotonic()
        for answer in self.process.run(Job(case, self.request, timeout or self.timeout)):
            self.calls += 1
            self.work += 1 + len(case.calls[-1]) / 60 + len(case.centers) / 3000
            self.on_call()
            if isinstance(answer, Raised | Rejected | Died):
                return TrialResult(
                    batches, failures_of(answer, case.until(len(batches)), self.request)
                )
            batches.append(answer)
            took, began = time.monotonic() - began, time.monotonic()
            self.slowest = max(self.slowest, took * was_warm)
        return TrialResult(batches, [])


def failures_of(answer: Raised | Rejected | Died, case: Case, request: Request) -> list[Failure]:
    """Turn the answer to the last call of a case into findings."""
    if isinstance(answer, Rejected):
        errors = {error.code: error for error in reversed(answer.errors)}
        if phantom := errors.get("phantom-edge"):  # the rest follows from it
            errors = {phantom.code: replace(phantom, fixes=())}  # its fixes lead here
        return [Failure(errors[code], case, code, answer.parts) for code in reversed(errors)]

    source, fixes = answer.source, []
    if source and not source.text:  # a notebook's cells are known only to this process
        source = source._replace(text=linecache.getline(source.file, source.line).strip())
    signature: Hashable
    if isinstance(answer, Raised):
        what, cause, signature = f"raised {answer.kind}", answer.text, (answer.kind, source)
    else:
        what, cause, signature = answer.how, answer.last_words, HUNG if answer.hung else DIED
        fixes += [Fix("If it is only slow, allow it longer", "timeout=60")] * answer.hung
    seeds, fanouts = case.calls[-1], case.listed_fanouts(request)
    given = f"the seed{'s' * (len(seeds) > 1)} {listing(seeds)}" if seeds else "no seeds"
    call = f", in call {case.num_calls:,}" if case.num_calls > 1 else ""
    message = (
        f"The sampler {what} on a valid input: {given} with fanouts {fanouts}, "
        f"on an {case.id_dtype} graph of {plural(len(case.centers), 'edge')}{call}."
    )
    found = finding(
        "sampler-crashed", message, cause=cause, fixes=fixes, source=source, nodes=seeds
    )
    return [Failure(found, case, signature)]
