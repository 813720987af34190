"""Splits by time. There a pair may meet again, and its earlier meetings are history, not a leak."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from workbench.checks.splits.parts import SplitPart
from workbench.engine.pairs import count_pairs, union
from workbench.findings import Diagnostic, Fix, Report, finding
from workbench.findings.words import listing, plural
from workbench.graph.arrays import Array
from workbench.graph.attributes import compare_times
from workbench.graph.ids import EdgeType

_BY_TIME = Fix("Cut the events at two times", "train, val, test = data.train_val_test_split()")


def have_times(parts: Sequence[SplitPart]) -> bool:
    """Whether every edge has a time. A labelled part's times are those of its messages only."""
    return all(not p.labelled and p.times.keys() == {*p.messages, *p.targets} for p in parts)


def _times(part: SplitPart) -> Array:
    return np.concatenate([*part.times.values()])


def late_events(parts: Sequence[SplitPart]) -> Iterator[Diagnostic]:
    for early, late in combinations(
        [part for part in parts if part.times and len(_times(part))], 2
    ):
        times, start = _times(early), _times(late).min(keepdims=True)
        if count := int((compare_times(times, start.repeat(len(times))) > 0).sum()):
            yield finding(
                "future-edge",
                f"{count:,} of {plural(len(times), f'{early.name} edge')} are later than the first "
                f"{late.name} edge, at time {start[0]}.",
                severity="warning",
                cause="The split is not by time, so the model learns from the future.",
                fixes=[_BY_TIME],
                argument=early.name,
                count=count,
            )
            return


def audit_events(parts: Sequence[SplitPart]) -> Report:
    """Audit parts that follow each other in time. Only at a cut can an event fall on both sides."""
    found = [d for early, late in combinations(parts, 2) for d in _on_both_sides(early, late)]
    sizes = [f"{count_pairs(union([p.messages, p.targets])):,} {p.name}" for p in parts]
    return Report(
        found[:1],
        checked=[f"{listing(sizes)} events are in order of time", "no event is in two parts"],
        unchecked={"the batches": "each must hold only the past; audit_loader checks that"},
        subjects=["the split by time"],
    )


def _events(part: SplitPart, edge_type: EdgeType, time: Array) -> set[tuple[int, int]]:
    src, dst = union([part.messages, part.targets])[edge_type]
    then = part.times[edge_type] == time
    return set(zip(src[then].tolist(), dst[then].tolist(), strict=True))


def _on_both_sides(early: SplitPart, late: SplitPart) -> Iterator[Diagnostic]:
    for edge_type in (t for t, times in late.times.items() if t in early.times and len(times)):
        cut = late.times[edge_type].min()
        if twice := sorted(_events(early, edge_type, cut) & _events(late, edge_type, cut)):
            yield finding(
                "held-out-leak",
                f"{early.name} and {late.name} share {plural(len(twice), 'event')} at time {cut}, "
                f"such as {early.spell(edge_type, *twice[0])}.",
                cause="The cut lies within one instant, whose events are on both sides.",
                fixes=[
                    Fix("Put all events of one time on one side", "train, rest = t <= cut, t > cut")
                ],
                argument=late.name,
                edge_type=edge_type,
                edges=twice,
                details={"cause": "one instant"},
            )
