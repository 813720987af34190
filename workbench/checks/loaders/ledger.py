"""The reports on many batches, summed into one."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from workbench.checks.batch.leaks import false_negative_finding
from workbench.checks.batch.table import REST, scope_of, usable
from workbench.checks.loaders.reach import Reach
from workbench.engine.batch import TensorVerdict
from workbench.engine.pairs import count_pairs
from workbench.engine.samples import Sample
from workbench.findings import Diagnostic, Report
from workbench.findings.words import plural
from workbench.graph.attributes import Use, use_of
from workbench.graph.ids import EdgeType

USUAL_FALSE_NEGATIVES = 0.05
"""Up to this share of real edges among random negatives is usual, and only a note."""

Kind = tuple[str, str, str]


def kind_of(found: Diagnostic) -> Kind:
    """Findings of one kind are reported once."""
    which = ""
    if found.code == "known-framework-bug":
        which = found.message
    elif found.code in ("data-dtype", "unreached-type", "split-overlap", "invalid-argument"):
        which = f"{found.evidence.argument} {found.evidence.node_type}"
    return found.code, found.severity, which


class Ledger:
    """Keeps the first finding of each kind, and counts the batches that had it."""

    def __init__(self) -> None:
        self.batches = 0
        self.checked: dict[str, None] = {}
        self.unchecked: dict[str, str] = {}
        self._of_loader: dict[Kind, Diagnostic] = {}
        self._firsts: dict[Kind, tuple[int, str, Diagnostic]] = {}
        self._batches_with: Counter[Kind] = Counter()
        self._negatives = self._false_negatives = 0
        self._tensors: dict[str, TensorVerdict] = {}
        self.accepted: set[Use] = set()
        """The tensors that a model or a loss has taken, so that their dtypes need no note."""
        self.reach, self._edges = Reach(), "the edges"
        self._has_sample = False
        self._worst: Report | None = None
        self.model = Report(unchecked={"the model": "only the loader was looked at"})

    def add(self, findings: Iterable[Diagnostic]) -> None:
        """Enter findings about the loader or an epoch."""
        for found in findings:
            self._of_loader.setdefault(kind_of(found), found)

    def mark(self, check: str, obstacle: str = "") -> None:
        """List a check as done, or as not done because of ``obstacle``."""
        if obstacle:
            self.unchecked[check] = obstacle
        else:
            self.unchecked.pop(check, None)
            self.checked[check] = None

    def add_batch(self, number: int, rank: str, report: Report, sample: Sample | None) -> None:
        """Enter the report on a batch, counted from 1. A malformed batch has no sample."""
        self.batches += 1
        tensors = usable(sample.batch.tensors, report) if sample else []
        own = scope_of(tensors)
        self.checked |= dict.fromkeys(claim for claim in report.checked if claim not in own.checked)
        for what, why in report.unchecked.items():
            if what not in own.unchecked:
                self.unchecked.setdefault("the rest of a batch" if what == REST else what, why)
        self.add(found for found in report if found.code == "known-framework-bug")
        for kind, found in {kind_of(d): d for d in reversed([*report])}.items():
            if found.code != "known-framework-bug":
                self._firsts.setdefault(kind, (number, rank, found))
                self._batches_with[kind] += 1
        if "false-negative" in report.codes:
            self._false_negatives += report["false-negative"].evidence.count or 0
        if report._script and (self._worst is None or (self._worst.ok and not report.ok)):
            self._worst = report
        if sample and REST not in report.unchecked:
            self._add_sample(sample, tensors)

    def _add_sample(self, sample: Sample, tensors: list[TensorVerdict]) -> None:
        self._negatives += count_pairs(sample.request.negatives)
        self._has_sample = True
        self.reach.add(sample.graph, sample.request, sample.num_edges)
        self._edges = "the drawn edges" if sample.batch.added_edges else self._edges
        for tensor in tensors:
            known = self._tensors.get(tensor.name, tensor)  # the least that was done is reported
            self._tensors[tensor.name] = max(
                known, tensor, key=lambda t: (t.not_compared, t.spot_checked)
            )

    @property
    def findings(self) -> list[Diagnostic]:
        """What is wrong with the loader itself comes first, since it explains its batches."""
        of_batches = [self._summed(kind, *first) for kind, first in self._firsts.items()]
        own = [*self._of_loader.values()]
        causes = [found for found in own if found.code != "epoch-coverage"]
        # Edges that a faulty sampler failed to draw say nothing about the graph.
        reach = () if any(d.code == "fanout-short" for d in of_batches) else self.reach.findings()
        found = [*causes, *of_batches, *(d for d in own if d not in causes), *reach]
        # A batch that carries wrong rows explains a model that gets them. A proof replaces a note.
        said = {kind_of(d) for d in found}
        of_model = [d for d in self.model if kind_of(d) not in said]
        proved = {d.code for d in of_model}
        found = [d for d in found if d.severity != "note" or self._stands(d, proved)]
        return [*found, *of_model]

    def _stands(self, note: Diagnostic, proved: set[str]) -> bool:
        is_accepted = use_of(note.evidence.argument or "") in self.accepted
        return note.code not in proved and not (note.code == "data-dtype" and is_accepted)

    @property
    def general_findings(self) -> list[Diagnostic]:
        """Those about the loader, the epoch and the model, which no one batch has."""
        return [
            d
            for d in self.findings
            if kind_of(d) not in self._firsts and d.code != "false-negative"
        ]

    @property
    def report(self) -> Report:
        scope = scope_of(self._tensors.values())
        checked = [plural(self.batches, "batch", "batches"), *self.checked, *scope.checked]
        unchecked = {**(scope.unchecked if self._has_sample else {}), **self.unchecked}
        report = Report(
            self.findings,
            checked=[*checked, *self.model.checked],
            unchecked=unchecked | self.model.unchecked,
            subjects=[self._edges, *scope.subjects, *self.model._subjects] if self.batches else [],
        )
        bad = [part for part in (self._worst, self.model) if part is not None and part._script]
        report._script = min(bad, key=lambda part: part.ok)._script if bad else None
        return report

    def _summed(self, kind: Kind, number: int, rank: str, found: Diagnostic) -> Diagnostic:
        times, evidence = self._batches_with[kind], found.evidence
        if found.code == "false-negative" and evidence.edge_type:
            count, total = self._false_negatives, max(self._negatives, self._false_negatives)
            edge_type, pairs = EdgeType(*evidence.edge_type), np.array(evidence.edges)
            summed = false_negative_finding(
                edge_type, pairs, count, total, evidence.details["example"]
            )
            return (
                replace(summed, severity="note")
                if count <= USUAL_FALSE_NEGATIVES * total
                else summed
            )
        details = {**evidence.details, "batch": number - 1, "batches": times}
        message = f"Batch {number:,}{rank}: {found.message}"
        if found.severity == "note":
            message = found.message
        elif times > 1:
            message += f" Of {self.batches:,} batches audited, {times:,} have this fault."
        return replace(found, message=message, evidence=replace(evidence, details=details))
