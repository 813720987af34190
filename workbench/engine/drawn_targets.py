"""Warn of a link batch that holds its own targets, which the model can then simply read off."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from workbench.engine.eligibility import bisect
from workbench.engine.hop import Hop
from workbench.engine.pairs import reversed_pairs, union
from workbench.engine.result import Sample
from workbench.findings import Diagnostic, Fix, finding
from workbench.findings.report import MAX_EVIDENCE
from workbench.findings.words import listing, plural
from workbench.graph.arrays import Array, pair_keys
from workbench.graph.attributes import compare_times, just_before
from workbench.graph.ids import EdgeType

_CAUSE = "The model can read the answer off its input, so its score flatters it."


def drawn_targets(sample: Sample) -> Iterator[Diagnostic]:
    """Yield at most one finding, whose ``places`` are each a hop, an edge type and a position."""
    request, graph = sample.request, sample.graph
    targets = union([request.targets, reversed_pairs(request.targets, request.reverses)])
    parts = [whole[t] for whole in sample.hops for t in whole if t in targets]
    leaks = {
        part: np.isin(_keys(sample, part.src, part.dst), _keys(sample, *targets[part.edge_type]))
        for part in parts
    }
    cause, fix = _CAUSE, Fix("Exclude the targets", 'exclude="reverse"', {"exclude": "reverse"})
    if request.seed_times is not None and any(map(np.any, leaks.values())):
        events = {edge_type: _event_times(sample, edge_type) for edge_type in request.targets}
        leaks = {part: hits & _is_event(sample, part, events) for part, hits in leaks.items()}
        cause, fix = _too_late(sample, events)
    found = [(part, np.flatnonzero(hits)) for part, hits in leaks.items() if hits.any()]
    if not found:
        return
    places = [(part, int(at)) for part, positions in found for at in positions[:MAX_EVIDENCE]]
    count, (first, positions) = sum(len(positions) for _, positions in found), found[0]
    named = dict.fromkeys(_spell(part, at) for part, at in places[:20])
    yield finding(
        "target-leak",
        f"The batch holds its targets, or their reverses, in {plural(count, 'edge')}: "
        f"{listing([*named][:3] + ['others'] * (len(named) > 3))}.",
        severity="warning",
        cause=cause,
        fixes=[fix],
        argument="exclude" if request.seed_times is None else "seed_times",
        hop=first.number,
        edge_type=first.edge_type,
        edges=np.stack([first.src[positions], first.dst[positions]], axis=1),
        edge_ids=np.asarray(first.edge_ids)[positions],
        count=count,
        details={
            "places": [
                [part.number, graph.edge_types.index(part.edge_type), at]
                for part, at in places[:MAX_EVIDENCE]
            ]
        },
    )


def _keys(sample: Sample, src: Array, dst: Array) -> Array:
    return pair_keys(src, dst, sample.graph.num_nodes)


def _spell(part: Hop, position: int) -> str:
    graph, edge_id = part.graph, np.asarray(part.edge_ids)[position]
    ends = []
    for node_type, ids in zip(part.edge_type[::2], (part.src, part.dst), strict=True):
        names = graph.node_sets[node_type].names
        ends.append(ids[position] if names is None else names[ids[position]])
    kind = part.edge_type.relation if len(graph.edge_types) > 1 else "edge"
    times = graph.edge_sets[part.edge_type].times
    when = "" if part.request.seed_times is None or times is None else f", time {times[edge_id]}"
    return f"{ends[0]} → {ends[1]} ({kind} {edge_id}{when})"


def _asked_at(sample: Sample, edge_type: EdgeType) -> Array:
    assert sample.links and sample.request.seed_times
    return sample.request.seed_times[edge_type.src][sample.links[edge_type].src_index]


def _event_times(sample: Sample, edge_type: EdgeType) -> tuple[Array, Array]:
    """Return the numbers of the targets that are in the graph, and the time of each.

    A pair may meet often. The target is its first meeting from the seed's time on, or its last.
    """
    edges, (src, dst) = sample.graph.edge_sets[edge_type], sample.request.targets[edge_type]
    ids = edges.between(src, dst, sample.request.direction)
    stored, times = _keys(sample, edges.src[ids], edges.dst[ids]), np.asarray(edges.times)[ids]
    order = np.lexsort((times, stored))
    stored, times, wanted = stored[order], times[order], _keys(sample, src, dst)
    low, high = (stored.searchsorted(wanted, side) for side in ("left", "right"))
    known, asked = np.flatnonzero(low < high), _asked_at(sample, edge_type)
    first = bisect(low, high, lambda rows, at: compare_times(times[at], asked[rows]) < 0)
    return known, times[np.minimum(first, high - 1)[known]]


def _is_event(sample: Sample, part: Hop, events: dict[EdgeType, tuple[Array, Array]]) -> Array:
    """Whether each edge is a target's own meeting, in the tree of one of that target's ends."""
    assert sample.links
    nodes, hits = sample.batch.nodes, np.zeros(part.num_edges, bool)
    roots = np.repeat(np.asarray(part.roots), np.diff(part.rows.indptr))
    times = np.asarray(sample.graph.edge_sets[part.edge_type].times)[part.edge_ids]
    for edge_type, (known, event_times) in events.items():
        if not len(known):
            continue
        own, owner = sample.links[edge_type], np.full(int(roots.max(initial=0)) + 1, -1)
        for node_type, local_ids in (
            (edge_type.src, own.src_index),
            (edge_type.dst, own.dst_index),
        ):
            trees = np.asarray(nodes[node_type].roots)[local_ids[known]]
            owner[trees[trees < len(owner)]] = np.flatnonzero(trees < len(owner))
        target = owner[roots]
        src, dst = own.src[known][target], own.dst[known][target]
        is_pair = (part.edge_type == edge_type) & (part.src == src) & (part.dst == dst)
        if part.edge_type in reversed_pairs({edge_type: (src, dst)}, sample.request.reverses):
            is_pair |= (part.src == dst) & (part.dst == src)
        hits |= (target >= 0) & is_pair & (compare_times(times, event_times[target]) == 0)
    return hits


def _too_late(sample: Sample, events: dict[EdgeType, tuple[Array, Array]]) -> tuple[str, Fix]:
    """The remedy is an earlier time. Excluding the pair would take its history away too."""
    request, earlier, is_past = sample.request, dict[Any, list[Any]](), False
    for edge_type, (known, times) in events.items():
        asked = _asked_at(sample, edge_type)
        bounds = just_before(times) if request.convention.includes_seed_time else times
        is_past = is_past or bool((compare_times(times, asked[known]) < 0).any())
        earlier[tuple(edge_type)] = listed = _listed(asked)
        for number, bound, is_early in zip(
            known, _listed(bounds), request.in_time(times, asked[known]), strict=True
        ):
            listed[number] = bound if is_early else listed[number]
    cause = f"{_CAUSE} An edge {request.time_bound} its seed's time is drawn."
    if is_past:
        cause += " A pair has no edge from its seed's time on, so its last is taken for the target."
    value = next(iter(earlier.values())) if len(earlier) == 1 else earlier
    code = f"seed_times={value!r}"
    return cause, Fix(
        "Ask before each target's own time", code if len(code) < 200 else "", {"seed_times": value}
    )


def _listed(times: Array) -> list[Any]:
    return (times.astype(str) if times.dtype.kind == "M" else times).tolist()
