"""Does an epoch hold each seed as often as it was given?"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from workbench.findings import Diagnostic, Fix, finding
from workbench.findings.words import listing, plural
from workbench.graph.arrays import Array

COVERAGE = "seeds lost or repeated"
"""This check, as a report lists it."""


def check_coverage(
    given: Array,
    seen: Array,
    *,
    cause: str,
    fixes: Iterable[Fix] = (),
    may_drop: int = 0,
    noun: str = "seed",
    span: str = "An epoch",
) -> list[Diagnostic]:
    """Compare two bags of ids. Up to ``may_drop`` may be missing, as with ``drop_last``."""
    ids, positions = np.unique(np.concatenate([given, seen]), return_inverse=True)
    wanted, got = (np.bincount(p, minlength=len(ids)) for p in np.split(positions, [len(given)]))
    repeated, lost = ids[got > wanted], ids[got < wanted]
    if np.maximum(wanted - got, 0).sum() <= may_drop:
        lost = lost[:0]
    faults = [
        f"{verb} {plural(len(some), noun)} ({listing(some)})"
        for verb, some in (("repeats", repeated), ("loses", lost))
        if len(some)
    ]
    if not faults:
        return []
    which: dict[str, Any] = {"nodes" if noun == "seed" else "rows": np.append(repeated, lost)}
    return [
        finding(
            "epoch-coverage",
            f"{span} {' and '.join(faults)}.",
            cause=cause,
            fixes=fixes,
            details={"repeated": repeated[:200].tolist(), "lost": lost[:200].tolist()},
            **which,
        )
    ]


def given_twice(ids: Array) -> list[Diagnostic]:
    """Warn about repeats among a loader's seeds, which may never meet in one batch."""
    distinct, counts = np.unique(ids, return_counts=True)
    if not len(repeated := distinct[counts > 1]):
        return []
    subject = f"Seed {repeated[0]} is" if len(repeated) == 1 else f"Seeds {listing(repeated)} are"
    return [
        finding(
            "duplicate-seeds",
            f"{subject} given more than once.",
            cause="Every epoch holds each copy, and each counts again in a loss.",
            fixes=[Fix("Drop the repeats", "seeds = pd.unique(seeds)")],
            argument="seeds",
            nodes=repeated,
        )
    ]
