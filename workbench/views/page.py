"""A sample and its findings as one HTML file that needs no kernel or network."""

import base64
import json
from os import PathLike
from pathlib import Path

from workbench.sampling import Sample
from workbench.views.navigation import show_evidence
from workbench.views.scene import View
from workbench.views.scene.paging import Paging
from workbench.views.screen import Side, build_screen

_STATIC = Path(__file__).with_name("static")

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>A neighbor sample</title>
<style>{style}</style>
<body class="wb-page">
<main></main>
<script type="application/json" id="screens">{screens}</script>
<script type="module">{script}</script>
</body>
</html>
"""


def write_page(sample: Sample, path: str | PathLike[str]) -> None:
    """Write one window for each hop and edge type: at its findings, or else its first rows."""
    views = {
        (hop.number, number): View(hop.number, number)
        for hop in sample.hops
        for number in map(sample.graph.edge_types.index, hop)
    }
    opening = View()
    for diagnostic in reversed(sample.report.diagnostics):  # so that the worst has the last word
        view = show_evidence(Paging((sample,), View()), sample, diagnostic)
        if view.edge_type is not None:
            views[view.hop, view.edge_type] = opening = view
    side = Side(sample, sample.report)
    screens = [build_screen([side], view, mode="page") for view in (opening, *views.values())]
    data = json.dumps(screens, default=lambda raw: base64.b64encode(raw).decode())
    page = _PAGE.format(
        style=(_STATIC / "widget.css").read_text(encoding="utf-8"),
        script=(_STATIC / "page.js").read_text(encoding="utf-8"),
        screens=data.replace("<", "\\u003c"),  # a name cannot close the script element
    )
    Path(path).write_text(page, encoding="utf-8")
