"""A graph's own display: its size, its types and attributes, its degrees and its findings."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

from workbench.findings import Diagnostic
from workbench.findings.words import listing, plural
from workbench.graph.arrays import outline_of
from workbench.graph.core import Graph
from workbench.graph.sets import EdgeSet, NodeSet

SURVEYED_EDGES = 3_000_000
"""The survey sorts every edge, so a larger graph is displayed without it until it is asked for."""

_MOST_TYPES = 8
_BAR = "#7f92ad"
_BAR_HEIGHT = 44
_QUIET = "opacity:.68"
_RULE = "1px solid rgba(128,128,128,.25)"
_COLORS = {"warning": "#c27c0e", "note": "#7a8494"}


def graph_html(graph: Graph) -> str:
    """Return static HTML, with inline styles that suit a light page and a dark one."""
    surveyed = graph.num_edges <= SURVEYED_EDGES or "report" in vars(graph)
    findings = list(graph.report if surveyed else graph.notes)
    parts = [_heading(graph), _types(graph)]
    for found in findings:
        if found.code == "degree-distribution":
            charts = (_histogram(way, spread) for way, spread in found.evidence.details.items())
            parts.append(_div("".join(charts), "display:flex;flex-wrap:wrap;gap:8px 36px"))
    parts.append(_findings(found for found in findings if found.code != "degree-distribution"))
    if not surveyed:
        hint = "graph.report surveys the degrees, self-loops, repeated edges and isolated nodes."
        parts.append(_div(hint, _QUIET))
    style = "display:grid;gap:12px;max-width:820px;font-size:13px;line-height:1.5;padding:4px 0"
    return f'<div class="tex2jax_ignore mathjax_ignore" style="{style}">{"".join(parts)}</div>'


def _div(markup: str, style: str = "") -> str:
    return markup and f'<div style="{style}">{markup}</div>'


def _grid(cells: Iterable[str], columns: str, gap: int) -> str:
    style = f"display:grid;grid-template-columns:{columns};gap:{gap}px 16px;overflow-wrap:anywhere"
    return _div("".join(cells), style)


def _heading(graph: Graph) -> str:
    size = f"{plural(graph.num_nodes, 'node')}, {plural(graph.num_edges, 'edge')}"
    dtype = f'<span style="{_QUIET};margin-left:12px">{graph.id_dtype} ids</span>'
    return _div(f'<span style="font-size:15px;font-weight:600">{size}</span>{dtype}')


def _types(graph: Graph) -> str:
    plain = len(graph.node_types) == len(graph.edge_types) == 1
    rows = []
    for noun, sets in (
        ("node", [*graph.node_sets.values()]),
        ("edge", [*graph.edge_sets.values()]),
    ):
        for members in sets[:_MOST_TYPES]:
            is_nodes = isinstance(members.type, str)
            name = str(members.type) if is_nodes else " → ".join(members.type)
            rows.append((f"{noun}s" if plain else name, f"{members.count:,}", _contents(members)))
        if rest := sets[_MOST_TYPES:]:
            total = sum(members.count for members in rest)
            rows.append((plural(len(rest), f"more {noun} type"), f"{total:,}", ""))
    styles = ("font-weight:500", "text-align:right;font-variant-numeric:tabular-nums", _QUIET)
    cells = (
        _div(escape(text) or " ", style)
        for row in rows
        for text, style in zip(row, styles, strict=True)
    )
    table = _grid(cells, "fit-content(45%) max-content 1fr", 2)
    return _div(table, f"border-top:{_RULE};border-bottom:{_RULE};padding:8px 0")


def _contents(members: NodeSet | EdgeSet) -> str:
    """List what a type holds, with each column's dtype and the shape of one row."""
    own = {role: outline_of(members, role) for role in ("names", "times")}
    if not members.data.weight_name:
        own = {"weights": outline_of(members, "weights"), **own}
    described = [
        f"{name} ({'text' if column.dtype == object else column.dtype}"
        f"{''.join(f' × {size:,}' for size in column.shape[1:])})"
        for name, column in (*own.items(), *members.data.outlines.items())
        if column is not None
    ]
    return listing(described, most=8)


def _histogram(way: str, spread: Mapping[str, Any]) -> str:
    """One bar for each power of two. Heights go by square root, so that a lone hub shows."""
    counts: Sequence[int] = spread["histogram"]
    bars = []
    for bits, count in enumerate(counts):
        low, high = 2**bits // 2, 2**bits - 1
        degrees = f"{low:,}" if low == high else f"{low:,} to {high:,}"
        height = max(round(_BAR_HEIGHT * (count / max(counts)) ** 0.5), 2) if count else 0
        bar = f"height:{height}px;margin:0 1px;border-radius:2px 2px 0 0;background:{_BAR}"
        label = str(low) if low < 1024 else f"{low >> 10}k" if bits <= 20 else f"{low >> 20}M"
        axis = _div(label, f"{_QUIET};border-top:{_RULE};font-size:10px;text-align:center")
        bars.append(
            f'<div title="{plural(count, "node")} of {way}-degree {degrees}" style="width:24px">'
            f'<div style="{bar}"></div>{axis}</div>'
        )
    summary = f"{spread['least']:,} to {spread['most']:,}, median {spread['median']:,.10g}"
    caption = f'{way.capitalize()}-degree <span style="{_QUIET}">{summary}</span>'
    chart = _div("".join(bars), "display:flex;align-items:flex-end;margin-top:4px")
    return _div(_div(caption) + chart)


def _findings(findings: Iterable[Diagnostic]) -> str:
    cells = []
    for found in findings:
        text = escape(found.message)
        if found.severity != "note" or found.code == "read-as":
            text += f' <span style="{_QUIET}">{escape(found.cause)}</span>'
        cells += [_div(found.code, f"color:{_COLORS[found.severity]};font-weight:600"), _div(text)]
    return _grid(cells, "max-content 1fr", 3)
