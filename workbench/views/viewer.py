"""The linked panes as a widget, and how a sample displays itself."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import anywidget
import traitlets

from workbench.sampling import Sample
from workbench.sampling.comparison import Comparison
from workbench.views import navigation
from workbench.views.figure import picture
from workbench.views.lifetime import close_all, owned_by_cell
from workbench.views.scene import View
from workbench.views.screen import Side, build_screen

STATIC = Path(__file__).with_name("static")

Message = dict[str, Any]


class Viewer(anywidget.AnyWidget):  # type: ignore[misc]
    """Shows one sample, or two compared. Moving the window is handled here; hover never arrives.

    An owner that can change the sample passes ``on_action`` and the settings it can change.
    """

    _esm = (STATIC / "widget.js").read_text(encoding="utf-8")
    _css = (STATIC / "widget.css").read_text(encoding="utf-8")
    screen = traitlets.Dict().tag(sync=True)

    def __init__(
        self,
        *samples: Sample,
        on_action: Callable[[Message], None] | None = None,
        settable: Collection[str] = (),
    ) -> None:
        super().__init__()
        self.view = View()
        self._on_action, self._settable, self._updates = on_action, settable, 0
        self.on_msg(self._receive)
        titles = "AB" if len(samples) > 1 else [""]
        self.show([Side(s, s.report, title=t) for s, t in zip(samples, titles, strict=False)])

    def show(self, sides: Sequence[Side], **extras: Any) -> None:
        """Replace what is shown, keeping the window. ``extras`` are ``notice`` and ``code``."""
        self._sides, self._extras = sides, extras
        self._redraw()

    def _redraw(self, missing: str = "") -> None:
        if self._sides:
            self._updates += 1
            self.screen = {
                **build_screen(self._sides, self.view, self._settable),
                **self._extras,
                "update": self._updates,
                "missing": missing,
                "mode": "view" if self._on_action is None else "edit",
            }

    def _receive(self, _: Any, message: Message, buffers: Any) -> None:
        view: View | None = self.view
        sample = next((s.sample for s in reversed(self._sides) if s.sample is not None), None)
        match message:
            case {"type": "view", "changes": changes}:
                view = replace(self.view, **changes)
            case {"type": "pin", "pin": [node_type, node, row]}:
                view = replace(self.view, pinned=(node_type, int(node)), pinned_row=row)
            case {"type": "find", "text": text} if sample is not None:
                view = navigation.find(sample, self.view, text)
            case {"type": "evidence", "side": number, "finding": position}:
                side = self._sides[number]
                if side.sample is not None and position < len(side.report):
                    view = navigation.show_evidence(
                        side.sample, self.view, side.report[position].evidence
                    )
            case _ if self._on_action is not None:
                self._on_action(message)
                return
        self.view = view or self.view
        self._redraw(missing="" if view else message["text"])

    def __repr__(self) -> str:
        return "Viewer()"


def widget_bundle(widget: Any, text: str, sides: Sequence[Side]) -> dict[str, Any]:
    """Return a widget's display, with a picture for GitHub and nbviewer, which run no widgets."""
    view = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
    return {
        "application/vnd.jupyter.widget-view+json": view,
        "image/png": picture(sides),
        "text/plain": text,
    }


def display_bundle(shown: Sample | Comparison) -> dict[str, Any]:
    """Return the display of a sample or a comparison."""
    viewer = Viewer(shown) if isinstance(shown, Sample) else Viewer(shown.a, shown.b)
    owned_by_cell(partial(close_all, viewer))
    return widget_bundle(viewer, repr(shown), viewer._sides)
