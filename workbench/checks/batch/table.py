"""The checks of a batch, in order. What was checked, and what was not and why, follows from it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from workbench.checks.batch.context import Audit, Unchecked, with_causes
from workbench.checks.batch.counts import (
    lacks_scores,
    long_rows,
    missing_seeds,
    passed_over,
    short_rows,
    wrong_fanout_list,
)
from workbench.checks.batch.edges import (
    misreadings,
    phantom_edges,
    stray_seeds,
    unexplained_flaws,
    wrong_edge_ids,
)
from workbench.checks.batch.leaks import (
    excluded_edges,
    false_negatives,
    future_edges,
    held_out_leaks,
    held_out_nodes,
    repeated_edges,
    target_leaks,
    zero_weight_edges,
)
from workbench.checks.batch.quotas import allowed_shortfall, is_countable, whose_times_are_unknown
from workbench.checks.batch.schemes import (
    broken_labor,
    broken_ladies,
    missing_from_subgraph,
    oversized_subgraph,
    unfinished_walks,
)
from workbench.checks.batch.script import write_script
from workbench.engine.batch import TensorVerdict
from workbench.engine.known_bugs import WRONG_EDGES, known_bugs
from workbench.engine.pairs import count_pairs
from workbench.engine.request import INDUCED, LABOR, LADIES, OTHER_SCHEMES, ROWS, SCHEMES, WALKS
from workbench.engine.samples import Sample
from workbench.findings import Diagnostic, Report
from workbench.findings.words import listing

_MAIN_USES = ("features", "labels")


def usable(tensors: Iterable[TensorVerdict], found: Iterable[Diagnostic]) -> list[TensorVerdict]:
    """Where the edges or their ids are wrong, an edge's tensor has nothing to be held to."""
    wrong = [d.code for d in found if d.code in WRONG_EDGES and d.severity == "error"]
    return [
        TensorVerdict(tensor.name, tensor.use, f"{wrong[0]} comes first")
        if wrong and any(d.evidence.edge_type for d in tensor.findings)
        else tensor
        for tensor in tensors
    ]


def tensor_faults(audit: Audit) -> Iterator[Diagnostic]:
    """Say each kind of fault once, and name the other tensors that have it."""
    alike: dict[tuple[str, str], dict[str, Diagnostic]] = {}
    for tensor in sorted(
        usable(audit.batch.tensors, audit.found), key=lambda t: t.use not in _MAIN_USES
    ):
        for found in tensor.findings:
            alike.setdefault((found.code, found.severity), {})[tensor.name] = found
    for (code, _), findings in alike.items():
        (_, first), *others = findings.items()
        if code == "data-dtype":  # each has its own dtype and fix
            yield from findings.values()
        elif others:
            also = f"The same holds for {listing([name for name, _ in others])}."
            yield replace(first, cause=f"{first.cause} {also}")
        else:
            yield first


class TensorScope(NamedTuple):
    subjects: list[str]
    checked: list[str]
    unchecked: dict[str, str]


def scope_of(tensors: Iterable[TensorVerdict]) -> TensorScope:
    """A verdict speaks of the features, or of the labels, only if all of them were compared."""
    scope, by_use = TensorScope([], [], {}), dict[str, list[TensorVerdict]]()
    for tensor in tensors:
        by_use.setdefault(tensor.use if tensor.use in _MAIN_USES else "other tensors", []).append(
            tensor
        )
    for use in (*_MAIN_USES, "other tensors"):
        group = by_use.get(use, [])
        if compared := [tensor.name for tensor in group if not tensor.not_compared]:
            scope.checked.append(f"the {use} ({listing(compared, most=8)}) against the graph's")
        if use in _MAIN_USES and not group:
            scope.unchecked[use] = "the batch carries none"
        elif use in _MAIN_USES and len(compared) == len(group):
            scope.subjects.append(use)
        for tensor in (tensor for tensor in group if tensor.spot_checked):
            why = "unless every=1, a large tensor is compared in evenly spaced rows"
            scope.unchecked[f"most rows of {tensor.name}"] = why
        for tensor in (tensor for tensor in group if tensor.not_compared):
            kind = f"the {use} in" if use in _MAIN_USES else "the values of"
            scope.unchecked[f"{kind} {tensor.name}"] = f"not compared: {tensor.not_compared}"
    return scope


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
    Check(misreadings, *_STRUCTURE),
    Check(phantom_edges, "the edges", "every edge exists"),
    Check(wrong_edge_ids, "edge ids", "edge ids", [_edge_ids]),
    Check(repeated_edges, "repeated edges", "no row repeats an edge", [_draws_once]),
    Check(
        zero_weight_edges,
        "zero weights",
        "no edge of weight 0 is drawn",
        [_in_graph("weights")],
        when=lambda audit: audit.request.weighted and audit.request.scheme != INDUCED,
    ),
    Check(
        future_edges,
        "times",
        "every edge is {request.time_bound} its seed's time",
        [_in_graph("times"), _given("seed_times", "no seed_times were given")],
        when=lambda audit: audit.timed or _has(audit, "times"),
    ),
    Check(
        target_leaks,
        "target leaks",
        "no target is in the batch",
        [_given("targets", "no targets were given")],
    ),
    Check(
        excluded_edges,
        "exclusions",
        "no excluded edge is drawn",
        when=lambda audit: audit.request.excluded,
    ),
    Check(
        held_out_leaks,
        "held-out leaks",
        "no held-out edge is in the batch",
        [_given("held_out", "no held_out edges were given")],
    ),
    Check(
        held_out_nodes,
        "held-out nodes",
        "no held-out node is in the batch",
        when=lambda audit: audit.request.held_out_nodes,
    ),
    Check(
        false_negatives,
        "negatives",
        "no negative is an edge",
        when=lambda audit: count_pairs(audit.request.negatives),
    ),
    Check(wrong_fanout_list, *_COUNTS, when=_is_counted_by_row),
    Check(
        missing_seeds,
        "the seeds",
        "every seed has its row",
        [_given("given_seeds", "none were given, so those in the batch were taken")],
    ),
    Check(stray_seeds, *_STRUCTURE),
    Check(long_rows, *_COUNTS, when=_is_counted_by_row),
    _own_rule(INDUCED, missing_from_subgraph, "no edge among the nodes is missing"),
    Check(
        oversized_subgraph,
        "the number of nodes",
        "no more nodes than the fanouts reach",
        when=lambda audit: audit.request.scheme == INDUCED and audit.request.fanouts,
    ),
    _own_rule(
        LABOR,
        broken_labor,
        "rows share their rolls, and each hop's size fits its fanout",
        _given("fanouts", "no fanouts were given"),
        allowed_shortfall,
    ),
    _own_rule(LADIES, broken_ladies, "rows hold every edge to their layer", allowed_shortfall),
    _own_rule(WALKS, unfinished_walks, "a walk ends only at a dead end"),
    Check(short_rows, "short rows", "no row is short", [allowed_shortfall], when=is_countable),
    Check(
        passed_over,
        "the ranking",
        "each row holds its highest edges",
        [lacks_scores, allowed_shortfall, _no_other_fault],
        [ROWS],
        when=lambda audit: audit.request.ranks,
    ),
    Check(unexplained_flaws, *_STRUCTURE),
    Check(tensor_faults, *_STRUCTURE),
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
        scope = scope_of(usable(audit.batch.tensors, found))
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
