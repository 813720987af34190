"""Which edge type holds another's edges backwards, where its name does not say so."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from workbench.checks.auditing.context import Audit, Unchecked, once
from workbench.engine.pairs import Pairs
from workbench.graph.ids import EdgeType
from workbench.graph.sets import EdgeSet

FEWEST_EDGES, MOST_PROBED = 10, 200


@once
def reverses_of(audit: Audit) -> dict[EdgeType, EdgeType]:
    """For a framework's batch, add each type that mirrors one with targets or held-out edges."""
    request, sets = audit.request, audit.graph.edge_sets
    reverses = dict(request.reverses)
    for edge_type in [*request.targets, *request.held_out] if request.versions else ():
        for other in _candidates(audit, edge_type):
            edges, backward = sets[edge_type], sets[other]
            if edges.derived(
                ("mirrored by", other, backward.count), partial(_mirrors, edges, backward)
            ):
                reverses[edge_type] = other
    return reverses


def _candidates(audit: Audit, edge_type: EdgeType) -> list[EdgeType]:
    """Return the types that could be the reverse of one that has none, and have none themselves."""
    known = audit.request.reverses
    unpaired = [t for t in audit.graph.edge_types if known.get(t, t) == t]
    if edge_type not in unpaired:
        return []
    return [t for t in unpaired if t != edge_type and t[::2] == edge_type[::-2]]


def _mirrors(edges: EdgeSet, backward: EdgeSet) -> bool:
    """A split that forgot the reverse type leaves it with more edges."""
    if not FEWEST_EDGES <= edges.count <= backward.count:
        return False
    if edges.type.src == edges.type.dst and edges.count < backward.count:  # a broader relation
        return False
    probed = np.linspace(0, edges.count - 1, min(edges.count, MOST_PROBED), dtype=int)
    return bool(backward.holds(edges.dst[probed], edges.src[probed]).all())


def unknown_reverses(audit: Audit, pairs: Pairs) -> Iterator[Unchecked]:
    for edge_type in (t for t in pairs if t not in reverses_of(audit)):
        for other in _candidates(audit, edge_type)[:1]:
            why = f"if {other} holds them, pass reverse_types to audit"
            yield Unchecked(f"reverses of {edge_type}", why)
