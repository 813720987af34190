"""Are these the graph's edges? If not, which mistake explains them best?"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from workbench.checks.batch.context import Audit, FaultyEdges, HopPart
from workbench.checks.batch.leaks import held_out_edges
from workbench.checks.matching import PairIndex, edge_index
from workbench.findings import Diagnostic, Fix, finding
from workbench.findings.words import listing, plural
from workbench.graph.arrays import Array, pair_keys, pointers
from workbench.graph.core import spell_edge, spell_node
from workbench.graph.ids import DIRECTIONS, Direction, opposite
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


FEWEST_FOR_LOCAL_IDS = 3


def misreadings(audit: Audit) -> Iterator[Diagnostic]:
    """Find the one mistake that explains the wrong edges best, and mention the others that fit."""
    flaws = audit.batch.flaws
    if not flaws and all(_is_sound(part) for part in audit.drawn):
        return
    phantoms = [*phantom_edges(audit)]
    strays = any((part.stray_rows[part.row] & part.real).any() for part in audit.drawn)
    wrong = FaultyEdges((part, ~part.real | part.stray_rows[part.row]) for part in audit.drawn)
    mistakes = [*_reversed(audit, wrong), *_local_ids(audit, wrong)] if phantoms or strays else []
    if not (readings := [*wrong_graph(audit), *flaws[:1], *mistakes]):
        return
    best = readings[0]
    if codes := [other.code for other in (*readings[1:], *phantoms)]:
        cause = f"{best.cause} It could also be read as {listing(codes, 'or')}.".strip()
        details = {**best.evidence.details, "also_fits": codes}
        best = replace(best, cause=cause, evidence=replace(best.evidence, details=details))
    yield best


def _is_sound(part: HopPart) -> bool:
    right = part.real.all() if part.rows.edge_ids is None else part.ids is not None
    return bool(right and not part.counts[part.stray_rows].any())


def phantom_edges(audit: Audit) -> Iterator[Diagnostic]:
    """A held-out edge that the graph lacks is a leak, and is reported as that."""
    parts = (part for part in audit.drawn if not part.real.all())
    if not (faulty := FaultyEdges((part, ~part.real & ~held_out_edges(part)) for part in parts)):
        return
    part, edge = faulty.first
    cause = "The model passes messages between nodes that are not neighbors."
    if _exists_backwards(part)[edge]:
        backwards = spell_edge(audit.graph, part.type, part.dst[edge], part.src[edge])
        cause += f" The graph has {backwards} only."
    if (walks := audit.batch.walks) is not None:
        seed = walks[walks[:, part.hop] >= 0][part.row[edge], 0]
        cause = "The walk steps between nodes that are not neighbors."
        cause += " It returns to its seed: if it restarts, pass restart=." * bool(
            seed == part.neighbors[edge]
        )
    yield finding(
        "phantom-edge",
        f"The batch holds {plural(faulty.count, 'edge')} that the graph lacks{faulty.example()}.",
        cause=cause,
        fixes=[
            Fix("Check that this is the graph the batch was drawn from"),
            Fix("Find the smallest input that fails", "wb.check_sampler(make_sampler)"),
        ],
        **faulty.evidence(),
    )


def stray_seeds(audit: Audit) -> Iterator[Diagnostic]:
    """Find a first hop that expands other nodes than the seeds. No count explains that."""
    if not audit.has_found("phantom-edge", "wrong-edge-id", "missing-seed"):
        yield from (found for found in _stray_rows(audit) if found.evidence.hop == 0)


def unexplained_flaws(audit: Audit) -> Iterator[Diagnostic]:
    """Report what would follow from any other error, if there is none."""
    if all(found.severity != "error" for found in audit.found):
        yield from [*_stray_rows(audit), *audit.batch.symptoms][:1]


def _stray_rows(audit: Audit) -> Iterator[Diagnostic]:
    parts = (part for part in audit.drawn if part.stray_rows.any())
    if faulty := FaultyEdges((part, part.stray_rows[part.row]) for part in parts):
        part, edge = faulty.first
        known = "no earlier hop reached" if part.hop else "is not a seed"
        node = spell_node(audit.graph, part.near, part.centers[edge])
        yield finding(
            "malformed-batch",
            f"Hop {part.hop + 1} expands node {node}, which {known}.",
            cause="Its edges exist, but none of their messages reaches a seed. "
            "Hops are listed from the seeds outward.",
            fixes=[Fix("If it is a subgraph, say so", 'scheme="induced"')] * _is_symmetric(part),
            node_type=part.near,
            nodes=np.unique(part.centers[faulty.masks[part]]),
            **faulty.evidence(),
        )


def _exists_backwards(part: HopPart) -> Array:
    return part.index.holds(part.neighbors, part.centers)


def _is_symmetric(part: HopPart) -> bool:
    """Whether most of its edges stand beside their reverses, as in a subgraph."""
    mirrored = PairIndex(part.src, part.dst).holds(part.dst, part.src) & (part.src != part.dst)
    return bool(part.near == part.far and part.real.all() and mirrored.mean() > 0.5)


def _reversed(audit: Audit, wrong: FaultyEdges) -> Iterator[Diagnostic]:
    """Every wrong edge is right when turned round, or grows from the end that is not expanded."""
    telling, flipped = wrong.count > 1, 0
    are_few = 2 * wrong.count < sum(len(part.row) for part in audit.drawn)
    are_far = wrong.count and wrong.first[0].hop > 0
    if (
        are_few
        and are_far
        and not audit.batch.lists_rows
        and all(part.real.all() for part in audit.drawn)
    ):
        return  # a subgraph has lost the edges that led to them
    for part, mask in wrong:
        backwards = _exists_backwards(part)
        from_far_end = part.reached[part.far][part.rows.neighbors]
        fits = backwards | (part.real & from_far_end.all())
        if not fits[mask].all():
            return
        if _is_symmetric(part):  # turning its edges round would change nothing
            return
        telling |= bool(fits.all() or (part.stray_rows[part.row] & from_far_end)[mask].all())
        flipped += int(backwards[mask].sum())
    if not telling:
        return
    way, back = audit.batch.direction, opposite(audit.batch.direction)
    edges = plural(wrong.count, "edge")
    fixes = [Fix(f"If {back}-edges were meant, say so", f'direction="{back}"', {"direction": back})]
    if flipped == wrong.count:
        message = f"The batch holds {edges} the wrong way round{wrong.example()}."
        cause = "They exist from the destination to the source, so messages flow backwards."
        fixes.insert(0, Fix("Swap the two ends", "src, dst = dst, src"))
    else:
        message = f"The batch follows {back}-edges, not {way}-edges, in {edges}{wrong.example()}."
        cause = "The edges exist, but the nodes to expand stand at their other end."
    yield finding("reversed-edges", message, cause=cause, fixes=fixes, **wrong.evidence())


def _local_ids(audit: Audit, wrong: FaultyEdges) -> Iterator[Diagnostic]:
    """The ids count up from 0 with no gap, the seeds first, as positions in a node list do."""
    strayed = any(part.counts[part.stray_rows].any() for part in audit.drawn)
    if not strayed and 2 * wrong.count <= sum(len(part.row) for part in audit.drawn):
        return
    size, seeds_moved = 0, False
    for node_type, table in audit.batch.nodes.items():
        used = [np.arange(table.num_seeds)]
        seeds_moved |= not np.array_equal(used[0], table.ids[: table.num_seeds])
        used += [part.src for part in audit.drawn if part.type.src == node_type]
        used += [part.dst for part in audit.drawn if part.type.dst == node_type]
        size += len(distinct := np.unique(np.concatenate(used)))
        if len(distinct) and distinct[-1] >= len(distinct):
            return
    # A few small ids are no evidence, unless they fit the true seeds. Nor is the whole graph.
    many = wrong.count >= FEWEST_FOR_LOCAL_IDS and size < audit.graph.num_nodes
    first = [part for part in audit.drawn if part.hop == 0]
    if many or (seeds_moved and audit.request.given_seeds and all(map(_fits_the_seeds, first))):
        yield finding(
            "local-ids",
            f"The batch's ids look like positions in its own node list{wrong.example()}.",
            cause="They count up from 0 with no gap, and as the graph's ids they make "
            f"{plural(wrong.count, 'wrong edge')}.",
            fixes=[
                Fix("In PyG, look them up in n_id", "src, dst = batch.n_id[batch.edge_index]"),
                Fix(
                    "In DGL, look them up in NID", "src = block.srcdata[dgl.NID][block.edges()[0]]"
                ),
            ],
            **wrong.evidence(),
        )


def _fits_the_seeds(part: HopPart) -> bool:
    """Read as positions, the rows are the seeds', and hold no more neighbors than those have."""
    near, far = (part.audit.batch.nodes[end] for end in (part.near, part.far))
    if part.centers.max() >= near.num_seeds:
        return False
    seeds, among_seeds = near.ids[part.centers], part.neighbors < far.num_seeds
    distinct = np.unique(np.c_[part.centers, part.neighbors], axis=0)[:, 0]
    room = part.edges.degrees(part.direction)[near.ids[: near.num_seeds]]
    return bool(
        (np.bincount(distinct, minlength=len(room)) <= room).all()
        and part.index.holds(seeds[among_seeds], far.ids[part.neighbors[among_seeds]]).all()
    )
