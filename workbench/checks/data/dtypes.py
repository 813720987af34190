"""Dtypes that a model will refuse, and casts that lost something of use."""

from collections.abc import Iterator

import numpy as np

from workbench.checks.data.rows import TensorRows
from workbench.findings import Diagnostic, Fix, finding
from workbench.findings.words import plural
from workbench.graph.arrays import Array

_ROUNDED_TIMES = "Events that are close in time get one time, so their order is lost."
_WHOLE_TIMES = Fix("Keep times in int64 from where they are read")


def unusual_dtypes(rows: TensorRows) -> Iterator[Diagnostic]:
    """The model is not at hand and may cast them itself, so most of these are notes."""
    dtype, name = rows.values.dtype, rows.carried.name
    evidence = rows.evidence(np.empty(0, int), dtype=dtype.name)
    if rows.use == "features" and dtype == np.float64:
        yield finding(
            "data-dtype",
            f"{rows.label} is float64, which a float32 model refuses.",
            severity="note",
            cause="NumPy and pandas make float64, and torch's layers are float32 by default.",
            fixes=[Fix("Cast it once, in the graph", f"{name} = {name}.float()")],
            **evidence,
        )
    elif rows.use == "labels" and dtype in (np.int8, np.int16, np.int32):
        yield finding(
            "data-dtype",
            f"{rows.label} is {dtype}, but cross_entropy and nll_loss take int64 classes.",
            severity="note",
            fixes=[Fix("Cast it once, in the graph", f"{name} = {name}.long()")],
            **evidence,
        )
    elif rows.use == "times" and dtype == np.float32 and (step := _step(rows.values)) > 1:
        yield finding(
            "data-dtype",
            f"{rows.label} is float32, which rounds times this large to multiples of {step:g}.",
            cause=_ROUNDED_TIMES,
            fixes=[_WHOLE_TIMES],
            **evidence,
        )


def _step(values: Array) -> float:
    """Return the gap between the largest value and the next that its dtype holds."""
    return float(np.spacing(np.abs(values).max(initial=0)))


def lossy_cast(
    rows: TensorRows, positions: Array, values: Array, true: Array
) -> tuple[Diagnostic, Array] | None:
    """Judge the rows that a cast changed. Return the finding, and which of them it is about."""
    if values.dtype.kind == "f":
        overflowed = np.isinf(values) & np.isfinite(true)
    else:
        overflowed = (np.abs(values.astype(float) - true) > 1) & (values.dtype != bool)
    is_whole = true.dtype.kind in "iu"
    if overflowed.any():
        harmed, verb, cause = overflowed, "overflowed", f"{values.dtype} cannot hold that value."
        fix = Fix(f"Keep it in {true.dtype}, or scale it down before the cast")
    elif rows.use == "times" and (is_whole or np.abs(values - true).max() >= 1):
        harmed, verb, cause, fix = (
            np.ones_like(overflowed),
            "was rounded",
            _ROUNDED_TIMES,
            _WHOLE_TIMES,
        )
    elif rows.use == "labels" and values.dtype.kind in "iu" and np.isfinite(true).all():
        harmed, verb, cause = values != true, "was rounded", "A cast to integers drops fractions."
        fix = Fix(f"Keep it in {true.dtype}")
    else:
        return None
    which = np.flatnonzero(harmed.any(axis=1))
    row, column = which[0], harmed[which[0]].argmax()
    found = finding(
        "data-dtype",
        f"{rows.label} {verb} in {plural(len(which), 'row')} when it was cast to {values.dtype}: "
        f"{rows.spell(int(positions[row]))} has {values[row, column].item()} "
        f"for {true[row, column].item()}.",
        severity="error" if overflowed.any() else "warning",
        cause=cause,
        fixes=[fix],
        **rows.evidence(positions[which], dtype=values.dtype.name),
    )
    return found, which
