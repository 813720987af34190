"""``explain``: from a framework's error to its cause, and a fix in the user's own code."""

from os import PathLike

from workbench.errors.pasted import failures_in
from workbench.errors.raised import failures_of
from workbench.errors.rule import Clue
from workbench.findings import Diagnostic, Report, WorkbenchError, refusal
from workbench.findings.words import listing
from workbench.registry import frameworks
from workbench.usercode.program import Program, Traceback
from workbench.usercode.syntax import Script, read_scripts


class Unrecognized(Report):
    """The answer to an error that no rule knows. It has no findings."""

    def _summary(self) -> str:
        return "This error is not recognized"

    def _scope(self) -> list[str]:
        titles = listing(
            [framework.title for framework in frameworks() if framework.errors], most=9
        )
        known = f"Known are errors of {titles} about ids, datasets, batches and sparse tensors."
        return [known, *super()._scope()]

    def __repr__(self) -> str:
        return "\n".join([f"{self._summary()}.", *self._scope()])


def explain(error: BaseException | str, *, script: str | PathLike[str] | None = None) -> Report:
    """Return the cause of a framework's error, and fixes written for the code that raised it.

    None of that code is run, and none of its objects is changed. An error that is not
    recognized gives a report with no findings, which says so.

    Args:
        error: An exception, or the text of a traceback or of a whole log.
        script: The code that raised it: a path to a script or a notebook, or its text. An
            exception needs none, as long as Python can show its source.

    >>> report = explain('''Traceback (most recent call last):
    ...   File "train.py", line 9, in <module>
    ...     block = adj[2:5]
    ... NotImplementedError: Could not run 'aten::as_strided' with arguments from the
    ... 'SparseCPU' backend.''')
    >>> print(report["sparse-indexing"].fixes[0].code)
    block = adj.index_select(0, torch.arange(adj.size(0))[2:5])
    >>> explain("KeyError: 'label'").codes
    set()
    """
    if isinstance(error, WorkbenchError):
        return error.report
    if not isinstance(error, BaseException | str):
        message = f"error is a {type(error).__name__}, but must be an exception or its text."
        raise refusal("invalid-argument", message, argument="error")
    scripts = [] if script is None else read_scripts(script)
    failures = failures_in(error) if isinstance(error, str) else failures_of(error)
    found = {
        (diagnostic.message, diagnostic.evidence.source): diagnostic
        for failure in failures
        for diagnostic in _diagnose(failure, scripts)
    }
    # A log line or an inner exception often repeats the error, without the user's frames.
    placed = {diagnostic.code for diagnostic in found.values() if diagnostic.evidence.source}
    kept = [d for d in found.values() if d.evidence.source or d.code not in placed]
    unchecked = {script.name: script.problem for script in scripts if script.problem}
    return (Report if kept else Unrecognized)(kept, unchecked=unchecked)


def _diagnose(failure: Traceback, scripts: list[Script]) -> list[Diagnostic]:
    """The first rule that recognizes an error explains it."""
    program = Program(failure, scripts)
    for framework in frameworks():
        for rule in framework.errors:
            match = rule.match(failure)
            clue = match and Clue(framework.title, match, failure, program)
            if clue and (found := list(rule.explain(clue))):
                return found
    return []
