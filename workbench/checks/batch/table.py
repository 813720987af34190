"""The checks of a batch, in order. What was checked, and what was not and why, follows from it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from workbench.checks.batch.context import Audit, with_causes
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
from workbench.checks.table import Check, Claim, Result, Unchecked, run_checks
from workbench.engine.batch import TensorVerdict
from workbench.engine.known_bugs import WRONG_EDGES, known_bugs
from workbench.engine.pairs import count_pairs
from workbench.engine.request import INDUCED, LABOR, LADIES, OTHER_SCHEMES, ROWS, SCHEMES, WALKS
from workbench.engine.samples import Sample
from workbench.findings import Diagnostic, Report
from workbench.findings.words import listing

_MAIN_USES, _OTHERS = ("features", "labels"), "other tensors"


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


Need = Callable[[Audit], str]
"""Says why a check cannot run on this batch; empty if it can."""

MISREADINGS = ("wrong-graph", "malformed-batch", "reversed-edges", "local-ids")
"""After one of these the batch cannot be trusted to mean what it says, so no other check runs."""
BY_DESIGN = {"target-leak", "held-out-leak", "false-negative"}
"""A sampler gives these when it does as it is told."""
OF_TENSORS = ("misaligned-data", "altered-data", "non-finite-data", "data-dtype")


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
    codes = [found.code for found in audit.found if found.code not in {*BY_DESIGN, *OF_TENSORS}]
    return f"{codes[0]} comes first" if codes else ""


def _is_counted_by_row(audit: Audit) -> bool:
    request = audit.request
    return request.scheme not in SCHEMES[1:] or (request.scheme == LADIES and not request.fanouts)


def _edges_are_real(audit: Audit) -> str:
    return "phantom-edge comes first" if audit.has_found("phantom-edge") else ""


def _of_rows(audit: Audit) -> str:
    if (scheme := audit.request.scheme) == ROWS:
        return ""
    return OTHER_SCHEMES.get(scheme, f"{scheme} has its own rule for how many edges a node gets")


def _future_edges(audit: Audit) -> Iterator[Result]:
    yield from future_edges(audit)
    yield Claim(f"every edge is {audit.request.time_bound} its seed's time")


def _added_edges(_: Audit) -> Iterator[Unchecked]:
    yield Unchecked("added edges", "a transform added edges that the sampler did not draw")


def _tensors_of(use: str, audit: Audit) -> list[TensorVerdict]:
    tensors = usable(audit.batch.tensors, audit.found)
    return [t for t in tensors if (t.use if t.use in _MAIN_USES else _OTHERS) == use]


def _compared(use: str, audit: Audit) -> Iterator[Result]:
    tensors = _tensors_of(use, audit)
    if compared := [tensor.name for tensor in tensors if not tensor.not_compared]:
        yield Claim(f"the {use} ({listing(compared, most=8)}) against the graph's")
    for tensor in tensors:
        if tensor.spot_checked:
            why = "unless every=1, a large tensor is compared in evenly spaced rows"
            yield Unchecked(f"most rows of {tensor.name}", why)
        if tensor.not_compared and tensor.coverage == "partly":
            yield Claim(f"a part of {tensor.name} against the graph's")
        if tensor.not_compared:
            kind = f"the {use} in" if use in _MAIN_USES else "the values of"
            yield Unchecked(f"{kind} {tensor.name}", f"not compared: {tensor.not_compared}")


def _of_edges(run: Any, *row: Any, **options: Any) -> Check[Audit]:
    return Check(run, "edges", *row, **options)


def _optional(run: Any, *row: Any, area: str = "edges", **options: Any) -> Check[Audit]:
    return replace(Check(run, area, *row, **options), is_optional=True)


def _own_rule(scheme: str, run: Any, claim: str, codes: str, *needs: Need) -> Check[Audit]:
    def applies(audit: Audit) -> bool:
        return audit.request.scheme == scheme

    every = [*needs, whose_times_are_unknown, _edges_are_real]
    return _of_edges(run, f"the rule of {scheme}", claim, codes, every, when=applies)


def _of_tensors(use: str) -> Check[Audit]:
    def carried(audit: Audit) -> str:
        return "" if _tensors_of(use, audit) else "the batch carries none"

    return _optional(partial(_compared, use), use, "", " ".join(OF_TENSORS), [carried], area=use)


_STRUCTURE = "the structure", "the structure"
_COUNTS = "the counts", "the counts against the fanouts"
_HAS_FANOUTS = _given("fanouts", "no fanouts were given")
_WRONG_COUNTS = "fanout-exceeded fanout-short missing-edge"

CHECKS = [
    _of_edges(misreadings, *_STRUCTURE, " ".join(MISREADINGS)),
    _of_edges(phantom_edges, "the edges", "every edge exists", "phantom-edge"),
    _optional(wrong_edge_ids, "edge ids", "edge ids", "wrong-edge-id", [_edge_ids]),
    _optional(
        repeated_edges, "repeated edges", "no row repeats an edge", "repeated-edge", [_draws_once]
    ),
    _optional(
        zero_weight_edges,
        "zero weights",
        "no edge of weight 0 is drawn",
        "zero-weight-edge",
        [_in_graph("weights")],
        when=lambda audit: audit.request.weighted and audit.request.scheme != INDUCED,
    ),
    _optional(
        _future_edges,
        "times",
        "no edge is later than its seed",
        "future-edge",
        [_in_graph("times"), _given("seed_times", "no seed_times were given")],
        when=lambda audit: audit.timed or _has(audit, "times"),
    ),
    _optional(
        target_leaks,
        "target leaks",
        "no target is in the batch",
        "target-leak",
        [_given("targets", "no targets were given")],
    ),
    _of_edges(
        excluded_edges,
        "exclusions",
        "no excluded edge is drawn",
        "target-leak",
        when=lambda audit: audit.request.excluded,
    ),
    _optional(
        held_out_leaks,
        "held-out leaks",
        "no held-out edge is in the batch",
        "held-out-leak",
        [_given("held_out", "no held_out edges were given")],
        area="splits",
    ),
    Check(
        held_out_nodes,
        "splits",
        "held-out nodes",
        "no held-out node is in the batch",
        "held-out-leak",
        when=lambda audit: audit.request.held_out_nodes,
    ),
    _of_edges(
        false_negatives,
        "negatives",
        "no negative is an edge",
        "false-negative",
        when=lambda audit: count_pairs(audit.request.negatives),
    ),
    _of_edges(
        wrong_fanout_list,
        *_COUNTS,
        "fanout-order malformed-batch",
        [_of_rows, _HAS_FANOUTS],
        when=_is_counted_by_row,
    ),
    _optional(
        missing_seeds,
        "the seeds",
        "every seed has its row",
        "missing-seed",
        [_given("given_seeds", "none were given, so those in the batch were taken")],
    ),
    _of_edges(stray_seeds, *_STRUCTURE, "malformed-batch"),
    _of_edges(
        long_rows, *_COUNTS, "fanout-exceeded", [_of_rows, _HAS_FANOUTS], when=_is_counted_by_row
    ),
    _own_rule(INDUCED, missing_from_subgraph, "no edge among the nodes is missing", "missing-edge"),
    _of_edges(
        oversized_subgraph,
        "the number of nodes",
        "no more nodes than the fanouts reach",
        "fanout-exceeded",
        when=lambda audit: audit.request.scheme == INDUCED and audit.request.fanouts,
    ),
    _own_rule(
        LABOR,
        broken_labor,
        "rows share their rolls, and each hop's size fits its fanout",
        _WRONG_COUNTS,
        _HAS_FANOUTS,
        allowed_shortfall,
    ),
    _own_rule(
        LADIES,
        broken_ladies,
        "rows hold every edge to their layer",
        _WRONG_COUNTS,
        allowed_shortfall,
    ),
    _own_rule(WALKS, unfinished_walks, "a walk ends only at a dead end", "fanout-short"),
    _of_edges(
        short_rows,
        "short rows",
        "no row is short",
        "fanout-short",
        [allowed_shortfall],
        when=is_countable,
    ),
    _of_edges(
        passed_over,
        "the ranking",
        "each row holds its highest edges",
        "not-top-ranked",
        [_of_rows, lacks_scores, allowed_shortfall, _no_other_fault],
        when=lambda audit: audit.request.ranks,
    ),
    _of_edges(unexplained_flaws, *_STRUCTURE, "malformed-batch"),
    _of_edges(_added_edges, "added edges", "", when=lambda audit: audit.batch.added_edges),
    *map(_of_tensors, _MAIN_USES),
]


def examine(sample: Sample) -> Report:
    """Run the checks on a translated batch."""
    audit = Audit(sample.graph, sample.request, sample.batch)

    def misread() -> str:
        return next((f"{d.code} comes first" for d in audit.found if d.code in MISREADINGS), "")

    report = run_checks(CHECKS, audit, audit.found, misread)
    if not misread():  # masks, times and the like have no area
        audit.found += tensor_faults(audit)
        others = [*_compared(_OTHERS, audit)]
        report.checked += tuple(one.text for one in others if isinstance(one, Claim))
        report.unchecked |= dict(one for one in others if isinstance(one, Unchecked))
    notes = [*audit.batch.notes]
    if audit.request.versions and _no_other_fault(audit):  # a framework drew it, and drew it wrong
        notes += known_bugs(audit.graph, audit.request)
    report = report._holding([*with_causes(audit.found, [*audit.request.notes, *notes]), *notes])
    if any(diagnostic.severity != "note" for diagnostic in report):
        report._script = partial(write_script, sample, examine)
    return report


def script_of(sample: Sample, found: Diagnostic) -> Callable[[Any], str]:
    """Return what writes the script for a fault of the model. It is recorded, not found again."""
    witness = TensorVerdict("the model's output", "extras", findings=(found,))
    batch = replace(sample.batch, tensors=(witness,))
    return lambda path: Sample(sample.graph, sample.request, batch, examine).report.script(path)
