"""Does the batch give away what the model is asked to predict?"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from workbench.checks.auditing.context import Audit, FaultyEdges, HopPart, Unchecked
from workbench.checks.auditing.eligibility import edge_and_seed_times
from workbench.checks.auditing.quotas import Quota, drawn_quotas
from workbench.checks.auditing.reverses import reverses_of, unknown_reverses
from workbench.checks.matching import PairIndex, edge_index
from workbench.engine.pairs import Pairs
from workbench.engine.request import INDUCED
from workbench.findings import Diagnostic, Fix, finding
from workbench.findings.words import listing, plural
from workbench.graph.arrays import Array, cells, pointers
from workbench.graph.attributes import compare_times
from workbench.graph.core import spell_node
from workbench.graph.ids import EdgeType

Way = Literal["itself", "reversed", "reverse_type"]
WAYS: dict[Way, str] = {
    "itself": "as given",
    "reversed": "reversed",
    "reverse_type": "under the reverse edge type",
}
_DEDUPLICATE = Fix(
    "Keep one edge for each pair, before the graph and its reverse edges are built",
    "src, dst = torch.stack([src, dst]).unique(dim=1)",
)


class Route(NamedTuple):
    """One way for the pairs of ``source`` to show among the edges of another type, or their own."""

    way: Way
    source: EdgeType
    src: Array
    dst: Array


def routes(pairs: Pairs, into: EdgeType, reverses: Mapping[EdgeType, EdgeType]) -> Iterator[Route]:
    """Yield the pairs as they would stand among the edges of type ``into``."""
    for source, (src, dst) in pairs.items():
        if source == into:
            yield Route("itself", source, src, dst)
            if into.src == into.dst:
                yield Route("reversed", source, dst, src)
        elif reverses.get(source) == into:
            yield Route("reverse_type", source, dst, src)


def _hits(part: HopPart, route: Route) -> Array:
    """Whether each edge is one of the route's pairs. Most are ruled out by one end alone."""
    is_source = np.zeros(part.edges.shape[0], bool)
    is_source[route.src] = True
    hits = is_source[part.src]
    if hits.any():
        hits[hits] = PairIndex(route.src, route.dst).holds(part.src[hits], part.dst[hits])
    return hits


def held_out_edges(part: HopPart) -> Array:
    request = part.audit.request
    found = [
        _hits(part, route) for route in routes(request.held_out, part.type, reverses_of(part.audit))
    ]
    return np.any([np.zeros(len(part.row), bool), *found], axis=0)


class Leak:
    """The edges that give pairs away, and which pairs, by which way."""

    def __init__(self) -> None:
        self.masks: dict[HopPart, Array] = {}
        self.pairs: dict[Way, set[tuple[EdgeType, int, int]]] = {}

    def add(self, part: HopPart, route: Route, hits: Array) -> None:
        if hits.any():
            self.masks[part] = self.masks.get(part, False) | hits
            src, dst = part.src[hits].tolist(), part.dst[hits].tolist()
            ends = zip(*((src, dst) if route.way == "itself" else (dst, src)), strict=True)
            self.pairs.setdefault(route.way, set()).update((route.source, *end) for end in ends)

    def have_copies(self) -> Array:
        """Whether the graph holds each leaking edge's pair more than once."""
        places = {part: part.places[mask] for part, mask in self.masks.items()}
        copies = [part.index.copies(at[at >= 0]) for part, at in places.items()]
        return np.concatenate(copies) > 1

    def finding(
        self, code: str, pairs: Pairs, noun: str, cause: str, fixes: list[Fix]
    ) -> Diagnostic:
        faulty, count = FaultyEdges(self.masks.items()), len(set().union(*self.pairs.values()))
        total = sum(len(np.unique(np.c_[src, dst], axis=0)) for src, dst in pairs.values())
        ways = {way: len(self.pairs[way]) for way in WAYS if way in self.pairs}
        evidence: dict[str, Any] = {**faulty.evidence(ways=ways, total=total), "count": count}
        how = listing([f"{number:,} {WAYS[way]}" for way, number in ways.items()])
        return finding(
            code,
            f"The batch holds {count:,} of {plural(total, noun)} ({how}){faulty.example()}.",
            cause=cause,
            fixes=fixes,
            **evidence,
        )


def target_leaks(audit: Audit) -> Iterator[Diagnostic | Unchecked]:
    request = audit.request
    yield from unknown_reverses(audit, request.targets)
    leak = _leak(audit, request.targets, _gives_away)
    if not leak.masks:
        return
    cause = "The model sees the edges that it is asked to predict, so its score flatters it."
    fixes, copied = _remedies(audit, leak), leak.have_copies()
    if audit.timed:
        cause += " Edges before the seed's time were taken for history, and not counted."
    elif copied.any():
        cause += (
            f" {'These' if copied.all() else 'Some of these'} pairs have parallel copies in "
            "the graph, and leaving a target out by its edge id leaves its copies in."
        )
        if request.exclude_targets != "reverse":
            fixes.append(_DEDUPLICATE)
        else:  # the sampler excludes them already, so the copies are the likely cause
            fixes = [_DEDUPLICATE] if copied.all() else [_DEDUPLICATE, *fixes]
    yield leak.finding("target-leak", request.targets, "target edge", cause, fixes)


def excluded_edges(audit: Audit) -> Iterator[Diagnostic]:
    excluded, leak = audit.request.excluded, Leak()
    for part in (part for part in audit.drawn if part.type in excluded):
        route = Route("itself", part.type, *excluded[part.type])
        leak.add(part, route, _hits(part, route))
    if leak.masks and not audit.has_found("target-leak"):
        cause = "They were to be left out. Excluding by edge id leaves their parallel copies in."
        fixes = [Fix("Exclude by node pair, or deduplicate the graph")]
        yield leak.finding("target-leak", excluded, "excluded edge", cause, fixes)


def _leak(audit: Audit, pairs: Pairs, tells: Callable[[Quota, Route], Array]) -> Leak:
    """Collect the edges that are one of ``pairs``, in any way, and that give something away."""
    leak = Leak()
    for quota in drawn_quotas(audit):
        for route in routes(pairs, quota.part.type, reverses_of(audit)):
            if (hits := _hits(quota.part, route)).any():
                leak.add(quota.part, route, hits & tells(quota, route))
    return leak


def _gives_away(quota: Quota, route: Route) -> Array:
    """Whether an edge, if it is a target's pair, tells that target's own seeds the answer."""
    part, audit = quota.part, quota.audit
    telling = np.ones(len(part.row), bool)
    if (roots := audit.batch.nodes[part.near].roots) is not None:
        root = roots[part.rows.frontier][part.row]
        seeds = audit.request.seeds
        ids = np.concatenate([*seeds.values()])[root]
        types = np.repeat([*seeds], [len(column) for column in seeds.values()])[root]
        telling = (ids == part.src) & (types == part.type.src)
        telling |= (ids == part.dst) & (types == part.type.dst)
    if quota.times is not None and part.real.any():
        order = compare_times(*edge_and_seed_times(quota))
        telling &= (order >= (1 if _asked_a_tick_early(audit, route.source) else 0)) | ~part.real
    return telling


def _asked_a_tick_early(audit: Audit, edge_type: EdgeType) -> bool:
    """Whether the seeds' times are the targets' less 1. An edge at such a time is history too."""
    edges, seed_times = audit.graph.edge_sets[edge_type], audit.request.seed_times or {}
    if edges.times is None or edges.times.dtype.kind != "i" or edge_type.src not in seed_times:
        return False
    index = edge_index(edges, "out", timed=True)
    places = np.unique(index.find(*audit.request.targets[edge_type]))
    places = places[places >= 0]
    owners, columns = cells(pointers(index.copies(places)))
    ids = index.positions(places[owners] + columns)
    seeds, times = audit.request.seeds[edge_type.src], seed_times[edge_type.src]
    asked = set(zip(seeds.tolist(), times.tolist(), strict=True))
    events = list(zip(edges.src[ids].tolist(), edges.times[ids].tolist(), strict=True))
    return sum((node, time - 1) in asked for node, time in events) > sum(e in asked for e in events)


def _remedies(audit: Audit, leak: Leak) -> list[Fix]:
    rules = audit.request.convention
    fixes = [
        Fix("Keep the targets and their reverses out of the batch", rules.excludes_targets_with)
    ]
    if audit.timed and rules.includes_seed_time:
        fixes.insert(0, Fix("Ask just before each target's time", "edge_label_time = time - 1"))
    if "itself" not in leak.pairs:
        fixes[-1] = Fix("Keep the reverses of the targets out too", rules.excludes_targets_with)
    return fixes


def held_out_leaks(audit: Audit) -> Iterator[Diagnostic | Unchecked]:
    request = audit.request
    yield from unknown_reverses(audit, request.held_out)
    leak = _leak(audit, request.held_out, lambda quota, _: ~_is_history(quota))
    if leak.masks:
        cause = (
            "Edges kept for validation or test carry messages, so those scores flatter the model."
        )
        fixes = [
            Fix("Sample from a graph without the held-out edges and their reverses"),
            Fix("Find how they got in", "wb.audit_split(train, val, test)"),
        ]
        yield leak.finding("held-out-leak", request.held_out, "held-out edge", cause, fixes)


def _is_history(quota: Quota) -> Array:
    """Whether an edge is before its seed's time, and its pair meets again from that time on."""
    part = quota.part
    if quota.times is None or not part.real.any():
        return np.zeros(len(part.row), bool)
    index, (own, bound) = (
        edge_index(part.edges, part.direction, timed=True),
        edge_and_seed_times(quota),
    )
    places = index.find(part.centers, part.neighbors).clip(0)
    last = np.asarray(part.edges.times)[index.positions(places + index.copies(places) - 1)]
    return part.real & (compare_times(own, last) < 0) & (compare_times(last, bound) >= 0)


def held_out_nodes(audit: Audit) -> Iterator[Diagnostic]:
    for node_type, held in audit.request.held_out_nodes.items():
        table = audit.batch.nodes[node_type]
        if not (inside := np.isin(table.ids, held)).any():
            continue
        nodes = np.unique(table.ids[inside])
        # A subgraph that does not name its seeds is read as if every node were one.
        has_seeds = audit.request.scheme != INDUCED or table.num_seeds < len(table.ids)
        seeds = int(np.isin(nodes, table.ids[: table.num_seeds]).sum()) if has_seeds else 0
        code = "data = data.subgraph(~held_out_mask)  # DGL: graph.subgraph(~held_out_mask)"
        yield finding(
            "held-out-leak",
            f"The batch holds {plural(len(nodes), 'held-out node')}"
            f"{f' ({seeds:,} among its seeds)' if seeds else ''}: "
            f"{listing([spell_node(audit.graph, node_type, node) for node in nodes])}.",
            cause="The model trains on their features and edges, so it has seen them before.",
            fixes=[Fix("Train on the subgraph without them, which numbers the nodes anew", code)],
            argument="held_out_nodes",
            node_type=node_type,
            nodes=nodes,
        )
        return
