"""One card of the gallery, and its HTML, whose inline styles suit both themes.

What a card shows as code is the code that computed it.
"""

import inspect
import linecache
import re
import textwrap
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from html import escape
from types import FunctionType
from typing import Any
from urllib.parse import quote

import numpy as np

from workbench.findings import Report, WorkbenchError
from workbench.views.html import no_math
from workbench.views.palette import HOPS, SEVERITIES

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


_SIDES = {"Broken": SEVERITIES["error"], "Fixed": HOPS[3]}
_CODE = (
    "margin:6px 0;padding:8px 10px;border-radius:4px;background:rgba(128,128,128,.1);"
    "font-size:12px;line-height:1.5;white-space:pre-wrap"
)
_LINK = f"color:var(--jp-content-link-color,{HOPS[1]})"

STYLE = """<style>
.wb-gallery .widget-dropdown > select {
  appearance: auto; background: var(--jp-layout-color1); border-radius: 5px; font-family: inherit;
}
.wb-gallery .widget-html .widget-html-content pre { word-break: normal; }
</style>"""
"""What no inline style reaches: ipywidgets' arrow is always black, and Jupyter splits words."""


def story_html(bug: Bug) -> str:
    caveat = f'<div style="opacity:.72">{escape(bug.caveat)}</div>' if bug.caveat else ""
    return text_html(f'<div style="max-width:960px">{escape(bug.story)}{caveat}</div>')


def side_html(side: str, code: str, other: str) -> str:
    """Return a side's heading and code, with the lines marked that the other side lacks."""
    color, shared = _SIDES[side], set(other.splitlines())
    lines = ""
    for line in code.splitlines():
        mark = "" if line in shared else f"background:{color}2b"
        lines += f'<span style="display:block;{mark}">{escape(line) or " "}</span>'
    heading = f"color:{color};font-weight:600;border-bottom:2px solid {color}"
    return text_html(f'<div style="{heading}">{side}</div><pre style="{_CODE}">{lines}</pre>')


def result_html(result: Any) -> str:
    if not isinstance(result, Mapping):
        return text_html(result._repr_html_())
    width = max(map(len, result))
    plain = {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in result.items()}
    lines = "\n".join(f"{name:<{width}}  {value}" for name, value in plain.items())
    return text_html(f'<pre style="{_CODE};background:none;padding-block:0">{escape(lines)}</pre>')


def export_html(bug: Bug) -> str:
    """The link holds the script itself, so it works wherever the kernel runs."""
    script, name = bug.standalone(), f"{bug.name.replace('-', '_')}.py"
    link = f'download="{name}" href="data:text/x-python;charset=utf-8,{quote(script)}"'
    parts = [_folded(f"The script, which needs only {bug.framework}", script)]
    if bug.helpers:
        helpers = "\n\n".join(map(inspect.getsource, bug.helpers))
        parts.append(_folded("The functions that this card calls", helpers))
    return text_html(f'<a {link} style="{_LINK};font-weight:600">Export {name}</a>{"".join(parts)}')


def still_html(bug: Bug, broken: Outcome, fixed: Outcome) -> str:
    """Return the card for GitHub and nbviewer, which run no widgets."""
    sides = (("Broken", broken, fixed), ("Fixed", fixed, broken))
    parts = (
        side_html(t, one.code, other.code) + result_html(one.report) for t, one, other in sides
    )
    return f"<b>{escape(bug.title)}</b>{story_html(bug)}{''.join(parts)}"


def text_html(body: str) -> str:
    return no_math("font-size:13px;line-height:1.5;overflow-x:auto;contain:inline-size", body)


def _folded(title: str, code: str) -> str:
    summary = f'<summary style="cursor:pointer;opacity:.72">{title}</summary>'
    return f'<details>{summary}<pre style="{_CODE}">{escape(code)}</pre></details>'
