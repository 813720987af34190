"""A scene: what to draw for a bounded window on a sample, and what lights up with what.

Python decides and the browser draws. A scene is plain dicts, lists and arrays, which the widget,
the exported page and the matplotlib figure all read. ``types`` says what is in it.

Every mark has ``keys``, the things it depicts, and ``lights``, the keys to light while it is
hovered. So hovering needs no kernel.
"""

from workbench.checks.models.predictions import Predictions
from workbench.engine.samples import Sample
from workbench.views.scene.diagram import diagram
from workbench.views.scene.inspector import inspector
from workbench.views.scene.links import link_table
from workbench.views.scene.marks import Marks
from workbench.views.scene.overview import overview
from workbench.views.scene.seed_tree import seed_tree
from workbench.views.scene.tables import table_rows, tables
from workbench.views.scene.types import Scene
from workbench.views.scene.view import View
from workbench.views.scene.walks import walk_table
from workbench.views.scene.window import Window

__all__ = ["Scene", "View", "build_scene", "scene_of"]


def build_scene(
    sample: Sample, view: View, *, other: Sample | None = None, side: str = "a"
) -> Scene:
    """Return the scene of ``view``. What the ``other`` sample lacks is marked as a difference."""
    return scene_of(Marks(Window(sample, view), side, other))


def scene_of(marks: Marks, predictions: Predictions | None = None) -> Scene:
    window = marks.window
    dense, sparse = tables(window, marks)
    toolbar = window.paging.toolbar(prefers_tree=predictions is not None)
    shows_tree = toolbar["pane"] == "tree" and window.sample.walks is None
    return {
        "toolbar": toolbar,
        "overview": overview(window, marks),
        "diagram": diagram(window, marks),
        "tree": seed_tree(marks, predictions) if shows_tree else None,
        "walks": walk_table(marks),
        "rows": table_rows(window, marks),
        "dense": dense,
        "sparse": sparse,
        "links": link_table(marks, predictions),
        "inspector": inspector(window, marks),
    }
