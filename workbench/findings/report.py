"""A list of findings, and the one exception that carries it."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from difflib import get_close_matches
from os import PathLike
from typing import Any, NoReturn, TypeVar

from workbench.findings.diagnostic import Diagnostic, Fix, finding
from workbench.findings.html import findings_html
from workbench.findings.words import listing, plural

_WORST_FIRST = ("error", "warning", "note")

Choice = TypeVar("Choice", bound=str)


class Report:
    """Findings, worst first, with what was checked and what could not be, and why.

    ``subjects`` is what was looked at, in the few words that a verdict has room for.

    >>> report = Report([finding("duplicate-seeds", "Seed 8 is given twice.")])
    >>> report.ok, report.codes
    (True, {'duplicate-seeds'})
    """

    counterexample: Any = None
    """The smallest failing input, on a report from ``check_sampler``."""
    _script: Callable[[Any], str] | None = None
    """Writes the script, on a report that has a bad batch."""

    def __init__(
        self,
        diagnostics: Iterable[Diagnostic] = (),
        *,
        checked: Iterable[str] = (),
        unchecked: Mapping[str, str] | None = None,
        subjects: Iterable[str] = (),
    ) -> None:
        self.diagnostics = tuple(sorted(diagnostics, key=lambda d: _WORST_FIRST.index(d.severity)))
        self.checked = tuple(checked)
        self.unchecked = dict(unchecked or {})
        self._subjects = tuple(subjects)

    @property
    def ok(self) -> bool:
        """Whether there is no error. Warnings and notes may remain."""
        return all(diagnostic.severity != "error" for diagnostic in self)

    @property
    def codes(self) -> set[str]:
        """The code of every finding."""
        return {diagnostic.code for diagnostic in self}

    def raise_for_errors(self) -> None:
        """Raise ``WorkbenchError`` unless the report is ``ok``."""
        if not self.ok:
            raise WorkbenchError(self)

    def script(self, path: str | PathLike[str] | None = None) -> str:
        """Return a program that replays the first bad batch's fault, and needs no part of your job.

        It holds only the nodes and edges that the fault takes, numbered anew and without names.
        Given a ``path``, it is written there, with its data in a zip file beside it. Otherwise the
        data is in the text; past 1 MiB, both are written to the current folder.
        """
        if self.counterexample:
            text = str(self.counterexample.script())
            if path is not None:
                with open(path, "x", encoding="utf-8") as file:
                    file.write(text)
            return text
        if self._script is None:
            raise refusal(
                "invalid-argument",
                "This report holds no bad batch to replay.",
                cause="No batch had a fault, or it was too malformed to keep.",
            )
        return self._script(path)

    def _with(self, more: Iterable[Diagnostic]) -> "Report":
        """Return a report of the same scope, with more findings."""
        scope: dict[str, Any] = {"checked": self.checked, "unchecked": self.unchecked}
        report = Report([*self, *more], subjects=self._subjects, **scope)
        report._script = self._script
        return report

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_script": None}  # which holds a batch and its graph

    def __iter__(self) -> Iterator[Diagnostic]:
        return iter(self.diagnostics)

    def __len__(self) -> int:
        return len(self.diagnostics)

    def __getitem__(self, key: int | str) -> Diagnostic:
        """Return a finding by position, or the first with a code."""
        if isinstance(key, str):
            return {d.code: d for d in reversed(self.diagnostics)}[key]
        return self.diagnostics[key]

    def __bool__(self) -> NoReturn:
        raise TypeError("A report is neither true nor false: use report.ok or report.codes.")

    def _summary(self) -> str:
        severities = [diagnostic.severity for diagnostic in self]
        counts = [plural(severities.count(s), s) for s in _WORST_FIRST if s in severities]
        if self._subjects and set(severities) <= {"note"}:
            return "; ".join([f"No faults in {listing(self._subjects, most=20)}", *counts])
        return ", ".join(counts) or "No findings"

    def _scope(self) -> list[str]:
        checked = [f"Checked: {'; '.join(self.checked)}."] if self.checked else []
        return checked + [f"Not checked: {what} ({why})." for what, why in self.unchecked.items()]

    def __repr__(self) -> str:
        is_clean = all(diagnostic.severity == "note" for diagnostic in self)
        verdict = [f"{self._summary()}."] if is_clean and (self._subjects or not len(self)) else []
        return "\n".join([*verdict, *map(repr, self), *self._scope()])

    def _repr_html_(self) -> str:
        return findings_html(self.diagnostics, heading=self._summary(), footer=self._scope())


class WorkbenchError(ValueError):
    """Input that the workbench refuses. ``error.report`` holds the findings."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report


def refusal(code: str, message: str, **parts: Any) -> WorkbenchError:
    """Make the exception for one error; takes the arguments of ``finding``."""
    return WorkbenchError(Report([finding(code, message, severity="error", **parts)]))


def one_of(argument: str, value: object, choices: Collection[Choice]) -> Choice:
    """Return ``value`` if it is among ``choices``; otherwise refuse, suggesting the nearest."""
    for choice in choices:
        if isinstance(value, str) and value == choice:
            return choice
    raise refusal(
        "invalid-argument",
        f"{argument} is {value!r}, but must be {listing(map(repr, choices), 'or', most=20)}.",
        fixes=[
            Fix(f"Use {near}", f"{argument}={near!r}", {argument: near})
            for near in get_close_matches(str(value).lower(), list(choices), n=1)
        ],
        argument=argument,
    )
