"""Did every row get its fanout?"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from workbench.batches.reading import NO_IDS, malformed
from workbench.checks.auditing.context import Audit
from workbench.checks.auditing.quotas import Quota
from workbench.checks.auditing.row_counts import RowCounts, allowed_shortfall, count_rows
from workbench.checks.auditing.seeds import lost_seeds, missing_seeds
from workbench.findings import Diagnostic, Fix, finding
from workbench.findings.diagnostic import MAX_EVIDENCE
from workbench.findings.words import plural
from workbench.graph.arrays import Array
from workbench.sampling.fanouts import reorder

Marked = list[tuple[RowCounts, Array]]


def check_counts(
    audit: Audit, quotas: Sequence[Quota], faults: Sequence[Diagnostic]
) -> Iterator[Diagnostic]:
    """``faults`` are those found among the edges, after which later rows may only seem short."""
    hops, fanouts = len(audit.batch.hops), len(audit.request.fanouts)
    if fanouts not in (0, hops) and not audit.claims.unruly:
        yield from malformed(
            f"The batch has {plural(hops, 'hop')}, but fanouts has {fanouts}."
        ).report
        return
    row_counts = _row_counts(audit, quotas)
    lost = lost_seeds(audit, quotas, row_counts)
    if order := [*_fanout_order(audit, quotas, row_counts)]:
        yield from order
        yield from missing_seeds(audit, lost if audit.claims.lists_seeds else {})
        return
    yield from missing_seeds(audit, lost)
    over = [(counted, counted.over) for counted in row_counts if counted.over.any()]
    yield from _miscounted("fanout-exceeded", over)
    yield from _miscounted("fanout-short", _short(audit, row_counts, lost, faults))


def _short(
    audit: Audit,
    row_counts: list[RowCounts],
    lost: Mapping[str, Array],
    faults: Sequence[Diagnostic],
) -> Marked:
    """Return the short rows, but for those that another fault may have made so."""
    if not any(counted.under.any() for counted in row_counts):
        return []
    doubtful = len(audit.batch.hops)
    if audit.claims.pooled:  # frontiers are inferred, so an edge too many brings rows too many
        spoilt = [fault.evidence.hop or 0 for fault in faults]
        spoilt += [counted.part.hop for counted in row_counts if counted.over.any()]
        doubtful = min(spoilt, default=doubtful) + 1
    explained = {node_type: [nodes] for node_type, nodes in lost.items()}
    short = []
    for hop in range(len(audit.batch.hops)):
        own = [counted for counted in row_counts if counted.part.hop == hop]
        phantoms = [(t, q.part) for t in own for q in t.pool if not q.part.real.all()]
        if any(((t.drawn > t.due) | p.stray_rows)[p.row[~p.real]].any() for t, p in phantoms):
            doubtful = min(doubtful, hop)  # it may have left one row for another
        for counted in (counted for counted in own if counted.under.any()):
            others = np.concatenate([NO_IDS, *explained.get(counted.part.near, ())])
            if hop >= doubtful:
                reason = "another fault may explain them"
                audit.unchecked[f"short rows from hop {doubtful + 1} on"] = reason
            elif (rows := counted.under & ~np.isin(counted.part.nodes, others)).any():
                short.append((counted, rows))
        for _, part in phantoms:
            explained.setdefault(part.far, []).append(part.neighbors[~part.real])
        for part in (
            counted.part for counted in own
        ):  # expanded already, though nothing led to them
            explained.setdefault(part.near, []).append(part.nodes[part.stray_rows])
    return short


def _row_counts(audit: Audit, quotas: Sequence[Quota]) -> list[RowCounts]:
    if audit.claims.unruly or not audit.request.fanouts:
        audit.unchecked["the counts"] = audit.claims.unruly or "no fanouts were given"
        return []
    audit.checked.append("the counts against the fanouts")
    if reason := allowed_shortfall(audit):
        audit.unchecked["short rows"] = reason
    if audit.timed and not all(quota.sure.all() for quota in quotas):
        audit.unchecked["rows that several seeds reach"] = "the batch does not say whose they are"
    return count_rows(audit, audit.request, quotas)


def _fanout_order(
    audit: Audit, quotas: Sequence[Quota], row_counts: list[RowCounts]
) -> Iterator[Diagnostic]:
    request, rules = audit.request, audit.request.convention
    telling = {0, *(part.hop for part in audit.drawn)}  # an empty hop may be one never drawn

    def faulty(row_counts: list[RowCounts]) -> list[RowCounts]:
        return [
            counted for counted in row_counts if counted.part.hop in telling and counted.wrong.any()
        ]

    if not (faults := faulty(row_counts)):
        return
    turned = replace(request, fanouts=request.fanouts[::-1])
    if faulty(count_rows(audit, turned, quotas)):
        return
    given, meant = (reorder(r.fanouts, rules) for r in (request, turned))
    end = "last" if rules.outermost_first else "first"
    yield finding(
        "fanout-order",
        f"The counts fit the fanouts {meant}, not {given}: {_example(faults[0], faults[0].wrong)}.",
        cause=f"Under like={rules.name!r} the {end} fanout applies to the seeds. "
        "DGL and GraphBolt give the seeds the last, PyG and GraphLearn the first.",
        fixes=[Fix("Reverse the list", f"fanouts = {meant}", {"fanouts": meant})],
        argument="fanouts",
        **_evidence(faults[0], faults[0].wrong),
    )


def _miscounted(code: str, faults: Marked) -> Iterator[Diagnostic]:
    if not faults:
        return
    (counted, rows), count = faults[0], sum(int(rows.sum()) for _, rows in faults)
    part, too_many = counted.part, code == "fanout-exceeded"
    eligible = sum(int(q.available.eligible(counted.fanout)[rows.argmax()]) for q in counted.pool)
    edges = plural(eligible, "eligible edge")
    if len(part.audit.graph.edge_types) > len(counted.pool):
        edges += f" along {part.type.relation}"
    cause = f"It has {edges}, and the fanout is {counted.fanout}."
    fixes = [Fix("Check that these are the fanouts that the sampler was given")]

    once = part.audit.request.convention.expands == "new"
    by_other_rule = once if too_many else not once and not counted.drawn[rows].any()
    if by_other_rule and not part.new_rows[rows].any():
        other = "default" if once else "pyg"
        cause += " These nodes had their turn in an earlier hop. PyG expands each node once, "
        cause += "while DGL and the default expand every node in every hop."
        fixes.insert(0, Fix("Name the sampler's convention", f'like="{other}"', {"like": other}))
    elif not too_many:
        fixes.append(Fix("If edges were left out on purpose, name them", "exclude=(src, dst)"))
    yield finding(
        code,
        f"{plural(count, 'row')} drew too {'many' if too_many else 'few'} edges: "
        f"{_example(counted, rows)}.",
        cause=cause,
        fixes=fixes,
        count=count,
        **_evidence(counted, rows),
    )


def _example(counted: RowCounts, rows: Array) -> str:
    part, row = counted.part, rows.argmax()
    node = f"{part.near} {part.audit.node(part.near, part.nodes[row])}"
    return f"in hop {part.hop + 1}, {node} drew {counted.drawn[row]}, not {counted.due[row]}"


def _evidence(counted: RowCounts, rows: Array) -> dict[str, Any]:
    part, counts = counted.part, {"drawn": counted.drawn, "due": counted.due}
    return {
        "hop": part.hop,
        "edge_type": part.type,
        "node_type": part.near,
        "rows": np.flatnonzero(rows),
        "nodes": part.nodes[rows],
        "details": {name: c[rows][:MAX_EVIDENCE].tolist() for name, c in counts.items()},
    }
