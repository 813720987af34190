"""Findings as static HTML. Styles are inline so that they survive an untrusted notebook."""

import re
from collections.abc import Iterable
from html import escape

from workbench.findings.diagnostic import Diagnostic

SEVERITY_COLORS = {"error": "#d9453d", "warning": "#c27c0e", "note": "#7a8494"}
_QUIET = "opacity:.72"
_CODE = (
    "margin:3px 0;padding:4px 8px;border-radius:4px;background:rgba(128,128,128,.12);"
    "white-space:pre-wrap;word-break:normal;font-size:12px"
)


def findings_html(
    diagnostics: Iterable[Diagnostic], *, heading: str = "", footer: Iterable[str] = ()
) -> str:
    """Return one card for each finding, between a heading and quiet lines of footer."""
    parts = [_line(heading, "font-weight:600"), *map(_card, diagnostics)]
    parts += [_line(text, f"{_QUIET};font-size:12px") for text in footer]
    style = "max-width:820px;font-size:13px;line-height:1.5"
    return f'<div class="tex2jax_ignore mathjax_ignore" style="{style}">{"".join(parts)}</div>'


def _card(diagnostic: Diagnostic) -> str:
    color, evidence = SEVERITY_COLORS[diagnostic.severity], diagnostic.evidence
    parts = [
        _line(f"{diagnostic.severity} · {diagnostic.code}", f"color:{color};font-weight:600"),
        _line(diagnostic.message, "font-weight:600"),
        _line(diagnostic.cause, _QUIET),
    ]
    if source := evidence.source:
        parts += [_line(f"{source.file}, line {source.line}", _QUIET), _code(source.text)]
    if quote := evidence.quote:
        parts += [_line(f"{quote[0]} says", _QUIET), _code(quote[1])]
    for fix in diagnostic.fixes:
        parts += [_line(f"Fix: {fix.label}", "margin-top:4px"), _code(fix.code)]
    style = f"margin:8px 0;padding:2px 0 2px 12px;border-left:3px solid {color}"
    return f'<div style="{style}">{"".join(parts)}</div>'


def _line(text: str, style: str) -> str:
    marked = re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text))
    return text and f'<div style="{style}">{marked}</div>'


def _code(text: str) -> str:
    return text and f'<pre style="{_CODE}">{escape(text)}</pre>'
