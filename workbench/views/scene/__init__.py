"""A scene: what to draw for a bounded window on a sample, and what lights up with what.

Python decides and the browser draws. A scene is plain dicts, lists and arrays, which the widget,
the exported page and the matplotlib figure all read. ``extensions/panes/src/scene.ts`` types it.

Every mark has ``keys``, the things it depicts, and ``lights``, the keys to light while it is
hovered. So hovering needs no kernel.
"""

from typing import Any

from workbench.sampling import Sample
from workbench.views.scene.diagram import diagram
from workbench.views.scene.inspector import inspector
from workbench.views.scene.marks import Marks
from workbench.views.scene.tables import tables
from workbench.views.scene.window import View, Window

__all__ = ["Scene", "View", "build_scene"]

Scene = dict[str, Any]


def build_scene(
    sample: Sample, view: View, *, other: Sample | None = None, side: str = "a"
) -> Scene:
    """Return the scene of ``view``. What the ``other`` sample lacks is marked as a difference."""
    window = Window(sample, view)
    marks = Marks(window, side, other)
    return {
        "toolbar": window.toolbar(),
        "diagram": diagram(window, marks),
        **tables(window, marks),
        "inspector": inspector(window, marks),
    }
