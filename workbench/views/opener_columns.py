"""The opener's preview of a table, and the dropdowns that give its columns their roles."""

from collections.abc import Callable, Mapping
from functools import partial
from html import escape
from typing import Any

import ipywidgets as widgets

from workbench.findings.words import plural
from workbench.io.files import ENCODINGS
from workbench.io.sources import Preview
from workbench.views.places import near_path

LABELS = {"src": "Source", "dst": "Target", "weight": "Weight", "time": "Time", "edge_type": "Type"}
FILE_LABELS = {
    "sheet": "Sheet",
    "encoding": "Encoding",
    "sep": "Separator",
    "comment": "Comments",
    "header": "Header",
    "skip_bad_rows": "Bad rows",
}
_OTHER_LABELS = {
    "day_first": "Dates",
    "decimal": "Decimals",
    "keep_footer": "Totals",
    "directed": "Edges",
}
KEYWORDS = (*FILE_LABELS, *LABELS, *_OTHER_LABELS)
"""The keywords of ``load`` that have a dropdown."""

_CHOICES: dict[str, dict[Any, str]] = {
    "encoding": {**ENCODINGS},
    "sep": {",": "comma", "\t": "tab", ";": "semicolon", "|": "bar", " ": "spaces"},
    "comment": {None: "as usual", "#": "#", "%": "%", False: "none"},
    "header": {True: "first row", False: "none"},
    "skip_bad_rows": {False: "refuse", True: "skip"},
    "day_first": {None: "as they fit", True: "day first", False: "month first"},
    "decimal": {None: "as they fit", ".": "point", ",": "comma"},
    "keep_footer": {None: "as bad rows", True: "as data"},
    "directed": {True: "directed", False: "undirected"},
}
_ENDS = ("src", "dst")
_RENAMING = {"header", "encoding", "comment"}
_MOST_CHOICES = 200
_MOST_COLUMNS = 12
_LONGEST_CELL = 28
_CELL = "padding:1px 12px;text-align:left;white-space:pre;border:0"
_PICKED = "background:rgba(0,114,178,.12)"


class ColumnPicker(widgets.VBox):  # type: ignore[misc]
    """Keeps ``options``, the keywords for ``load`` that the person chose, and calls back on each.

    A column's dropdown holds its position, since False, for no column, would equal the pick 0.
    Any other holds its value in a list, since to ipywidgets None means that nothing is selected.
    """

    def __init__(self, on_change: Callable[[], None]) -> None:
        self.options: dict[str, Any] = {}
        self.dropdowns = {
            name: widgets.Dropdown(
                description=label,
                style={"description_width": "initial"},
                layout=control(max_width="220px"),
            )
            for name, label in (FILE_LABELS | LABELS | _OTHER_LABELS).items()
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
        menus = [*self.dropdowns.values()]
        of_file = widgets.HBox([*menus[: len(FILE_LABELS)], self.nodes], layout=wrapping)
        of_columns = widgets.HBox(menus[len(FILE_LABELS) :], layout=wrapping)
        hidden = {"display": "none", "grid_gap": "8px"}
        super().__init__(
            [widgets.VBox([of_file, of_columns], layout={"grid_gap": "6px"}), self._table],
            layout=hidden,
        )
        for name, chooser in (*self.dropdowns.items(), ("nodes", self.nodes)):
            chooser.observe(partial(self._chosen, name), "value")

    def reset(self, options: dict[str, Any]) -> None:
        """Keep the choices in this dict from now on, and hide until there is a table to show."""
        self.options, self._picks, self.layout.display = options, [], "none"
        self._set(self.nodes, value=near_path(options.get("nodes", "")))

    def update(self, settings: Mapping[str, Any]) -> None:
        """Take several choices. A column loses its former role, and new columns reset all.

        Where only the columns' names may change, the picks go by position until ``show``.
        """
        taken = [pick for name, pick in settings.items() if name in LABELS and pick is not False]
        for role in LABELS:
            pick = self.options.get(role, False)
            if settings.keys() & {"sep", "sheet"} or (pick is not False and pick in taken):
                self.options.pop(role, None)
            elif settings.keys() & _RENAMING and pick is not False and pick in self._picks:
                self.options[role] = self._picks.index(pick)
        self.options |= settings

    def show(self, preview: Preview) -> None:
        """Show a table, with each dropdown at what ``load`` makes of it."""
        self._picks = picks = preview.picks
        for role, position in preview.roles.items():  # to pick one end is to accept the other
            if role in self.options or (role in _ENDS and self.options.keys() & _ENDS):
                self.options[role] = picks[position]
        chosen = {r: self.options[r] for r in LABELS if self.options.get(r, False) is not False}
        roles = preview.roles or {
            r: picks.index(pick) for r, pick in chosen.items() if pick in picks
        }
        offered = sorted({*range(min(len(picks), _MOST_CHOICES)), *roles.values()})
        columns = [(_column_label(picks[position]), position) for position in offered]
        for role in LABELS:
            unset = [("none", -1)] if role not in _ENDS else [("choose", -1)] * (role not in roles)
            self._offer(role, [*unset, *columns], roles.get(role, -1))
        usual = {"skip_bad_rows": False, "directed": not preview.undirected}
        found = {**usual, **self.options, **preview.read_with, "header": bool(preview.header)}
        for name, choices in {**_CHOICES, "sheet": {s: s for s in preview.sheets}}.items():
            value = found.get(name)
            choices = {
                **choices,
                value: choices.get(value, "as found" if value is None else repr(value)),
            }
            self._offer(name, [(label, [choice]) for choice, label in choices.items()], [value])
        is_text, has_lines = "encoding" in preview.read_with, preview.header is not None
        applies: dict[str, object] = {"sheet": preview.sheets, "encoding": is_text, "sep": is_text}
        applies |= {
            "comment": has_lines,
            "header": has_lines and (picks or "header" in self.options),
        }
        applies["day_first"] = preview.has_dates or "day_first" in self.options
        applies |= {name: name in self.options for name in ("decimal", "keep_footer")}
        for name, menu in self.dropdowns.items():
            menu.layout.display = None if applies.get(name, picks) else "none"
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
        elif (value := (change["new"] or None) if name == "nodes" else change["new"][0]) is None:
            self.options.pop(name, None)
        else:
            self.update({name: value})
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
