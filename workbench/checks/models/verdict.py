"""What is found about a model, and the batch that shows it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from workbench.checks.batch.table import examine
from workbench.engine.batch import TensorVerdict
from workbench.engine.samples import Sample
from workbench.errors.rules import explain
from workbench.errors.tracebacks import failures_of
from workbench.findings import Diagnostic, Fix, Report, SourceLine, finding
from workbench.graph.arrays import Array
from workbench.usercode.program import shown_name


@dataclass(eq=False)
class ModelVerdict:
    findings: dict[str, Diagnostic] = field(default_factory=dict)
    """By topic. A later finding on a topic takes the place of the earlier."""
    checked: dict[str, str] = field(default_factory=dict)
    """What was done, by topic."""
    unchecked: dict[str, str] = field(default_factory=dict)
    _witness: tuple[Sample, TensorVerdict] | None = None

    def add(
        self,
        found: Diagnostic,
        sample: Sample | None = None,
        excerpt: Mapping[str, Array] | None = None,
        *,
        name: str = "the model's output",
    ) -> None:
        """``excerpt`` holds a few rows of the tensor ``name``, as a ``TensorVerdict`` does."""
        is_worst = found.severity == "error" and Report(self.findings.values()).ok
        if sample and found.severity != "note" and (self._witness is None or is_worst):
            self._witness = sample, TensorVerdict(name, "extras", "", (found,), excerpt or {})
        self.findings[f"{found.code} {found.evidence.argument}"] = found

    def report(self, subjects: Mapping[str, str]) -> Report:
        """``subjects`` names in a few words the topics that a verdict should mention."""
        report = Report(
            self.findings.values(),
            checked=self.checked.values(),
            unchecked={t: why for t, why in self.unchecked.items() if t not in self.checked},
            subjects=[words for topic, words in subjects.items() if topic in self.checked],
        )
        report._script = self._script if self._witness else None
        return report

    def _script(self, path: Any) -> str:
        assert self._witness
        sample, tensor = self._witness
        batch = replace(sample.batch, tensors=(tensor,))
        return Sample(sample.graph, sample.request, batch, examine).report.script(path)


def explained(error: BaseException, culprit: str = "The model") -> list[Diagnostic]:
    """Return the cause of an error in the user's code, or failing that the error itself."""
    if len(report := explain(error)):
        return [*report]
    return [
        finding(
            "model-crashed",
            f"{culprit} raised {headline(error)}",
            fixes=[Fix("If it was called wrongly, say how", "forward=lambda model, batch: ...")]
            * (culprit == "The model"),
            source=last_line(error),
            details={"error": str(error)},
        )
    ]


def headline(error: BaseException) -> str:
    return f"{type(error).__name__}: {(str(error).strip().splitlines() or [''])[0]}"


def last_line(error: BaseException) -> SourceLine | None:
    frames = next(failures_of(error)).user_frames
    return (
        SourceLine(shown_name(frames[-1].file), frames[-1].line, frames[-1].text)
        if frames
        else None
    )
