"""Everything the panes show, as the browser receives it: scenes, findings and a comparison."""

from collections.abc import Collection, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from workbench.checks.models.predictions import Predictions
from workbench.engine.samples import Sample
from workbench.findings import Diagnostic, Fix, Report
from workbench.views.comparing import shown_comparison
from workbench.views.scene import View, scene_of
from workbench.views.scene.marks import Marks, finding_key
from workbench.views.scene.paging import Paging
from workbench.views.scene.types import FindingCard, FixButton, Screen, ShownSide
from workbench.views.scene.values import clip
from workbench.views.scene.window import Window

MAX_FINDINGS = 30


class Side(NamedTuple):
    """A sample to show, or the last good one when ``report`` is a refusal."""

    sample: Sample | None
    report: Report
    stale: bool = False
    title: str = ""
    predictions: Predictions | None = None


def paging_of(sides: Sequence[Side], view: View) -> Paging:
    return Paging(tuple(side.sample for side in sides if side.sample is not None), view)


def compared(sides: Sequence[Side]) -> list[Sample]:
    """Return the two samples whose differences are marked, or none."""
    samples = [side.sample for side in sides if side.sample is not None and not side.stale]
    return samples if len(samples) == 2 else []


def build_screen(
    sides: Sequence[Side],
    view: View,
    settable: Collection[str] = (),
    mode: Literal["edit", "view", "page"] = "view",
) -> Screen:
    """Return one side, or two compared. A fix gets a button if its settings are ``settable``."""
    paging, pair, shown, every_marks = paging_of(sides, view), compared(sides), [], []
    for name, side in zip("ab", sides, strict=False):
        shown.append(own := _side(side, name, settable if side is sides[-1] else ()))
        if side.sample is None:
            continue
        other = pair[name == "a"] if pair else None
        marks = Marks(
            Window(side.sample, view, paging), name, other, None if side.stale else side.report
        )
        every_marks.append(marks)
        if paging.part_of(side.sample) is None:
            along = f" along {paging.lead.edge_type.relation}" * (
                paging.lead.number < len(side.sample.hops)
            )
            own["absent"] = f"This sample has no hop {paging.lead.number + 1}{along}."
        else:
            own["scene"] = scene_of(marks, side.predictions)
    screen: Screen = {
        "mode": mode,
        "sides": shown,
        "comparison": shown_comparison(*every_marks) if pair else None,
        "sought": view.sought,
        "found": "",
        "missing": "",
        "update": 0,
    }
    return _as_bytes(screen)


def _side(side: Side, name: str, settable: Collection[str]) -> ShownSide:
    listed, left = side.report.diagnostics[:MAX_FINDINGS], len(side.report) - MAX_FINDINGS
    return {
        "title": side.title,
        "stale": side.stale,
        "scene": None,
        "absent": "",
        "findings": [
            _finding(found, "" if side.stale else finding_key(name, place), settable)
            for place, found in enumerate(listed)
        ],
        "verdict": f"{side.report._summary()}.",
        "scope": [f"{left:,} more are in the report."] * (left > 0) + side.report._scope(),
    }


def _finding(diagnostic: Diagnostic, key: str, settable: Collection[str]) -> FindingCard:
    def button(fix: Fix) -> FixButton:
        applies = bool(fix.settings) and all(name in settable for name in fix.settings)
        return {"label": fix.label, "code": clip(fix.code, 2000), "applies": applies}

    return {
        "key": key,
        "code": diagnostic.code,
        "severity": diagnostic.severity,
        "message": clip(diagnostic.message, 2000),
        "cause": clip(diagnostic.cause, 2000),
        "quote": diagnostic.evidence.quote,
        "fixes": [button(fix) for fix in diagnostic.fixes],
    }


def _as_bytes(value: Any) -> Any:
    """Replace each array by its dtype and bytes. JSON numbers would round past 2**53."""
    if isinstance(value, np.ndarray):
        little = value.astype(value.dtype.newbyteorder("<"))
        return {"dtype": value.dtype.name, "bytes": little.tobytes()}
    if isinstance(value, dict):
        return {key: _as_bytes(item) for key, item in value.items()}
    return [_as_bytes(item) for item in value] if isinstance(value, list | tuple) else value
