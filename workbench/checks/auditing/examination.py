"""``audit``: run every check on one batch."""

from typing import Any

from workbench.batches import as_sample
from workbench.batches.reading import Claims
from workbench.checks.auditing.context import Audit
from workbench.checks.auditing.counts import check_counts
from workbench.checks.auditing.eligibility import future_edges, repeated_edges, zero_weight_edges
from workbench.checks.auditing.existence import MISREADINGS, check_edges, stray_rows
from workbench.checks.auditing.labels import false_negatives, shifted_labels
from workbench.checks.auditing.leaks import held_out_leaks, target_leaks
from workbench.checks.auditing.quotas import Quota
from workbench.checks.auditing.timing import bounds_of
from workbench.findings import Diagnostic, Report, WorkbenchError
from workbench.sampling import Sample
from workbench.sampling.known_bugs import known_bugs

EDGE_CHECKS = (repeated_edges, zero_weight_edges, future_edges, target_leaks, held_out_leaks)
REST = "everything else"
BY_DESIGN = {"target-leak", "held-out-leak", "shifted-labels", "false-negative"}
"""A framework gives these when it does as it is told, so none of its bugs is to blame."""


def audit(
    graph: Any,
    batch: Any,
    *,
    seeds: Any = None,
    fanouts: Any = None,
    like: str | None = None,
    strategy: str | None = None,
    replace: bool | None = None,
    direction: str | None = None,
    seed_times: Any = None,
    exclude: Any = None,
    targets: Any = None,
    held_out: Any = None,
    negatives: Any = None,
    reverse_types: Any = None,
) -> Report:
    """Check a sampled batch against its graph. Nothing is raised: errors are in the report.

    The report lists what was checked, and what could not be for want of a keyword. A keyword
    overrides what the batch says of itself.

    Args:
        graph: A ``Graph``, or the graph of DGL, GraphBolt or PyG that the batch was drawn from.
        batch: A ``Sample``, what a framework's loader yields, or a list with one entry per hop
            from the seeds outward, in global ids: ``(src, dst)``, ``(src, dst, edge_ids)``,
            ``{node: neighbors}`` or a padded 2-D array; on a typed graph, a dict of those.
        seeds: The seeds that were asked for.
        fanouts: The list as the sampler was given it.
        like: The convention to hold the batch to. Left out, it follows the batch, then the graph.
        strategy: With ``"weighted"``, edges of weight 0 are not eligible.
        replace: Whether a row may draw one edge twice.
        direction: Whether the sampler followed ``"in"`` or ``"out"`` edges.
        seed_times: One time per seed, which bounds the edges of all its hops.
        exclude: ``(src, dst)`` pairs that the sampler was told to leave out.
        targets: The pairs that the model predicts from this batch.
        held_out: The validation and test pairs, or those parts of PyG's ``RandomLinkSplit``.
        negatives: The pairs that are labelled as no edge.
        reverse_types: ``{edge_type: its reverse}``, where the names are not ``rev_*``.

    >>> from workbench import Graph
    >>> graph = Graph.from_edges([1, 2], [0, 0])
    >>> audit(graph, [([1, 2], [0, 0])], seeds=[0], fanouts=[2]).ok
    True
    >>> audit(graph, [([0, 0], [1, 2])]).codes
    {'reversed-edges'}
    """
    try:
        return as_sample(
            graph,
            batch,
            seeds=seeds,
            fanouts=fanouts,
            like=like,
            strategy=strategy,
            replace=replace,
            direction=direction,
            seed_times=seed_times,
            exclude=exclude,
            targets=targets,
            held_out=held_out,
            negatives=negatives,
            reverse_types=reverse_types,
        ).report
    except WorkbenchError as error:
        return unread(error)


def unread(error: WorkbenchError, *others: Diagnostic) -> Report:
    """Return the report on a batch or an argument that could not be read."""
    return Report([*error.report, *others], unchecked={REST: "the input could not be read"})


def examine(sample: Sample, claims: Claims) -> Report:
    """Run the checks on a translated batch."""
    audit = Audit(sample.graph, sample.request, sample.batch, claims)
    found = check_edges(audit)
    if found and found[0].code in MISREADINGS:
        audit.unchecked[REST] = f"{found[0].code} comes first"
    else:
        found += _check_rows(audit, found)
    if {fault.code for fault in found} - BY_DESIGN:
        found += known_bugs(audit.graph, audit.request) if claims.bugs is None else claims.bugs
    found += claims.notes
    return Report(found, checked=audit.checked, unchecked=audit.unchecked)


def _check_rows(audit: Audit, so_far: list[Diagnostic]) -> list[Diagnostic]:
    """Check the rows. A fault that only follows from another is left unsaid."""
    bounds = bounds_of(audit)
    quotas = [Quota(part, bounds.get(part)) for part in audit.parts]
    drawn = [quota for quota in quotas if len(quota.part.row)]
    found = [fault for check in EDGE_CHECKS for fault in check(audit, drawn)]
    counts = [*check_counts(audit, quotas, found)]
    for doubt in (*stray_rows(audit), *audit.claims.doubts):
        if doubt.evidence.hop == 0 and not so_far and "missing-seed" not in Report(counts).codes:
            counts = [doubt]  # nothing comes before the first hop that could explain it
        elif not (so_far or found or counts):
            counts = [doubt]
    return [*counts, *found, *shifted_labels(audit), *false_negatives(audit)]
