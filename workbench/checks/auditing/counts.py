"""Did every row get its fanout?"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from workbench.checks.auditing.context import Audit, HopPart, Unchecked
from workbench.checks.auditing.quotas import added, quotas_of
from workbench.checks.auditing.row_counts import DrawnCounts, count_rows, row_counts_of
from workbench.checks.auditing.seeds import lost_seeds
from workbench.engine.fanouts import reorder
from workbench.findings import Diagnostic, Fix, finding
from workbench.findings.diagnostic import MAX_EVIDENCE
from workbench.findings.words import plural
from workbench.graph.arrays import Array
from workbench.graph.core import spell_node
from workbench.job.batch.reading import NO_IDS, malformed

Miscounted = list[tuple[DrawnCounts, Array]]
"""Groups of rows, each with a mask of those at fault."""

_CHECK_FANOUTS = Fix("Check that these are the fanouts that the sampler was given")


def wrong_fanout_list(audit: Audit) -> Iterator[Diagnostic]:
    """Find a list of the wrong length, or one that fits the batch only when it is reversed."""
    request, rules = audit.request, audit.request.convention
    if len(request.fanouts) != len(audit.batch.hops):
        hops = plural(len(audit.batch.hops), "hop")
        yield from malformed(
            f"The batch has {hops}, but fanouts has {len(request.fanouts)}."
        ).report
        return
    telling = {0, *(part.hop for part in audit.drawn)}  # an empty hop may be one never drawn

    def first_wrong(row_counts: list[DrawnCounts]) -> DrawnCounts | None:
        return next((c for c in row_counts if c.part.hop in telling and c.wrong.any()), None)

    wrong = first_wrong(row_counts_of(audit))
    if not wrong or first_wrong(count_rows(audit, replace(request, fanouts=request.fanouts[::-1]))):
        return
    given = reorder(request.fanouts, rules)
    meant, end = given[::-1], "last" if rules.outermost_first else "first"
    yield finding(
        "fanout-order",
        f"The counts fit the fanouts {meant}, not {given}: {_example(wrong, wrong.wrong)}.",
        cause=f"Under like={rules.name!r} the {end} fanout applies to the seeds. "
        "DGL and GraphBolt give the seeds the last, PyG and GraphLearn the first.",
        fixes=[Fix("Give the sampler the list reversed", f"fanouts = {meant}", {"fanouts": meant})],
        argument="fanouts",
        **_evidence(wrong, wrong.wrong),
    )


def long_rows(audit: Audit) -> Iterator[Diagnostic]:
    long = [(counted, counted.over) for counted in row_counts_of(audit) if counted.over.any()]
    if long and not audit.has_found("fanout-order"):
        expands_once = audit.request.expands == "new"
        yield _miscounted("fanout-exceeded", long, "default" if expands_once else None)


def short_rows(audit: Audit) -> Iterator[Diagnostic | Unchecked]:
    """Find the short rows, but for those that another fault may have made so."""
    if audit.timed and not all(quota.sure.all() for quota in quotas_of(audit)):
        yield Unchecked("rows that several seeds reach", "the batch does not say whose they are")
    suspects = [counted for counted in row_counts_of(audit) if counted.under.any()]
    if not suspects or audit.has_found("fanout-order"):
        return
    unclear, short = _first_unclear_hop(audit), []
    for counted in suspects:
        part = counted.part
        if part.hop >= unclear:
            yield Unchecked(
                f"short rows from hop {unclear + 1} on", "another fault may explain them"
            )
        elif (rows := counted.under & ~np.isin(part.nodes, _explained_nodes(part))).any():
            short.append((counted, rows))
    if short:
        (counted, rows), expands_again = short[0], audit.request.expands != "new"
        skipped = expands_again and not counted.drawn[rows].any()
        yield _miscounted("fanout-short", short, "pyg" if skipped else None)


def _first_unclear_hop(audit: Audit) -> int:
    """Return the hop from which a row may only seem short, because of a fault already found."""
    unclear = [len(audit.batch.hops)]
    if not audit.batch.lists_rows:  # frontiers are inferred, so an extra edge brings extra rows
        extra = ("repeated-edge", "zero-weight-edge", "future-edge", "target-leak", "held-out-leak")
        unclear += [(found.evidence.hop or 0) + 1 for found in audit.found if found.code in extra]
        unclear += [counted.part.hop + 1 for counted in row_counts_of(audit) if counted.over.any()]
    for counted in row_counts_of(audit):
        for part in (quota.part for quota in counted.pool):
            # A phantom edge in an overfull or stray row may have been moved there from a short one.
            misplaced = (counted.drawn > counted.due) | part.stray_rows
            if misplaced[part.row[~part.real]].any():
                unclear.append(part.hop)
    return min(unclear)


def _explained_nodes(part: HopPart) -> Array:
    """Return the nodes whose rows are empty because of a fault that has a finding of its own."""
    nodes = [lost_seeds(part.audit).get(part.near, NO_IDS)]
    for earlier in (other for other in part.audit.parts if other.hop < part.hop):
        if earlier.far == part.near:  # only a phantom edge led to them
            nodes.append(earlier.neighbors[~earlier.real])
        if earlier.near == part.near:  # expanded already, though nothing led to them
            nodes.append(earlier.nodes[earlier.stray_rows])
    return np.concatenate(nodes)


def _miscounted(code: str, faults: Miscounted, other_like: str | None) -> Diagnostic:
    """``other_like`` is the convention that would explain rows whose nodes are not new."""
    (counted, rows), count = faults[0], sum(int(rows.sum()) for _, rows in faults)
    part, too_many = counted.part, code == "fanout-exceeded"
    eligible = added(quota.available.eligible(counted.fanout) for quota in counted.pool)
    edges = plural(int(eligible[rows.argmax()]), "eligible edge")
    if len(part.audit.graph.edge_types) > len(counted.pool):
        edges += f" along {part.type.relation}"
    cause, fixes = f"It has {edges}, and the fanout is {counted.fanout}.", [_CHECK_FANOUTS]
    if other_like and not part.new_rows[rows].any():
        cause += " These nodes had their turn in an earlier hop. PyG expands each node once, "
        cause += "while DGL and the default expand every node in every hop."
        name_it = Fix("Name the sampler's convention", f'like="{other_like}"', {"like": other_like})
        fixes.insert(0, name_it)
    elif not too_many:
        fixes.append(Fix("If edges were left out on purpose, name them", "exclude=(src, dst)"))
    return finding(
        code,
        f"{plural(count, 'row')} drew too {'many' if too_many else 'few'} edges: "
        f"{_example(counted, rows)}.",
        cause=cause,
        fixes=fixes,
        count=count,
        **_evidence(counted, rows),
    )


def _example(counted: DrawnCounts, rows: Array) -> str:
    part, row = counted.part, rows.argmax()
    node = f"{part.near} {spell_node(part.audit.graph, part.near, part.nodes[row])}"
    return f"in hop {part.hop + 1}, {node} drew {counted.drawn[row]}, not {counted.due[row]}"


def _evidence(counted: DrawnCounts, rows: Array) -> dict[str, Any]:
    part, counts = counted.part, {"drawn": counted.drawn, "due": counted.due}
    return {
        "hop": part.hop,
        "edge_type": part.type,
        "node_type": part.near,
        "rows": np.flatnonzero(rows),
        "nodes": part.nodes[rows],
        "details": {name: c[rows][:MAX_EVIDENCE].tolist() for name, c in counts.items()},
    }
