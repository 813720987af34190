"""Edges that exist, under ids that name other edges."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from workbench.checks.auditing.context import Audit, FaultyEdges, HopPart
from workbench.checks.matching import edge_index
from workbench.findings import Diagnostic, Fix, finding
from workbench.findings.words import plural
from workbench.graph.arrays import Array, pair_keys, pointers
from workbench.graph.core import spell_edge
from workbench.graph.ids import DIRECTIONS, Direction
from workbench.graph.sets import ends_at

FEWEST_FOR_ANOTHER_GRAPH = 3
"""Fewer wrong ids than this say too little about the graph that they came from."""


def _misnamed(audit: Audit) -> FaultyEdges:
    return FaultyEdges((p, p.real & ~p.named) for p in audit.drawn if p.rows.edge_ids is not None)


def _claimed(part: HopPart) -> Array:
    assert part.rows.edge_ids is not None
    return part.rows.edge_ids.astype(np.int64)


def wrong_edge_ids(audit: Audit) -> Iterator[Diagnostic]:
    if not (faulty := _misnamed(audit)):
        return
    part, edge = faulty.first
    edges, claimed = part.edges, int(_claimed(part)[edge])
    meant = f"the graph's ids end at {edges.count - 1}"
    if 0 <= claimed < edges.count:
        ends = edges.src[claimed], edges.dst[claimed]
        meant = f"that id is {spell_edge(audit.graph, part.type, *ends)}"
    slips, harmful = list(_slips(faulty)), audit.batch.has_edge_data
    effect = "An edge feature that is looked up by these ids comes from the wrong row."
    if not harmful:
        effect = "There are no edge features, so this matters only if your code uses the ids."
    yield finding(
        "wrong-edge-id",
        f"The batch has {plural(faulty.count, 'edge')} under a wrong id: "
        f"{part.spell(edge)} in hop {part.hop + 1} has id {claimed}, but {meant}.",
        severity="error" if harmful else "warning",
        cause=" ".join([effect, *(sentence for _, sentence, _ in slips)]),
        fixes=[fix for _, _, fix in slips] or [Fix("Carry each edge's id along with its ends")],
        **faulty.evidence(patterns=[name for name, _, _ in slips]),
    )


def wrong_graph(audit: Audit) -> Iterator[Diagnostic]:
    """Most ids are wrong, in no way that a slip explains, yet they could be some graph's."""
    faulty = _misnamed(audit)
    parts = [part for part in audit.drawn if part.type in {p.type for p in faulty.masks}]
    total = sum(len(part.row) for part in parts)
    distinct = sum(len(np.unique(_claimed(part)[mask])) for part, mask in faulty)
    if distinct < FEWEST_FOR_ANOTHER_GRAPH or 2 * faulty.count <= total or any(_slips(faulty)):
        return
    for edge_type in {part.type for part in faulty.masks}:
        alike = [p for p in parts if p.type == edge_type and p.rows.edge_ids is not None]
        triples = np.concatenate([np.c_[_claimed(p), p.src, p.dst] for p in alike])
        ids = np.unique(triples, axis=0)[:, 0]
        if ids[0] < 0 or (ids[1:] == ids[:-1]).any():  # no graph gives two edges one id
            return
    yield finding(
        "wrong-graph",
        f"The batch's edges exist, but {faulty.count:,} of {total:,} have other ids in this graph, "
        "so it was probably drawn from another.",
        cause="A split, a filter or a shuffle numbers the edges anew. The ids alone would be "
        "wrong-edge-id, but they are consistent with each other.",
        fixes=[
            Fix("Audit against the graph that the loader was given", "wb.audit(train_data, batch)"),
            Fix("Let the loader name its graph", "wb.audit_loader(loader)"),
        ],
        **faulty.evidence(),
    )


def _slips(faulty: FaultyEdges) -> Iterator[tuple[str, str, Fix]]:
    """Yield the name, the sentence and the fix of each known slip that explains every id."""

    def holds(test: Callable[[HopPart, Array], Array]) -> bool:
        return all(test(part, _claimed(part))[part.real].all() for part in faulty.masks)

    if any(holds(partial(_in_sorted_order, direction)) for direction in DIRECTIONS):
        sentence = "The ids are positions in a sorted copy of the edges."
        yield "sorted", sentence, Fix("Undo the sort", "edge_ids = perm[edge_ids]")
    first, edge = faulty.first
    apart = int(_claimed(first)[edge] - first.index.positions(first.places[edge]))
    for shift in {1, -1, apart} if faulty.count > 2 else (1, -1):
        if holds(partial(_shifted_by, shift)):
            sentence = f"Every id is off by {'one' if abs(shift) == 1 else abs(shift)}."
            code = f"edge_ids = edge_ids {'-' if shift > 0 else '+'} {abs(shift)}"
            yield "shifted", sentence, Fix("Shift them back", code)
    if faulty.count > 1 and _claimed(first).min() == 0 and holds(_consecutive):
        sentence = "The ids count the batch's own edges, as after a manual dgl.to_block."
        code = "block.edata[dgl.EID] = frontier.edata[dgl.EID][block.edata[dgl.EID]]"
        yield "positions", sentence, Fix("Look them up in the frontier", code)
    if holds(_names_the_reverse):
        sentence = "Each id names the edge that runs the other way."
        yield "reverse", sentence, Fix("Take the ids from the direction that was sampled")
    elif holds(_shuffled):
        sentence = "The right ids are all there, beside the wrong edges."
        yield "shuffled", sentence, Fix("Reorder the ids whenever the edges are reordered")


def same_slip(audit: Audit, faults: list[Diagnostic]) -> Callable[[HopPart], Array] | None:
    """Return what makes the batch's slip again, if it is one that numbering anew would undo."""
    patterns = [name for found in faults for name in found.evidence.details.get("patterns", ())]

    def true_ids(part: HopPart) -> Array:
        ids = np.full(len(part.row), -1)
        ids[part.real] = part.index.positions(part.places[part.real])
        return ids

    if "sorted" in patterns:
        return lambda part: part.places
    if "shifted" in patterns:
        first, edge = _misnamed(audit).first
        shift = _claimed(first)[edge] - true_ids(first)[edge]
        return lambda part: true_ids(part) + shift
    if "positions" in patterns:
        return lambda part: np.arange(len(part.row))
    if "shuffled" in patterns:
        return lambda part: np.roll(true_ids(part), 1)
    return None


def _in_sorted_order(direction: Direction, part: HopPart, ids: Array) -> Array:
    """Whether each id lies where its edge would, were the edges sorted by one of their ends."""
    edges = part.edges
    centers, neighbors = (part.dst, part.src) if direction == "in" else (part.src, part.dst)
    is_sorted = edges.derived(
        ("is sorted", direction), lambda: (np.diff(edges.ends(direction)[0]) >= 0).all()
    )
    if is_sorted:  # by this end already, so only a sort by the other end too would move an edge
        index = edge_index(edges, direction)
        first = index.find(centers, neighbors)
        return (first <= ids) & (ids < first + index.copies(first))
    indptr = edges.per_node(
        ("pointers", direction), direction, lambda: pointers(edges.degrees(direction))
    )
    return (indptr[centers] <= ids) & (ids < indptr[centers + 1])


def _shifted_by(shift: int, part: HopPart, ids: Array) -> Array:
    return part.names(ids - shift)


def _consecutive(_: HopPart, ids: Array) -> Array:
    return np.sort(ids) == ids.min() + np.arange(len(ids))


def _names_the_reverse(part: HopPart, ids: Array) -> Array:
    src, dst = ends_at(part.edges, ids)
    return (src == part.dst) & (dst == part.src)


def _shuffled(part: HopPart, ids: Array) -> Array:
    width = part.edges.shape[1]
    named, held = pair_keys(*ends_at(part.edges, ids), width), pair_keys(part.src, part.dst, width)
    return np.sort(named) == np.sort(held)
