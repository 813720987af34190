"""Everything the panes show, as the browser receives it: scenes, findings and a comparison."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from workbench.findings import Diagnostic, Fix, Report
from workbench.sampling import Sample
from workbench.sampling.comparison import compare
from workbench.views.scene import View, build_scene
from workbench.views.scene.marks import finding_key
from workbench.views.scene.values import clip

MAX_FINDINGS = 30


class Side(NamedTuple):
    """A sample to show, or the last good one when ``report`` is a refusal."""

    sample: Sample | None
    report: Report
    stale: bool = False
    title: str = ""


def build_screen(
    sides: Sequence[Side], view: View, settable: Collection[str] = ()
) -> dict[str, Any]:
    """Return one side, or two compared. A fix gets a button if its settings are ``settable``."""
    samples = [side.sample for side in sides if side.sample is not None and not side.stale]
    comparison = compare(*samples) if len(samples) == 2 else None
    drawn = []
    for name, side in zip("ab", sides, strict=False):
        other = None if comparison is None else samples[name == "a"]
        fixable = settable if side is sides[-1] else ()
        findings = [
            _finding(diagnostic, "" if side.stale else finding_key(name, position), fixable)
            for position, diagnostic in enumerate(side.report.diagnostics[:MAX_FINDINGS])
        ]
        scene = (
            None if side.sample is None else build_scene(side.sample, view, other=other, side=name)
        )
        scope = side.report._scope()
        drawn.append(
            {
                "title": side.title,
                "stale": side.stale,
                "scene": scene,
                "findings": findings,
                "verdict": f"{side.report._summary()}.",
                "scope": scope,
            }
        )
    facts = comparison and {
        "verdict": comparison.verdict,
        "facts": [list(f) for f in comparison.facts],
    }
    return _as_bytes({"sides": drawn, "comparison": facts})


def _finding(diagnostic: Diagnostic, key: str, settable: Collection[str]) -> dict[str, Any]:
    def button(fix: Fix) -> dict[str, Any]:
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
