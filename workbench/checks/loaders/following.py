"""Follow one loader through its epochs, and enter what is found in a ledger."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from workbench.checks.batch.audit import unread
from workbench.checks.batch.context import with_causes
from workbench.checks.loaders.epochs import Pass, check_pass
from workbench.checks.loaders.history import History
from workbench.checks.loaders.ledger import Ledger
from workbench.checks.loaders.reference import Reference, reference_for
from workbench.checks.loaders.settings import check_settings
from workbench.engine.known_bugs import known_bugs
from workbench.engine.samples import Sample
from workbench.findings import Diagnostic, Fix, Report, WorkbenchError, finding
from workbench.io.frameworks import was_edited
from workbench.job.batch.plan import Epoch, Plan
from workbench.job.batch.reading import failed_to_read
from workbench.pipeline.trace import COVERAGE


@dataclass(eq=False)
class Follower:
    loader: Any
    graph: Any
    held_out: Mapping[str, Any]
    """The keywords of ``audit`` that name held-out edges and nodes."""
    ledger: Ledger
    every: int = 1
    rank: str = ""
    """How a finding names this loader among several."""
    history: History | None = None

    def __post_init__(self) -> None:
        self.count = 0
        self.bad_batch: Any = None
        self.bad_sample: Sample | None = None
        self.last_sample: Sample | None = None
        """The batch that was last yielded, if it was audited."""
        self.last_pass = Pass(Epoch())
        self.ledger.unchecked.setdefault(COVERAGE, "no epoch was seen to its end")
        self.read_settings()

    def read_settings(self) -> None:
        self.reference: Reference | None = None
        try:
            self.reference = reference_for(self.loader, self.graph, self.held_out)
            report = check_settings(self.reference)
        except WorkbenchError as error:
            report = error.report
        except Exception as error:  # a failure of ours must not end someone's training
            report = failed_to_read(self.loader, error).report
        self.ledger.add(report)
        self.ledger.checked |= dict.fromkeys(report.checked)

    @property
    def plan(self) -> Plan | None:
        return self.reference.plan if self.reference else None

    @property
    def is_refused(self) -> bool:
        """The graph or the seeds are such that the loader had better not be run."""
        return self.reference is None or bool(self.plan and self.plan.refusals)

    def follow(self, batches: Iterable[Any]) -> Iterator[Any]:
        """Yield the batches of one epoch.

        Lightning takes ``len(loader)`` batches and never asks for more, so the end of the epoch is
        looked for before the last batch is yielded.
        """
        plan = self.plan
        self.last_pass = done = Pass(plan.epoch if plan else Epoch(partial="the seeds are unknown"))
        length, rest = length_of(self.loader), iter(batches)
        while taken := [*islice(rest, 1)]:
            self.last_sample = sample = self.look_at(taken[0])
            done.add(taken[0], sample.request.seeds if sample else None)
            if done.batches == length:
                if more := [*islice(rest, 1)]:
                    rest = chain(more, rest)
                else:
                    self._close(done)
            yield taken.pop()
        if not done.is_whole:
            self._close(done)

    def look_at(self, batch: Any) -> Sample | None:
        """Count a batch, and audit it if its turn has come."""
        self.count += 1
        if (self.count - 1) % self.every or self.reference is None:
            return None
        sample, plan, reference = None, self.plan, self.reference
        try:
            sample = reference.sample_of(batch, spot_check=self.every > 1)
            if not sample.report.ok and was_edited(reference.source):
                self.read_settings()  # it may be right for the graph as that is now
                sample = (self.reference or reference).sample_of(batch, spot_check=self.every > 1)
            report = sample.report
        except WorkbenchError as error:
            bugs = known_bugs(plan.graph, plan.request) if plan else []
            report = unread(WorkbenchError(Report(with_causes(error.report, bugs))), *bugs)
        except Exception as error:
            report = failed_to_read(batch, error).report
        if "unsupported-loader" in report.codes:
            self.ledger.add([report["unsupported-loader"]])
            return None
        if plan and any(found.code == "mask-as-ids" for found in plan.refusals):
            return None  # whatever is wrong with the batch follows from that
        if plan and sample is None and self.count == 1 and _leads_nowhere(plan):
            self.ledger.reach.add(plan.graph, plan.request, 0)  # no batch will show that
        self.ledger.add_batch(self.count, self.rank, report, sample)
        if self.history:
            self.history.add(self.count - 1, report, sample, batch)
        if not report.ok and self.bad_batch is None:
            self.bad_batch, self.bad_sample = batch, sample
        return sample

    def _close(self, done: Pass) -> None:
        done.is_whole, ledger = True, self.ledger
        if not self.count and not self.rank:
            ledger.add([_no_batch()])
        try:
            ledger.add(() if done.obstacle else check_pass(done))
        except Exception:
            done.shows_seeds = False
        ledger.mark(COVERAGE, done.obstacle)


def _leads_nowhere(plan: Plan) -> bool:
    expanded = {edge_type.ends(plan.request.direction)[0] for edge_type in plan.graph.edge_types}
    return not expanded & plan.request.seeds.keys()


def length_of(loader: Any) -> int | None:
    try:
        return len(loader)
    except (TypeError, NotImplementedError):
        return None


def _no_batch() -> Diagnostic:
    return finding(
        "invalid-argument",
        "The loader yielded no batch, so nothing was audited.",
        cause="It has no seeds, or drop_last drops its only batch, or it is a spent iterator.",
        fixes=[Fix("Check the seeds, and pass the loader itself rather than an iterator over it")],
        argument="loader",
    )
