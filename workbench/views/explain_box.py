"""A box to paste a traceback in."""

from typing import Any

import ipywidgets as widgets

from workbench.errors import explain
from workbench.findings import Report, WorkbenchError
from workbench.views.lifetime import close_all


class ExplainBox(widgets.VBox):  # type: ignore[misc]
    """A traceback, the script if there is one, and their explanation, kept up to date."""

    def __init__(self) -> None:
        self.traceback = _text_area("Paste a traceback, or a whole log")
        self.script = _text_area(
            "Optional: paste the script or give its path, to have the line found"
        )
        self.report: Report | None = None
        self._answer = widgets.HTML()
        self._inputs = widgets.HBox([self.traceback, self.script], layout={"flex_flow": "row wrap"})
        super().__init__([self._inputs, self._answer])
        for area in self._inputs.children:
            area.observe(self._explain, "value")

    def _explain(self, _: Any) -> None:
        text, script = self.traceback.value, self.script.value
        try:
            self.report = (
                explain(text, script=script.strip(" \t") or None) if text.strip() else None
            )
        except WorkbenchError as error:  # the script cannot be read, but the traceback still can
            self.report = explain(text)
            self.report.unchecked["the script"] = error.report[0].message.rstrip(".")
        self._answer.value = "" if self.report is None else self.report._repr_html_()

    def close(self) -> None:
        for part in (*self.children, self.layout):
            close_all(part)
        super().close()


def _text_area(placeholder: str) -> Any:
    layout = {"flex": "1 1 320px", "width": "auto"}
    return widgets.Textarea(placeholder=placeholder, rows=8, layout=layout)
