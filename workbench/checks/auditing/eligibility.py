"""Edges that exist, but that their row may not draw: again, at weight 0, or from the future."""

from collections.abc import Iterator

import numpy as np

from workbench.checks.auditing.context import Audit, FaultyEdges
from workbench.checks.auditing.quotas import Quota, drawn_quotas
from workbench.engine.fanouts import ALL
from workbench.findings import Diagnostic, Fix, finding
from workbench.findings.words import plural
from workbench.graph.arrays import Array
from workbench.graph.attributes import compare_times


def repeated_edges(audit: Audit) -> Iterator[Diagnostic]:
    if faulty := FaultyEdges((quota.part, quota.surplus) for quota in drawn_quotas(audit)):
        yield finding(
            "repeated-edge",
            f"The batch repeats {plural(faulty.count, 'edge')} within a row{faulty.example()}.",
            cause="Without replacement a row draws each edge once. Parallel edges each count.",
            fixes=[
                Fix(
                    "If the sampler draws with replacement, say so",
                    "replace=True",
                    {"replace": True},
                )
            ],
            **faulty.evidence(),
        )


def zero_weight_edges(audit: Audit) -> Iterator[Diagnostic]:
    weighed = [quota for quota in drawn_quotas(audit) if quota.part.edges.weights is not None]
    rules = audit.request.convention
    if faulty := FaultyEdges((quota.part, _weightless(quota)) for quota in weighed):
        cause = "An edge of weight 0 has no chance, so the sampler may be ignoring the weights."
        if not audit.request.skips_zero_weights(faulty.first[0].fanout):
            cause += f" {rules.title} draws one only to fill a row that has no other edge left."
        yield finding(
            "zero-weight-edge",
            f"The batch holds {plural(faulty.count, 'edge')} of weight 0{faulty.example()}.",
            cause=cause,
            fixes=[Fix("Check that the weights reach the sampler, under the right name")],
            **faulty.evidence(),
        )


def _weightless(quota: Quota) -> Array:
    part = quota.part
    if not part.real.any():
        return part.real
    zero = part.real & (np.asarray(part.edges.weights)[quota.edge_ids(by_weight=True)] == 0)
    if zero.any() and not quota.request.skips_zero_weights(_likely_fanout(quota)):
        positive = np.bincount(quota.leaders[part.row[~zero]], minlength=len(part.nodes))
        left = positive[quota.leaders] < quota.available.likely - quota.removable
        zero &= (left & quota.sure)[part.row]
    return zero


def _likely_fanout(quota: Quota) -> int | None:
    """Where the fanout is unknown, it may be -1 if every row holds each of its edges once."""
    part = quota.part
    if part.fanout is not None or not quota.request.weighted:
        return part.fanout
    every = quota.available.eligible(ALL)
    whole = (every - quota.removable <= part.counts) & (part.counts <= every * quota.copies)
    return ALL if whole.all() else None


def future_edges(audit: Audit) -> Iterator[Diagnostic]:
    timed = {quota.part: quota for quota in drawn_quotas(audit) if quota.times is not None}
    rules, bound = audit.request.convention, audit.request.time_bound
    pairs = {part: edge_and_seed_times(quota) for part, quota in timed.items() if part.real.any()}
    if faulty := FaultyEdges(
        (p, p.real & ~audit.request.in_time(*times)) for p, times in pairs.items()
    ):
        part, edge = faulty.first
        own, seed = (times[edge] for times in pairs[part])
        cause = f"Under like={rules.name!r} an edge must be {bound} the time of the seed "
        cause += "that it descends from, in every hop."
        fixes = [Fix("Bound every hop by its seed's time, and sort each node's edges by time")]
        if not any(compare_times(*pairs[p])[mask].any() for p, mask in faulty):
            cause += " All of these are ties, which PyG allows."
            fixes = [Fix("If ties are meant, name that convention", 'like="pyg"', {"like": "pyg"})]
        yield finding(
            "future-edge",
            f"The batch holds {plural(faulty.count, 'edge')} from the future{faulty.example()}, "
            f"at time {own} for a seed at time {seed}.",
            cause=cause,
            fixes=fixes,
            **faulty.evidence(),
        )


def edge_and_seed_times(quota: Quota) -> tuple[Array, Array]:
    """Return each edge's own time, and the time that bounds it."""
    assert quota.times is not None and quota.part.edges.times is not None
    by_weight = quota.request.skips_zero_weights(_likely_fanout(quota))
    return quota.part.edges.times[quota.edge_ids(by_weight=by_weight)], quota.times[quota.part.row]
