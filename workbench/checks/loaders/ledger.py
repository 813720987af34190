"""The reports on many batches, summed into one."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from workbench.checks.auditing.labels import false_negative_finding
from workbench.checks.auditing.table import REST
from workbench.findings import Diagnostic, Report
from workbench.findings.words import plural
from workbench.graph.types import EdgeType


class Ledger:
    """Keeps the first finding of each code, and counts the batches that had it."""

    def __init__(self) -> None:
        self.batches = 0
        self.checked: dict[str, None] = {}
        self.unchecked: dict[str, str] = {}
        self._firsts: dict[str, tuple[int, Diagnostic]] = {}
        self._others: dict[tuple[str, str], Diagnostic] = {}
        self._leading: list[Diagnostic] = []
        self._batches_with: Counter[str] = Counter()
        self._negatives = self._false_negatives = 0

    def add_batch(self, number: int, report: Report, negatives: int) -> list[Diagnostic]:
        """Enter the report on a batch, counted from 1. Return the findings of a new kind."""
        self.batches += 1
        self.checked |= dict.fromkeys(report.checked)
        for what, why in report.unchecked.items():
            self.unchecked.setdefault("the rest of a batch" if what == REST else what, why)
        self._batches_with.update(report.codes)
        self._negatives += negatives
        if "false-negative" in report.codes:
            self._false_negatives += report["false-negative"].evidence.count or 0
        bugs = [found for found in report if found.code == "known-framework-bug"]
        new = [found for found in report if found.code not in self._firsts and found not in bugs]
        self._firsts |= {found.code: (number, found) for found in new}
        return [*(self._summed(number, found) for found in new), *self.add(bugs)]

    def add(self, findings: Iterable[Diagnostic]) -> list[Diagnostic]:
        """Enter findings about the loader or an epoch. Return those of a new kind."""
        keyed = {(d.code, d.message if d.severity != "error" else ""): d for d in findings}
        new = {key: found for key, found in keyed.items() if key not in self._others}
        self._others |= new
        if not self.batches:  # what is wrong with the loader itself explains its batches
            self._leading += new.values()
        return [*new.values()]

    @property
    def report(self) -> Report:
        found = [self._summed(*first) for first in self._firsts.values()]
        checked = [plural(self.batches, "batch", "batches"), *self.checked]
        later = [*self._others.values()][len(self._leading) :]
        return Report([*self._leading, *found, *later], checked=checked, unchecked=self.unchecked)

    def _summed(self, number: int, found: Diagnostic) -> Diagnostic:
        times, evidence = self._batches_with[found.code], found.evidence
        if found.code == "false-negative" and evidence.edge_type:
            pairs, example = np.array(evidence.edges), evidence.details["example"]
            return false_negative_finding(
                EdgeType(*evidence.edge_type),
                pairs,
                self._false_negatives,
                self._negatives,
                example,
            )
        details = {**evidence.details, "batch": number - 1, "batches": times}
        message = f"Batch {number:,}: {found.message}"
        if times > 1:
            message += f" Of {self.batches:,} batches audited, {times:,} have this fault."
        return replace(found, message=message, evidence=replace(evidence, details=details))
