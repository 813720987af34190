"""Did every seed get its row, and every row its fanout?"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from workbench.checks.auditing.case import Case
from workbench.checks.auditing.quotas import Quota, fewest, most
from workbench.findings import Diagnostic, Fix, finding
from workbench.findings.words import listing, plural
from workbench.graph.arrays import Array
from workbench.sampling.fanouts import reorder
from workbench.sampling.request import Request


class Tally(NamedTuple):
    """The rows of one fanout. ``over`` and ``under`` mark those that break it."""

    pool: list[Quota]
    fanout: int
    drawn: Array
    due: Array
    over: Array
    under: Array


def check_counts(
    case: Case, quotas: Sequence[Quota], faults: Sequence[Diagnostic]
) -> Iterator[Diagnostic]:
    """``faults`` are those found among the edges, after which later rows may seem short."""
    request, claims = case.request, case.claims
    tallies = []
    if claims.unruly or not request.fanouts:
        case.unchecked["the counts"] = claims.unruly or "no fanouts were given"
    elif len(request.fanouts) != len(case.batch.hops):
        yield finding(
            "malformed-batch",
            f"The batch has {plural(len(case.batch.hops), 'hop')}, "
            f"but fanouts has {len(request.fanouts)}.",
            argument="fanouts",
        )
        return
    else:
        case.checked.append("the counts against the fanouts")
        tallies = _tallies(request, quotas)
        if excuse := _excuse(case):
            case.unchecked["short rows"] = excuse
        if case.timed and not all(quota.sure.all() for quota in quotas):
            case.unchecked["rows that several seeds reach"] = (
                "the batch does not say whose they are"
            )

    if any(tally.over.any() or tally.under.any() for tally in tallies) and (
        order := [*_fanout_order(case, quotas, tallies)]
    ):
        yield from order
        tallies = []
    yield from _missing_seeds(case, quotas, tallies)
    yield from _miscounted("fanout-exceeded", [(tally, tally.over) for tally in tallies])
    hops = [fault.evidence.hop or 0 for fault in faults]
    hops += [tally.pool[0].part.hop for tally in tallies if tally.over.any()]
    last = min(hops) if hops and claims.pooled else len(case.batch.hops)
    yield from _miscounted(
        "fanout-short", [(t, t.under) for t in tallies if t.pool[0].part.hop <= last]
    )


def _excuse(case: Case) -> str:
    """Say why rows may lack edges that cannot be named, if they may."""
    sets = case.graph.edge_sets.values()
    if case.weighted and all(edges.weights is None for edges in sets):
        return "the graph has no weights to tell which edges are eligible"
    if case.timed and all(edges.times is None for edges in sets):
        return "the graph has no times to tell which edges are eligible"
    return case.claims.may_run_short


def _tallies(request: Request, quotas: Sequence[Quota]) -> list[Tally]:
    pools: dict[object, list[Quota]] = {}
    for quota in quotas:
        part = quota.part
        shared = request.shares_fanout(part.hop)
        key = (part.hop, part.near, part.nodes.tobytes()) if shared else (part.hop, part.type)
        pools.setdefault(key, []).append(quota)
    # A wrong edge takes a right one's place, and leads the later hops astray.
    astray = min((q.part.hop for q in quotas if not q.part.real.all()), default=len(request.hops))
    tallies = []
    for pool in pools.values():
        part = pool[0].part
        trusted = part.hop < astray and not _excuse(part.case)
        tallies.append(_tally(pool, request.hops[part.hop].get(part.type, 0), trusted))
    return tallies


def _tally(pool: list[Quota], fanout: int, may_be_short: bool) -> Tally:
    first = pool[0]
    drawn, due = sum(quota.part.counts for quota in pool), most(pool, fanout)
    once = first.request.convention.expands == "new" and first.case.claims.pooled
    expands = _is_new(first) if once else np.ones(len(due), bool)
    due = due * expands
    if (drawn == due).all():
        fine = np.zeros(len(due), bool)
        return Tally(pool, fanout, drawn, due, fine, fine)
    # An edge that has a finding of its own, as a phantom or a repeat, does not count twice.
    proper = sum(
        np.bincount(q.part.row[q.part.real & ~q.surplus], minlength=len(due)) for q in pool
    )
    limit = np.where(expands, fanout if fanout >= 0 else np.inf, 0)
    if fanout < 0 and first.request.replace:
        limit = due
    least, leaders, copies = fewest(pool, fanout) * expands, first.leaders, first.copies
    if len(pool) > 1 and not first.case.claims.pooled:
        leaders, copies = np.arange(len(due)), np.ones(len(due), np.int64)
    total, proper = (np.bincount(leaders, c, len(due))[leaders] for c in (drawn, proper))
    as_one_row = (total >= least) & (total <= due)
    over = proper > copies * limit
    under = (total < copies * least) & ~as_one_row & may_be_short
    judged = first.sure & ~first.part.stray_rows
    return Tally(pool, fanout, total.astype(np.int64), due * copies, over & judged, under & judged)


def _fanout_order(
    case: Case, quotas: Sequence[Quota], tallies: list[Tally]
) -> Iterator[Diagnostic]:
    request, rules = case.request, case.request.convention
    turned = replace(request, fanouts=request.fanouts[::-1])
    filled = {part.hop for part in case.drawn}
    if turned.fanouts == request.fanouts or any(
        tally.over.any() or tally.under.any()
        for tally in _tallies(turned, quotas)
        if tally.pool[0].part.hop in filled | {0}
    ):
        return
    faults = [(t, t.over | t.under) for t in tallies if t.pool[0].part.hop in filled | {0}]
    if not (faults := [(tally, mask) for tally, mask in faults if mask.any()]):
        return
    tally, mask = faults[0]
    part, row = tally.pool[0].part, int(mask.argmax())
    given, meant = (reorder(r.fanouts, rules) for r in (request, turned))
    end = "last" if rules.outermost_first else "first"
    yield finding(
        "fanout-order",
        f"The counts fit the fanouts {meant}, not {given}: in hop {part.hop + 1}, "
        f"node {part.nodes[row]} drew {tally.drawn[row]} where {tally.due[row]} were due.",
        cause=f"Under like={rules.name!r} the {end} fanout applies to the seeds. "
        "DGL and GraphBolt give the seeds the last, PyG and GraphLearn the first.",
        fixes=[Fix("Reverse the list", f"fanouts = {meant}", {"fanouts": meant})],
        argument="fanouts",
        **_evidence(tally, mask),
    )


def _evidence(tally: Tally, mask: Array) -> dict[str, object]:
    part = tally.pool[0].part
    return {
        "hop": part.hop,
        "edge_type": part.type,
        "node_type": part.near,
        "rows": np.flatnonzero(mask),
        "nodes": part.nodes[mask],
        "details": {
            "drawn": tally.drawn[mask][:200].tolist(),
            "due": tally.due[mask][:200].tolist(),
        },
    }


def _miscounted(code: str, faults: list[tuple[Tally, Array]]) -> Iterator[Diagnostic]:
    if not (faults := [(tally, mask) for tally, mask in faults if mask.any()]):
        return
    tally, mask = faults[0]
    quota, row, count = tally.pool[0], int(mask.argmax()), sum(int(m.sum()) for _, m in faults)
    part, rules = quota.part, quota.request.convention
    eligible = sum(int(member.supply.eligible(tally.fanout)[row]) for member in tally.pool)
    along = (
        f" along {part.type.relation}" if len(quota.case.graph.edge_types) > len(tally.pool) else ""
    )
    cause, fixes = f"It has {plural(eligible, 'eligible edge')}{along}", []
    cause += f", and the fanout is {tally.fanout}."
    met_before = part.hop > 0 and not _is_new(quota)[mask].any()
    if (
        met_before
        and (rules.expands == "new") == (code == "fanout-exceeded")
        and (rules.expands == "new" or not tally.drawn[mask].any())
    ):
        other = "default" if rules.expands == "new" else "pyg"
        cause += " These nodes were expanded in an earlier hop. PyG expands each node once, "
        cause += "while DGL and the default expand every node in every hop."
        fixes = [
            Fix("Name the convention that the sampler follows", f'like="{other}"', {"like": other})
        ]
    elif code == "fanout-short":
        fixes = [Fix("If edges were left out on purpose, name them", "exclude=(src, dst)")]
    yield finding(
        code,
        f"{plural(count, 'row')} drew too {'many' if code == 'fanout-exceeded' else 'few'} edges: "
        f"in hop {part.hop + 1}, node {part.nodes[row]} drew {tally.drawn[row]}, "
        f"not {tally.due[row]}.",
        cause=cause,
        fixes=[*fixes, Fix("Check that these are the fanouts the sampler was given")],
        count=count,
        **_evidence(tally, mask),
    )


def _is_new(quota: Quota) -> Array:
    """Whether each row's node was first met in the hop before."""
    part = quota.part
    earlier = next((p.reached for p in quota.case.parts if p.hop == part.hop - 1), None)
    if earlier is None:
        return np.ones(len(part.nodes), bool)
    return ~earlier[part.near][part.rows.frontier]


def _missing_seeds(
    case: Case, quotas: Sequence[Quota], tallies: list[Tally]
) -> Iterator[Diagnostic]:
    """Find seeds without a row. They are struck from ``tallies``, so as not to be short too."""
    if case.claims.seeds is None:
        case.unchecked["the seeds"] = "none were given, so those in the batch were taken"
        return
    case.checked.append("every seed has its row")
    for node_type, asked in case.claims.seeds.items():
        table = case.batch.nodes[node_type]
        first = [q for q in quotas if q.part.hop == 0 and q.part.near == node_type]
        held = np.concatenate([q.part.nodes for q in first] or [table.ids[: table.num_seeds]])
        missing = (
            np.zeros(len(asked), bool) if np.array_equal(held, asked) else ~np.isin(asked, held)
        )
        if not case.claims.lists_seeds:
            missing |= np.isin(asked, _without_edges(first, tallies))
        if missing.any():
            lost = np.unique(asked[missing])
            kind = "" if len(case.graph.node_types) == 1 else f" of type {node_type!r}"
            yield finding(
                "missing-seed",
                f"The batch has no row for the {'seed' if len(lost) == 1 else 'seeds'} "
                f"{listing(lost)}{kind}.",
                cause="The model's outputs no longer line up with the seeds and their labels.",
                fixes=[
                    Fix(
                        "Keep a row for every seed, even one with no edges",
                        "block = dgl.to_block(frontier, dst_nodes=seeds)",
                    )
                ],
                argument="seeds",
                hop=0,
                node_type=node_type,
                nodes=lost,
            )


def _without_edges(first: list[Quota], tallies: list[Tally]) -> Array:
    """Return the seeds that had edges to draw and got none, while no other seed fell short."""
    drew = np.concatenate([np.empty(0, np.int64), *(quota.part.centers for quota in first)])
    if not len(drew) or not all(quota.part.real.all() for quota in first):
        return drew[:0]
    own = [tally for tally in tallies if tally.pool[0] in first]
    if first[0].request.fanouts:
        short = [tally.pool[0].part.nodes[tally.under] for tally in own]
    else:
        short = [
            q.part.nodes[(q.supply.likely > q.removable) & (q.part.counts == 0) & q.sure]
            for q in first
            if len(q.part.row)
        ]
    nodes = np.concatenate([drew[:0], *short])
    absent = ~np.isin(nodes, drew) if len(nodes) else np.ones(0, bool)
    if own and not absent.all():
        return drew[:0]
    for tally in own:
        tally.under[:] = False
    return nodes[absent]
