"""A pipeline's diagram as static HTML. Styles are inline, and work on light and dark themes."""

from collections.abc import Sequence
from html import escape

from workbench.pipeline.steps import Column, Step, Trace
from workbench.views.palette import HOPS, SEVERITIES

_CHANGED = f"var(--jp-content-link-color,{HOPS[1]})"
_RULE = "rgba(128,128,128,.55)"
_MONO = "font-family:var(--jp-code-font-family,monospace);font-size:12px"
_QUIET = "opacity:.7;font-size:11.5px"
_MAIN_WIDTH = "width:320px;max-width:100%"
_BRANCH_WIDTH = "width:250px;max-width:100%"


def trace_html(trace: Trace) -> str:
    """Return the diagram, with the findings beside it where there is room."""
    heading = _text(f"Trace of {trace.title}", "font-weight:600;font-size:13px;margin-bottom:8px")
    diagram = _box("max-width:100%;min-width:0", heading, steps_html(trace.stages))
    report = _box("flex:1 1 340px;min-width:0", trace.report._repr_html_())
    return _box("display:flex;flex-wrap:wrap;gap:14px 32px;align-items:flex-start", diagram, report)


def steps_html(steps: Sequence[Step]) -> str:
    """Return the stages as cards that flow downward, with their branches dangling to the right."""
    return (
        '<div class="tex2jax_ignore mathjax_ignore" style="overflow-x:auto;line-height:1.45">'
        f"{_Diagram(steps).flow([step for step in steps if step.role == 'main'][-1])}</div>"
    )


class _Diagram:
    def __init__(self, steps: Sequence[Step]) -> None:
        self.numbers = {step: number for number, step in enumerate(steps, 1)}
        self.drawn: set[Step] = set()

    def flow(self, step: Step) -> str:
        """Draw a stage under everything that feeds it."""
        if step in self.drawn:
            style = f"{_QUIET};padding:4px 10px;border:1px solid {_RULE};border-radius:12px"
            return _text(f"stage {self.numbers[step]} again", f"{style};width:max-content")
        self.drawn.add(step)
        inputs = [self.flow(part) for part in step.inputs]
        above = _join(inputs) + _arrow() if inputs else ""
        return above + self._with_branches(step)

    def _with_branches(self, step: Step) -> str:
        link = _box(f"flex:none;width:26px;margin-top:16px;border-top:2px dashed {_RULE}")
        branches = [
            _box("display:flex;align-items:flex-start", link, self._branch(other))
            for other in self.numbers
            if other.role != "main" and step in other.inputs
        ]
        stem = _box(f"flex:1;margin-left:23px;border-left:2px solid {_RULE}")
        feeds = any(step in other.inputs for other in self.numbers if other.role == "main")
        card = _box(
            "display:flex;flex-direction:column;min-width:0",
            self._card(step),
            stem if feeds else "",
        )
        beside = _box("display:flex;flex-direction:column;gap:6px;min-width:0", *branches)
        return _box("display:flex;max-width:100%", card, beside)

    def _branch(self, step: Step) -> str:
        after = [_arrow() + self._branch(other) for other in self.numbers if step in other.inputs]
        return _box("min-width:0", self._card(step), *after)

    def _card(self, step: Step) -> str:
        severities = [s for s in SEVERITIES if any(found.severity == s for found in step.findings)]
        color, main = SEVERITIES[severities[0]] if severities else _RULE, step.role == "main"
        label = escape(step.label)
        title = _box(
            "display:flex;flex-wrap:wrap;gap:0 8px;align-items:baseline",
            _text(str(self.numbers[step]), _QUIET),
            _box(f"{_MONO};font-weight:600;flex:1 1 90px;overflow-wrap:anywhere", label),
            _text(step.count, f"{_QUIET};white-space:nowrap"),
        )
        role = {"main": "", "discarded": "discarded", "other": "another consumer"}[step.role]
        place = _text(" · ".join(filter(None, [role, step.place])), _QUIET)
        marks = [
            _text(f"{d.severity} · {d.code}", f"color:{SEVERITIES[d.severity]};font-weight:600")
            for d in step.findings
        ]
        grid = "display:grid;grid-template-columns:auto auto 1fr;gap:0 12px;margin-top:3px"
        columns = _box(grid, *map(_column, step.columns)) if step.columns else ""
        tint = f"{color}14" if severities else "rgba(128,128,128,.06)"
        style = (
            f"box-sizing:border-box;{_MAIN_WIDTH if main else _BRANCH_WIDTH};padding:6px 10px;"
            f"border:1px {'solid' if main else 'dashed'} {color};border-radius:6px;"
            f"background:{tint};font-size:12px"
        )
        code = escape(step.line.text if step.line else "")
        return f'<div style="{style}" title="{code}">{title}{place}{columns}{"".join(marks)}</div>'


def _column(column: Column) -> str:
    dtype, style = column.dtype, _MONO
    if column.was:
        dtype, style = f"{column.was} → {dtype}", f"{style};color:{_CHANGED};font-weight:700"
    size = _box(f"{_MONO};opacity:.7;text-align:right", escape(column.size))
    return _box(f"{_MONO};overflow-wrap:anywhere", escape(column.name)) + _text(dtype, style) + size


def _join(flows: Sequence[str]) -> str:
    """Set several inputs side by side, and run their stems together under the first."""
    if len(flows) == 1:
        return flows[0]
    stem = _box(f"height:10px;margin-left:23px;border-left:2px solid {_RULE}")
    bar = f"border-top:2px solid {_RULE}"
    lanes = [_box("", _box("padding-right:16px", flow), stem) for flow in flows]
    bars = [f"margin-left:23px;{bar}", *[bar] * (len(flows) - 2), f"width:25px;{bar}"]
    columns = [_box("", lane, _box(style)) for lane, style in zip(lanes, bars, strict=True)]
    return _box("display:flex;align-items:flex-end", *columns)


def _arrow() -> str:
    sides = "border-left:5px solid transparent;border-right:5px solid transparent"
    shaft = _box(f"height:9px;margin-left:23px;border-left:2px solid {_RULE}")
    return shaft + _box(f"width:0;margin-left:19px;{sides};border-top:6px solid {_RULE}")


def _box(style: str, *parts: str) -> str:
    return f'<div style="{style}">{"".join(parts)}</div>'


def _text(text: str, style: str) -> str:
    return text and _box(style, escape(text))
