"""Each scheme's own rule: what an induced subgraph, a layer or a walk must hold."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from workbench.checks.batch.context import Audit, HopPart
from workbench.checks.batch.quotas import Offered, offered
from workbench.checks.table import Unchecked
from workbench.engine.parsing import read_request
from workbench.engine.request import ALL
from workbench.engine.schemes import holds, row_chances
from workbench.findings import Diagnostic, Fix, Report, finding
from workbench.findings.words import plural
from workbench.graph.arrays import Array, pair_keys
from workbench.graph.core import Graph, spell_edge, spell_node
from workbench.job.batch.reading import Visits

SURPRISE = 21
"""A LABOR hop's size raises a false alarm with a chance under ``2 * exp(-SURPRISE)``."""


def missing_from_subgraph(audit: Audit) -> Iterator[Diagnostic | Unchecked]:
    for edge_type in dict.fromkeys(part.type for part in audit.parts):
        parts = [part for part in audit.parts if part.type == edge_type]
        near, far = (audit.batch.nodes[end] for end in (parts[0].near, parts[0].far))
        offer = offered(audit, parts, np.arange(len(near.ids)))
        roots = None if near.roots is None else near.roots[offer.centers]
        if (lacking := _lacking(offer) & holds(far, offer.neighbors, roots)).any():
            cause = "An induced subgraph holds every edge among its nodes."
            yield _unless_excused(audit, _missing(audit, offer, lacking, "among its nodes", cause))
            return


def oversized_subgraph(audit: Audit) -> Iterator[Diagnostic]:
    """Which edges drew the nodes is not known, so only their number is held to the fanouts."""
    tables, hops = audit.batch.nodes.values(), audit.request.hops
    most, count = sum(t.num_seeds for t in tables), sum(len(t.ids) for t in tables)
    for fanouts in hops:
        most *= 1 + sum(count if fanout == ALL else fanout for fanout in fanouts.values())
    if count > most:
        message = (
            f"The subgraph has {plural(count, 'node')}, but its fanouts reach {most:,} at most."
        )
        yield finding("fanout-exceeded", message, argument="fanouts")


def broken_ladies(audit: Audit) -> Iterator[Diagnostic]:
    for part in audit.parts:
        offer, layer = offered(audit, [part], part.rows.frontier), np.unique(part.neighbors)
        if (lacking := _lacking(offer) & np.isin(offer.neighbors, layer)).any():
            cause = "Every row takes all its edges to the nodes of the layer."
            yield _missing(audit, offer, lacking, f"to hop {part.hop + 1}'s nodes", cause, part)
            return
        if part.fanout is None:
            continue
        at_hand = len(np.unique(offer.neighbors[~offer.may_be_removed]))
        budget = len(layer) + at_hand if part.fanout == ALL else part.fanout
        if not (due := min(budget, at_hand)) <= len(layer) <= budget:
            yield _miscounted(
                part,
                len(layer) > budget,
                f"Hop {part.hop + 1} drew {plural(len(layer), 'node')}, not {due:,}.",
                f"Under LADIES the fanout, {part.fanout}, is the number of nodes in the layer.",
            )
            return


def broken_labor(audit: Audit) -> Iterator[Diagnostic]:
    """A neighbor that one row took rolled low enough for every row with a cut-off as high."""
    for part in (part for part in audit.parts if part.fanout is not None):
        offer = offered(audit, [part], part.rows.frontier)
        rows = np.unique(offer.centers, return_inverse=True)[1]
        is_plain = np.bincount(rows, offer.may_be_removed)[rows] == 0  # else its cut-off is unknown
        chances = row_chances(np.bincount(rows), part.fanout or 0)[rows]
        nodes, node_of = np.unique(offer.neighbors, return_inverse=True)
        highest_roll, taken = np.ones(len(nodes)), offer.is_drawn & is_plain
        np.minimum.at(highest_roll, node_of[taken], chances[taken])
        if (lacking := ~offer.is_drawn & is_plain & (chances >= highest_roll[node_of])).any():
            cause = (
                "Under LABOR all rows share one roll for each neighbor. A row takes all its edges "
                "if the fanout covers them, and any neighbor that a row with as many edges took."
            )
            yield _missing(audit, offer, lacking, f"in hop {part.hop + 1}", cause, part)
            return
        # The nodes' rolls are independent, so Bernstein's inequality bounds the total.
        sizes, means = np.bincount(node_of, is_plain), np.bincount(node_of, chances * is_plain)
        slack = np.sqrt(2 * SURPRISE * (sizes @ means)) + SURPRISE * sizes.max(initial=0)
        if abs(taken.sum() - means.sum()) > slack:
            yield _miscounted(
                part,
                taken.sum() > means.sum(),
                f"Hop {part.hop + 1} drew {plural(int(taken.sum()), 'edge')}, where about "
                f"{means.sum():,.0f} are expected.",
                f"Under LABOR a row gets its fanout, {part.fanout}, on average.",
            )
            return


def unfinished_walks(audit: Audit) -> Iterator[Diagnostic | Unchecked]:
    if (walks := audit.batch.walks) is None:
        yield Unchecked("the rule of walks", "the batch does not list its walks")
        return
    for part in audit.parts:
        alive, edges = np.flatnonzero(walks[:, part.hop] >= 0), part.edges
        ended = np.flatnonzero(walks[alive, part.hop + 1] < 0)
        index = edges.index(part.direction)
        rows, slots = index.slots(part.nodes[ended])
        if audit.request.weighted and edges.weights is not None:
            rows = rows[edges.weights[index.edge_ids[slots]] > 0]
        if len(early := ended[np.unique(rows)]):
            node = spell_node(audit.graph, part.near, part.nodes[early[0]])
            found = _miscounted(
                part,
                False,
                f"{plural(len(early), 'walk')} ended at step {part.hop + 1}, as at node {node}.",
                "A walk ends only at a node that has no edge to follow.",
                rows=early,
            )
            yield _unless_excused(audit, found)
            return


def _lacking(offer: Offered) -> Array:
    return ~offer.is_drawn & ~offer.may_be_removed


def _unless_excused(audit: Audit, found: Diagnostic) -> Diagnostic | Unchecked:
    if reason := audit.request.unknown_limit:
        return Unchecked(f"the rule of {audit.request.scheme}", f"{found.message} But {reason}")
    return found


def _missing(
    audit: Audit,
    offer: Offered,
    lacking: Array,
    where: str,
    cause: str,
    part: HopPart | None = None,
) -> Diagnostic:
    edges, ids = offer.edges, offer.edge_ids[lacking]
    example = spell_edge(audit.graph, edges.type, edges.src[ids[0]], edges.dst[ids[0]])
    having = [p for p in audit.parts if p.type == edges.type and part in (None, p)]
    rows = {p: np.flatnonzero(np.isin(p.rows.frontier, offer.centers[lacking])) for p in having}
    part = next((p for p in having if len(rows[p])), having[0])
    return finding(
        "missing-edge",
        f"The batch lacks {plural(len(ids), 'edge')} {where}"
        f"{':' if len(ids) == 1 else ', such as'} {example}.",
        cause=cause,
        fixes=[Fix("If edges were left out on purpose, name them", "exclude=(src, dst)")],
        hop=part.hop,
        edge_type=edges.type,
        rows=rows[part],
        count=len(ids),
        details={"missing": np.c_[edges.src[ids], edges.dst[ids]][:200].tolist()},
    )


def _miscounted(
    part: HopPart, too_many: bool, message: str, cause: str, **evidence: Any
) -> Diagnostic:
    code = "fanout-exceeded" if too_many else "fanout-short"
    return finding(code, message, cause=cause, hop=part.hop, edge_type=part.type, **evidence)


_SCOPE: dict[str, Any] = {"subjects": ["the neighbors"], "coverage": {"edges": "checked"}}


def audit_visits(graph: Graph, visits: Visits, seeds: Any, fanouts: Any) -> Report:
    node_type, centers, neighbors = visits
    checked = ["a walk leads from each seed to its neighbors", "no neighbor is repeated"]
    unchecked = {"the visits' counts and the walks' length": "the batch does not hold its walks"}
    found: list[Diagnostic] = []

    def object_to(code: str, wrong: Array, problem: str) -> None:
        if wrong.any():
            seed, node = (
                spell_node(graph, node_type, ids[wrong][0]) for ids in (centers, neighbors)
            )
            count = plural(int(wrong.sum()), "neighbor")
            message = f"The batch lists {count} {problem}, such as {node} for {seed}."
            found.append(finding(code, message, node_type=node_type, nodes=neighbors[wrong]))

    object_to("phantom-edge", ~_is_reachable(graph, visits), "that no walk leads to")
    asked = None
    if seeds is not None:
        given = seeds if isinstance(seeds, dict) else {node_type: seeds}
        asked = read_request(graph, given, any_dtype=True).seeds.get(node_type, centers[:0])
        object_to("malformed-batch", ~np.isin(centers, asked), "of nodes that are no seeds")
        checked.append("only seeds have neighbors")
    if asked is not None and len(np.unique(asked)) < len(asked):  # each copy has its own walks
        checked.remove("no neighbor is repeated")
        return Report(found, checked=checked, unchecked=unchecked, **_SCOPE)
    repeats = np.ones(len(centers), bool)
    repeats[np.unique(pair_keys(centers, neighbors, 2**32), return_index=True)[1]] = False
    object_to("repeated-edge", repeats, "a second time")
    if fanouts is not None:
        most = next(iter(read_request(graph, fanouts=fanouts).hops[0].values()))
        too_many = (np.bincount(centers)[centers] > most) & (most >= 0)
        object_to("fanout-exceeded", too_many, f"of seeds that have more than {most}")
        checked.append("no seed has more neighbors than the fanout")
    return Report(found, checked=checked, unchecked=unchecked, **_SCOPE)


def _is_reachable(graph: Graph, visits: Visits) -> Array:
    """Two nodes of one strong component reach each other. Only the other pairs are searched."""
    from scipy.sparse.csgraph import breadth_first_order, connected_components

    types = graph.node_types
    first = sum(graph.node_sets[t].count for t in types[: types.index(visits.node_type)])
    centers, neighbors = visits.centers + first, visits.neighbors + first
    matrix = graph.to_homogeneous().to_scipy().tocsr()
    components = connected_components(matrix, connection="strong")[1]
    reached = components[centers] == components[neighbors]
    for center in np.unique(centers[~reached]):
        own = centers == center
        reached[own] = np.isin(neighbors[own], breadth_first_order(matrix, center)[0])
    return reached
