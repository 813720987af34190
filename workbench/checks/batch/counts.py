"""Did every row get its fanout?"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from workbench.checks.batch.context import Audit, HopPart, once
from workbench.checks.batch.quotas import (
    DrawnCounts,
    Quota,
    added,
    count_rows,
    pools_of,
    quotas_of,
    row_counts_of,
)
from workbench.checks.matching import PairIndex
from workbench.checks.table import Unchecked
from workbench.engine.backends.dispatch import NUMPY
from workbench.engine.batch import occurrences
from workbench.engine.hop_loop import Pool
from workbench.engine.parsing import reorder
from workbench.engine.request import SCHEMES
from workbench.findings import Diagnostic, Fix, WorkbenchError, finding
from workbench.findings.report import MAX_EVIDENCE
from workbench.findings.words import listing, plural
from workbench.graph.arrays import Array, pair_keys
from workbench.graph.core import spell_edge, spell_node
from workbench.job.batch.reading import NO_IDS, malformed


@once
def lost_seeds(audit: Audit) -> dict[str, Array]:
    """Return the seeds that have no row, by node type."""
    lost = {}
    for node_type, asked in audit.request.given_seeds.items():
        table = audit.batch.nodes[node_type]
        first = [q for q in quotas_of(audit) if q.part.hop == 0 and q.part.near == node_type]
        held = np.concatenate([q.part.nodes for q in first] or [table.ids[: table.num_seeds]])
        missing = NO_IDS if np.array_equal(held, asked) else np.setdiff1d(asked, held)
        if not audit.batch.lists_seeds and audit.request.scheme not in SCHEMES[1:]:
            missing = np.union1d(missing, _without_edges(first, row_counts_of(audit)))
        if len(missing):
            lost[node_type] = missing
    return lost


def _without_edges(first: Sequence[Quota], row_counts: Sequence[DrawnCounts]) -> Array:
    """Where seeds show only by their edges: those that had some to draw, and got none.

    If no seed got any, or others fell short too, the fault is in the counts.
    """
    drawn = [quota for quota in first if len(quota.part.row)]
    if not drawn or not all(quota.part.real.all() for quota in drawn):
        return NO_IDS
    if counted := [rows for rows in row_counts if rows.pool[0] in first]:
        short = [rows.part.nodes[rows.under] for rows in counted]
    else:
        empty = [(q, (q.part.counts == 0) & q.sure) for q in drawn]
        short = [q.part.nodes[m & (q.available.likely > q.removable)] for q, m in empty if m.any()]
    if not len(nodes := np.concatenate([NO_IDS, *short])):
        return NO_IDS
    absent = ~np.isin(nodes, np.concatenate([quota.part.centers for quota in drawn]))
    return nodes[absent] if absent.all() or not counted else NO_IDS


def missing_seeds(audit: Audit) -> Iterator[Diagnostic]:
    if not (lost := lost_seeds(audit)):
        return
    if audit.has_found("fanout-order") and not audit.batch.lists_seeds:  # their fanout was 0
        return
    node_type, nodes = next(iter(lost.items()))
    spelled = listing([spell_node(audit.graph, node_type, node) for node in nodes])
    kind = "" if len(audit.graph.node_types) == 1 else f" of type {node_type!r}"
    code = "block = dgl.to_block(frontier, dst_nodes=seeds)"
    yield finding(
        "missing-seed",
        f"The batch has no row for the seed{'s' * (len(nodes) > 1)} {spelled}{kind}.",
        cause="The model's outputs no longer line up with the seeds and their labels.",
        fixes=[Fix("Keep a row for every seed, even one with no edges", code)],
        argument="seeds",
        hop=0,
        node_type=node_type,
        nodes=nodes,
        count=sum(map(len, lost.values())),
    )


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


class Candidates(NamedTuple):
    """The eligible edges of one part's rows."""

    rows: Array
    edge_ids: Array
    scores: Array
    drawn: Array
    barred: Array
    """Whether the sampler may have been told to leave the edge out."""


def lacks_scores(audit: Audit) -> str:
    try:
        for part in audit.drawn:
            audit.request.scores(part.edges)
    except WorkbenchError:
        return f"the graph has no usable {audit.request.scoring.column or 'scores'} to rank by"
    return ""


def passed_over(audit: Audit) -> Iterator[Diagnostic]:
    """Find rows that left out an edge ranked above one that they drew. A tie is no fault."""
    faults = []
    for pool in pools_of(audit, audit.request):
        if not any(len(quota.part.row) for quota in pool):
            continue
        pooled = Pool(tuple(quota.part.edges for quota in pool), audit.request, NUMPY)
        scores = np.split(np.asarray(pooled.scores), pooled.first_ids[1:-1])
        listed = [*map(_candidates, pool, scores)]
        lowest = np.full(len(pool[0].part.nodes), np.inf)
        for edges in listed:
            np.minimum.at(lowest, edges.rows[edges.drawn], edges.scores[edges.drawn])
        for quota, edges in zip(pool, listed, strict=True):
            if (left := ~edges.drawn & ~edges.barred & (edges.scores > lowest[edges.rows])).any():
                faults.append((quota.part, edges.rows[left], edges.edge_ids[left]))
    if faults:
        count = len(
            {(part.hop, part.near, row) for part, rows, _ in faults for row in rows.tolist()}
        )
        yield _finding(*faults[0], count)


def _candidates(quota: Quota, scores: Array) -> Candidates:
    """List the edges of each row whose rule is known. A repeated node's rows count as its first."""
    part, leaders = quota.part, quota.leaders
    rows, edge_ids = quota.available.listed(quota.sure & (leaders == np.arange(len(leaders))))
    best_first = np.argsort(-scores[edge_ids].astype(np.float64), kind="stable")
    rows, edge_ids = rows[best_first], edge_ids[best_first]
    src, dst = part.edges.src[edge_ids], part.edges.dst[edge_ids]
    if part.ids is not None:
        width = part.edges.count
        drawn = np.isin(
            pair_keys(rows, edge_ids, width), pair_keys(leaders[part.row], part.ids, width)
        )
    else:  # of parallel edges, the batch is taken to hold the highest
        neighbors = src if part.direction == "in" else dst
        copy = occurrences(pair_keys(rows, neighbors, 2**32))
        held = PairIndex(leaders[part.row], part.neighbors)
        places = held.find(rows, neighbors)
        drawn = places >= 0
        last = held.positions(places[drawn] + held.copies(places[drawn]) - 1)
        drawn[drawn] = copy[drawn] <= (0 if quota.turns is None else quota.turns[last])
    barred = PairIndex(*quota.removable_pairs).holds(src, dst)
    return Candidates(rows, edge_ids, scores[edge_ids].astype(np.float64), drawn, barred)


def _finding(part: HopPart, rows: Array, edge_ids: Array, count: int) -> Diagnostic:
    graph, request, edges = part.audit.graph, part.audit.request, part.edges
    src, dst = edges.src[edge_ids], edges.dst[edge_ids]
    node = f"{part.near} {spell_node(graph, part.near, part.nodes[rows[0]])}"
    return finding(
        "not-top-ranked",
        f"{plural(count, 'row')} left out an edge that ranks above one drawn: "
        f"in hop {part.hop + 1}, {node} left out {spell_edge(graph, part.type, src[0], dst[0])}.",
        cause=f"The strategy {request.strategy!r} takes the eligible edges {request.scoring.odds}.",
        fixes=[Fix("Sort each row's edges, highest first, before cutting it to the fanout")],
        hop=part.hop,
        edge_type=part.type,
        node_type=part.near,
        rows=np.unique(rows),
        nodes=part.nodes[np.unique(rows)],
        count=count,
        details={"left_out": edge_ids[:MAX_EVIDENCE].tolist()},
    )
