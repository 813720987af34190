"""Does each seed edge's reverse, as the link sampler was told it, really mirror that edge?"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from workbench.findings import Diagnostic, Fix, finding
from workbench.findings.words import plural
from workbench.graph.arrays import Array
from workbench.graph.core import Graph, spell_edge
from workbench.graph.ids import EdgeType, as_array, outside
from workbench.job.batch.plan import Items
from workbench.job.batch.reading import by_type, edge_type_in

_LOOK_UP = Fix(
    "Look each edge's reverse up",
    "src, dst = graph.edges()\nreverse_eids = graph.edge_ids(dst, src)",
)
_REBUILD = Fix(
    "Build the reverse type from the same arrays, in the same order",
    "dgl.heterograph({forward: (src, dst), backward: (dst, src)})",
)


def wrong_reverse_ids(graph: Graph, sampler: Any, seeds: Items) -> Iterator[Diagnostic]:
    for edge_type, ids in seeds.items():
        ids = np.delete(ids, outside(ids, graph.edge_sets[edge_type].count))
        if not (claim := _claimed(graph, sampler, edge_type, ids)):
            continue
        edges, backward, claimed = graph.edge_sets[edge_type], graph.edge_sets[claim[0]], claim[1]
        wrong = (claimed < 0) | (claimed >= backward.count)
        there = np.flatnonzero(~wrong)
        wrong[there] = backward.src[claimed[there]] != edges.dst[ids[there]]
        wrong[there] |= backward.dst[claimed[there]] != edges.src[ids[there]]
        if not wrong.any():
            continue
        own, other, by_id = ids[wrong][0], claimed[wrong][0], sampler.exclude == "reverse_id"
        named = "no edge"
        if 0 <= other < backward.count:
            named = spell_edge(graph, backward.type, backward.src[other], backward.dst[other])
        argument = "reverse_eids" if by_id else "reverse_etypes"
        yield finding(
            "wrong-reverse-ids",
            f"{argument} is wrong for {wrong.sum():,} of {plural(len(ids), 'seed edge')}: it pairs "
            f"{spell_edge(graph, edge_type, edges.src[own], edges.dst[own])} with {named}.",
            cause="DGL removes that edge from the batch, and leaves the true reverse in. "
            + (
                "Functions such as to_bidirected and to_simple reorder the edges."
                if by_id
                else "It takes edge i of the reverse type for the reverse of edge i."
            ),
            fixes=[_LOOK_UP if by_id else _REBUILD],
            argument=argument,
            edge_type=edge_type,
            edge_ids=ids[wrong],
            details={"explains": ["target-leak", "fanout-short"]},
        )
        return


def _claimed(
    graph: Graph, sampler: Any, edge_type: EdgeType, ids: Array
) -> tuple[EdgeType, Array] | None:
    """Return the type and the ids that DGL takes for the reverses of some edges."""
    if not isinstance(sampler.exclude, str):
        return None
    if sampler.exclude == "reverse_id" and sampler.reverse_eids is not None:
        given = {edge_type_in(graph, t): v for t, v in by_type(sampler.reverse_eids).items()}
        if edge_type in given:
            table = np.append(as_array(given[edge_type]), -1)  # a table that is too short gives -1
            return edge_type, table.take(ids, mode="clip")
    if sampler.exclude == "reverse_types":
        for forward, backward in (sampler.reverse_etypes or {}).items():
            if edge_type_in(graph, forward) == edge_type:
                return edge_type_in(graph, backward), ids
    return None
