"""One entry of the gallery. What a card shows as code is the code that computed it."""

import inspect
import linecache
import re
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from workbench.findings import Report, WorkbenchError

Shown = Iterator[Any]
Demonstration = Callable[[], Shown]
"""Yields what to show: a sample, a trace, a matrix, a report, or a dict of plain values."""

_CARD = "this card"


@dataclass(frozen=True)
class Bug:
    name: str
    title: str
    framework: str
    story: str
    broken: Demonstration
    fixed: Demonstration
    script: str
    """Shows both sides on the real framework, with nothing else installed."""
    caveat: str = ""
    """What stands in for the framework on the card."""
    helpers: tuple[Callable[..., Any], ...] = ()

    def standalone(self) -> str:
        heading = textwrap.fill(f"{self.title} ({self.framework}). {self.story}", 96)
        return f"{textwrap.indent(heading, '# ')}\n{textwrap.dedent(self.script).lstrip()}"


@dataclass(frozen=True)
class Outcome:
    """One side of a card."""

    code: str
    results: tuple[Any, ...]

    @property
    def report(self) -> Report:
        """The findings of every result."""
        reports = (r if isinstance(r, Report) else getattr(r, "report", ()) for r in self.results)
        return Report(diagnostic for report in reports for diagnostic in report)


def demonstrate(demonstration: Demonstration) -> Outcome:
    """Run one side. A refusal is its last result."""
    body = textwrap.dedent(inspect.getsource(demonstration).partition("\n")[2])
    code = re.sub(r"(?m)^yield (\{.*\n)?", "", body)  # a dict only labels values for display
    results = []
    try:
        for result in _as_card(demonstration, code)():
            results.append(result)
    except WorkbenchError as error:
        results.append(error.report)
    return Outcome(code.strip(), tuple(results))


def _as_card(demonstration: Demonstration, code: str) -> Demonstration:
    """Return the function with the card as its file, so that findings cite the lines on show."""
    linecache.cache[_CARD] = (len(code), None, code.splitlines(keepends=True), _CARD)
    moved = demonstration.__code__.replace(co_filename=_CARD, co_firstlineno=0)
    return FunctionType(moved, demonstration.__globals__)
