"""Splits of edges: find the pairs that stand on both sides, and tell their causes apart."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from workbench.checks.auditing.labels import false_negative_finding
from workbench.checks.auditing.leaks import routes
from workbench.checks.matching import PairIndex
from workbench.checks.splits.causes import CAUSES
from workbench.checks.splits.events import audit_events, have_times, late_events
from workbench.checks.splits.parts import SplitPart
from workbench.engine import pairs as edge_sets
from workbench.engine.pairs import Pairs, count_pairs, union
from workbench.findings import Diagnostic, Report, finding
from workbench.findings.words import listing, plural
from workbench.graph.arrays import Array
from workbench.graph.core import Graph
from workbench.graph.ids import EdgeType

Reverses = Mapping[EdgeType, EdgeType]


class Overlap(NamedTuple):
    """The targets of one part and edge type that one cause gives away."""

    cause: str
    part: SplitPart
    edge_type: EdgeType
    pairs: Array
    through: EdgeType


def audit_pairs(parts: list[SplitPart], reverse_types: Any) -> Report:
    every_edge = union(pairs for part in parts for pairs in (part.messages, part.targets))
    types = Graph.from_edges(dict.fromkeys(every_edge, ([], [])))
    reverses = edge_sets.reverse_types(types, reverse_types)
    late = [*late_events(parts)] if have_times(parts) else []
    if have_times(parts) and not late and _time_passes(parts):
        return audit_events(parts)
    parts = [_without_class_zero(part, every_edge) for part in parts]
    by_cause: dict[str, list[Overlap]] = {}
    for overlap in _overlaps(parts, reverses, every_edge):
        by_cause.setdefault(overlap.cause, []).append(overlap)
    found = [_leak(overlaps, parts[0]) for overlaps in by_cause.values()]
    found += _false_negatives(parts, every_edge)
    unchecked = dict(_unchecked(parts, reverses, types))
    return Report(
        [*found, *late],
        checked=_checked(parts),
        unchecked=unchecked,
        subjects=["the split of the edges"],
    )


def _time_passes(parts: list[SplitPart]) -> bool:
    """A column that holds one time throughout orders nothing."""
    return len({time for p in parts for t in p.times.values() for time in np.unique(t)[:2]}) > 1


def _among(pair: tuple[Array, Array], pairs: tuple[Array, Array] | None) -> Array:
    """Whether each pair is one of ``pairs``. Ids may be any integers."""
    if pairs is None:
        return np.zeros(len(pair[0]), bool)
    columns = [*pairs, *pair]
    if any(len(ids) and not 0 <= ids.min() <= ids.max() < 2**31 for ids in columns):
        known = np.unique(np.concatenate(columns))
        columns = [known.searchsorted(ids) for ids in columns]
    return PairIndex(columns[0], columns[1]).holds(columns[2], columns[3])


def _without_class_zero(part: SplitPart, every_edge: Pairs) -> SplitPart:
    """Where every pair labelled 0 is an edge, 0 is a class of edges and marks no negative."""
    classes = {
        edge_type: pair
        for edge_type, pair in part.negatives.items()
        if len(pair[0]) > 1 and _among(pair, every_edge.get(edge_type)).all()
    }
    negatives = {t: pair for t, pair in part.negatives.items() if t not in classes}
    return replace(part, targets=union([part.targets, classes]), negatives=negatives)


def _overlaps(parts: list[SplitPart], reverses: Reverses, every_edge: Pairs) -> Iterator[Overlap]:
    """A part's targets must be in no message edge so far, and no target of an earlier part."""
    seen: Pairs = {}
    for part in parts:
        seen = union([seen, part.messages])
        for edge_type, (src, dst) in part.targets.items():
            unexplained = np.ones(len(src), bool)
            for into in sorted(seen, key=lambda other: other != edge_type):
                for route in routes({edge_type: (src, dst)}, into, reverses):
                    hits = unexplained & _among((route.src, route.dst), seen[into])
                    if hits.any():
                        cause: str = route.way
                        if cause == "itself" and hits.all() and _shares_targets(parts, part, into):
                            cause = "shared"
                        elif cause == "reversed" and not part.labelled:
                            cause = "either"
                        elif cause == "reversed" and _directed(every_edge[into]):
                            cause = "mutual"
                        yield Overlap(cause, part, edge_type, np.c_[src[hits], dst[hits]], into)
                        unexplained &= ~hits
        seen = union([seen, part.targets])


def _shares_targets(parts: list[SplitPart], part: SplitPart, edge_type: EdgeType) -> bool:
    """Targets set apart from the training messages come back among the next part's messages."""
    sizes = [len(p.messages[edge_type][0]) for p in parts[:2] if edge_type in p.messages]
    return part is parts[0] and sizes[-1] <= sizes[0]


def _directed(edges: tuple[Array, Array]) -> bool:
    return bool(_among(edges[::-1], edges).mean() < 0.9)


def _leak(overlaps: list[Overlap], train: SplitPart) -> Diagnostic:
    """Say one cause once: as a leak of held-out edges if it is one, else of training targets."""
    held_out = [overlap for overlap in overlaps if overlap.part is not train]
    first, cause = (held_out or overlaps)[0], CAUSES[overlaps[0].cause]
    counts: dict[str, int] = {}
    shares = {}
    for overlap in overlaps:
        name, total = overlap.part.name, count_pairs(overlap.part.targets)
        counts[name] = counts.get(name, 0) + len(overlap.pairs)
        shares[name] = f"{counts[name]:,} of {plural(total, f'{name} edge')}"
    fields = {"forward": first.edge_type, "backward": first.through}
    return finding(
        "held-out-leak" if held_out else "target-leak",
        f"{listing(shares.values())} to predict {cause.what.format(**fields)}, "
        f"such as {train.spell(first.edge_type, *first.pairs[0])}.",
        severity=cause.severity,
        cause=cause.why,
        fixes=[replace(fix, code=fix.code.format(**fields)) for fix in cause.fixes],
        argument=first.part.name,
        edge_type=first.edge_type,
        edges=np.concatenate(
            [o.pairs for o in held_out or overlaps if o.edge_type == first.edge_type]
        ),
        count=sum(len(overlap.pairs) for overlap in held_out or overlaps),
        details={"cause": cause.name, "counts": counts},
    )


def _false_negatives(parts: list[SplitPart], every_edge: Pairs) -> Iterator[Diagnostic]:
    negatives = union(part.negatives for part in parts)
    false = {t: np.c_[pair][_among(pair, every_edge.get(t))] for t, pair in negatives.items()}
    if count := sum(map(len, false.values())):
        edge_type = max(false, key=lambda t: len(false[t]))
        total = count_pairs(negatives)
        example = parts[0].spell(edge_type, *false[edge_type][0])
        yield false_negative_finding(edge_type, false[edge_type], count, total, example)


def _checked(parts: list[SplitPart]) -> Iterator[str]:
    for part in parts:
        if count := count_pairs(part.targets):
            others = "its message edges" if part is parts[0] else "every edge seen before them"
            yield f"{plural(count, f'{part.name} edge')} against {others}"
    yield "each as given, reversed and under its reverse type"
    if count := sum(count_pairs(part.negatives) for part in parts):
        yield f"{plural(count, 'negative')} against every edge"


def _unchecked(
    parts: list[SplitPart], reverses: Reverses, types: Graph
) -> Iterator[tuple[str, str]]:
    if not parts[0].labelled:
        yield "training targets", "train does not set them apart from its message edges"
    for edge_type in dict.fromkeys(t for part in parts for t in part.targets if t not in reverses):
        if others := [t for t in types.edge_types if t[::2] == edge_type[::-2]]:
            yield f"reverses of {edge_type}", f"if {others[0]} holds them, pass reverse_types"
