"""The checks of a batch, in order. What was checked, and what was not and why, follows from it."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

from workbench.checks.auditing import (
    counts,
    edge_ids,
    eligibility,
    existence,
    labels,
    leaks,
    ranking,
    schemes,
    seeds,
    tensors,
)
from workbench.checks.auditing.causes import with_causes
from workbench.checks.auditing.context import Audit, Unchecked
from workbench.checks.auditing.offers import whose_times_are_unknown
from workbench.checks.auditing.row_counts import allowed_shortfall, is_countable
from workbench.checks.auditing.script import write_script
from workbench.engine import Sample
from workbench.engine.known_bugs import known_bugs
from workbench.engine.pairs import count_pairs
from workbench.engine.request import INDUCED, LABOR, LADIES, OTHER_SCHEMES, ROWS, SCHEMES, WALKS
from workbench.findings import Diagnostic, Report

Need = Callable[[Audit], str]
"""Says why a check cannot run on this batch; empty if it can."""

MISREADINGS = ("wrong-graph", "malformed-batch", "reversed-edges", "local-ids")
"""After one of these the batch cannot be trusted to mean what it says, so no other check runs."""
BY_DESIGN = {"target-leak", "held-out-leak", "false-negative"}
"""A sampler gives these when it does as it is told."""
OF_TENSORS = {"misaligned-data", "altered-data", "non-finite-data", "data-dtype"}
REST = "everything else"


class Check(NamedTuple):
    run: Callable[[Audit], Iterable[Diagnostic | Unchecked]]
    subject: str
    """How the report lists it if it cannot run."""
    claim: str
    """How the report lists it once it has run. It may name ``request``."""
    needs: Sequence[Need] = ()
    schemes: Sequence[str] = ()
    """The schemes that it can judge; all, if none is named."""
    when: Callable[[Audit], object] = lambda _: True
    """Where this is false the check has no bearing, and the report does not list it."""


def _given(name: str, otherwise: str) -> Need:
    """Need a field of the request."""
    return lambda audit: "" if getattr(audit.request, name) else otherwise


def _has(audit: Audit, column: str) -> bool:
    return any(getattr(edges, column) is not None for edges in audit.graph.edge_sets.values())


def _in_graph(column: str) -> Need:
    return lambda audit: "" if _has(audit, column) else f"the graph's edges have no {column}"


def _edge_ids(audit: Audit) -> str:
    return "the batch has none" if any(p.rows.edge_ids is None for p in audit.drawn) else ""


def _draws_once(audit: Audit) -> str:
    if audit.request.scheme == "two-way":
        return "an edge may be drawn from both of its ends"
    return "draws with replacement may repeat" if audit.request.replace else ""


def _no_other_fault(audit: Audit) -> str:
    codes = [found.code for found in audit.found if found.code not in BY_DESIGN | OF_TENSORS]
    return f"{codes[0]} comes first" if codes else ""


def _is_counted_by_row(audit: Audit) -> bool:
    request = audit.request
    return request.scheme not in SCHEMES[1:] or (request.scheme == LADIES and not request.fanouts)


def _own_rule(scheme: str, run: Any, claim: str, *needs: Need) -> Check:
    def applies(audit: Audit) -> bool:
        return audit.request.scheme == scheme

    every = [*needs, whose_times_are_unknown, _edges_are_real]
    return Check(run, f"the rule of {scheme}", claim, every, when=applies)


def _edges_are_real(audit: Audit) -> str:
    return "phantom-edge comes first" if audit.has_found("phantom-edge") else ""


_STRUCTURE = "the structure", "the structure"
_COUNTS = (
    "the counts",
    "the counts against the fanouts",
    [_given("fanouts", "no fanouts were given")],
    [ROWS],
)

CHECKS = [
    Check(existence.misreadings, *_STRUCTURE),
    Check(existence.phantom_edges, "the edges", "every edge exists"),
    Check(edge_ids.wrong_edge_ids, "edge ids", "edge ids", [_edge_ids]),
    Check(eligibility.repeated_edges, "repeated edges", "no row repeats an edge", [_draws_once]),
    Check(
        eligibility.zero_weight_edges,
        "zero weights",
        "no edge of weight 0 is drawn",
        [_in_graph("weights")],
        when=lambda audit: audit.request.weighted and audit.request.scheme != INDUCED,
    ),
    Check(
        eligibility.future_edges,
        "times",
        "every edge is {request.time_bound} its seed's time",
        [_in_graph("times"), _given("seed_times", "no seed_times were given")],
        when=lambda audit: audit.timed or _has(audit, "times"),
    ),
    Check(
        leaks.target_leaks,
        "target leaks",
        "no target is in the batch",
        [_given("targets", "no targets were given")],
    ),
    Check(
        leaks.excluded_edges,
        "exclusions",
        "no excluded edge is drawn",
        when=lambda audit: audit.request.excluded,
    ),
    Check(
        leaks.held_out_leaks,
        "held-out leaks",
        "no held-out edge is in the batch",
        [_given("held_out", "no held_out edges were given")],
    ),
    Check(
        leaks.held_out_nodes,
        "held-out nodes",
        "no held-out node is in the batch",
        when=lambda audit: audit.request.held_out_nodes,
    ),
    Check(
        labels.false_negatives,
        "negatives",
        "no negative is an edge",
        when=lambda audit: count_pairs(audit.request.negatives),
    ),
    Check(counts.wrong_fanout_list, *_COUNTS, when=_is_counted_by_row),
    Check(
        seeds.missing_seeds,
        "the seeds",
        "every seed has its row",
        [_given("given_seeds", "none were given, so those in the batch were taken")],
    ),
    Check(existence.stray_seeds, *_STRUCTURE),
    Check(counts.long_rows, *_COUNTS, when=_is_counted_by_row),
    _own_rule(INDUCED, schemes.missing_from_subgraph, "no edge among the nodes is missing"),
    Check(
        schemes.oversized_subgraph,
        "the number of nodes",
        "no more nodes than the fanouts reach",
        when=lambda audit: audit.request.scheme == INDUCED and audit.request.fanouts,
    ),
    _own_rule(
        LABOR,
        schemes.broken_labor,
        "rows share their rolls, and each hop's size fits its fanout",
        _given("fanouts", "no fanouts were given"),
        allowed_shortfall,
    ),
    _own_rule(
        LADIES, schemes.broken_ladies, "rows hold every edge to their layer", allowed_shortfall
    ),
    _own_rule(WALKS, schemes.unfinished_walks, "a walk ends only at a dead end"),
    Check(
        counts.short_rows, "short rows", "no row is short", [allowed_shortfall], when=is_countable
    ),
    Check(
        ranking.passed_over,
        "the ranking",
        "each row holds its highest edges",
        [ranking.lacks_scores, allowed_shortfall, _no_other_fault],
        [ROWS],
        when=lambda audit: audit.request.ranks,
    ),
    Check(existence.unexplained_flaws, *_STRUCTURE),
    Check(tensors.tensor_faults, *_STRUCTURE),
]


def examine(sample: Sample) -> Report:
    """Run the checks on a translated batch."""
    audit = Audit(sample.graph, sample.request, sample.batch)
    checked: dict[str, None] = {}
    unchecked: dict[str, str] = {}
    for check in (check for check in CHECKS if check.when(audit)):
        if misread := [found.code for found in audit.found if found.code in MISREADINGS]:
            unchecked[REST] = f"{misread[0]} comes first"
            break
        if reason := _obstacle(check, audit):
            unchecked[check.subject] = reason
            continue
        checked[check.claim.format(request=audit.request)] = None
        for result in check.run(audit):
            if isinstance(result, Unchecked):
                unchecked[result.what] = result.why
                if result.what == check.subject:
                    del checked[check.claim]
            else:
                audit.found.append(result)
    notes = [*audit.batch.notes]
    if audit.request.versions and _no_other_fault(audit):  # a framework drew it, and drew it wrong
        notes += known_bugs(audit.graph, audit.request)
    found = [*with_causes(audit.found, [*audit.request.notes, *notes]), *notes]
    if added := audit.batch.added_edges:
        unchecked["added edges"] = "a transform added edges that the sampler did not draw"
    subjects = ["the drawn edges" if added else "the edges"]
    if REST not in unchecked:
        scope = tensors.scope_of(tensors.usable(audit.batch.tensors, found))
        subjects += scope.subjects
        checked |= dict.fromkeys(scope.checked)
        unchecked |= scope.unchecked
    report = Report(found, checked=checked, unchecked=unchecked, subjects=subjects)
    if any(diagnostic.severity != "note" for diagnostic in found):
        report._script = partial(write_script, sample, examine)
    return report


def _obstacle(check: Check, audit: Audit) -> str:
    scheme = audit.request.scheme
    if check.schemes and scheme not in check.schemes:
        return OTHER_SCHEMES.get(
            scheme, f"{scheme} has its own rule for how many edges a node gets"
        )
    return next(filter(None, (need(audit) for need in check.needs)), "")
