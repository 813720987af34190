"""Did every row get its fanout?"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from workbench.checks.auditing.case import Case
from workbench.checks.auditing.quotas import Quota
from workbench.checks.auditing.seeds import lost_seeds, missing_seeds
from workbench.checks.auditing.tallies import Tally, excuse, tally_rows
from workbench.findings import Diagnostic, Fix, finding
from workbench.findings.diagnostic import MAX_EVIDENCE
from workbench.findings.words import plural
from workbench.frameworks.batches.reading import NO_IDS, malformed
from workbench.graph.arrays import Array
from workbench.sampling.fanouts import reorder

Marked = list[tuple[Tally, Array]]


def check_counts(
    case: Case, quotas: Sequence[Quota], faults: Sequence[Diagnostic]
) -> Iterator[Diagnostic]:
    """``faults`` are those found among the edges, after which later rows may only seem short."""
    hops, fanouts = len(case.batch.hops), len(case.request.fanouts)
    if fanouts not in (0, hops) and not case.claims.unruly:
        yield from malformed(
            f"The batch has {plural(hops, 'hop')}, but fanouts has {fanouts}."
        ).report
        return
    tallies = _tallies(case, quotas)
    lost = lost_seeds(case, quotas, tallies)
    if order := [*_fanout_order(case, quotas, tallies)]:
        yield from order
        yield from missing_seeds(case, lost if case.claims.lists_seeds else {})
        return
    yield from missing_seeds(case, lost)
    over = [(tally, tally.over) for tally in tallies if tally.over.any()]
    yield from _miscounted("fanout-exceeded", over)
    yield from _miscounted("fanout-short", _short(case, tallies, lost, faults))


def _short(
    case: Case, tallies: list[Tally], lost: Mapping[str, Array], faults: Sequence[Diagnostic]
) -> Marked:
    """Return the short rows, but for those that another fault may have made so."""
    if not any(tally.under.any() for tally in tallies):
        return []
    doubtful = len(case.batch.hops)
    if case.claims.pooled:  # frontiers are inferred, so an edge too many brings rows too many
        spoilt = [fault.evidence.hop or 0 for fault in faults]
        spoilt += [tally.part.hop for tally in tallies if tally.over.any()]
        doubtful = min(spoilt, default=doubtful) + 1
    explained = {node_type: [nodes] for node_type, nodes in lost.items()}
    short = []
    for hop in range(len(case.batch.hops)):
        own = [tally for tally in tallies if tally.part.hop == hop]
        phantoms = [(t, q.part) for t in own for q in t.pool if not q.part.real.all()]
        if any(((t.drawn > t.due) | p.stray_rows)[p.row[~p.real]].any() for t, p in phantoms):
            doubtful = min(doubtful, hop)  # it may have left one row for another
        for tally in (tally for tally in own if tally.under.any()):
            others = np.concatenate([NO_IDS, *explained.get(tally.part.near, ())])
            if hop >= doubtful:
                reason = "another fault may explain them"
                case.unchecked[f"short rows from hop {doubtful + 1} on"] = reason
            elif (rows := tally.under & ~np.isin(tally.part.nodes, others)).any():
                short.append((tally, rows))
        for _, part in phantoms:
            explained.setdefault(part.far, []).append(part.neighbors[~part.real])
        for part in (tally.part for tally in own):  # expanded already, though nothing led to them
            explained.setdefault(part.near, []).append(part.nodes[part.stray_rows])
    return short


def _tallies(case: Case, quotas: Sequence[Quota]) -> list[Tally]:
    if case.claims.unruly or not case.request.fanouts:
        case.unchecked["the counts"] = case.claims.unruly or "no fanouts were given"
        return []
    case.checked.append("the counts against the fanouts")
    if reason := excuse(case):
        case.unchecked["short rows"] = reason
    if case.timed and not all(quota.sure.all() for quota in quotas):
        case.unchecked["rows that several seeds reach"] = "the batch does not say whose they are"
    return tally_rows(case, case.request, quotas)


def _fanout_order(
    case: Case, quotas: Sequence[Quota], tallies: list[Tally]
) -> Iterator[Diagnostic]:
    request, rules = case.request, case.request.convention
    telling = {0, *(part.hop for part in case.drawn)}  # an empty hop may be one never drawn

    def faulty(tallies: list[Tally]) -> list[Tally]:
        return [tally for tally in tallies if tally.part.hop in telling and tally.wrong.any()]

    if not (faults := faulty(tallies)):
        return
    turned = replace(request, fanouts=request.fanouts[::-1])
    if faulty(tally_rows(case, turned, quotas)):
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
    (tally, rows), count = faults[0], sum(int(rows.sum()) for _, rows in faults)
    part, too_many = tally.part, code == "fanout-exceeded"
    eligible = sum(int(q.supply.eligible(tally.fanout)[rows.argmax()]) for q in tally.pool)
    edges = plural(eligible, "eligible edge")
    if len(part.case.graph.edge_types) > len(tally.pool):
        edges += f" along {part.type.relation}"
    cause = f"It has {edges}, and the fanout is {tally.fanout}."
    fixes = [Fix("Check that these are the fanouts that the sampler was given")]

    once = part.case.request.convention.expands == "new"
    by_other_rule = once if too_many else not once and not tally.drawn[rows].any()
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
        f"{_example(tally, rows)}.",
        cause=cause,
        fixes=fixes,
        count=count,
        **_evidence(tally, rows),
    )


def _example(tally: Tally, rows: Array) -> str:
    part, row = tally.part, rows.argmax()
    node = f"{part.near} {part.case.node(part.near, part.nodes[row])}"
    return f"in hop {part.hop + 1}, {node} drew {tally.drawn[row]}, not {tally.due[row]}"


def _evidence(tally: Tally, rows: Array) -> dict[str, Any]:
    part, counts = tally.part, {"drawn": tally.drawn, "due": tally.due}
    return {
        "hop": part.hop,
        "edge_type": part.type,
        "node_type": part.near,
        "rows": np.flatnonzero(rows),
        "nodes": part.nodes[rows],
        "details": {name: c[rows][:MAX_EVIDENCE].tolist() for name, c in counts.items()},
    }
