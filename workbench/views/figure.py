"""The panes as a matplotlib figure, drawn from the same scene as the widget."""

import base64
import io
import textwrap
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from matplotlib.figure import Figure

from workbench.engine import Sample
from workbench.engine.comparison import compare
from workbench.findings import Report, refusal
from workbench.graph.ids import EdgeTypeName
from workbench.views.palette import INK, QUIET, SEVERITIES
from workbench.views.scene import View, scene_of
from workbench.views.scene.marks import Marks
from workbench.views.scene.window import Window
from workbench.views.screen import Side, paging_of
from workbench.views.sketch import LINE, WIDTH, Sketch

_PIXELS_PER_INCH = 96


class SampleFigure(Figure):
    """A figure that displays itself in a notebook, with no pyplot state to leak."""

    def _repr_png_(self) -> bytes:
        with warnings.catch_warnings():  # a name's script may be missing from the font
            warnings.filterwarnings("ignore", "Glyph .* missing")
            self.savefig(buffer := io.BytesIO(), format="png", dpi=_PIXELS_PER_INCH)
        return buffer.getvalue()


def plot_sample(sample: Sample, hop: int, edge_type: EdgeTypeName | None) -> Figure:
    if not -len(sample.hops) <= hop < len(sample.hops):
        message = f"hop is {hop}, but the sample's hops are 0 to {len(sample.hops) - 1}."
        raise refusal("invalid-argument", message, argument="hop")
    whole = sample.hops[hop]
    number = (
        None if edge_type is None else sample.graph.edge_types.index(whole[edge_type].edge_type)
    )
    return _figure([Side(sample, sample.report)], View(whole.number, number))


def picture(sides: Sequence[Side], view: View) -> str:
    """Return the PNG that a widget's output carries, in base64. A palette keeps notebooks small."""
    from PIL import Image

    image = Image.open(io.BytesIO(_figure(sides, view)._repr_png_())).convert("RGB")
    small = image.quantize(128, method=Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE)
    small.save(buffer := io.BytesIO(), format="png")
    return base64.b64encode(buffer.getvalue()).decode()


def _figure(sides: Sequence[Side], view: View) -> SampleFigure:
    view = replace(view, pane="rows", line_length=44)
    figure = SampleFigure(facecolor="white", dpi=_PIXELS_PER_INCH)
    axes = figure.add_axes((0, 0, 1, 1))
    sketch, y, paging = Sketch(axes), 6.0, paging_of(sides, view)
    samples = [side.sample for side in sides if side.sample is not None and not side.stale]
    if len(samples) == 2:
        y = _paragraph(sketch, y, compare(*samples).verdict, color=INK, weight="bold") + 8
    for name, side in zip("ab", sides, strict=False):
        if side.sample is not None and paging.part_of(side.sample) is not None:
            other = next((s for s in samples if s is not side.sample), None)
            title = f"{side.title}  " if side.title else ""
            title += "Stale graph" if side.stale else "Graph"
            scene = scene_of(Marks(Window(side.sample, view, paging), name, other))
            y = sketch.scene(scene, y, title)
        y = _findings(sketch, y, side.report) + 6
    figure.set_size_inches(WIDTH / _PIXELS_PER_INCH, y / _PIXELS_PER_INCH)
    axes.set(xlim=(0, WIDTH), ylim=(y, 0))
    axes.set_axis_off()
    return figure


def _findings(sketch: Sketch, y: float, report: Report) -> float:
    for diagnostic in report.diagnostics[:4]:
        text = f"{diagnostic.severity} {diagnostic.code}: {diagnostic.message}"
        y = _paragraph(sketch, y, text, color=SEVERITIES[diagnostic.severity], weight="bold")
        quote = diagnostic.evidence.quote
        said = f" {quote[0]} says: {quote[1]}" if quote else ""
        y = _paragraph(sketch, y, diagnostic.cause + said, color=QUIET)
    return (
        _paragraph(sketch, y, f"and {len(report) - 4} more", color=QUIET) if len(report) > 4 else y
    )


def _paragraph(sketch: Sketch, y: float, text: str, **style: Any) -> float:
    for line in textwrap.wrap(text, 135, max_lines=4):
        sketch.text(14, y + LINE / 2, line, **style)
        y += LINE
    return y
