"""The opener's preview of a table, and the dropdowns that give its columns their roles."""

from collections.abc import Callable, Mapping
from functools import partial
from html import escape
from typing import Any

import ipywidgets as widgets

from workbench.findings.words import plural
from workbench.readers.preview import Preview

LABELS = {"src": "Source", "dst": "Target", "weight": "Weight", "time": "Time", "edge_type": "Type"}

_ENDS = ("src", "dst")
_MOST_CHOICES = 200
_MOST_COLUMNS = 12
_LONGEST_CELL = 28
_CELL = "padding:1px 12px;text-align:left;white-space:pre;border:0"
_PICKED = "background:rgba(0,114,178,.12)"


class ColumnPicker(widgets.VBox):  # type: ignore[misc]
    """Keeps ``options``, the keywords for ``load`` that the person chose, and calls back on each.

    A column's dropdown holds its position, since False, for no column, would equal the pick 0.
    """

    def __init__(self, on_change: Callable[[], None]) -> None:
        self.options: dict[str, Any] = {}
        self.dropdowns = {
            name: widgets.Dropdown(
                description=label,
                style={"description_width": "initial"},
                layout=control(max_width="220px"),
            )
            for name, label in (LABELS | {"header": "Header", "directed": "Edges"}).items()
        }
        self.nodes = widgets.Text(
            description="Nodes",
            placeholder="Path of a node table (optional)",
            continuous_update=False,
            style={"description_width": "initial"},
            layout=control(width="280px"),
        )
        self._on_change, self._showing = on_change, False
        self._picks: list[str | int] = []
        self._table = widgets.HTML(layout={"margin": "0"})
        wrapping = {"flex_flow": "row wrap", "grid_gap": "6px 14px"}
        choices = widgets.HBox([*self.dropdowns.values(), self.nodes], layout=wrapping)
        super().__init__([choices, self._table], layout={"display": "none", "grid_gap": "8px"})
        for name, chooser in (*self.dropdowns.items(), ("nodes", self.nodes)):
            chooser.observe(partial(self._chosen, name), "value")

    def reset(self, nodes: str = "") -> None:
        """Forget the choices, and hide until there is a table to show."""
        self.options, self.layout.display = {"nodes": nodes} if nodes else {}, "none"
        self._set(self.nodes, value=nodes)

    def update(self, settings: Mapping[str, Any]) -> None:
        """Take several choices. A column loses its former role, and a header resets all roles."""
        taken = [pick for name, pick in settings.items() if name in LABELS and pick is not False]
        for role in LABELS:
            pick = self.options.get(role, False)
            if "header" in settings or (pick is not False and pick in taken):
                self.options.pop(role, None)
        self.options |= settings

    def show(self, preview: Preview) -> None:
        """Show a table, with each dropdown at what ``load`` makes of it."""
        self._picks = picks = preview.picks
        chosen = {r: self.options[r] for r in LABELS if self.options.get(r, False) is not False}
        roles = preview.roles or {role: picks.index(pick) for role, pick in chosen.items()}
        offered = sorted({*range(min(len(picks), _MOST_CHOICES)), *roles.values()})
        columns = [(_column_label(picks[position]), position) for position in offered]
        for role in LABELS:
            unset = [("none", -1)] if role not in _ENDS else [("choose", -1)] * (role not in roles)
            self._offer(role, [*unset, *columns], roles.get(role, -1))
        self._offer("header", [("first row", True), ("none", False)], bool(preview.header))
        directed = self.options.get("directed", not preview.undirected)
        self._offer("directed", [("directed", True), ("undirected", False)], directed)
        self.dropdowns["header"].layout.display = "none" if preview.header is None else None
        self._table.value, self.layout.display = _preview_html(preview, roles), None

    def _offer(self, name: str, choices: list[tuple[str, Any]], value: Any) -> None:
        self._set(self.dropdowns[name], options=choices, value=value)

    def _set(self, widget: Any, **traits: Any) -> None:
        """Change a control without taking that for the person's choice."""
        self._showing = True
        for trait, value in traits.items():
            setattr(widget, trait, value)
        self._showing = False

    def _chosen(self, name: str, change: Any) -> None:
        if self._showing:
            return
        if name in LABELS:
            self._give(name, change["new"], change["old"])
        elif name == "nodes" and not change["new"]:
            del self.options["nodes"]
        else:
            self.update({name: change["new"]})
        self._on_change()

    def _give(self, role: str, position: int, former: int) -> None:
        """Give a role to a column. The ends swap; any other role that it had is left open."""
        shown = {other: self.dropdowns[other].value for other in LABELS if other != role}
        for other, held in shown.items():
            if held == position >= 0:
                self.options.pop(other, None)
                if {role, other} == set(_ENDS) and former >= 0:
                    self.options[other] = self._picks[former]
            elif held >= 0 and {role, other} == set(_ENDS):
                self.options[other] = self._picks[held]
        self.options[role] = self._picks[position] if position >= 0 else False


def control(**layout: str) -> dict[str, str]:
    """Return the layout of a compact control, whose height is left to the page."""
    return {"width": "auto", "margin": "0", **layout}


def _column_label(pick: str | int) -> str:
    return _shortened(pick) if isinstance(pick, str) else f"column {pick}"


def _preview_html(preview: Preview, roles: Mapping[str, int]) -> str:
    """Return the first rows as a table. A column with a role is always among those shown."""
    width = len(preview.picks)
    shown = sorted({*range(min(width, _MOST_COLUMNS)), *roles.values()})
    marks = [", ".join(LABELS[r] for r in LABELS if roles.get(r) == p) for p in range(width)]

    def line(texts: list[str], style: str) -> str:
        cells = (
            f'<td style="{_CELL};{style};{_PICKED if marks[p] else "opacity:.7"}">'
            f"{escape(_shortened(texts[p]))}</td>"
            for p in shown
        )
        return f"<tr>{''.join(cells)}</tr>"

    mono = "font-family:var(--jp-code-font-family,monospace)"
    rule = "border-bottom:1px solid rgba(128,128,128,.35)"
    lines = [
        line(marks, "font-size:11px;color:var(--jp-content-link-color,#0072b2)"),
        line([_column_label(pick) for pick in preview.picks], f"font-weight:600;{rule}"),
        *(line(row, mono) for row in preview.rows),
    ]
    more = f"and {plural(width - len(shown), 'more column')}" if width > len(shown) else ""
    return (
        '<div class="tex2jax_ignore mathjax_ignore" '
        'style="overflow-x:auto;font-size:12px;line-height:20px">'
        f'<table style="border-collapse:collapse">{"".join(lines)}</table>'
        f'<div style="opacity:.7">{more}</div></div>'
    )


def _shortened(text: str) -> str:
    text = " ".join(text[: _LONGEST_CELL + 1].splitlines())
    return text if len(text) <= _LONGEST_CELL else f"{text[: _LONGEST_CELL - 1]}…"
